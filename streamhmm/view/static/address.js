// What is being looked at lives in the address, so that a link, a reload and Back all keep it.

const TEXTS = ["search", "stream"], NUMBERS = ["page", "epoch", "first", "last"];
const LEAST_MARGIN = 30;

export const NO_RANGE = { epoch: null, first: null, last: null };

export function address() {
  const given = new URLSearchParams(location.hash.slice(1));
  const number = (key) => (/^\d{1,15}$/.test(given.get(key)) ? Number(given.get(key)) : null);
  return Object.fromEntries([...TEXTS.map((key) => [key, given.get(key)]), ...NUMBERS.map((key) => [key, number(key)])]);
}

export function queryOf(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value !== null && value !== undefined));
}

export const linkTo = (changes) => `#${queryOf({ ...address(), ...changes })}`;

// Some observations with a margin on each side.
export function surroundings(first, last) {
  const margin = Math.max(Math.round((last - first) / 4), LEAST_MARGIN);
  return { first: Math.max(first - margin, 0), last: last + margin };
}

// Changes the address without a step for Back.
export function amend(changes) {
  if (linkTo(changes) !== linkTo({})) history.replaceState(null, "", linkTo(changes));
}

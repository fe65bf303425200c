// Numbers as text, and the colours of states.

const NAMED_COLOURS = 8, GOLDEN_ANGLE = 137.5;

export const whole = (number) => Math.round(number).toLocaleString("en-US");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function positions(first, last = first) {
  return `t\u00a0=\u00a0${whole(first)}${last > first ? ` to ${whole(last)}` : ""}`;
}

export function rarity(evidence) {
  return evidence < 1e9 ? whole(Number(evidence.toPrecision(2))) : evidence.toExponential(0).replace("+", "");
}

export function stateColour(index) {
  if (index === null) return "var(--muted)";
  return index < NAMED_COLOURS ? `var(--state-${index})` : `hsl(${index * GOLDEN_ANGLE} 55% ${38 + 12 * (index % 3)}%)`;
}

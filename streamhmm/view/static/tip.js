// What one point of a timeline holds, in words.
import { spanOf } from "./alerts.js";
import { period, timeText } from "./clock.js";
import { featureTitle } from "./lanes.js";
import { percent, positions } from "./wording.js";

const MOST_SHARES = 6;

export function tipLines({ model, epoch, alerts }, point) {
  const single = point.first === point.last;
  const open = alerts.filter((alert) => spanOf(alert, epoch).fired <= point.last && spanOf(alert, epoch).ended >= point.first);
  return [
    point.time !== null && (single ? timeText(point.time, true) : period(point.time, point.endTime)),
    positions(point.first, point.last),
    ...model.features.map(({ symbols }, index) => `${featureTitle(model, index)}: ${reading(point.features[index], symbols)}`),
    point.posterior && `Posterior: ${sharesText(model.states, point.posterior)}`,
    `Decisions: ${point.decisions ? choiceText(model.states, point.decisions) : "not yet"}`,
    point.labels && `Truth: ${choiceText(model.labels.map(({ name }) => name), point.labels)}`,
    ...open.slice(0, 2).map(({ reason }) => `Alert: ${reason}`),
  ].filter(Boolean);
}

function reading({ low, high, shares }, symbols) {
  if (low === null) return "missing";
  if (low === high) return symbols ? symbols[low] : low;
  if (!symbols) return `${low} to ${high}`;
  return shares ? sharesText(symbols, shares) : "several";
}

function choiceText(names, shares) {
  return shares.filter(Boolean).length === 1 ? names[shares.findIndex(Boolean)] : sharesText(names, shares);
}

function sharesText(names, shares) {
  const some = [...shares.keys()].filter((index) => shares[index]);
  const greatest = some.toSorted((a, b) => shares[b] - shares[a]).slice(0, MOST_SHARES).sort((a, b) => a - b);
  const more = some.length > greatest.length ? ", …" : "";
  return greatest.map((index) => `${names[index]} (${percent(shares[index])})`).join(", ") + more;
}

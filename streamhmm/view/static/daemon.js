// The history as the daemon serves it.
import { queryOf } from "./address.js";
import { age } from "./clock.js";
import { element, having } from "./dom.js";
import { pointsOf } from "./points.js";

const PATIENCE_MS = 20_000, MOST_ALERTS_DRAWN = 2000;

export class Refusal extends Error {}

export async function ask(name, filters = {}) {
  const response = await fetch(`api/${name}?${queryOf(filters)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404 || response.status === 400) throw new Refusal((await response.text()).slice(0, 200));
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

export class DaemonSource {
  live = true;
  noStreams = "Waiting for the first observation.";
  noTimeline = "No observations are kept from here.";
  now = null; // by the daemon's clock
  #models = new Map();

  streams = (filters) => ask("streams", filters);
  epochs = (filters) => ask("epochs", filters);
  alerts = (filters) => ask("alerts", filters);
  stretches = (filters) => ask("stretches", filters);
  rejections = (filters) => ask("rejections", filters);

  lastColumn = ({ last_seen }) => (last_seen === null ? "–" : age(last_seen, this.now));

  async model(id) {
    if (!this.#models.has(id)) this.#models.set(id, await ask("model", { id }));
    return this.#models.get(id);
  }

  async timeline(filters) {
    const { stream, epoch } = filters;
    const [columns, alerts] = await Promise.all([ask("timeline", filters), ask("alerts", { stream, epoch, limit: MOST_ALERTS_DRAWN })]);
    return columns && { ...columns, points: pointsOf(columns), alerts: alerts.items };
  }

  // The first observation at or after a time.
  async locate(stream, from) {
    return (await ask("observations", { stream, from, limit: 1 })).items[0];
  }

  // Saves a list: all of it, or what a timeline shows.
  saveLink(list, timeline) {
    const { stream, epoch, first, last, time, end_time } = timeline ?? {};
    const range = list === "alerts" ? { from: time?.[0], to: end_time?.at(-1) } : { first, last };
    const href = `api/${list}.csv?${queryOf({ stream, epoch, ...range })}`;
    return having(element("a", timeline ? list : "Save as CSV"), { href, download: `${list}.csv` });
  }
}

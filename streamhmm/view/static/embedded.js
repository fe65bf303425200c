// The history as a report holds it: view/excerpt.py writes it. Each epoch has an `overview`, in the
// columns of the history's `timeline`, and `parts` in which every observation is held.
import { spanOf } from "./alerts.js";
import { csvLink } from "./csv.js";
import { coarsened, milliseconds, pointsOf } from "./points.js";

const MOST_SHARED_SYMBOLS = 64;

export async function unpacked(base64) {
  const packed = new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function paged(items, { after, limit = Infinity }) {
  const from = after ?? 0, to = from + limit;
  return { items: items.slice(from, to), total: items.length, next: to < items.length ? to : null };
}

const only = (index, length) => (index === null ? null : Array.from({ length }, (_, each) => Number(each === index)));

// In thousandths, and the last row is the total less 1,000.
function posteriorAt(part, at) {
  const others = part.posterior.map((row) => row[at]), excess = others.pop();
  return [...others, others.reduce((rest, each) => rest - each, 1000 + excess)].map((each) => each / 1000);
}

function exactPoints(part, model, first, last) {
  const points = [];
  for (let t = Math.max(first, part.first); t <= Math.min(last, part.last); t++) {
    const at = t - part.first, time = milliseconds(part.time?.[at] ?? null), posterior = posteriorAt(part, at);
    const features = model.features.map(({ symbols }, index) => {
      const value = part.values[index][at];
      return { low: value, high: value, shares: symbols?.length <= MOST_SHARED_SYMBOLS ? only(value, symbols.length) : null };
    });
    const decisions = only(part.decisions[at], model.states.length), labels = only(part.labels?.[at] ?? null, model.labels.length);
    points.push({ first: t, last: t, time, endTime: time, features, posterior, decisions, labels });
  }
  return points;
}

export class EmbeddedSource {
  live = false;
  noStreams = "The log holds no observations.";
  noTimeline = "This report does not draw this part. Choose it with --stream, --from and --to.";
  #byStream = {};

  constructor(report) {
    this.report = report;
    for (const list of ["streams", "epochs", "alerts", "stretches", "rejections"]) {
      const groups = (this.#byStream[list] = new Map());
      for (const item of report[list]) groups.get(item.stream)?.push(item) ?? groups.set(item.stream, [item]);
    }
  }

  #of(list, stream) {
    return stream === undefined ? this.report[list] : (this.#byStream[list].get(stream) ?? []);
  }

  streams({ stream, search, ...page }) {
    const wanted = search?.toLowerCase() ?? "";
    return paged(this.#of("streams", stream).filter((item) => item.stream.toLowerCase().includes(wanted)), page);
  }

  epochs = ({ stream, ...page }) => paged(this.#of("epochs", stream), page);
  alerts = ({ stream, ...page }) => paged(this.#of("alerts", stream), page);
  rejections = ({ stream, ...page }) => paged(this.#of("rejections", stream), page);
  model = (id) => this.report.models[id];
  lastColumn = ({ observations }) => observations.toLocaleString("en-US", { notation: "compact" });

  stretches({ stream, state, longest, ...page }) {
    const items = this.#of("stretches", stream).filter((item) => !state || item.state === state);
    return paged(longest ? items.sort((a, b) => b.last - b.first - (a.last - a.first)) : items, page);
  }

  #epoch(stream, epoch) {
    return this.#of("epochs", stream).find((each) => each.epoch === epoch);
  }

  #exact(held, first, last) {
    return held.parts.flatMap((part) => exactPoints(part, this.model(held.model), first, last));
  }

  timeline({ stream, epoch, points: most, ...range }) {
    const held = this.#epoch(stream, epoch);
    if (!held) return null;
    const first = Math.max(range.first ?? 0, held.first), last = Math.min(range.last ?? Infinity, held.last);
    const width = 2 ** Math.max(Math.ceil(Math.log2((last - first + 1) / most)), 0);
    const rough = held.overview ? pointsOf(held.overview).filter((point) => point.last >= first && point.first <= last) : [];
    const fine = width >= held.overview?.width ? null : coarsened(this.#exact(held, first, last), width);
    const points = fine ? patchedWith(fine, rough, { first, last }) : coarsened(rough, width);
    const alerts = this.#of("alerts", stream).filter((alert) => alert.epoch <= epoch && spanOf(alert, epoch).ended >= 0);
    return { stream, epoch, first, last, decided: held.decided, model: this.model(held.model), points: first <= last ? points : [], alerts };
  }

  locate(stream, time) {
    const reaching = (range) => this.timeline({ stream, points: 1000, ...range }).points.find(({ endTime }) => endTime >= new Date(time));
    for (const { epoch } of this.#of("epochs", stream).toSorted((a, b) => a.epoch - b.epoch)) {
      const point = reaching({ epoch });
      if (point) return { epoch, t: (reaching({ epoch, first: point.first, last: point.last }) ?? point).first };
    }
    return null;
  }

  // Saves a list: all of it, or what a timeline shows.
  saveLink(list, timeline) {
    if (!timeline) return csvLink("Save as CSV", list, () => this.report[list]);
    const { stream, epoch, first, last, model } = timeline, held = this.#epoch(stream, epoch);
    const overlap = (from, to) => Math.max(Math.min(to, last) - Math.max(from, first) + 1, 0);
    const items = {
      observations: () => this.#exact(held, first, last).map((point) => observation(stream, epoch, model, point)),
      stretches: () => this.#of("stretches", stream).filter((each) => each.epoch === epoch && overlap(each.first, each.last)),
      alerts: () => timeline.alerts.filter((alert) => overlap(spanOf(alert, epoch).since - (alert.kind === "silence"), spanOf(alert, epoch).ended)),
    }[list];
    const count = held.parts.reduce((sum, part) => sum + overlap(part.first, part.last), 0);
    const partly = list === "observations" && count <= last - first;
    return csvLink(partly ? `the ${count.toLocaleString("en-US")} observations held in full` : list, list, items);
  }
}

// Rough points fill the gaps between fine ones. `drawn` is the part of each that shows.
function patchedWith(fine, rough, range) {
  const points = [...fine];
  let next = 0;
  for (const point of rough) {
    const end = Math.min(point.last, range.last);
    let first = Math.max(point.first, range.first);
    while (first <= end) {
      while (fine[next]?.last < first) next++;
      const last = Math.min(end, (fine[next]?.first ?? Infinity) - 1);
      if (first <= last) points.push({ ...point, drawn: { first, last } });
      first = (fine[next]?.last ?? Infinity) + 1;
    }
  }
  return points.sort((a, b) => (a.drawn ?? a).first - (b.drawn ?? b).first);
}

function observation(stream, epoch, model, { first, time, features, posterior, decisions, labels }) {
  return {
    stream,
    epoch,
    t: first,
    time: time === null ? null : new Date(time).toISOString(),
    obs: Object.fromEntries(model.features.map(({ name, symbols }, index) => [name, symbols?.[features[index].low] ?? features[index].low])),
    posterior: Object.fromEntries(model.states.map((state, index) => [state, posterior[index]])),
    decision: decisions && model.states[decisions.indexOf(1)],
    ...(model.labels.length && { label: labels && model.labels[labels.indexOf(1)].name }),
  };
}

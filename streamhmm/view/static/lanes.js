// Draws a timeline, {model, epoch, first, last, decided, points, alerts}, as lanes of SVG.
// Nothing is measured, so the same drawing fits any screen and paper.
import { spanOf } from "./alerts.js";
import { scaleOf, timeAxis } from "./axes.js";
import { element, having, shape, styled } from "./dom.js";
import { counted, stateColour, whole } from "./wording.js";

const WIDE = 1000, HIGH = 100; // of each drawing, in its own units
const MOST_ROWS = 40, TIGHT_ROWS = 12;
const WIDEST_DOT = 12;
const THINNEST = 1.5, LOWEST = 20; // so that one observation in a million can be seen

export function drawLanes(timeline, mostMarks) {
  const { model, points } = timeline;
  const features = model.features.map((feature, index) => (feature.symbols ? symbolLane : numberLane)(timeline, index));
  const truth = points.some((point) => point.labels) && truthLane(timeline);
  const lanes = [alertLane(timeline), ...features, model.states.length > 1 && posteriorLane(timeline), decisionLane(timeline), truth];
  return element("div.lanes", ...lanes, timeAxis(timeline, mostMarks));
}

export const featureTitle = ({ features }, index) =>
  features.length === 1 && features[index].name === "obs" ? "Observations" : features[index].name;

export const swatch = (colour) => styled(element("i.swatch"), { background: colour });

function lane(title, note, ...rows) {
  const heading = element("div.title", element("h3", title), element("span.note", ...[note].flat()));
  return element(`div.lane${rows.length > TIGHT_ROWS ? ".tight" : ""}`, heading, ...rows);
}

function row(kind, names, ...drawn) {
  const svg = shape("svg", { viewBox: `0 0 ${WIDE} ${HIGH}`, preserveAspectRatio: "none" }, ...drawn.filter((each) => each instanceof SVGElement));
  const plot = element("div.plot", svg, ...drawn.filter((each) => each instanceof HTMLElement));
  return element(`div.row.${kind}`, element("div.names", ...names.map((name) => element("span", name))), plot);
}

const xOf = ({ first, last }, t) => WIDE * Math.max(0, Math.min(1, (t - first) / (last + 1 - first)));
const path = (kind, pieces, style = {}) => styled(shape("path", { class: kind, d: pieces.join("") }), style);
const tenths = (number) => Math.round(number * 10) / 10;

// A report's point may be drawn over less than it sums up: see `drawn` in embedded.js.
function extent(timeline, point, thinnest = 0) {
  const { first, last } = point.drawn ?? point;
  const left = Math.min(xOf(timeline, first), WIDE - thinnest);
  return [left, Math.max(xOf(timeline, last + 1), left + thinnest)];
}

const box = ([left, right], top, bottom) => `M${tenths(left)} ${tenths(top)}H${tenths(right)}V${tenths(bottom)}H${tenths(left)}z`;

function band(kind, timeline, first, last) {
  const [left, right] = extent(timeline, { first, last }, 2 * THINNEST);
  return styled(element(`div.band.${kind}`), { left: `${(100 * left) / WIDE}%`, width: `${(100 * (right - left)) / WIDE}%` });
}

function alertLane(timeline) {
  const bands = timeline.alerts.flatMap((alert) => {
    const { since, fired, ended } = spanOf(alert, timeline.epoch);
    if (since > timeline.last + (alert.kind === "silence") || ended < timeline.first) return [];
    const gathering = fired > Math.max(since, timeline.first) && band("gathering", timeline, since, fired - 1);
    const open = fired <= timeline.last + (alert.kind === "silence") && band("fired", timeline, fired, ended);
    return [gathering, open && having(open, { title: alert.reason })];
  });
  const none = timeline.model.watched ? "none here" : "off: no [alert] section or --baseline";
  return lane("Alerts", bands.length ? "hatched: evidence gathering" : none, row("alerts", [], ...bands));
}

// A row for each name. Of too many, those seen most get one, and the rest share the last.
function rowsOf(names, points, shareOf) {
  const rows = names.map((name, index) => ({ name, index, share: (point) => shareOf(point, index) }));
  if (rows.length <= MOST_ROWS) return rows;
  for (const each of rows) each.total = points.reduce((sum, point) => sum + each.share(point), 0);
  const seen = rows.filter(({ total }) => total).sort((a, b) => b.total - a.total), rest = seen.splice(MOST_ROWS);
  const others = { name: counted(rest.length, "other"), index: null, share: (point) => rest.reduce((sum, each) => sum + each.share(point), 0) };
  return [...seen.sort((a, b) => a.index - b.index), ...(rest.length ? [others] : [])];
}

function symbolLane(timeline, feature) {
  const { model, points } = timeline;
  const rows = rowsOf(model.features[feature].symbols.map(String), points, (point, symbol) => {
    const { low, high, shares } = point.features[feature];
    return shares ? shares[symbol] : Number(low === symbol && high === symbol);
  });
  const tallest = Math.max(...rows.map(({ share }) => Math.max(0, ...points.filter(({ first, last }) => last > first).map(share))));
  const drawn = rows.map(({ name, share }) => {
    const bars = points.filter(share).map((point) => {
      const [left, right] = extent(timeline, point);
      if (point.last > point.first) return box([left, right], 94 - (88 * share(point)) / tallest, 94);
      const inset = Math.max((right - left) * 0.1, (right - left - WIDEST_DOT) / 2);
      return box([left + inset, right - inset], 12, 88);
    });
    return row("symbol", [name], path("dots", bars));
  });
  const mixed = points.some(({ features: { [feature]: { low, high, shares } } }) => !shares && low !== high);
  const note = mixed ? "zoom in to see every symbol" : points.some(({ first, last }) => last > first) && "taller: more often";
  return lane(featureTitle(model, feature), note, ...drawn);
}

function numberLane(timeline, feature) {
  const title = featureTitle(timeline.model, feature), valueOf = (point) => point.features[feature];
  const known = timeline.points.filter((point) => valueOf(point).low !== null);
  if (!known.length) return lane(title, "no readings here", row("symbol", []));
  const [lows, highs] = ["low", "high"].map((end) => known.map((point) => valueOf(point)[end]));
  const { least, most } = scaleOf(lows, highs);
  const y = (value) => (most > least ? 6 + 88 * Math.max(0, Math.min(1, (most / 2 - value / 2) / (most / 2 - least / 2))) : 50);
  const line = known.map((point, at) => {
    const [left, right] = extent(timeline, point), joined = at && known[at - 1].last + 1 >= point.first;
    return `${joined ? "L" : "M"}${tenths((left + right) / 2)} ${tenths((y(lows[at]) + y(highs[at])) / 2)}h0`;
  });
  const ranges = known.flatMap((point, at) => (lows[at] < highs[at] ? box(extent(timeline, point), y(highs[at]), y(lows[at])) : []));
  const wild = known.flatMap((point, at) => [
    ...(highs[at] > most ? [[point, 0, highs[at]]] : []),
    ...(lows[at] < least ? [[point, 88, lows[at]]] : []),
  ]);
  const marks = wild.map(([point, top]) => box(extent(timeline, point, 4), top, top + 12));
  const values = [...new Set(wild.map(([, , value]) => value))];
  const note = wild.length && `off the scale: ${values.slice(0, 3).join(", ")}${values.length > 3 ? " and more" : ""}`;
  const ends = most > least ? [most, least] : [most];
  return lane(title, note, row("number", ends.map(String), path("range", ranges), path("line", line), path("wild", marks)));
}

// What is normal is pale and on top, so that anything else rises from the axis.
function posteriorLane(timeline) {
  const { states, normal } = timeline.model, points = timeline.points.filter((point) => point.posterior);
  const pale = (state) => normal.length < states.length && normal.includes(state);
  const colour = (state) => `color-mix(in srgb, ${stateColour(state)} ${pale(state) ? 22 : 100}%, transparent)`;
  const floors = points.map(() => HIGH), key = [], areas = [];
  for (const state of [...states.keys()].sort((a, b) => pale(a) - pale(b))) {
    const bars = points.flatMap((point, at) => {
      const height = HIGH * point.posterior[state];
      floors[at] -= height;
      return height < 0.05 ? [] : box(extent(timeline, point), floors[at], floors[at] + height);
    });
    areas.push(path("area", bars, { fill: colour(state) }));
    if (states.length <= MOST_ROWS || bars.length) key[state] = element("span.key", swatch(colour(state)), states[state]);
  }
  return lane("Posterior", key, row("stack", ["100%", "50%", "0"], ...areas));
}

// Heights are shares of the row's greatest, so that a rare state's longest stay stands out.
function stateRow(timeline, name, state, share, ...bands) {
  const points = timeline.points.filter(share), greatest = Math.max(...points.map(share));
  const bars = points.map((point) => box(extent(timeline, point, THINNEST), 90 - Math.max((80 * share(point)) / greatest, LOWEST), 90));
  return row("state", [name], path("area", bars, { fill: stateColour(state) }), ...bands);
}

function decisionLane(timeline) {
  const { model, points, decided, last } = timeline, waiting = decided <= last;
  const rows = rowsOf(model.states, points, (point, state) => point.decisions?.[state] ?? 0).map(({ name, index, share }) =>
    stateRow(timeline, name, index, share, waiting && band("undecided", timeline, decided, last)),
  );
  return lane("Decisions", `${waiting ? "hatched: not yet decided, " : ""}lag ${whole(model.lag)}`, ...rows);
}

// A label has the colour of the state that it stands for.
function truthLane(timeline) {
  const rows = timeline.model.labels.map(({ name, state }, index) => ({ name, state, share: (point) => point.labels?.[index] ?? 0 }));
  const seen = rows.filter(({ share }) => timeline.points.some(share));
  seen.sort((a, b) => (a.state ?? Number.MAX_VALUE) - (b.state ?? Number.MAX_VALUE));
  return lane("Truth", null, ...seen.map(({ name, state, share }) => stateRow(timeline, name, state, share)));
}

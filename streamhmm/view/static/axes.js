// The scale of a lane of numbers, and the axis of time under all lanes.
import { timeParts } from "./clock.js";
import { element, styled } from "./dom.js";
import { whole } from "./wording.js";

const SUSPECT_SHARE = 0.02, FENCE_SPREADS = 5;
const FINEST_STEP = 1e-12; // of the values: finer ends would be lost in rounding

// Round ends that hold all but wild values, which would flatten the rest.
export function scaleOf(lows, highs) {
  const [rising, falling] = [lows.toSorted((a, b) => a - b), highs.toSorted((a, b) => b - a)];
  const suspects = Math.min(Math.max(Math.ceil(lows.length * SUSPECT_SHARE), 2), Math.floor(lows.length / 5));
  const fence = FENCE_SPREADS * (falling[suspects] - rising[suspects]) || Infinity;
  const least = rising.find((value) => value >= rising[suspects] - fence);
  const most = falling.find((value) => value <= falling[suspects] + fence);
  const step = 10 ** Math.floor(Math.log10(most / 4 - least / 4));
  if (!(step > Math.max(-least, most) * FINEST_STEP)) return { least, most };
  const tidy = (number) => Number(number.toPrecision(14));
  const rounded = (value, round) => tidy(round(tidy(value / step)) * step);
  return { least: Math.min(least, rounded(least, Math.floor)), most: Math.max(most, rounded(most, Math.ceil)) };
}

// Marks at round positions, each with its time and its `t`.
export function timeAxis({ first, last, points }, mostMarks) {
  const span = last - first + 1, rough = Math.max(span / mostMarks, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const marks = [];
  let shown = {};
  for (let t = Math.ceil(first / step) * step; t <= last; t += step) {
    const along = (t + 0.5 - first) / span, time = timeAt(points, t);
    const { date, clock } = time === null ? {} : timeParts(time);
    const lines = [clock && element("b", clock), element("span", whole(t)), date !== shown.date && element("span", date)];
    const side = along < 0.04 ? ".start" : along > 0.96 ? ".end" : "";
    marks.push(styled(element(`div.mark${side}`, ...lines), { left: `${100 * along}%` }));
    shown = { date };
  }
  const timed = points.find((point) => point.time !== null);
  const names = element("div.names", timed && element("b", timeParts(timed.time).zone), element("span", "t"));
  return element(`div.row.axis${timed ? ".timed" : ""}`, names, element("div.marks", ...marks));
}

// Within a point of several observations, as if they were evenly spaced.
function timeAt(points, t) {
  const point = points.find(({ last }) => last >= t);
  if (!point || point.first > t || point.time === null) return null;
  return point.time + (point.endTime - point.time) * ((t - point.first) / (point.last - point.first || 1));
}

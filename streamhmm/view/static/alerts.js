// How an alert is worded, and where it lies on a timeline.
import { linkTo, surroundings } from "./address.js";
import { timeText } from "./clock.js";
import { element, having } from "./dom.js";
import { moment } from "./tables.js";
import { positions, rarity } from "./wording.js";

const LONGEST_SHOWN = 400; // observations after it fired
const BADGES = { departure: "ALERT", rule: "RULE", silence: "SILENT" };

// Its positions in one epoch. An alert can outlast the epoch in which it fired.
export function spanOf(alert, epoch) {
  const earlier = alert.epoch < epoch;
  const ended = alert.open || alert.ended_epoch > epoch ? Infinity : alert.ended_epoch < epoch ? -Infinity : alert.ended_t;
  return { since: earlier ? -1 : alert.since, fired: earlier ? -1 : alert.t, ended };
}

export function closeUp(alert) {
  const { since, fired, ended } = spanOf(alert, alert.epoch);
  return { stream: alert.stream, epoch: alert.epoch, ...surroundings(Math.max(since, 0), Math.min(ended, fired + LONGEST_SHOWN)) };
}

export const badge = (alert) => element(`span.badge${alert.open ? "" : ".past"}`, `${alert.open ? "▲" : "△"} ${BADGES[alert.kind] ?? "ALERT"}`);

export function acknowledgement({ acknowledged }) {
  if (!acknowledged) return null;
  const { time, note } = acknowledged;
  return `✓ Acknowledged${time ? ` at ${timeText(time)}` : ""}${note ? `: ${note}` : ""}`;
}

export function banner(alert) {
  const at = (time, t) => (t < 0 ? (time ? timeText(time) : "an earlier epoch") : time ? `${timeText(time)} (${positions(t)})` : positions(t));
  const strength = alert.evidence > 1 && ` By chance, evidence this strong comes at most once in ${rarity(alert.evidence)} observations.`;
  const story = element("p", `Fired at ${at(alert.time, alert.t)}, on what was seen since ${at(alert.since_time, alert.since)}.`, strength);
  return element("div.banner", badge(alert), element("strong", alert.reason), story, alert.acknowledged && element("p", acknowledgement(alert)));
}

function seen(alert, named) {
  const link = having(element("a", named && element("bdi.name", alert.stream), named && ": ", alert.reason), { href: linkTo(closeUp(alert)) });
  const remarks = [alert.summary && `In all: ${alert.summary}`, alert.ended_reason && `Why it ended: ${alert.ended_reason}`, acknowledgement(alert)];
  return [badge(alert), link, ...remarks.map((remark) => remark && element("small", remark))];
}

function ending(alert) {
  if (alert.open) return "still open";
  const epoch = alert.ended_epoch !== alert.epoch && element("small", `epoch ${alert.ended_epoch}`);
  return [...moment(alert.ended_time, alert.ended_t), epoch];
}

// `named` tables say which stream each alert is of.
export function alertColumns(named) {
  return [
    ["What was seen", (alert) => seen(alert, named)],
    ["Began", (alert) => moment(alert.since_time, alert.since)],
    ["Fired", (alert) => [...moment(alert.time, alert.t), alert.epoch > 0 && element("small", `epoch ${alert.epoch}`)]],
    ["Ended", ending],
    ["Evidence", ({ evidence, peak_evidence }) => (evidence > 1 ? `1\u00a0in\u00a0${rarity(peak_evidence ?? evidence)}` : "–")],
  ];
}

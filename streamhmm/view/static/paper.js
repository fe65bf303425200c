// A report as it is printed: every stream, every alert, and their timelines.
import { alertColumns, closeUp } from "./alerts.js";
import { element } from "./dom.js";
import { drawLanes } from "./lanes.js";
import { verdictBadge } from "./stream-list.js";
import { facts, rangeText } from "./stream-panel.js";
import { table } from "./tables.js";
import { counted, whole } from "./wording.js";

const MOST_CALM_TIMELINES = 50, MOST_CLOSE_UPS = 200, PRINTED_POINTS = 500, PRINTED_MARKS = 6;

export function onPaper(source) {
  const { streams, alerts } = source.report, room = { calm: MOST_CALM_TIMELINES, closeUps: MOST_CLOSE_UPS };
  const chapters = streams.map((item) => chapter(source, item, room));
  const notes = [
    room.calm < 0 && `Of the sequences without an alert, the first ${MOST_CALM_TIMELINES} are drawn and ${whole(-room.calm)} are not.`,
    room.closeUps < 0 && `Every alert is listed and marked on its timeline, but only the first ${MOST_CLOSE_UPS} are also drawn close up.`,
  ];
  const columns = [
    ["Stream", ({ stream }) => element("bdi.name", stream)],
    ["Verdict", verdictBadge],
    ...["Alerts", "Observations", "Rejected"].map((heading) => [heading, (item) => whole(item[heading.toLowerCase()])]),
  ];
  const heading = element("h2", `${counted(streams.length, "stream")} with ${counted(alerts.length, "alert")}`);
  const contents = element("div", heading, element("p.note", notes.filter(Boolean).join(" ")), table(columns, streams));
  for (const each of chapters) if (each) contents.append(each);
  return contents;
}

function chapter(source, item, room) {
  const { stream } = item, alerts = source.alerts({ stream }).items.toReversed();
  const epochs = source.epochs({ stream }).items.map(({ epoch }) => epoch).sort((a, b) => a - b);
  const drawn = epochs.filter((epoch) => alerts.some((alert) => alert.epoch === epoch) || room.calm-- > 0);
  if (!drawn.length && !alerts.length) return null;
  const section = element("section.chapter"), heading = [element("h2", stream), element("p.note", ...facts(item))];
  for (const epoch of drawn) section.append(figure(source, { stream, epoch }, ...heading.splice(0)));
  section.append(...heading);
  const listed = [];
  alerts.forEach((alert, index) => {
    if (room.closeUps-- <= 0) return listed.push(alert);
    const title = element("h3", element("bdi", stream), `, alert ${index + 1} of ${alerts.length}`);
    section.append(figure(source, closeUp(alert), title, table(alertColumns(false), [alert])));
  });
  if (listed.length) section.append(table(alertColumns(false), listed));
  return section;
}

function figure(source, place, ...heading) {
  const timeline = source.timeline({ ...place, points: PRINTED_POINTS });
  if (!timeline?.points.length) return element("figure", ...heading, element("p.note", source.noTimeline));
  const caption = element("figcaption.note", `Epoch ${place.epoch} · ${rangeText(timeline)}`);
  return element("figure", ...heading, drawLanes(timeline, PRINTED_MARKS), caption);
}

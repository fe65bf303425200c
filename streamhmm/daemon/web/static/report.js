// Shows the report that is embedded in the page.
"use strict";

const report = JSON.parse(byId("report").textContent);
const streams = new Streams(Infinity, show);

for (const row of report.rows) {
  Object.assign(row, {
    link: String(new URLSearchParams({ stream: row.stream, epoch: row.epoch })),
    label: row.epoch ? `${row.stream} · epoch ${row.epoch}` : row.stream,
    alert: row.episodes.at(-1),
    badge: row.episodes.length > 1 ? `LAST OF ${whole(row.episodes.length)} ALERTS` : "ALERT",
    last: row.timeline ? row.timeline.end.toLocaleString("en-US", { notation: "compact" }) : "–",
    facts: row.timeline ? describe(row) : "",
  });
}

function describe({ timeline, first_time, last_time }) {
  const times = first_time === null ? "" : ` · ${first_time} to ${last_time}`;
  const detail = timeline.width > 1 ? ` · drawn in steps of ${whole(timeline.width)}` : "";
  return `${counted(timeline.end - timeline.first, "observation")}${times}${detail} · drag to zoom`;
}

function show() {
  const wanted = streams.search.toLowerCase();
  const found = report.rows.filter((row) => row.label.toLowerCase().includes(wanted));
  const offset = streams.page * ROWS_A_PAGE;
  const rows = found.slice(offset, offset + ROWS_A_PAGE);
  const detail = report.rows.find((row) => row.link === String(streams.chosen)) ?? rows[0];
  streams.show(
    { ...report, found: found.length, offset, rows, detail },
    { noRows: "The log holds no observations.", noTimeline: "Too many streams to draw them all. Name this one with --stream." },
  );
}

function meter(share) {
  const bar = element("div", "meter");
  bar.style.width = `${100 * share}%`;
  return bar;
}

document.title = `${report.subject} · streamhmm report`;
document.body.classList.toggle("single", report.rows.length === 1);
fill(byId("subject"), report.subject);
fill(byId("state-heading"), "Last state");
fill(byId("last-heading"), "Length");
showFigures([
  ["Alerts", report.alerts === null ? "off" : whole(report.alerts), report.alerts],
  ["Streams", `${whole(report.streams)}${report.overflowed ? "+" : ""}`],
  ["Observations", whole(report.observations)],
  ["Rejected", whole(report.rejected)],
  ...(report.missed ? [["Lost in gaps", whole(report.missed)]] : []),
  ...(report.accuracy === null ? [] : [["Right", `${(100 * report.accuracy).toFixed(1)}%`]]),
]);
showText("limit", report.note);
showTable("sweep", ["Decoder", "Right", ""], report.sweep.map(([name, right]) => [name, `${(100 * right).toFixed(2)}%`, meter(right)]));
showRejections(report.rejections);
show();

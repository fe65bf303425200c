// Shows the report that is embedded in the page.
"use strict";

const report = JSON.parse(byId("report").textContent);
const streams = new Streams(Infinity, show);

for (const row of report.rows) {
  Object.assign(row, {
    ...report.sheets[row.sheet],
    link: String(new URLSearchParams({ stream: row.stream, epoch: row.epoch })),
    label: row.epoch ? `${row.stream} · epoch ${row.epoch}` : row.stream,
    alert: row.episodes.at(-1),
    badge: row.episodes.length > 1 ? `LAST OF ${whole(row.episodes.length)} ALERTS` : "ALERT",
    last: row.timeline ? row.timeline.end.toLocaleString("en-US", { notation: "compact" }) : "–",
    facts: row.timeline ? describe(row) : "",
  });
}

function describe({ timeline, times: [first, last] }) {
  const times = first === null || last === null ? "" : ` · ${first} to ${last}`;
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

function showSweep({ sweep, observations, recommended_lag, offline_accuracy, baseline, commonest, matches }) {
  const exactly = (share) => `${(100 * share).toFixed(1)}%`;
  const gain = (right) => Math.max(right - baseline, 0) / (1 - baseline || 1);
  const row = (name, right, agreement = "", delay = "") => [name, exactly(right), meter(gain(right)), agreement, delay];
  const rows = sweep.map(([lag, right, agreement, , delay]) => {
    const marks = [lag === report.sheets[0].lag && !report.sheets[0].legal_path && "drawn", lag === recommended_lag && "recommended"].filter(Boolean);
    const name = marks.length ? element("strong", "", `Lag ${lag}, ${marks.join(" and ")}`) : `Lag ${lag}`;
    return row(name, right, exactly(agreement), delay === null ? "" : whole(delay));
  });
  rows.push(row("Offline Viterbi", offline_accuracy), row(`Always ${commonest}`, baseline));
  showTable("sweep", ["Decoder", "Right", `Gain on always ${commonest}`, "Agrees with offline", "Median delay"], rows);
  const meanings = Object.entries(matches ?? {}).map(([state, label]) => `${state} as ${label}`).join(", ");
  const sample = `${observations < report.observations ? "the first" : "all"} ${counted(observations, "labelled observation")}`;
  fill(byId("swept"), `On ${sample}${meanings && `, taking ${meanings}`}.`);
}

document.title = `${report.subject} · streamhmm report`;
document.body.classList.toggle("single", report.rows.length === 1);
fill(byId("subject"), report.subject);
fill(byId("state-heading"), "Last state");
fill(byId("last-heading"), "Length");
showFigures([
  ["Alerts", report.watched ? whole(report.alerts) : "off", report.alerts],
  ["Streams", whole(report.streams)],
  ["Observations", whole(report.observations)],
  ["Rejected", whole(report.rejected)],
  ...(report.missed ? [["Lost in gaps", whole(report.missed)]] : []),
]);
showText("limit", report.note);
if (report.evaluation) showSweep(report.evaluation);
showRejections(report.rejections);
show();

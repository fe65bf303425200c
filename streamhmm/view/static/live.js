// Asks the daemon for the current view every second, for ever.
"use strict";

const REFRESH_MS = 1000, PATIENCE_MS = 8000;

const streams = new Streams(innerWidth < 700 ? 150 : 400, refresh);
let request = null, timer = null;

function age(seconds) {
  if (seconds === undefined) return "–";
  if (seconds < 2) return "now";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size);
  return `${Math.floor(seconds / size)} ${unit}`;
}

function describe(row) {
  const seen = row.age < 2 ? "just now" : `${age(row.age)} ago`;
  return Object.assign(row, {
    link: String(new URLSearchParams({ stream: row.stream })),
    label: row.stream,
    badge: "ALERT",
    last: age(row.age),
    facts: row.state === undefined ? "" :
      `${row.state} (${percent(row.probability)}) · ${counted(row.count, "observation")} in epoch ${row.epoch} · seen ${seen}`,
  });
}

function showLink(up, text) {
  byId("link").className = up ? "up" : "down";
  fill(byId("link"), text);
}

function show(view) {
  document.title = `${view.alerts ? `▲ ${counted(view.alerts, "alert")} · ` : ""}${view.name}`;
  fill(byId("subject"), view.name === "streamhmm" ? "" : view.name);
  showLink(view.connected, `${view.connected ? "Connected to" : "Not connected to"} ${view.broker}`);
  showFigures([
    ["Alerts", view.watched ? whole(view.alerts) : "off", view.alerts],
    ["Streams", `${whole(view.streams)}${view.overflowed ? "+" : ""}`],
    ["Obs. a second", view.rate < 10 ? view.rate.toFixed(1) : whole(view.rate)],
    ["Observations", whole(view.observations)],
    ["Rejected", whole(view.rejected)],
    ...(view.missed ? [["Lost in gaps", whole(view.missed)]] : []),
  ]);
  view.rows.forEach(describe);
  if (view.detail) describe(view.detail);
  streams.show(view, {
    noRows: "Waiting for the first observation.",
    noTimeline: "This page holds no observations of this stream. Its timeline starts with the next one.",
  });
  showText("limit", view.overflowed && "Only open alerts and the streams seen most recently are listed. All are decoded.");
  showRejections(view.rejections);
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const mine = (request = new AbortController());
  const query = new URLSearchParams([...streams.chosen, ["search", streams.search], ["page", streams.page]]);
  const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const view = await fetch(`api/view?${query}`, { signal }).then((response) => response.json()).catch(() => null);
  if (mine.signal.aborted) return;
  timer = setTimeout(refresh, REFRESH_MS);
  document.body.classList.toggle("stale", !view);
  if (view) show(view);
  else showLink(false, "The daemon is not answering. Trying again…");
}

refresh();

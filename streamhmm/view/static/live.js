// The live page: asks the daemon again every second, for ever.
import { timeText } from "./clock.js";
import { DaemonSource, Refusal, ask } from "./daemon.js";
import { byId, fill, showText } from "./dom.js";
import { Viewer } from "./viewer.js";
import { counted, whole } from "./wording.js";

const REFRESH_MS = 1000, UNSEEN_REFRESH_MS = 10_000, RATE_MS = 6000;

const source = new DaemonSource(), viewer = new Viewer(source, refresh);
let timer = null, latest = 0, totals = [];

function rateAt(now, observations) {
  totals = [...totals.filter((each, index) => now - each.now < RATE_MS || index === totals.length - 1), { now, observations }];
  const seconds = (now - totals[0].now) / 1000, rate = Math.max(observations - totals[0].observations, 0) / seconds;
  return seconds < 0.5 ? "–" : rate < 10 ? rate.toFixed(1) : whole(rate);
}

function showLink(up, text) {
  byId("link").className = up ? "up" : "down";
  fill(byId("link"), text);
}

function showStatus({ name, connected, broker }, status) {
  document.title = `${status.open_alerts ? `▲ ${counted(status.open_alerts, "alert")} · ` : ""}${name}`;
  fill(byId("subject"), name !== "streamhmm" && name);
  showLink(connected, `${connected ? "Connected to" : "Not connected to"} ${broker}`);
  viewer.showFigures(status, ["Open alerts", status.open_alerts], ["Obs. a second", rateAt(performance.now(), status.observations)]);
  const dropped = Object.entries(status.dropped).map(([list, count]) => `${whole(count)} ${list}`).join(", ");
  const notes = [
    status.observations_from && `Observations are kept from ${timeText(status.observations_from)}.`,
    dropped && `The history's size limit has dropped the oldest ${dropped}.`,
  ];
  showText("limit", notes.filter(Boolean).join(" "));
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  try {
    const [daemon, status] = await Promise.all([ask("daemon"), ask("status")]);
    if (mine !== latest) return;
    source.now = daemon.time;
    await viewer.refresh();
    showStatus(daemon, status);
    document.body.classList.remove("stale");
  } catch (error) {
    console.warn(error);
    document.body.classList.add("stale");
    showLink(false, error instanceof Refusal ? error.message : "The daemon is not answering. Trying again…");
  }
  if (mine === latest) timer = setTimeout(refresh, document.hidden ? UNSEEN_REFRESH_MS : REFRESH_MS);
}

document.onvisibilitychange = refresh;
refresh();

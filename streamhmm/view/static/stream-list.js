// The list of streams, with its search and its pages.
import { NO_RANGE, address, amend, linkTo } from "./address.js";
import { acknowledgement, badge } from "./alerts.js";
import { timeText } from "./clock.js";
import { byId, element, fill, having, shape, showText } from "./dom.js";
import { swatch } from "./lanes.js";
import { counted, percent, stateColour, whole } from "./wording.js";

const ROWS_A_PAGE = 50;
const VERDICTS = { alert: ".badge", inconclusive: ".badge.past", clear: ".badge.clear" };

export const narrow = matchMedia("(max-width: 980px)");

export const verdictBadge = ({ verdict }) => verdict && element(`span${VERDICTS[verdict]}`, `Verdict: ${verdict}`);

export class StreamList {
  constructor(source, changed) {
    this.source = source;
    const turn = (changes) => {
      amend(changes);
      byId("rows").scrollTop = 0;
      changed();
    };
    byId("search").oninput = ({ target: { value } }) => turn({ search: value || null, page: null, ...(value.trim() && { stream: null, ...NO_RANGE }) });
    byId("previous").onclick = () => turn({ page: Math.max(address().page - 1, 0) || null });
    byId("next").onclick = () => turn({ page: address().page + 1 });
  }

  async load() {
    const { search, page } = address();
    const ask = (offset) => this.source.streams({ search: search?.trim(), sparklines: true, limit: ROWS_A_PAGE, after: offset || null });
    const found = await ask(page * ROWS_A_PAGE);
    if (found.items.length || !page) return { ...found, offset: page * ROWS_A_PAGE };
    const offset = Math.max(Math.ceil(found.total / ROWS_A_PAGE) - 1, 0) * ROWS_A_PAGE;
    return { ...(await ask(offset)), offset };
  }

  show({ items, total, offset }, models) {
    const { search, stream } = address();
    const telling = new Map(models.filter(({ states }) => states.length > 1).map(({ id, trend }) => [id, trend]));
    const trends = new Set(telling.values());
    amend({ page: offset / ROWS_A_PAGE || null });
    if (byId("search").value !== (search ?? "")) byId("search").value = search ?? "";
    fill(byId("trend"), trends.size === 1 ? [...trends][0] : "Posterior");
    fill(byId("rows"), ...items.map((item) => streamRow(item, this.source.lastColumn(item), item.stream === stream, telling.has(item.model))));
    showText("no-rows", !total && (search?.trim() ? "No stream's name contains that." : this.source.noStreams));
    byId("pager").hidden = total <= ROWS_A_PAGE;
    fill(byId("range"), `${whole(offset + 1)}–${whole(offset + items.length)} of ${whole(total)}`);
    byId("previous").disabled = !offset;
    byId("next").disabled = offset + items.length >= total;
  }
}

function streamRow(item, last, current, hasTrend) {
  const cells = [element("bdi.name", item.stream), stateCell(item), sparkline((hasTrend && item.sparkline) || []), element("span.last", last)];
  const alarming = item.verdict ? item.verdict === "alert" : item.open_alerts.length;
  const link = element(`a${alarming ? ".alerting" : ""}`, ...cells, ...remarks(item).map((remark) => element("span.why", ...remark)));
  having(link, { href: linkTo({ stream: item.stream, ...NO_RANGE }), "aria-current": current ? "true" : null });
  return having(element("li", link), { "data-key": item.stream });
}

function remarks(item) {
  const { open_alerts: open, last_alert: last, alerts, rejected } = item, trouble = troubleOf(item);
  const past = last && `${counted(alerts, "alert")}, the last${last.time ? ` at ${timeText(last.time)}` : ""}: ${last.reason}`;
  const lines = item.verdict || !open.length
    ? [(past || item.verdict) && [verdictBadge(item) || badge(last), past]]
    : open.map((alert) => [badge(alert), alert.reason, alert.acknowledged && element("small", acknowledgement(alert))]);
  return [...lines, (trouble || rejected) && [element("span.trouble", trouble ?? `${whole(rejected)} rejected`)]].filter(Boolean);
}

export function troubleOf({ observations, missing, rejected, last_reading, last_seen }) {
  if (!observations && rejected) return `Only bad input: ${whole(rejected)} rejected`;
  if (observations && missing === observations) return `No readings: ${whole(missing)} missing${rejected ? `, ${whole(rejected)} rejected` : ""}`;
  return last_reading && new Date(last_seen) - new Date(last_reading) > 60_000 ? `No reading since ${timeText(last_reading)}` : null;
}

function stateCell({ state, state_index, probability, observations, missing }) {
  if (state === null || missing === observations) return element("span.state", "–");
  return element("span.state", swatch(stateColour(state_index)), element("b", state), element("small", percent(probability)));
}

function sparkline(percentages) {
  const values = percentages.length === 1 ? [...percentages, ...percentages] : percentages;
  const last = Math.max(values.length - 1, 1), points = values.map((value, index) => `${index},${100 - value}`).join(" ");
  const area = shape("polygon", { points: `0,100 ${points} ${last},100` });
  return shape("svg", { class: "sparkline", viewBox: `0 -4 ${last} 108`, preserveAspectRatio: "none" }, area, shape("polyline", { points }));
}

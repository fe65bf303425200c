// Saves a report's items as CSV, with the columns that the daemon gives them.
import { element, having } from "./dom.js";

const FORMULA = /^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]/, PLAIN_NUMBER = /^[+-]?\d+(\.\d+)?$/;
const CSV_COLUMNS = {
  alerts: `id stream epoch kind reason evidence since t since_time time until until_time ended_epoch
    ended_t ended_time ended_reason summary peak_evidence acknowledged.time acknowledged.note`,
  stretches: "stream epoch state first last first_time last_time",
  observations: "stream epoch t time",
};
const savers = new Map();

// A refresh keeps elements but not their handlers, so a button names its saver.
export function csvLink(text, list, items) {
  savers.set(text, () => save(list, items()));
  return having(element("button.link", text), { "data-saves": text });
}

document.addEventListener("click", ({ target }) => savers.get(target.dataset?.saves)?.());

// Text that a spreadsheet would run as a formula gets an apostrophe before it.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = FORMULA.test(value) && !PLAIN_NUMBER.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function columnsOf(list, [first]) {
  const within = (field) => Object.keys(first?.[field] ?? {}).map((key) => `${field}.${key}`);
  const own = list === "observations" ? [...within("obs"), "decision", ...within("posterior"), ...("label" in (first ?? {}) ? ["label"] : [])] : [];
  return [...CSV_COLUMNS[list].split(/\s+/), ...own];
}

function save(list, items) {
  const columns = columnsOf(list, items), paths = columns.map((column) => /^([^.]*)(?:\.(.*))?$/s.exec(column).slice(1));
  const line = (cells) => `${cells.map(csvCell).join(",")}\r\n`;
  const head = line(columns.map((column) => (column === "obs.obs" ? "obs" : column)));
  const lines = items.map((item) => line(paths.map(([field, key]) => (key === undefined ? item[field] : item[field]?.[key]))));
  const href = URL.createObjectURL(new Blob(["\ufeff", head, ...lines], { type: "text/csv" })); // The mark makes Excel read UTF-8.
  having(element("a"), { href, download: `${list}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Tables, and the paging of the history's lists. A column is [heading, item => cell].
import { timeParts } from "./clock.js";
import { byId, element, fill, having } from "./dom.js";
import { positions, whole } from "./wording.js";

export function table(columns, items, keyOf = () => null) {
  const cell = (item, [heading, content]) => having(element("td", ...[content(item)].flat()), { "data-heading": heading });
  const body = element("tbody");
  for (const item of items) body.append(having(element("tr", ...columns.map((column) => cell(item, column))), { "data-key": keyOf(item) }));
  return element("table", element("thead", element("tr", ...columns.map(([heading]) => element("th", heading)))), body);
}

// A cell's time of day, over its date and `t`. Either may be null.
export function moment(time, t = null) {
  const place = t !== null && t >= 0 && positions(t);
  if (time === null) return [place || "–"];
  const { date, clock, zone } = timeParts(time);
  return [having(element("time", `${clock} ${zone}`), { datetime: time }), element("small", date), place && element("small", place)];
}

export class PagedTable {
  // `list` is the source's method. `changed` is called when the viewer turns the page.
  constructor(id, { list, limit, columns, keyOf }, changed) {
    Object.assign(this, { card: byId(id), list, limit, columns, keyOf, cursors: [] });
    const turning = (text, turn) => Object.assign(element("button", text), { onclick: () => (turn(), changed()) });
    this.previous = turning("Previous", () => this.cursors.pop());
    this.next = turning("Next", () => this.following === this.cursors.at(-1) || this.cursors.push(this.following));
    this.body = element("div.table");
    this.place = element("span.place");
    this.pager = element("nav.bar.pager", this.place, element("span.buttons", this.previous, this.next));
    this.card.append(this.body, this.pager);
  }

  // Other filters start again at the first page.
  load(source, filters) {
    if (JSON.stringify(filters) !== this.filters) this.cursors = [];
    this.filters = JSON.stringify(filters);
    return source[this.list]({ ...filters, limit: this.limit, after: this.cursors.at(-1) });
  }

  show({ items, next, total }, evenIfEmpty = false) {
    const before = this.cursors.length * this.limit;
    this.following = next;
    this.card.hidden = !items.length && !before && !evenIfEmpty;
    fill(this.body, items.length ? table(this.columns, items, this.keyOf) : element("p.empty", "None."));
    this.pager.hidden = !before && next === null;
    fill(this.place, `${whole(before + 1)}–${whole(before + items.length)}${total === undefined ? "" : ` of ${whole(total)}`}`);
    this.previous.disabled = !before;
    this.next.disabled = next === null;
  }
}

// The list of streams and the chosen stream's panel. Users' text only ever becomes text nodes.
"use strict";

const ROWS_A_PAGE = 50, MOST_EPISODES_LISTED = 200;

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Leaves equal content alone, so that a refresh keeps the reader's selection.
function fill(target, ...children) {
  const fresh = target.cloneNode();
  fresh.append(...children);
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

function showText(id, text) {
  byId(id).hidden = !text;
  fill(byId(id), text || "");
}

function showTable(id, headings, rows) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  byId(id).hidden = !rows.length;
  const table = element("table", "", line("th", headings), ...rows.map((cells) => line("td", cells)));
  fill(byId(id).querySelector(".table"), table);
}

function showFigures(figures) {
  const item = ([name, value, warning]) =>
    element("div", warning ? "warning" : "", element("dt", "", name), element("dd", "", value));
  fill(byId("figures"), ...figures.map(item));
}

function showRejections(rejections) {
  const place = ({ stream, line }) => (line ? `${stream}, line ${whole(line)}` : stream);
  showTable("rejections", ["Stream", "Input", "Reason"], rejections.map((each) => [place(each), each.input, each.reason]));
}

function sparkline(percentages = []) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  };
  const values = percentages.length === 1 ? [...percentages, ...percentages] : percentages;
  const last = Math.max(values.length - 1, 1);
  const points = values.map((value, index) => `${index},${100 - value}`).join(" ");
  const svg = shape("svg", { class: "sparkline", viewBox: `0 -4 ${last} 108`, preserveAspectRatio: "none" });
  svg.append(shape("polygon", { class: "area", points: `0,100 ${points} ${last},100` }), shape("polyline", { class: "edge", points }));
  return svg;
}

function stateCell(row) {
  if (row.state === undefined) return element("span", "state", "–");
  const swatch = element("i");
  swatch.style.background = `var(${stateColour(row.state_index)})`;
  return element("span", "state", swatch, element("b", "", row.state), element("small", "", percent(row.probability)));
}

function rarity({ evidence }) {
  if (!evidence) return "";
  return `1 in ${evidence < 1e12 ? whole(Number(evidence.toPrecision(2))) : evidence.toExponential(0)}`;
}

const position = (t) => `t\u00a0=\u00a0${whole(t)}`;
const firedAt = ({ t, time }) => `${position(t)}${time === null ? "" : ` (${time})`}`;

class Streams {
  // `changed` is called when the search, the page or the chosen stream changes.
  constructor(span, changed) {
    this.page = 0;
    this.timeline = new Timeline(byId("chart").firstElementChild, byId("tip"), span);
    const turn = (page) => {
      this.page = page;
      byId("rows").scrollTop = 0;
      changed();
    };
    byId("search").oninput = () => turn(0);
    byId("previous").onclick = () => turn(Math.max(this.page - 1, 0));
    byId("next").onclick = () => turn(this.page + 1);
    byId("earlier").onclick = () => this.timeline.pan(-1);
    byId("later").onclick = () => this.timeline.pan(1);
    byId("zoom-in").onclick = () => this.timeline.zoom(0.5);
    byId("zoom-out").onclick = () => this.timeline.zoom(2);
    byId("reset").onclick = () => this.timeline.reset();
    addEventListener("hashchange", () => {
      scrollTo(0, 0);
      changed();
    });
  }

  get search() {
    return byId("search").value;
  }

  get chosen() {
    return new URLSearchParams(location.hash.slice(1));
  }

  // `view.rows` each need `link` (the address that chooses them), `label` and `last` (the last column).
  show(view, { noRows, noTimeline }) {
    this.page = view.offset / ROWS_A_PAGE;
    document.body.classList.toggle("chosen", this.chosen.has("stream") || document.body.matches(".single"));
    fill(byId("trend"), view.trend);
    this.showRows(view);
    showText("no-rows", !view.found && (this.search ? "No stream's name contains that." : noRows));
    byId("pager").hidden = view.found <= ROWS_A_PAGE;
    const last = view.offset + view.rows.length;
    fill(byId("range"), `${whole(view.offset + 1)}–${whole(last)} of ${whole(view.found)}`);
    byId("previous").disabled = !view.offset;
    byId("next").disabled = last >= view.found;
    byId("detail").hidden = byId("episodes").hidden = !view.detail;
    if (view.detail) this.showDetail(view, noTimeline);
  }

  // Links are reused, so that one keeps the focus, or a press, through a refresh.
  showRows({ rows, detail }) {
    const list = byId("rows");
    while (list.children.length > rows.length) list.lastChild.remove();
    while (list.children.length < rows.length) list.append(element("li", "", element("a")));
    rows.forEach((row, index) => {
      const link = list.children[index].firstChild;
      link.href = `#${row.link}`;
      link.title = row.label;
      link.className = row.alert ? "alerting" : "";
      link.ariaCurrent = row.link === detail?.link ? "true" : null;
      const cells = [element("span", "name", row.label), stateCell(row), sparkline(row.sparkline), element("span", "last", row.last)];
      if (row.alert) cells.push(element("span", "why", element("span", "badge", `▲ ${row.badge}`), row.alert.reason));
      fill(link, ...cells);
    });
  }

  showDetail({ detail }, noTimeline) {
    const { alert, timeline, episodes, layout, lag } = detail;
    if (detail.link !== this.showing) this.timeline.reset();
    this.showing = detail.link;
    fill(byId("name"), detail.label);
    fill(byId("facts"), detail.facts);
    byId("banner").hidden = !alert;
    if (alert) {
      const strength = rarity(alert) && ` By chance, evidence this strong comes at most ${rarity(alert).replace("1", "once")} observations.`;
      const grounds = alert.kind === "silence" ? "" : `, on what was seen from ${position(alert.since)} until then`;
      fill(
        byId("banner"),
        element("span", "badge", `▲ ${detail.badge}`),
        element("strong", "", alert.reason),
        element("p", "", `Fired at ${firedAt(alert)}${grounds}.${strength}`),
      );
    }
    byId("chart").hidden = byId("zoom").hidden = !timeline;
    showText("no-timeline", !timeline && noTimeline);
    const current = (episode) => episode.epoch === (detail.epoch ?? episode.epoch);
    // A silence comes after its epoch's last observation, so it is drawn on that one.
    const placed = (each) => (each.kind === "silence" ? { ...each, since: each.t - 1, t: each.t - 1 } : each);
    if (timeline) this.timeline.show(layout, timeline, episodes.filter(current).map(placed), lag);
    const listed = episodes.slice(-MOST_EPISODES_LISTED).reverse().map((episode) => [
      `${current(episode) ? "" : `epoch ${episode.epoch}, `}${firedAt(episode)}`,
      whole(episode.since),
      episode.end === null ? "still open" : whole(episode.end),
      rarity(episode),
      episode.reason,
    ]);
    showTable("episodes", ["Fired", "Since", "Ended", "Evidence", "What was seen"], listed);
  }
}

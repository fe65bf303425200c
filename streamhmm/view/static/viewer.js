// Shows a history, as the address says. The history comes from a *source*: daemon.js asks the
// daemon for it, and embedded.js reads it from a report. Both answer as docs/history.md describes.
import { address, amend } from "./address.js";
import { ZONE } from "./clock.js";
import { byId, element, fill } from "./dom.js";
import { alertList, rejectionList } from "./lists.js";
import { StreamList, narrow } from "./stream-list.js";
import { StreamPanel } from "./stream-panel.js";
import { PagedTable } from "./tables.js";
import { whole } from "./wording.js";

export class Viewer {
  // `changed` is called when the viewer asks for something else, and should call `refresh`.
  constructor(source, changed) {
    Object.assign(this, { source, turn: 0, listScroll: 0, watched: true });
    this.list = new StreamList(source, changed);
    this.panel = new StreamPanel(source, changed);
    this.alerts = new PagedTable("alerts", alertList(true, 5), changed);
    this.rejections = new PagedTable("rejections", rejectionList(true, 5), changed);
    fill(byId("zone"), `Times are in ${ZONE}`);
    fill(byId("save-alerts"), source.saveLink("alerts"));
    history.scrollRestoration = "manual";
    narrow.onchange = changed;
    addEventListener("hashchange", () => {
      this.followedLink = true;
      changed();
    });
  }

  // Whatever is loaded for an address that has changed since is dropped.
  async refresh() {
    const turn = ++this.turn, { source } = this;
    const [streams, alerts, rejections] = await Promise.all([this.list.load(), this.alerts.load(source, {}), this.rejections.load(source, {})]);
    if (turn !== this.turn) return;
    // The first stream is put in the address, so that no other takes its place unasked.
    if (address().stream === null && !narrow.matches && streams.items.length) amend({ stream: streams.items[0].stream });
    const ids = new Set(streams.items.map(({ model }) => model).filter((id) => id !== null));
    const [chosen, ...models] = await Promise.all([this.panel.load(), ...[...ids].map((id) => source.model(id))]);
    if (turn !== this.turn || chosen.stream !== address().stream) return;
    if (!address().search && models.length) this.watched = models.some(({ watched }) => watched);
    const wasListing = !document.body.matches(".chosen");
    if (wasListing) this.listScroll = scrollY;
    document.body.classList.toggle("chosen", chosen.stream !== null);
    this.list.show(streams, models);
    this.alerts.show(alerts);
    this.rejections.show(rejections);
    this.panel.show(chosen);
    if (this.followedLink) scrollTo(0, chosen.stream === null ? this.listScroll : 0);
    this.followedLink = false;
  }

  // `alerts` is that figure's name and count, and `more` are further figures.
  showFigures({ streams, observations, rejected, missed }, [name, alerts], ...more) {
    const figures = [
      [name, this.watched || alerts ? whole(alerts) : "off", alerts],
      ...more,
      ["Streams", whole(streams)],
      ["Observations", whole(observations)],
      ["Rejected", whole(rejected)],
      ...(missed ? [["Lost in gaps", whole(missed)]] : []),
    ];
    fill(byId("figures"), ...figures.map(([name, value, warning]) => element(warning ? "div.warning" : "div", element("dt", name), element("dd", value))));
  }
}

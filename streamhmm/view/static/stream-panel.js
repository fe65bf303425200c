// The chosen stream: its facts, its timeline and its tables.
import { NO_RANGE, address, amend, linkTo, surroundings } from "./address.js";
import { banner } from "./alerts.js";
import { Chart } from "./chart.js";
import { period, timeText } from "./clock.js";
import { byId, element, fill, having, showText } from "./dom.js";
import { STRETCH_LIST, alertList, rejectionList } from "./lists.js";
import { narrow, troubleOf, verdictBadge } from "./stream-list.js";
import { PagedTable } from "./tables.js";
import { counted, percent, positions, whole } from "./wording.js";

const EPOCHS_OFFERED = 200;

export class StreamPanel {
  constructor(source, changed) {
    this.source = source;
    const look = (changes) => (amend(changes), changed());
    this.chart = new Chart((range) => look({ epoch: this.chart.timeline.epoch, ...range }));
    this.alerts = new PagedTable("stream-alerts", alertList(false, 10), changed);
    this.stretches = new PagedTable("stretches", STRETCH_LIST, changed);
    this.rejections = new PagedTable("stream-rejections", rejectionList(false, 10), changed);
    byId("whole").onclick = () => look({ epoch: this.chart.timeline.epoch, first: 0, last: null });
    byId("reset").onclick = () => look(NO_RANGE);
    byId("epoch").onchange = ({ target }) => look({ epoch: Number(target.value), first: 0, last: null });
    byId("state").onchange = byId("longest").onchange = changed;
    byId("order").hidden = source.live;
    byId("go").onsubmit = async (event) => {
      event.preventDefault();
      const found = await source.locate(address().stream, new Date(byId("time").value).toISOString());
      showText("not-found", !found && "Nothing is kept from then on.");
      if (found) look({ epoch: found.epoch, ...surroundings(found.t, found.t) });
    };
  }

  async load() {
    const { source } = this, { stream, ...place } = address();
    if (stream !== this.stream) byId("state").value = byId("not-found").textContent = "";
    this.stream = stream;
    const [item] = stream === null ? [] : (await source.streams({ stream })).items;
    if (!item) return { stream };
    const epoch = place.epoch ?? item.epoch;
    const following = place.first === null && place.last === null && epoch === item.epoch && source.live;
    const first = following ? Math.max(item.t + 1 - (narrow.matches ? 150 : 400), 0) : place.first;
    const order = source.live ? { newest: true } : { longest: byId("longest").checked };
    const [timeline, epochs, alerts, stretches, rejections] = await Promise.all([
      epoch === null ? null : source.timeline({ stream, epoch, first, last: place.last, points: narrow.matches ? 250 : 700 }),
      source.epochs({ stream, limit: source.live ? EPOCHS_OFFERED : Infinity }),
      this.alerts.load(source, { stream }),
      this.stretches.load(source, { stream, state: byId("state").value || null, ...order }),
      this.rejections.load(source, { stream }),
    ]);
    return { stream, item, epoch, following, timeline, epochs, alerts, stretches, rejections };
  }

  show({ stream, item, timeline, ...loaded }) {
    byId("side").hidden = stream === null;
    byId("back").href = linkTo({ stream: null, ...NO_RANGE });
    fill(byId("name"), stream);
    fill(byId("facts"), ...(item ? facts(item) : []));
    fill(byId("banners"), ...(item?.open_alerts.map(banner) ?? []));
    const drawn = Boolean(timeline?.points.length), none = { items: [], next: null };
    byId("timeline").hidden = byId("zoom").hidden = !drawn;
    byId("tools").hidden = !item || loaded.epoch === null;
    showText("no-timeline", !drawn && (item ? (item.observations ? this.source.noTimeline : "It has sent no observation.") : "There is no such stream."));
    this.alerts.show(loaded.alerts ?? none);
    this.stretches.show(loaded.stretches ?? none, Boolean(byId("state").value));
    this.rejections.show(loaded.rejections ?? none);
    if (item) this.showTools(loaded, timeline);
    if (!drawn) return;
    const listed = loaded.epochs.items.find(({ epoch }) => epoch === timeline.epoch);
    this.chart.show(timeline, listed ? [listed.first, listed.last] : (timeline.kept ?? [timeline.first, timeline.last]));
    fill(byId("shown"), rangeText(timeline, loaded.following));
    fill(byId("save"), ...["observations", "stretches", "alerts"].map((list) => this.source.saveLink(list, timeline)));
  }

  showTools({ epochs: { items }, epoch, following }, timeline) {
    const option = (value, text) => having(element("option", text), { value, "data-key": value });
    const offered = items.some((each) => each.epoch === epoch) ? items : [...items, { epoch, first_time: null }];
    fill(byId("epoch"), ...offered.map(({ epoch, first_time }) => option(epoch, `Epoch ${epoch}${first_time ? `, from ${timeText(first_time)}` : ""}`)));
    if (byId("epoch").value !== String(epoch)) byId("epoch").value = epoch;
    byId("epoch").hidden = offered.length < 2;
    byId("go").hidden = !items.some(({ first_time }) => first_time);
    byId("reset").hidden = !this.source.live;
    byId("reset").ariaPressed = following;
    if (timeline) fill(byId("state"), option("", "Every state"), ...timeline.model.states.map((state) => option(state, state)));
  }
}

export function facts(item) {
  const { state, probability, observations, missing, rejected, missed, last_seen } = item;
  const parts = [
    troubleOf(item),
    state !== null && missing < observations && `${state} (${percent(probability)})`,
    counted(observations, "observation"),
    missing && `${whole(missing)} missing`,
    rejected && `${whole(rejected)} rejected`,
    missed && `${whole(missed)} lost in gaps`,
    last_seen && `last seen ${timeText(last_seen)}`,
  ];
  const doubt = item.verdict === "inconclusive" && (item.alerts ? "Honest data this long can raise such alerts by chance. " : "Not all of its input could be judged. ");
  return [verdictBadge(item), doubt, parts.filter(Boolean).join(" · ")];
}

export function rangeText({ first, last, points }, following = false) {
  const timed = points.filter(({ time }) => time !== null);
  const widest = points.reduce((most, point) => Math.max(most, point.last - point.first + 1), 1);
  const parts = [
    timed.length && period(timed[0].time, timed.at(-1).endTime),
    positions(first, last),
    widest > 1 && `drawn in steps of up to ${whole(widest)}`,
    following && "following",
  ];
  return parts.filter(Boolean).join(" · ");
}

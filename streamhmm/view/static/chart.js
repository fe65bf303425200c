// The timeline on the screen: pointing, dragging, the keyboard and the zoom buttons.
import { byId, element, fill, styled } from "./dom.js";
import { drawLanes } from "./lanes.js";
import { tipLines } from "./tip.js";
import { positions } from "./wording.js";

const FEWEST_SHOWN = 20, LEAST_DRAG_PIXELS = 8, PIXELS_A_MARK = 105;

export class Chart {
  // `look` is given the range that the viewer asks for, as {first, last}.
  constructor(look) {
    this.look = look;
    this.cursor = this.drag = null;
    const surface = byId("surface");
    surface.onpointerdown = (event) => {
      if (event.button) return;
      surface.setPointerCapture(event.pointerId);
      this.drag = { x: event.clientX, t: this.tAt(event) };
      this.point(this.drag.t);
    };
    surface.onpointermove = (event) => this.point(this.tAt(event));
    surface.onpointerup = (event) => this.release(event);
    surface.onpointercancel = () => this.point((this.drag = null));
    surface.onpointerleave = (event) => event.pointerType === "mouse" && this.point(null);
    surface.onfocus = () => this.point(this.cursor ?? this.timeline.last);
    surface.onblur = () => this.point(null);
    surface.onkeydown = (event) => this.press(event);
    byId("earlier").onclick = () => this.pan(-1);
    byId("later").onclick = () => this.pan(1);
    byId("zoom-in").onclick = () => this.zoom(0.5);
    byId("zoom-out").onclick = () => this.zoom(2);
  }

  // `bounds` are the first and last `t` of its epoch.
  show(timeline, bounds) {
    const { stream, epoch } = this.timeline ?? timeline;
    if (stream !== timeline.stream || epoch !== timeline.epoch) this.cursor = this.drag = null;
    if (this.drag) return; // What is being dragged over must not move.
    Object.assign(this, { timeline, bounds });
    this.range = { first: timeline.first, last: timeline.last };
    fill(byId("drawing"), drawLanes(timeline, Math.max(byId("surface").clientWidth / PIXELS_A_MARK, 3)));
    byId("surface").ariaLabel = `Timeline, ${positions(timeline.first, timeline.last)}`;
    this.point(this.cursor);
  }

  get span() {
    return this.range.last - this.range.first + 1;
  }

  tAt({ clientX }) {
    const { left, width } = byId("surface").getBoundingClientRect(), { first, last } = this.timeline;
    return Math.max(first, Math.min(last, first + Math.floor(((clientX - left) / width) * (last - first + 1))));
  }

  pointAt(t) {
    return t === null ? null : this.timeline.points.find((point) => (point.drawn ?? point).first <= t && t <= (point.drawn ?? point).last);
  }

  point(t) {
    this.cursor = t;
    const point = this.pointAt(t), { first, last } = this.timeline;
    byId("tip").hidden = byId("cursor").hidden = !point;
    if (!point) return;
    const marked = this.drag ? { first: Math.min(t, this.drag.t), last: Math.max(t, this.drag.t) } : (point.drawn ?? point);
    const along = (position) => 100 * Math.max(0, Math.min(1, (position - first) / (last - first + 1)));
    styled(byId("cursor"), { left: `${along(marked.first)}%`, right: `${100 - along(marked.last + 1)}%` });
    byId("tip").className = along(t) < 50 ? "right" : "left";
    fill(byId("tip"), ...tipLines(this.timeline, point).map((line) => element("div", line)));
  }

  release(event) {
    const { drag } = this, t = this.tAt(event);
    this.drag = null;
    if (drag && Math.abs(event.clientX - drag.x) >= LEAST_DRAG_PIXELS) this.move(Math.min(t, drag.t), Math.abs(t - drag.t) + 1);
  }

  press(event) {
    const { first, last } = this.timeline, t = this.cursor ?? last;
    const point = this.pointAt(t), here = point?.drawn ?? point ?? { first: t, last: t };
    const action = {
      ArrowLeft: () => this.step(here.first - 1),
      ArrowRight: () => this.step(here.last + 1),
      Home: () => this.step(first),
      End: () => this.step(last),
      "+": () => this.zoom(0.5, t),
      "-": () => this.zoom(2, t),
      Escape: () => this.point(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // The view stops following its stream, which would carry the cursor away.
  step(t) {
    const [earliest, latest] = this.bounds, { first, last } = this.range;
    this.point(Math.max(earliest, Math.min(latest, t)));
    this.move(t < first || t > last ? t - this.span / 2 : first, this.span);
  }

  pan(direction) {
    this.move(this.range.first + (direction * this.span) / 2, this.span);
  }

  zoom(factor, middle = this.range.first + this.span / 2) {
    if (factor < 1 && this.span <= FEWEST_SHOWN) return;
    this.move(middle - (this.span * factor) / 2, this.span * factor);
  }

  move(from, wanted) {
    const [earliest, latest] = this.bounds;
    const span = Math.min(Math.max(Math.round(wanted), FEWEST_SHOWN), latest - earliest + 1);
    const first = Math.max(earliest, Math.min(Math.round(from + (wanted - span) / 2), latest - span + 1));
    this.range = { first, last: first + span - 1 };
    this.look(this.range);
  }
}

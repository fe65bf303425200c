// Draws one stream's lanes on a canvas. The live page and the report both use it.
"use strict";

const FULL_SHARE = 250, NO_SHARE = 255;
const TITLE_HEIGHT = 30, AXIS_HEIGHT = 26, FEWEST_SHOWN = 20;

const whole = (number) => Math.round(number).toLocaleString("en-US");
const percent = (share) => `${Math.round(100 * share)}%`;
const figure = (number) => String(Number(number.toPrecision(4)));
const stateColour = (index) => `--state-${index % 8}`;
const bytes = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

class Timeline {
  // `span` is how many observations to show at first. The view follows the end until it is moved.
  constructor(canvas, tip, span) {
    Object.assign(this, { canvas, tip, usualSpan: span, pen: canvas.getContext("2d") });
    this.reset();
    new ResizeObserver(() => this.draw()).observe(canvas.parentElement);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    canvas.onpointermove = (event) => this.point(event.offsetX);
    canvas.onpointerdown = (event) => this.point((this.dragged = event.offsetX));
    canvas.onpointerup = (event) => this.release(event.offsetX);
    canvas.onpointerleave = (event) => {
      this.dragged = null;
      if (event.pointerType === "mouse") this.point(null);
    };
  }

  show(layout, timeline, episodes, lag) {
    Object.assign(this, { timeline, episodes, lag, baseline: layout.baseline, alerts: layout.alerts });
    this.lanes = layout.lanes.map((lane, index) => {
      const data = timeline.lanes[index];
      return { ...lane, ...data, shares: data.shares?.map(bytes) };
    });
    this.draw();
  }

  reset() {
    Object.assign(this, { span: this.usualSpan, stop: Infinity, pointer: null, dragged: null });
    this.draw();
  }

  view() {
    const { first, end } = this.timeline;
    const span = Math.min(this.span, end - first);
    const to = Math.max(Math.min(this.stop, end), first + span);
    return { from: to - span, to, span };
  }

  look(from, span) {
    this.span = Math.round(Math.max(span, FEWEST_SHOWN * this.timeline.width));
    this.stop = from + span >= this.timeline.end ? Infinity : Math.round(from) + this.span;
    this.draw();
  }

  zoom(factor) {
    const { from, to, span } = this.view();
    const following = this.stop === Infinity && this.usualSpan < Infinity;
    this.look(following ? to : from + (span * (1 - factor)) / 2, span * factor);
  }

  pan(direction) {
    const { from, span } = this.view();
    this.look(from + (direction * span) / 2, span);
  }

  point(x) {
    this.pointer = x;
    this.draw();
  }

  release(x) {
    const start = this.dragged;
    this.dragged = null;
    if (start === null || Math.abs(x - start) < 8) return;
    const [from, to] = [Math.min(x, start), Math.max(x, start)].map((edge) => this.tAt(edge));
    this.look(from, to - from);
  }

  x(t) {
    const { from, span } = this.shown;
    return this.left + Math.max(0, Math.min(1, (t - from) / span)) * (this.right - this.left);
  }

  tAt(x) {
    return this.shown.from + ((x - this.left) / (this.right - this.left)) * this.shown.span;
  }

  // Runs of bins, each wide enough to be seen.
  columns() {
    const { first, end, width } = this.timeline;
    const { from, to, span } = this.shown;
    const step = Math.ceil((span / width / (this.right - this.left)) * 1.5);
    const bins = Math.ceil((end - first) / width), columns = [];
    let bin = Math.floor((from - first) / width);
    bin -= (bin + Math.floor(first / width)) % step; // steady while the view scrolls
    for (; first + bin * width < to; bin += step) {
      const [low, high] = [Math.max(bin, 0), Math.min(bin + step, bins)];
      const [t, after] = [first + low * width, Math.min(first + high * width, end)];
      const [x0, x1] = [t, after].map((edge) => Math.round(this.x(edge) * this.ratio) / this.ratio);
      columns.push({ low, high, t, after, x: x0, width: x1 - x0 });
    }
    return columns;
  }

  static shares(lane, { low, high }) {
    const sums = lane.shares.map(() => 0);
    let known = 0;
    for (let bin = low; bin < high; bin++) {
      if (lane.shares[0][bin] === NO_SHARE) continue;
      known++;
      lane.shares.forEach((row, label) => (sums[label] += row[bin]));
    }
    return known ? sums.map((sum) => sum / known / FULL_SHARE) : null;
  }

  static range(lane, { low, high }) {
    const known = (values) => values.slice(low, high).filter((value) => value !== null);
    const lows = known(lane.low);
    return lows.length ? [Math.min(...lows), Math.max(...known(lane.high))] : null;
  }

  static height(lane) {
    if (lane.kind === "rows") return lane.labels.length * (lane.role === "observed" ? 17 : 21);
    return lane.kind === "stack" ? 130 : 96;
  }

  draw() {
    const width = this.canvas.clientWidth;
    if (!this.timeline || !width) return;
    const lanesHeight = this.lanes.reduce((sum, lane) => sum + TITLE_HEIGHT + Timeline.height(lane), 0);
    const bottom = lanesHeight + TITLE_HEIGHT + 20;
    this.prepare(width, bottom + AXIS_HEIGHT);
    const columns = this.columns();
    this.drawEpisodes(this.frame("Alerts", 0, 20));
    let top = TITLE_HEIGHT + 20;
    for (const lane of this.lanes) {
      const box = this.frame(lane.title, top, Timeline.height(lane));
      if (lane.kind === "rows") this.drawRows(lane, box, columns);
      else if (lane.kind === "stack") this.drawStack(lane, box, columns);
      else this.drawRange(lane, box, columns);
      if (lane.role === "decided") this.drawUndecided(box);
      top = box.top + box.height;
    }
    this.drawAxis(bottom);
    this.drawPointer(columns, bottom);
    const { from, to } = this.shown;
    const titles = this.lanes.map((lane) => lane.title).join("; ");
    this.canvas.ariaLabel = `${titles}; from t = ${whole(from)} to ${whole(to - 1)}`;
  }

  prepare(width, height) {
    this.ratio = devicePixelRatio;
    this.canvas.style.height = `${height}px`;
    this.canvas.width = width * this.ratio;
    this.canvas.height = height * this.ratio;
    this.pen.scale(this.ratio, this.ratio);
    this.pen.textBaseline = "middle";
    this.style = getComputedStyle(this.canvas);
    this.colours = {};
    this.shown = this.view();
    const rows = this.lanes.flatMap((lane) => (lane.kind === "rows" ? lane.labels : ["-000.0"]));
    this.left = Math.ceil(Math.min(Math.max(...rows.map((row) => this.measure(row))) + 10, width / 5));
    this.right = width - 2;
  }

  paint(colour, opacity = 1) {
    this.pen.fillStyle = this.pen.strokeStyle = this.colours[colour] ??= this.style.getPropertyValue(colour);
    this.pen.globalAlpha = opacity;
    return this.pen;
  }

  measure(text, bold = false) {
    this.pen.font = `${bold ? "600 13px" : "12px"} ${this.style.fontFamily}`;
    return this.pen.measureText(text).width;
  }

  write(text, x, y, { align = "left", colour = "--muted", bold = false, room = Infinity } = {}) {
    while (this.measure(text, bold) > room && text.length > 1) text = `${text.slice(0, -2)}…`;
    this.pen.textAlign = align;
    this.paint(colour).fillText(text, x, y);
  }

  label(text, y) {
    this.write(text, this.left - 7, y, { align: "right", room: this.left - 7 });
  }

  frame(title, top, height) {
    const box = { title, top: top + TITLE_HEIGHT, height, width: this.right - this.left };
    this.write(title, this.left, box.top - 11, { colour: "--ink", bold: true });
    this.paint("--lane").fillRect(this.left, box.top, box.width, height);
    return box;
  }

  hatch(colour, x0, x1, top, height) {
    const pen = this.paint(colour, 0.55);
    pen.save();
    pen.beginPath();
    pen.rect(x0, top, x1 - x0, height);
    pen.clip();
    pen.beginPath();
    for (let x = x0 - height; x < x1; x += 6) {
      pen.moveTo(x, top + height);
      pen.lineTo(x + height, top);
    }
    pen.stroke();
    pen.restore();
  }

  // Hatched while the evidence gathered, solid once the alert had fired.
  drawEpisodes(box) {
    const { from, to } = this.shown;
    const visible = this.episodes.filter((each) => each.since < to && (each.end ?? Infinity) >= from);
    const none = this.alerts ? "none" : "off: no [alert] section or --baseline";
    if (!visible.length) return this.write(none, this.left + 8, box.top + box.height / 2);
    for (const episode of visible) {
      const [since, fired, end] = [episode.since, episode.t, (episode.end ?? to) + 1].map((t) => this.x(t));
      this.hatch("--alert", since, fired, box.top, box.height);
      if (episode.t >= to) continue;
      this.paint("--alert").fillRect(fired, box.top, Math.max(end - fired, 1.5), box.height);
      if (end - fired > 60) {
        this.write(`▲ ${episode.reason}`, fired + 6, box.top + 11, { colour: "--on-alert", room: end - fired - 12 });
      }
    }
    this.write("hatched: evidence gathering", this.right, box.top - 11, { align: "right" });
  }

  drawRows(lane, box, columns) {
    const height = box.height / lane.labels.length;
    const observed = lane.role === "observed";
    const all = columns.map((column) => Timeline.shares(lane, column));
    const single = columns.every((column) => column.after - column.t === 1);
    const darkest = observed ? Math.max(...all.map((shares) => Math.max(...(shares ?? [0])))) : 1;
    lane.labels.forEach((label, row) => {
      const top = box.top + row * height;
      this.label(label, top + height / 2);
      if (row) this.paint("--card").fillRect(this.left, top - 0.5, box.width, 1);
      columns.forEach(({ x, width }, index) => {
        const share = all[index]?.[row];
        if (!share) return;
        if (!observed) {
          const filled = (height - 4) * share;
          this.paint(stateColour(row)).fillRect(x, top + height - 2 - filled, width, filled);
        } else if (single) {
          const thickness = Math.min(Math.max(width - 1, 1), 11);
          this.paint("--dots").fillRect(x + (width - thickness) / 2, top + 3, thickness, height - 6);
        } else {
          this.paint("--dots", share / darkest).fillRect(x, top + 1, width, height - 2);
        }
      });
    });
    if (observed && !single) this.write("stronger: more often", this.right, box.top - 11, { align: "right" });
  }

  // The baseline state is pale and on top, so that anything else rises from the axis.
  drawStack(lane, box, columns) {
    const order = [...lane.labels.keys()].filter((state) => state !== this.baseline).concat(this.baseline);
    const fill = (state) => this.paint(stateColour(state), state === this.baseline ? 0.2 : 1);
    for (const column of columns) {
      const shares = Timeline.shares(lane, column);
      let y = box.top + box.height;
      for (const state of shares ? order : []) {
        const height = shares[state] * box.height;
        fill(state).fillRect(column.x, (y -= height), column.width, height);
      }
    }
    this.paint("--ink", 0.15).fillRect(this.left, box.top + box.height / 2, box.width, 1);
    this.label("100%", box.top + 6);
    this.label("50%", box.top + box.height / 2);
    this.label("0", box.top + box.height - 6);
    let x = this.left + this.measure(box.title, true) + 14;
    const room = (this.right - x) / lane.labels.length - 20;
    lane.labels.forEach((label, state) => {
      fill(state).fillRect(x, box.top - 16, 10, 10);
      this.write(label, x + 14, box.top - 11, { room });
      x += Math.min(this.measure(label) + 8, room) + 20;
    });
  }

  drawRange(lane, box, columns) {
    const ranges = columns.map((column) => Timeline.range(lane, column));
    const known = ranges.filter(Boolean).flat();
    if (!known.length) return;
    const [least, most] = lane.role === "posterior" ? [0, 1] : [Math.min(...known), Math.max(...known)];
    const y = (value) => box.top + 6 + (box.height - 12) * (most > least ? (most - value) / (most - least) : 0.5);
    this.label(figure(most), y(most));
    if (most > least) this.label(figure(least), y(least));
    const pen = this.paint("--dots");
    const joined = !Object.keys(lane.names).length;
    pen.beginPath();
    ranges.forEach((range, index) => {
      if (!range) return;
      const { x, width } = columns[index];
      const [top, bottom] = [y(range[1]), y(range[0])];
      if (range[0] < range[1] || !joined) pen.fillRect(x, top - 1, width, bottom - top + 2);
      else pen.fillRect(x + width / 2 - 1, top - 1, 2, 2);
      if (joined) pen[ranges[index - 1] ? "lineTo" : "moveTo"](x + width / 2, (top + bottom) / 2);
    });
    pen.stroke();
  }

  drawUndecided(box) {
    const { undecided = Infinity } = this.timeline;
    const waiting = undecided < this.shown.to;
    if (waiting) this.hatch("--muted", this.x(undecided), this.right, box.top, box.height);
    const note = `${waiting ? "hatched: not yet decided, " : ""}lag ${whole(this.lag)}`;
    this.write(note, this.right, box.top - 11, { align: "right" });
  }

  drawAxis(top) {
    const { from, to, span } = this.shown;
    const rough = Math.max((span * (this.measure(whole(to)) + 44)) / (this.right - this.left), 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
    this.write("t", 0, top + 16);
    for (let t = Math.ceil(from / step) * step; t < to; t += step) {
      const x = this.x(t + 0.5), half = this.measure(whole(t)) / 2;
      this.paint("--muted").fillRect(x - 0.5, top + 2, 1, 4);
      this.write(whole(t), Math.min(x, this.right - half), top + 16, { align: "center" });
    }
  }

  drawPointer(columns, bottom) {
    const x = this.pointer;
    const column = x !== null && columns.find((each) => x >= each.x && x < each.x + each.width);
    this.tip.hidden = !column;
    if (!column) return;
    const [start, width] = this.dragged === null ? [column.x, column.width] : [this.dragged, x - this.dragged];
    this.paint("--accent", 0.25).fillRect(start, TITLE_HEIGHT, width, bottom - TITLE_HEIGHT);
    const place = `t = ${whole(column.t)}${column.after - column.t > 1 ? ` to ${whole(column.after - 1)}` : ""}`;
    const lines = this.lanes.map((lane) => `${lane.title}: ${Timeline.describe(lane, column)}`);
    this.tip.textContent = [place, ...lines].join("\n");
    const leftHalf = x < this.right / 2;
    this.tip.style.left = leftHalf ? `${x + 14}px` : "";
    this.tip.style.right = leftHalf ? "" : `${this.right - x + 14}px`;
  }

  static describe(lane, column) {
    const absent = lane.role === "decided" ? "not yet" : "missing";
    if (lane.kind === "range") {
      const range = Timeline.range(lane, column);
      if (!range) return absent;
      return range[0] < range[1] ? range.map(figure).join(" to ") : (lane.names[range[0]] ?? figure(range[0]));
    }
    const shares = Timeline.shares(lane, column);
    if (!shares) return absent;
    if (lane.kind === "rows" && shares.includes(1)) return lane.labels[shares.indexOf(1)];
    return lane.labels.flatMap((label, index) => (shares[index] ? `${label} (${percent(shares[index])})` : [])).join(", ");
  }
}

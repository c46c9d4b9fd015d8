// The picture of the heap over time. A Massif file is drawn as ms_print draws it: in steps, with
// its overhead, and in colour only where it has a tree.

const CHART = {left: 62, right: 14, top: 24, bottom: 26, height: 280};
const NARROWEST_COLUMN = 4;

/**
 * Round steps from 0 to at most `limit`.
 * @param {number} limit
 * @param {boolean} binary
 */
function axisTicks(limit, binary, most = 6) {
  const power = 10 ** Math.floor(Math.log10(limit / most));
  const step = binary
    ? 2 ** Math.ceil(Math.log2(limit / most))
    : power * ([1, 2, 5].find((factor) => factor * power * most >= limit) ?? 10);
  const ticks = [];
  for (let tick = 0; tick <= limit; tick += Math.max(1, step)) ticks.push(tick);
  return ticks;
}

/** @param {number[]} numbers */
function highest(numbers) {
  return numbers.reduce((most, number) => Math.max(most, number), 1);
}

const LAYER_COLOURS =
  "#4c7fe0 #f0923b #35a98b #dd5a76 #9470dc #e2bd3a #45b5d6 #86b545 #d574bd #a97c5b".split(" ");

/** @param {number} rank */
function layerColour(rank) {
  return LAYER_COLOURS[rank % LAYER_COLOURS.length];
}

/** @param {string} look A colour, or a class. @param {string} name @param {?number} bytes */
function legendCells(look, name, bytes) {
  const swatch = element("span", look.startsWith("#") ? "swatch" : `swatch ${look}`);
  if (look.startsWith("#")) swatch.style.background = look;
  const figure = bytes === null ? "" : formatBytes(bytes);
  return [swatch, element("span", "name", name), element("span", "number", figure)];
}

/**
 * A limit far above the memory used would flatten the chart.
 * @param {?number} limit
 * @param {number} bytes
 */
function isNear(limit, bytes) {
  return limit !== null && limit <= 4 * bytes;
}

/**
 * @typedef {Omit<Snapshot, "when">} PlotPoint
 *
 * @typedef {object} Plot
 * @property {PlotPoint[]} snapshots
 * @property {number} peak
 * @property {Profile["timeUnit"]} timeUnit
 * @property {boolean} massif
 * @property {{bytes: number[], dimmed: boolean}[]} layers
 * @property {boolean} showRss
 * @property {?number} limit
 * @property {{times: number[], heaps: number[]}} [baseline]
 * @property {number} cursor
 * @property {?number} earlier The snapshot that the cursor's is compared with.
 */

class Chart {
  /** @param {Element} svg @param {Plot} plot */
  constructor(svg, plot) {
    const {snapshots, baseline} = plot;
    this.svg = svg;
    this.plot = plot;
    this.outline = snapshots.map(
      ({heap, extra, stacks}) => heap + (plot.massif ? extra : 0) + stacks,
    );
    this.withRss = plot.showRss ? snapshots.filter(({rss}) => rss !== null) : [];
    this.plotWidth = Math.max(100, svg.getBoundingClientRect().width - CHART.left - CHART.right);
    this.endTime = highest(snapshots.map(({time}) => time).concat(baseline?.times ?? []));
    const resident = this.withRss.map(({rss}) => rss ?? 0);
    this.topBytes = highest(this.outline.concat(resident, baseline?.heaps ?? [], plot.limit ?? 0));
    this.pointer = this.upright("pointer", 0);
  }

  /**
   * Snapshots may share a time, so the height breaks ties.
   * @param {MouseEvent} event
   * @param {boolean} needsTree
   */
  nearest(event, needsTree = false) {
    const box = this.svg.getBoundingClientRect();
    const distances = this.plot.snapshots.map(({time, hasTree}, i) =>
      needsTree && !hasTree
        ? Infinity
        : Math.abs(this.x(time) - (event.clientX - box.left)) +
          Math.abs(this.y(this.outline[i]) - (event.clientY - box.top)) / 100,
    );
    return distances.reduce((best, distance, i) => (distance < distances[best] ? i : best), 0);
  }

  /** @param {number} index */
  pointAt(index) {
    for (const end of ["x1", "x2"]) this.pointer.setAttribute(end, String(this.xOf(index)));
    if (!this.pointer.isConnected) this.svg.append(this.pointer);
  }

  /** @param {number} time */
  x(time) {
    return CHART.left + (time / this.endTime) * this.plotWidth;
  }

  /** @param {number} index */
  xOf(index) {
    return this.x(this.plot.snapshots[index].time);
  }

  /** @param {number} bytes */
  y(bytes) {
    return CHART.top + (CHART.height - CHART.top - CHART.bottom) * (1 - bytes / this.topBytes);
  }

  /** @param {number} time @param {number} bytes */
  point(time, bytes) {
    return `${this.x(time).toFixed(1)},${this.y(bytes).toFixed(1)}`;
  }

  /** @param {number[]} bytes By snapshot. */
  curve(bytes) {
    return this.plot.snapshots.flatMap(({time}, i) => [
      ...(this.plot.massif && i > 0 ? [this.point(time, bytes[i - 1])] : []),
      this.point(time, bytes[i]),
    ]);
  }

  /** @param {number[]} low @param {number[]} high */
  area(low, high) {
    return `M${[...this.curve(high), ...this.curve(low).reverse()].join(" ")}Z`;
  }

  /**
   * A column for each snapshot that has a tree. One too short to see is widened to the left.
   * @param {number[]} low
   * @param {number[]} high
   */
  columns(low, high) {
    const {snapshots} = this.plot;
    const paths = snapshots.map((_, i) => {
      if (high[i] <= low[i]) return "";
      const right = this.xOf(Math.min(i + 1, snapshots.length - 1));
      const left = Math.min(this.xOf(i), right - NARROWEST_COLUMN);
      return `M${left},${this.y(low[i])}H${right}V${this.y(high[i])}H${left}Z`;
    });
    return paths.join("");
  }

  /** @param {string} className @param {number} x @param {number} top @param {number} bottom */
  upright(className, x, top = CHART.top, bottom = this.y(0)) {
    return shape("line", {class: className, x1: x, x2: x, y1: top, y2: bottom});
  }

  /** @param {string} className @param {number} bytes */
  level(className, bytes) {
    const y = this.y(bytes);
    return shape("line", {
      class: className,
      x1: CHART.left,
      x2: this.x(this.endTime),
      y1: y,
      y2: y,
    });
  }

  /**
   * Centred, unless the edge would cut it.
   * @param {number} x
   * @param {number} y
   * @param {string} className
   * @param {string} words
   */
  text(x, y, className, words) {
    const half = (className ? 4.2 : 3.4) * words.length;
    const centre = Math.max(
      half + CHART.left / 2,
      Math.min(x, this.x(this.endTime) + CHART.right - half),
    );
    return shape("text", {class: className, x: centre, y, "text-anchor": "middle"}, words);
  }

  axes() {
    const floor = this.y(0);
    const times = axisTicks(
      this.endTime,
      this.plot.timeUnit !== "ns",
      Math.max(2, this.plotWidth / 80),
    );
    return [
      ...axisTicks(this.topBytes, true).flatMap((bytes) => [
        this.level("grid", bytes),
        shape(
          "text",
          {x: CHART.left - 6, y: this.y(bytes) + 4, "text-anchor": "end"},
          formatBytes(bytes).replace(".0", ""),
        ),
      ]),
      ...times.map((time) =>
        this.text(this.x(time), floor + 19, "", formatTick(time, this.plot.timeUnit)),
      ),
      shape("path", {
        class: "tick",
        d: this.plot.snapshots
          .map(({time, hasTree}) => `M${this.x(time)},${floor}v${hasTree ? 5 : 2}`)
          .join(""),
      }),
    ];
  }

  bands() {
    const {outline} = this;
    const {snapshots, massif, layers} = this.plot;
    const heaps = snapshots.map(({heap}) => heap);
    const belowStacks = snapshots.map(({stacks}, i) => outline[i] - stacks);
    let floor = snapshots.map(() => 0);
    const bands = [
      shape("path", {class: "stacks", d: this.area(belowStacks, outline)}),
      shape("path", {class: "overhead", d: this.area(heaps, belowStacks)}),
      shape("path", {class: "other", d: this.area(floor, heaps)}),
    ];
    layers.forEach((layer, rank) => {
      const ceiling = floor.map((bytes, i) => bytes + layer.bytes[i]);
      bands.push(
        shape("path", {
          class: layer.dimmed ? "layer dimmed" : "layer",
          "data-layer": rank,
          fill: layerColour(rank),
          d: massif ? this.columns(floor, ceiling) : this.area(floor, ceiling),
        }),
      );
      floor = ceiling;
    });
    return [...bands, shape("polyline", {class: "outline", points: this.curve(outline).join(" ")})];
  }

  lines() {
    const {baseline, limit} = this.plot;
    const old = baseline?.times.map((time, i) => this.point(time, baseline.heaps[i])) ?? [];
    const resident = this.withRss.map(({time, rss}) => this.point(time, rss ?? 0));
    return [
      ...(limit === null ? [] : [this.level("limit", limit)]),
      shape("polyline", {class: "baseline", points: old.join(" ")}),
      shape("polyline", {class: "rss", points: resident.join(" ")}),
    ];
  }

  marks() {
    const {snapshots, peak} = this.plot;
    const flags = [...snapshots.keys()]
      .filter((i) => snapshots[i].label !== null)
      .flatMap((i, nth) => [
        this.upright("flag", this.xOf(i)),
        this.text(
          this.xOf(i),
          CHART.top + 16 + 15 * (nth % 6),
          "note label",
          (snapshots[i].label ?? "").slice(0, 32),
        ),
      ]);
    const from = this.plot.earlier;
    const {heap} = snapshots[peak];
    const total = this.outline[peak];
    const inAll = formatBytes(total) === formatBytes(heap) ? "" : `, ${formatBytes(total)} in all`;
    return [
      ...(from === null ? [] : [this.upright("cursor earlier", this.xOf(from))]),
      this.upright("cursor", this.xOf(this.plot.cursor)),
      ...flags,
      shape("circle", {class: "peak", cx: this.xOf(peak), cy: this.y(total), r: 4.5}),
      this.text(this.xOf(peak), CHART.top - 9, "note peak", `peak ${formatBytes(heap)}${inAll}`),
    ];
  }

  draw() {
    fill(this.svg, [...this.axes(), ...this.bands(), ...this.lines(), ...this.marks()]);
    this.svg.setAttribute("aria-valuemax", String(this.plot.snapshots.length - 1));
    this.svg.setAttribute("aria-valuenow", String(this.plot.cursor));
  }
}

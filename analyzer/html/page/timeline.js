// The stacked chart and its legend.

const LAYER_COLOURS = [
  "#4c7fe0",
  "#f0923b",
  "#35a98b",
  "#dd5a76",
  "#9470dc",
  "#e2bd3a",
  "#45b5d6",
  "#86b545",
  "#d574bd",
  "#a97c5b",
];
const CHART = {left: 66, right: 14, top: 24, bottom: 26, height: 280};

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

/** @param {number} index */
function snapshotTitle(index) {
  const {label, when} = profile.snapshots[index];
  const tags = [index === profile.peak ? "the peak" : "", label ? `\u201c${label}\u201d` : ""];
  return [`Snapshot ${index} at ${when}`, ...tags.filter(Boolean)].join(", ");
}

/** @param {number} index */
function snapshotFacts(index) {
  const {heap, extra, stacks, rss} = profile.snapshots[index];
  return [
    `heap ${formatBytes(heap)} (${formatCount(heap)} B)`,
    extra > 0 ? `overhead ${formatBytes(extra)}` : "",
    stacks > 0 ? `stacks ${formatBytes(stacks)}` : "",
    rss === null ? "" : `RSS ${formatBytes(rss)}`,
  ].filter(Boolean);
}

/** @param {Layer} layer */
function layerName({func, under, via, remainder}) {
  const path = [func, ...via].map(funcName).join(" \u203a ");
  if (under !== null) return `${funcName(under)} \u2026 ${path}`;
  return remainder ? `others \u203a ${path}` : path;
}

class Timeline {
  constructor() {
    const {snapshots, layers} = profile;
    this.chart = byId("chart");
    this.all = snapshots.map((_, index) => index);
    this.withTree = this.all.filter((index) => snapshots[index].hasTree);
    this.choosable = layers.length > 0 ? this.withTree : this.all;
    this.withRss = this.all.filter((index) => snapshots[index].rss !== null);
    this.endTime = snapshots.reduce((most, {time}) => Math.max(most, time), 1);
    this.topHeap = snapshots.reduce((most, {heap, stacks}) => Math.max(most, heap + stacks), 1);
    this.topRss = snapshots.reduce((most, {rss}) => Math.max(most, rss ?? 0), 0);
    this.topBytes = this.topHeap;
    this.plotWidth = 0;
    this.pointer = shape("line", {class: "pointer", y1: CHART.top, y2: this.y(0)});

    // Beside a far larger RSS the heap would be a flat line.
    byId("show-rss").checked = this.withRss.length > 0 && this.topRss < 4 * this.topHeap;
    byId("rss-switch").hidden = this.withRss.length === 0;
    byId("layer-count").max = String(Math.max(1, layers.length));
    byId("layer-count").value = "8";
    this.chart.setAttribute("aria-valuemax", String(snapshots.length - 1));
    this.listen();
    watch(["snapshot", "chosenFunc", "fullNames", "width"], () => this.draw());
  }

  listen() {
    for (const id of ["show-rss", "layer-count"])
      byId(id).addEventListener("input", () => this.draw());
    byId("to-peak").addEventListener("click", () => update({snapshot: profile.peak}));
    this.chart.addEventListener("click", (event) => update({snapshot: this.nearest(event)}));
    this.chart.addEventListener("mousemove", (event) => this.point(event));
    this.chart.addEventListener("mouseleave", () => {
      this.pointer.remove();
      hideTooltip();
    });
    onKeys(this.chart, {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      Home: () => this.step(-Infinity),
      End: () => this.step(Infinity),
      p: () => update({snapshot: profile.peak}),
    });
  }

  /** @param {number} time */
  x(time) {
    return CHART.left + (time / this.endTime) * this.plotWidth;
  }

  /** @param {number} index */
  xOf(index) {
    return this.x(profile.snapshots[index].time);
  }

  /** @param {number} bytes */
  y(bytes) {
    const height = CHART.height - CHART.top - CHART.bottom;
    return CHART.top + height * (1 - bytes / this.topBytes);
  }

  /**
   * Snapshots may share a time, so the height breaks ties.
   * @param {MouseEvent} event
   */
  nearest(event) {
    const box = this.chart.getBoundingClientRect();
    const distance = (/** @type {number} */ index) =>
      Math.abs(this.xOf(index) - (event.clientX - box.left)) +
      Math.abs(this.y(profile.snapshots[index].heap) - (event.clientY - box.top)) / 100;
    return this.choosable.reduce((best, index) =>
      distance(index) < distance(best) ? index : best,
    );
  }

  /** @param {number} by */
  step(by) {
    const at = this.choosable.indexOf(state.snapshot) + by;
    update({snapshot: this.choosable[Math.max(0, Math.min(this.choosable.length - 1, at))]});
  }

  /** @param {MouseEvent} event */
  point(event) {
    const index = this.nearest(event);
    for (const end of ["x1", "x2"]) this.pointer.setAttribute(end, String(this.xOf(index)));
    if (!this.pointer.isConnected) this.chart.append(this.pointer);
    const band = /** @type {Element} */ (event.target).getAttribute("data-layer");
    const layer = band === null ? null : profile.layers[Number(band)];
    showTooltip(event, [
      snapshotTitle(index),
      ...snapshotFacts(index),
      layer ? `${layerName(layer)}: ${formatBytes(layer.bytes[index])}` : "",
    ]);
  }

  /** @param {number[]} indexes @param {(index: number) => number} bytesAt */
  points(indexes, bytesAt) {
    return indexes.map((i) => `${this.xOf(i).toFixed(1)},${this.y(bytesAt(i)).toFixed(1)}`);
  }

  axes() {
    const right = this.x(this.endTime);
    const levels = axisTicks(this.topBytes, true).flatMap((bytes) => [
      shape("line", {
        class: "grid",
        x1: CHART.left,
        x2: right,
        y1: this.y(bytes),
        y2: this.y(bytes),
      }),
      shape(
        "text",
        {x: CHART.left - 8, y: this.y(bytes) + 4, "text-anchor": "end"},
        formatBytes(bytes).replace(".0", ""),
      ),
    ]);
    const times = axisTicks(
      this.endTime,
      profile.timeUnit !== "ns",
      Math.max(2, this.plotWidth / 80),
    );
    return [
      ...levels,
      ...times.map((time) => this.text(this.x(time), this.y(0) + 19, "", formatTick(time))),
      ...this.choosable.map((i) =>
        shape("line", {
          class: "tick",
          x1: this.xOf(i),
          x2: this.xOf(i),
          y1: this.y(0),
          y2: this.y(0) + 4,
        }),
      ),
    ];
  }

  /**
   * Centred, unless the edge would cut it.
   * @param {number} x
   * @param {number} y
   * @param {string} className
   * @param {string} words
   */
  text(x, y, className, words) {
    const half = 4.2 * words.length;
    const centre = Math.max(
      half + CHART.left / 2,
      Math.min(x, this.x(this.endTime) + CHART.right - half),
    );
    return shape("text", {class: className, x: centre, y, "text-anchor": "middle"}, words);
  }

  /** @param {Layer[]} layers */
  bands(layers) {
    const {snapshots} = profile;
    /**
     * @param {number[]} indexes
     * @param {(index: number) => number} low
     * @param {(index: number) => number} high
     */
    const area = (indexes, low, high) =>
      [...this.points(indexes, high), ...this.points(indexes, low).reverse()].join(" ");
    const heap = (/** @type {number} */ i) => snapshots[i].heap;
    const bands = [
      shape("polygon", {
        fill: "var(--line)",
        points: area(this.all, heap, (i) => heap(i) + snapshots[i].stacks),
      }),
      shape("polygon", {
        class: "layer",
        fill: "var(--other)",
        points: area(this.all, () => 0, heap),
      }),
    ];
    const anyChosen = layers.some((layer) => layer.func === state.chosenFunc);
    let floor = snapshots.map(() => 0);
    layers.forEach((layer, rank) => {
      const ceiling = floor.map((bytes, i) => bytes + layer.bytes[i]);
      bands.push(
        shape("polygon", {
          class: anyChosen && layer.func !== state.chosenFunc ? "layer dimmed" : "layer",
          "data-layer": rank,
          fill: LAYER_COLOURS[rank % LAYER_COLOURS.length],
          points: area(
            this.withTree,
            (i) => floor[i],
            (i) => ceiling[i],
          ),
        }),
      );
      floor = ceiling;
    });
    return bands;
  }

  marks() {
    const {snapshots, peak} = profile;
    /** @param {number} index @param {string} className */
    const upright = (index, className) =>
      shape("line", {
        class: className,
        x1: this.xOf(index),
        x2: this.xOf(index),
        y1: CHART.top,
        y2: this.y(0),
      });
    const flags = this.all
      .filter((i) => snapshots[i].label !== null)
      .flatMap((i, nth) => [
        upright(i, "flag"),
        this.text(
          this.xOf(i),
          CHART.top + 16 + 15 * (nth % 6),
          "note label",
          (snapshots[i].label ?? "").slice(0, 32),
        ),
      ]);
    const [x, y] = [this.xOf(peak), this.y(snapshots[peak].heap)];
    return [
      upright(state.snapshot, "cursor"),
      ...flags,
      shape("circle", {class: "peak", cx: x, cy: y, r: 4.5}),
      this.text(x, CHART.top - 9, "note peak", `peak ${formatBytes(snapshots[peak].heap)}`),
    ];
  }

  draw() {
    const layers = profile.layers.slice(0, Number(byId("layer-count").value));
    const showRss = byId("show-rss").checked;
    this.plotWidth = Math.max(100, this.chart.clientWidth - CHART.left - CHART.right);
    this.topBytes = Math.max(this.topHeap, showRss ? this.topRss : 0);
    const rss = this.points(showRss ? this.withRss : [], (i) => profile.snapshots[i].rss ?? 0);
    fill(this.chart, [
      ...this.axes(),
      ...this.bands(layers),
      shape("polyline", {class: "rss", points: rss.join(" ")}),
      ...this.marks(),
    ]);
    this.chart.setAttribute("aria-valuenow", String(state.snapshot));
    this.chart.setAttribute("aria-valuetext", snapshotTitle(state.snapshot));
    drawLegend(layers, showRss);
  }
}

/** @param {string} colour @param {string} name @param {number} bytes */
function legendCells(colour, name, bytes) {
  const swatch = element("span", colour ? "swatch" : "swatch rss");
  swatch.style.background = colour;
  return [swatch, element("span", "name", name), element("span", "number", formatBytes(bytes))];
}

/** @param {Layer[]} layers @param {boolean} showRss */
function drawLegend(layers, showRss) {
  const {heap, stacks, rss} = profile.snapshots[state.snapshot];
  const rows = layers.map((layer, rank) => {
    const {func, bytes} = layer;
    const chosen = func === state.chosenFunc;
    const choose = () => {
      update({chosenFunc: chosen ? null : func});
      byId("legend").querySelectorAll("button")[rank].focus();
    };
    const colour = LAYER_COLOURS[rank % LAYER_COLOURS.length];
    const row = plainButton(
      chosen ? "chosen" : "",
      choose,
      ...legendCells(colour, layerName(layer), bytes[state.snapshot]),
    );
    row.title = `${layerName(layer)}\n${profile.funcs[func].place}`;
    return row;
  });
  const rest = layers.reduce((left, layer) => left - layer.bytes[state.snapshot], heap);
  if (rest > 0) rows.push(element("div", "", ...legendCells("var(--other)", "all others", rest)));
  if (stacks > 0) rows.push(element("div", "", ...legendCells("var(--line)", "stacks", stacks)));
  if (showRss && rss !== null) rows.push(element("div", "", ...legendCells("", "RSS", rss)));
  fill(
    byId("legend"),
    rows.map((row) => element("li", "", row)),
  );
}

// The flame graph. Its root is at the top, so that the widest frames need no scrolling.

const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 2;
/** Narrower ones have no label. There can be thousands, too many for an element each. */
const NARROWEST_ELEMENT = 28;
const MODULE_HUES = [28, 208, 152, 262, 52, 186, 98, 2];
/** Only the rows in sight, and this many on either side, have elements. */
const SPARE_ROWS = 6;

class FlameGraph {
  constructor() {
    this.pane = byId("flame");
    this.stackView = new StackView(byId("flame-stack"), this.pane);
    this.tree = flameTree();
    this.measure = chosenMeasure();
    this.zoom = 0;
    this.current = 0;
    this.firstRow = 0;
    /** @type {Map<number, {row: number, left: number, width: number}>} By node. */
    this.boxes = new Map();
    /** @type {boolean[]} */
    this.matches = [];
    this.hues = funcHues();
    this.listen();
    watch([...MEASURE_KEYS, "invert"], () => {
      (this.tree = flameTree()).weigh((this.measure = chosenMeasure()));
    });
    watch([...MEASURE_KEYS, "invert", "zoom"], () => this.layOut());
    watch([...MEASURE_KEYS, "invert", "zoom", "func"], () => this.scrollToChoice());
    watch([...MEASURE_KEYS, "invert", "zoom", "func", "search", "fullNames"], () => this.draw());
  }

  listen() {
    byId("reset-zoom").addEventListener("click", () => update({zoom: 0}));
    addEventListener("resize", () => {
      this.layOut();
      this.draw();
    });
    this.pane.addEventListener("scroll", () => this.follow());
    this.pane.addEventListener("click", (event) => {
      const node = this.nodeUnder(event);
      if (node !== null && !isSelectingText()) this.choose(node);
    });
    this.pane.addEventListener("mousemove", (event) => {
      const node = this.nodeUnder(event);
      if (node === null) hideTooltip();
      else showTooltip(event, [this.nameOf(node, true), this.figure(node), this.tree.place(node)]);
    });
    this.pane.addEventListener("mouseleave", hideTooltip);
    onKeys(this.pane, {
      ArrowDown: () => this.moveTo(this.tree.children(this.current)[0]),
      ArrowUp: () => this.moveTo(this.tree.parents[this.current]),
      ArrowLeft: () => this.moveAside(-1),
      ArrowRight: () => this.moveAside(1),
      Enter: () => this.choose(this.current),
    });
  }

  /** @param {MouseEvent} event */
  nodeUnder(event) {
    const own = nodeAt(event);
    if (own !== null) return own;
    const origin = byId("frames").getBoundingClientRect();
    const [x, y] = [event.clientX - origin.left, event.clientY - origin.top];
    for (const [node, {row, left, width}] of this.boxes) {
      if (row === Math.floor(y / FRAME_HEIGHT) && x >= left && x < left + width) return node;
    }
    return null;
  }

  /** @param {number} node */
  choose(node) {
    hideTooltip();
    update({zoom: node, func: this.tree.funcs[node]});
  }

  /**
   * A frame that is too narrow to draw, or outside the zoom, is zoomed to.
   * @param {number | undefined} node
   */
  moveTo(node) {
    if (node === undefined) return;
    if (!this.boxes.has(node)) update({zoom: node});
    this.current = node;
    this.scrollTo(node);
    this.drawFrames();
    this.stackView.show(this.tree, node);
  }

  /** @param {number} by */
  moveAside(by) {
    const siblings = this.current > 0 ? this.tree.children(this.tree.parents[this.current]) : [];
    this.moveTo(siblings[siblings.indexOf(this.current) + by]);
  }

  /** @param {number} node */
  scrollTo(node) {
    const top = (this.boxes.get(node)?.row ?? 0) * FRAME_HEIGHT;
    const {scrollTop, clientHeight} = this.pane;
    if (top < scrollTop || top + FRAME_HEIGHT > scrollTop + clientHeight)
      this.pane.scrollTop = top - 3 * FRAME_HEIGHT;
  }

  scrollToChoice() {
    let [best, widest] = [this.zoom, 0];
    for (const [node, {width}] of this.tree.funcs[this.zoom] === state.func ? [] : this.boxes) {
      if (this.tree.funcs[node] === state.func && width > widest) [best, widest] = [node, width];
    }
    this.scrollTo(best);
  }

  follow() {
    const firstRow = Math.floor(this.pane.scrollTop / FRAME_HEIGHT);
    if (Math.abs(firstRow - this.firstRow) >= SPARE_ROWS) this.drawFrames();
  }

  /** @param {number} node */
  nameOf(node, full = state.fullNames) {
    return node === 0 ? "all" : funcName(this.tree.funcs[node], full);
  }

  /** @param {number} node */
  figure(node) {
    const {values, old} = this.tree;
    return describeFigure(this.measure, values[node], old[node], values[0]);
  }

  layOut() {
    const {tree, boxes} = this;
    let zoom = state.zoom;
    while (zoom > 0 && tree.sizes[zoom] <= 0) zoom = tree.parents[zoom];
    this.zoom = this.current = zoom;
    const width = byId("frames").clientWidth;
    const scale = width / (tree.sizes[zoom] || 1);
    const path = tree.path(zoom);
    boxes.clear();
    path.forEach((node, row) => boxes.set(node, {row, left: 0, width}));
    let deepest = path.length - 1;
    // A map's iterator also visits what is added on the way.
    for (const [node, box] of boxes) {
      let {left} = box;
      deepest = Math.max(deepest, box.row);
      for (const child of box.row < path.length - 1 ? [] : tree.children(node)) {
        const width = tree.sizes[child] * scale;
        if (width >= NARROWEST_FRAME) boxes.set(child, {row: box.row + 1, left, width});
        left += width;
      }
    }
    byId("frames").style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  }

  /** @param {number} node @param {number} row */
  looks(node, row) {
    const {funcs, values, old, sizes} = this.tree;
    const func = funcs[node];
    const change = values[node] - old[node];
    const comparing = this.measure.oldSeries !== null;
    const classes = [
      func === MERGED && (node === 0 ? "root" : "merged"),
      comparing && func !== MERGED && (change > 0 ? "rose" : "fell"),
      this.matches[func] && "match",
      func === state.func && "chosen",
      node === this.current && "current",
      row < (this.boxes.get(this.zoom)?.row ?? 0) && "above",
    ];
    const tint = comparing
      ? `--purity:${(Math.abs(change) / (sizes[node] || 1)).toFixed(1)}`
      : `--hue:${this.hues[func] ?? 0}`;
    return {classes: classes.filter(Boolean).join(" "), tint};
  }

  /** @param {number} node */
  label(node) {
    const change = this.tree.values[node] - this.tree.old[node];
    if (node === 0) return `all: ${this.figure(0)}`;
    if (this.measure.oldSeries === null) return this.nameOf(node);
    return `${this.nameOf(node)} ${formatChange(change, this.measure.unit)}`;
  }

  drawFrames() {
    this.firstRow = Math.floor(this.pane.scrollTop / FRAME_HEIGHT);
    const lastRow = this.firstRow + Math.ceil(this.pane.clientHeight / FRAME_HEIGHT);
    const frames = [];
    /** @type {Map<string, {class: string, style: string, d: string}>} Those that look alike. */
    const slivers = new Map();
    for (const [node, {row, left, width}] of this.boxes) {
      if (row < this.firstRow - SPARE_ROWS || row > lastRow + SPARE_ROWS) continue;
      const {classes, tint} = this.looks(node, row);
      // Whole pixels, or the gap between neighbours would come and go.
      const [start, end, top] = [Math.round(left), Math.round(left + width), row * FRAME_HEIGHT];
      if (width > NARROWEST_ELEMENT || node === this.current) {
        const label = width > NARROWEST_ELEMENT ? this.label(node) : "";
        const frame = element("div", `frame ${classes}`, label);
        frame.dataset.node = String(node);
        frame.style.cssText = `left:${start}px;width:${end - start}px;top:${top}px;${tint}`;
        frames.push(frame);
      } else {
        const path = slivers.get(classes + tint) ?? {class: classes, style: tint, d: ""};
        path.d += `M${start} ${top}H${end - 1}v${FRAME_HEIGHT - 1}H${start}z`;
        slivers.set(classes + tint, path);
      }
    }
    const picture = shape("svg", {id: "slivers", "aria-hidden": "true"});
    for (const {style, ...attributes} of slivers.values())
      picture.appendChild(shape("path", attributes)).style.cssText = style;
    fill(byId("frames"), [picture, ...frames]);
  }

  draw() {
    this.matches = searchText() ? searchMatches() : [];
    this.drawFrames();
    byId("reset-zoom").disabled = state.zoom === 0;
    const direction = state.invert
      ? "Allocating functions are above their callers."
      : "Callers are above what they call.";
    byId("flame-hint").textContent =
      this.measure.oldSeries === null
        ? `${direction} Each library has its colour.`
        : `${direction} Width is all that changed; red rose, and blue fell.`;
    this.stackView.show(this.tree, this.current);
    this.drawMatches();
  }

  /** Sums the outermost matches only, so that recursion counts once. */
  drawMatches() {
    const {parents, funcs, values, old, sizes} = this.tree;
    const covered = new Uint8Array(parents.length);
    let [matched, matchedOld, pruned] = [0, 0, false];
    for (let node = 1; node < parents.length && this.matches.length > 0; node++) {
      covered[node] = covered[parents[node]] || Number(Boolean(this.matches[funcs[node]]));
      if (covered[node] && !covered[parents[node]]) {
        matched += values[node];
        matchedOld += old[node];
      }
      pruned ||= !covered[node] && funcs[node] === MERGED && sizes[node] > 0;
    }
    const figure = describeFigure(this.measure, matched, matchedOld, values[0]);
    byId("matches").textContent = searchText()
      ? `Matched: ${figure}${pruned ? " in the frames kept" : ""}`
      : "";
  }
}

/** A hue for each module, varied a little by name so that neighbours stand apart. */
function funcHues() {
  const totals = figuresOf(profile.total, profile.funcs.length, profile.metrics[0]?.series ?? null);
  const weights = new Map();
  profile.funcs.forEach(({module}, func) =>
    weights.set(module, (weights.get(module) ?? 0) + totals[func]),
  );
  const modules = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a));
  return profile.funcs.map(({module, name}) => {
    const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 997, 0);
    return MODULE_HUES[modules.indexOf(module) % MODULE_HUES.length] + (hash % 25) - 12;
  });
}

// The flame graph. Its root is at the top, so that the widest frames need no scrolling.

const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 1.5;
const MODULE_HUES = [28, 208, 152, 262, 52, 186, 98, 2];

class FlameGraph {
  constructor() {
    this.pane = byId("flame");
    this.trees = [new CallTree(profile.topDown), new CallTree(profile.bottomUp)];
    byId("invert").checked = profile.stacksCut;
    this.tree = this.trees[Number(profile.stacksCut)];
    this.zoom = 0;
    this.current = 0;
    /** @type {boolean[]} */
    this.marked = [];
    this.hues = funcHues();

    const menu = byId("metric");
    profile.metrics.forEach((metric, index) =>
      menu.append(new Option(metric.title, String(index))),
    );
    this.snapshotOption = new Option("", String(AT_SNAPSHOT));
    menu.append(this.snapshotOption);
    this.listen();
    watch(["snapshot"], () => {
      this.snapshotOption.text = `At snapshot ${state.snapshot}`;
      if (state.metric === AT_SNAPSHOT) this.draw();
    });
    watch(["metric", "search", "chosenFunc", "fullNames", "width"], () => this.draw());
  }

  listen() {
    byId("metric").addEventListener("change", () => update({metric: Number(byId("metric").value)}));
    byId("reset-zoom").addEventListener("click", () => this.zoomTo(0));
    byId("invert").addEventListener("change", () => {
      this.tree = this.trees[Number(byId("invert").checked)];
      this.zoomTo(0);
    });
    this.pane.addEventListener("click", (event) => {
      const node = nodeAt(event);
      if (node !== null) this.choose(node);
    });
    this.pane.addEventListener("mousemove", (event) => {
      const node = nodeAt(event);
      if (node === null) hideTooltip();
      else showTooltip(event, this.describe(node));
    });
    this.pane.addEventListener("mouseleave", hideTooltip);
    onKeys(this.pane, {
      ArrowDown: () => this.moveTo(this.tree.children(this.current)[0]),
      ArrowUp: () => this.moveTo(this.tree.parents[this.current]),
      ArrowLeft: () => this.moveAside(-1),
      ArrowRight: () => this.moveAside(1),
      Enter: () => this.choose(this.current),
      Escape: () => this.choose(0),
    });
  }

  /** @param {number} node */
  zoomTo(node) {
    this.zoom = this.current = node;
    this.draw();
  }

  /**
   * Zooms, and has the table show the function.
   * @param {number} node
   */
  choose(node) {
    const func = this.tree.funcs[node];
    this.zoom = this.current = node;
    hideTooltip();
    update({chosenFunc: func === MERGED ? null : func});
    reveal(this.pane, this.frameOf(node));
  }

  /** @param {number} node */
  frameOf(node) {
    return this.pane.querySelector(`[data-node="${node}"]`);
  }

  /**
   * A frame that is out of sight is zoomed to.
   * @param {number | undefined} node
   */
  moveTo(node) {
    if (node === undefined) return;
    if (!this.frameOf(node)) this.zoomTo(node);
    this.frameOf(this.current)?.classList.remove("current");
    this.frameOf(node)?.classList.add("current");
    this.current = node;
    reveal(this.pane, this.frameOf(node));
    this.drawStatus();
  }

  /** @param {number} by */
  moveAside(by) {
    const siblings = this.current > 0 ? this.tree.children(this.tree.parents[this.current]) : [];
    this.moveTo(siblings[siblings.indexOf(this.current) + by]);
  }

  /** @param {number} value */
  figure(value) {
    const unit = state.metric === AT_SNAPSHOT ? "bytes" : profile.metrics[state.metric].unit;
    return `${formatFigure(value, unit)} (${formatShare(value, this.tree.values[0])})`;
  }

  /** @param {number} node */
  describe(node) {
    const func = profile.funcs[this.tree.funcs[node]];
    const name = func?.fullName ?? (node === 0 ? "all" : funcName(MERGED));
    return [name, this.figure(this.tree.values[node]), func?.place ?? ""];
  }

  /** @param {number} node @param {number} depth @param {number} left @param {number} width */
  frame(node, depth, left, width) {
    const func = this.tree.funcs[node];
    const name = node === 0 ? `all: ${this.figure(this.tree.values[0])}` : funcName(func);
    const frame = element("div", "frame", width > 28 ? name : "");
    if (func === MERGED) frame.classList.add(node === 0 ? "root" : "merged");
    frame.classList.toggle("match", Boolean(this.marked[func]));
    frame.classList.toggle("current", node === this.current);
    frame.dataset.node = String(node);
    // Whole pixels, or the gap between neighbours would come and go.
    frame.style.left = `${Math.round(left)}px`;
    frame.style.width = `${Math.round(left + width) - Math.round(left)}px`;
    frame.style.top = `${depth * FRAME_HEIGHT}px`;
    frame.style.setProperty("--hue", String(this.hues[func] ?? 0));
    return frame;
  }

  draw() {
    const {tree} = this;
    tree.weigh(state.metric, state.snapshot);
    while (this.zoom > 0 && tree.values[this.zoom] <= 0)
      this.zoom = this.current = tree.parents[this.zoom];
    this.marked = state.search
      ? searchMatches()
      : profile.funcs.map((_, func) => func === state.chosenFunc);

    const width = byId("frames").clientWidth;
    const scale = width / (tree.values[this.zoom] || 1);
    const above = tree.path(this.zoom).slice(0, -1);
    const frames = above.map((node, depth) => this.frame(node, depth, 0, width));
    for (const frame of frames) frame.classList.add("above");
    let deepest = 0;
    /** @type {(node: number, depth: number, left: number) => void} */
    const place = (node, depth, left) => {
      frames.push(
        this.frame(node, depth, left, node === this.zoom ? width : tree.values[node] * scale),
      );
      deepest = Math.max(deepest, depth);
      for (const child of tree.children(node)) {
        if (tree.values[child] * scale >= NARROWEST_FRAME) place(child, depth + 1, left);
        left += tree.values[child] * scale;
      }
    };
    place(this.zoom, above.length, 0);
    fill(byId("frames"), frames);
    byId("frames").style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;

    byId("metric").value = String(state.metric);
    byId("reset-zoom").disabled = this.zoom === 0;
    this.drawStatus();
    this.drawMatches();
  }

  drawStatus() {
    const direction =
      this.tree === this.trees[0]
        ? "Callers are above what they call"
        : "Allocating functions are above their callers";
    const usage = "Click to zoom, or use the arrow keys, Enter and Escape.";
    byId("flame-status").textContent =
      this.current === 0
        ? `${direction}, and each library has its colour. ${usage}`
        : this.describe(this.current).filter(Boolean).join("  \u00b7  ");
  }

  /** Sums the outermost matches only, so that recursion counts once. */
  drawMatches() {
    const {parents, funcs, values} = this.tree;
    const covered = new Uint8Array(parents.length);
    let matched = 0;
    let pruned = false;
    for (let node = 1; node < parents.length; node++) {
      covered[node] = covered[parents[node]] || Number(Boolean(this.marked[funcs[node]]));
      if (covered[node] && !covered[parents[node]]) matched += values[node];
      pruned ||= !covered[node] && funcs[node] === MERGED && values[node] > 0;
    }
    const subject = state.search
      ? "Matched"
      : state.chosenFunc !== null && funcName(state.chosenFunc);
    byId("matches").textContent = subject
      ? `${subject}: ${this.figure(matched)}${pruned ? " in the frames kept" : ""}`
      : "";
  }
}

/** A hue for each module, varied a little by name so that neighbours stand apart. */
function funcHues() {
  const weights = new Map();
  for (const {module, total} of profile.funcs)
    weights.set(module, (weights.get(module) ?? 0) + (total[0] ?? 0));
  const modules = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a));
  return profile.funcs.map(({module, name}) => {
    const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 997, 0);
    return MODULE_HUES[modules.indexOf(module) % MODULE_HUES.length] + (hash % 25) - 12;
  });
}

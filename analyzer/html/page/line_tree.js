// The lines that allocated, and under each its callers.

const CHILDREN_AT_A_TIME = 50;

class LineTree {
  constructor() {
    this.list = byId("tree");
    this.tree = new CallTree(profile.byLine, false);
    this.stackView = new StackView(byId("tree-stack"), this.list);
    this.measure = chosenMeasure();
    /** @type {Map<number, boolean>} What the user opened or closed; it outlasts the measure. */
    this.toggled = new Map();
    /** @type {Set<number>} */
    this.openAtFirst = new Set();
    /** @type {Map<number, number>} How many children a node shows, once more were asked for. */
    this.limits = new Map();
    /** @type {number[]} The row that stands for the rest of node N's children is ~N. */
    this.visible = [];
    this.current = 0;

    this.list.addEventListener("click", (event) => {
      const node = nodeAt(event);
      if (node !== null && !isSelectingText()) this.toggle(node, !this.isOpen(node));
    });
    onKeys(this.list, {
      ArrowDown: () => this.step(1),
      ArrowUp: () => this.step(-1),
      ArrowRight: () =>
        this.isOpen(this.current) ? this.step(1) : this.toggle(this.current, true),
      ArrowLeft: () => this.retreat(),
      Enter: () => this.toggle(this.current, !this.isOpen(this.current)),
      " ": () => this.tree.funcs[this.current] >= 0 && chooseFunc(this.tree.funcs[this.current]),
    });
    watch(MEASURE_KEYS, () => this.weigh());
    watch([...MEASURE_KEYS, "fullNames", "func", "search"], () => this.draw());
  }

  /** What holds half of all says little by itself, so its callers start open. */
  weigh() {
    const {tree} = this;
    tree.weigh((this.measure = chosenMeasure()));
    this.openAtFirst.clear();
    let [node] = tree.children(0);
    while (node && tree.sizes[node] >= tree.sizes[0] / 2 && this.openAtFirst.size < 3) {
      this.openAtFirst.add(node);
      [node] = tree.children(node);
    }
  }

  /** @param {number} node */
  isOpen(node) {
    return this.toggled.get(node) ?? this.openAtFirst.has(node);
  }

  /**
   * Opening runs on through callers that offer no choice.
   * @param {number} node
   * @param {boolean} open
   */
  toggle(node, open) {
    if (node < 0) {
      const shown = this.limits.get(~node) ?? CHILDREN_AT_A_TIME;
      this.limits.set(~node, shown + CHILDREN_AT_A_TIME);
      this.current = this.tree.children(~node)[shown];
    } else {
      this.current = node;
      this.toggled.set(node, open);
      let next = this.tree.children(node);
      for (let run = 0; open && next.length === 1 && run < CHILDREN_AT_A_TIME; run++) {
        this.toggled.set(next[0], true);
        next = this.tree.children(next[0]);
      }
    }
    this.draw();
  }

  /** @param {number} by */
  step(by) {
    this.moveTo(this.visible[this.visible.indexOf(this.current) + by]);
  }

  retreat() {
    const node = this.current;
    if (node < 0) this.moveTo(~node);
    else if (this.isOpen(node) && this.tree.children(node).length > 0) this.toggle(node, false);
    else this.moveTo(this.tree.parents[node]);
  }

  /** @param {number | undefined} node */
  moveTo(node) {
    if (!node) return;
    byId(`line-${this.current}`)?.setAttribute("aria-selected", "false");
    this.current = node;
    this.drawCurrent();
    reveal(this.list, byId(`line-${node}`));
  }

  drawCurrent() {
    byId(`line-${this.current}`)?.setAttribute("aria-selected", "true");
    this.list.setAttribute("aria-activedescendant", `line-${this.current}`);
    this.stackView.show(this.tree, Math.max(0, this.current));
  }

  /** @param {number} node @param {boolean[]} matches */
  cells(node, matches) {
    const {values, old, sizes, funcs} = this.tree;
    const {unit, oldSeries} = this.measure;
    const name = element("span", "name", funcName(funcs[node]));
    name.classList.toggle("merged", funcs[node] === MERGED);
    name.classList.toggle("match", Boolean(matches[funcs[node]]) || funcs[node] === state.func);
    const aside =
      oldSeries === null
        ? formatShare(values[node], values[0])
        : `to ${formatFigure(values[node], unit)}`;
    return [
      figureCell("span", this.measure, values[node] - old[node], sizes[0]),
      element("span", "number share", aside),
      element("span", "what", name, " ", element("span", "place", this.tree.place(node))),
    ];
  }

  /** @param {number} node @param {number} level @param {boolean[]} matches */
  row(node, level, matches) {
    const cells =
      node < 0 ? [element("span", "what link", "Show more")] : this.cells(node, matches);
    const row = element("li", "", ...cells);
    row.id = `line-${node}`;
    row.dataset.node = String(node);
    row.style.setProperty("--level", String(level));
    row.setAttribute("role", "treeitem");
    row.setAttribute("aria-level", String(level + 1));
    if (node > 0 && this.tree.children(node).length > 0)
      row.setAttribute("aria-expanded", String(this.isOpen(node)));
    return row;
  }

  draw() {
    const matches = searchText() ? searchMatches() : [];
    const rows = [];
    const pending = [{node: 0, level: -1}];
    this.visible = [];
    for (let next; (next = pending.pop());) {
      const {node, level} = next;
      if (node !== 0) {
        this.visible.push(node);
        rows.push(this.row(node, level, matches));
      }
      if (node !== 0 && !this.isOpen(node)) continue;
      const children = this.tree.children(node);
      const limit = this.limits.get(node) ?? CHILDREN_AT_A_TIME;
      const shown = children.length > limit ? [...children.slice(0, limit), ~node] : children;
      pending.push(...shown.reverse().map((child) => ({node: child, level: level + 1})));
    }
    if (!this.visible.includes(this.current)) this.current = this.visible[0] ?? 0;

    const {values, old} = this.tree;
    const comparing = this.measure.oldSeries !== null;
    const excuse = comparing ? "Nothing changed." : "Nothing is allocated.";
    fill(this.list, rows.length > 0 ? rows : [element("li", "merged", excuse)]);
    byId("tree-title").textContent = this.measure.title;
    byId("tree-total").textContent = comparing
      ? describeFigure(this.measure, values[0], old[0], 0)
      : formatFigure(values[0], this.measure.unit);
    this.drawCurrent();
  }
}

// The chosen snapshot's tree: the lines that allocated, and under each its callers.

class SnapshotTree {
  constructor() {
    this.list = byId("tree");
    this.tree = new CallTree(profile.byLine);
    /** @type {Map<number, boolean>} What the user opened or closed; it outlasts the snapshot. */
    this.toggled = new Map();
    /** @type {Set<number>} */
    this.openAtFirst = new Set();
    /** @type {number[]} */
    this.visible = [];
    this.current = 0;

    this.list.addEventListener("click", (event) => {
      const node = nodeAt(event);
      if (node !== null) this.toggle(node, !this.isOpen(node));
    });
    onKeys(this.list, {
      ArrowDown: () => this.step(1),
      ArrowUp: () => this.step(-1),
      ArrowRight: () =>
        this.isOpen(this.current) ? this.step(1) : this.toggle(this.current, true),
      ArrowLeft: () => this.retreat(),
      Enter: () => this.toggle(this.current, !this.isOpen(this.current)),
    });
    watch(["snapshot"], () => this.weigh());
    watch(["snapshot", "fullNames"], () => this.draw());
  }

  /** What holds half the heap says little by itself, so its callers start open. */
  weigh() {
    const {tree} = this;
    tree.weigh(AT_SNAPSHOT, state.snapshot);
    this.openAtFirst.clear();
    let [node] = tree.children(0);
    while (node && tree.values[node] >= tree.values[0] / 2 && this.openAtFirst.size < 3) {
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
    this.current = node;
    this.toggled.set(node, open);
    for (
      let next = this.tree.children(node);
      open && next.length === 1;
      next = this.tree.children(next[0])
    ) {
      this.toggled.set(next[0], true);
    }
    this.draw();
  }

  /** @param {number} by */
  step(by) {
    this.moveTo(this.visible[this.visible.indexOf(this.current) + by]);
  }

  retreat() {
    const hasCallers = this.tree.children(this.current).length > 0;
    if (hasCallers && this.isOpen(this.current)) this.toggle(this.current, false);
    else this.moveTo(this.tree.parents[this.current]);
  }

  /** @param {number | undefined} node */
  moveTo(node) {
    if (!node) return;
    this.current = node;
    this.draw();
    reveal(this.list, byId(`line-${node}`));
  }

  /** @param {number} node @param {number} level */
  row(node, level) {
    const {values, funcs, packed} = this.tree;
    const name = element(
      "span",
      funcs[node] === MERGED ? "name merged" : "name",
      funcName(funcs[node]),
    );
    name.style.marginLeft = `${14 * level}px`;
    const row = element(
      "li",
      "",
      element("span", "number bytes", formatBytes(values[node])),
      withBar(
        element("span", "number share", formatShare(values[node], values[0])),
        values[node],
        values[0],
      ),
      name,
      element("span", "place", packed.places?.[node] ?? ""),
    );
    row.id = `line-${node}`;
    row.title = `${formatCount(values[node])} B`;
    row.dataset.node = String(node);
    row.setAttribute("role", "treeitem");
    row.setAttribute("aria-level", String(level + 1));
    row.setAttribute("aria-selected", String(node === this.current));
    if (this.tree.children(node).length > 0)
      row.setAttribute("aria-expanded", String(this.isOpen(node)));
    return row;
  }

  draw() {
    /** @type {[number, number][]} */
    const shown = [];
    /** @type {(parent: number, level: number) => void} */
    const visit = (parent, level) => {
      for (const node of this.tree.children(parent)) {
        shown.push([node, level]);
        if (this.isOpen(node)) visit(node, level + 1);
      }
    };
    const {hasTree} = profile.snapshots[state.snapshot];
    if (hasTree) visit(0, 0);
    this.visible = shown.map(([node]) => node);
    if (!this.visible.includes(this.current)) this.current = this.visible[0] ?? 0;

    const rows = shown.map(([node, level]) => this.row(node, level));
    const excuse = hasTree ? "Nothing is allocated." : "The file has no tree for this snapshot.";
    fill(this.list, rows.length > 0 ? rows : [element("li", "merged", excuse)]);
    this.list.setAttribute("aria-activedescendant", `line-${this.current}`);
    byId("snapshot-title").textContent = snapshotTitle(state.snapshot);
    byId("snapshot-facts").textContent = snapshotFacts(state.snapshot).join(" \u00b7 ");
  }
}

// Under a tree: its current node in full, and that node's stack, as text to select or copy.

class StackView {
  /** @param {HTMLElement} box @param {HTMLElement} pane Ctrl+C in it copies the stack. */
  constructor(box, pane) {
    this.box = box;
    this.name = element("span", "full-name");
    this.facts = element("span", "hint");
    this.stack = element("pre", "stack");
    this.stack.tabIndex = 0;
    this.text = () => this.stack.textContent ?? "";
    const copyStack = copyButton("Copy stack", this.text);
    box.append(
      element("p", "", this.name, " ", this.facts),
      element(
        "div",
        "stack-tools",
        element("details", "", element("summary", "", "Stack"), this.stack),
        copyButton("Copy name", () => this.name.textContent ?? ""),
        copyStack,
      ),
    );
    box.firstElementChild?.setAttribute("aria-live", "polite");
    pane.addEventListener("keydown", ({key, ctrlKey, metaKey}) => {
      if (key === "c" && (ctrlKey || metaKey) && !isSelectingText()) copyStack.click();
    });
  }

  /** @param {CallTree} tree @param {number} node */
  show(tree, node) {
    this.box.hidden = node === 0;
    if (node === 0) return;
    const nodes = tree.path(node).slice(1);
    if (tree.topDown) nodes.reverse();
    const figure = describeFigure(
      chosenMeasure(),
      tree.values[node],
      tree.old[node],
      tree.values[0],
    );
    this.name.textContent = funcName(tree.funcs[node], true);
    this.facts.textContent = [tree.place(node), figure].filter(Boolean).join(" \u00b7 ");
    this.stack.textContent = nodes
      .map((at) => `${funcName(tree.funcs[at], true)}  ${tree.place(at)}`.trimEnd())
      .join("\n");
  }
}

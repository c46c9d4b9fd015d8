// The chosen function in full, with its callers and callees. These figures are over whole stacks,
// whatever was pruned from the trees.

const MOST_NEIGHBOURS = 100;

class CallsPanel {
  constructor() {
    byId("calls-tools").append(copyButton("Copy name", () => funcName(state.func, true)));
    byId("calls-close").addEventListener("click", () => update({func: NO_FUNC}));
    watch([...MEASURE_KEYS, "func", "fullNames"], () => this.draw());
  }

  /**
   * @param {Measure} measure
   * @param {{func: number, change: number}[]} neighbours
   * @param {number} whole
   * @param {string} id
   */
  drawList(measure, neighbours, whole, id) {
    neighbours.sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
    const rows = neighbours.slice(0, MOST_NEIGHBOURS).map(({func, change}) => {
      const place = element("span", "place", profile.funcs[func].place);
      const what = element("span", "what", funcButton(func, id), " ", place);
      return element("li", "", figureCell("span", measure, change, whole), what);
    });
    const more = neighbours.length - rows.length;
    if (more > 0) rows.push(element("li", "merged", `and ${formatCount(more)} more`));
    if (profile.calls.pruned) rows.push(element("li", "merged", "Small ones may be left out."));
    fill(byId(id), rows.length > 0 ? rows : [element("li", "merged", "None.")]);
  }

  draw() {
    const {func} = state;
    byId("calls-body").hidden = byId("calls-tools").hidden = func === NO_FUNC;
    byId("calls-hint").hidden = func !== NO_FUNC;
    if (func === NO_FUNC) return;

    const measure = chosenMeasure();
    /** @param {Ledger} ledger @param {number} count */
    const sides = (ledger, count) =>
      [measure.series, measure.oldSeries].map((series) => figuresOf(ledger, count, series));
    const [whole] = sides(profile.topDown.figures, profile.topDown.parents.length).map((values) =>
      values.reduce((sum, value) => sum + value, 0),
    );
    const [total, self] = [profile.total, profile.self].map((ledger) =>
      sides(ledger, profile.funcs.length).map((values) => values[func]),
    );
    const {place, module} = profile.funcs[func];
    byId("calls-name").textContent = funcName(func, true);
    byId("calls-facts").textContent = [
      ...new Set([place, module].filter(Boolean)),
      `with callees ${describeFigure(measure, total[0], total[1], whole)}`,
      `self ${describeFigure(measure, self[0], self[1], whole)}`,
    ].join(" \u00b7 ");

    const {callers, callees, figures} = profile.calls;
    const [values, old] = sides(figures, callers.length);
    const scale = Math.abs(total[0] - total[1]);
    /** @param {number[]} ends @param {number[]} others */
    const neighbours = (ends, others) =>
      ends.flatMap((end, call) =>
        end === func && values[call] !== old[call]
          ? [{func: others[call], change: values[call] - old[call]}]
          : [],
      );
    this.drawList(measure, neighbours(callees, callers), scale, "callers");
    this.drawList(measure, neighbours(callers, callees), scale, "callees-list");
  }
}

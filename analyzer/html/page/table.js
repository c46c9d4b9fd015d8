// The function table. Its figures are exact, whatever was pruned from the trees.

const ROWS_AT_A_TIME = 100;
const BY_NAME = -1;
const BY_PLACE = -2;

class FunctionTable {
  constructor() {
    this.table = /** @type {HTMLTableElement} */ (document.getElementById("functions"));
    /** A metric's index, BY_NAME or BY_PLACE. */
    this.column = profile.metrics.length > 0 ? Math.max(0, state.metric) : BY_NAME;
    this.descending = true;
    this.limit = ROWS_AT_A_TIME;

    /** @type {Map<number, HTMLElement>} */
    this.headings = new Map();
    this.addHeading(BY_NAME, "", "Function");
    this.addHeading(BY_PLACE, "where", "Place");
    profile.metrics.forEach((metric, index) => this.addHeading(index, "number", metric.title));
    this.table.tHead?.append(element("tr", "", ...this.headings.values()));

    byId("with-callees").addEventListener("change", () => this.draw());
    byId("more-rows").addEventListener("click", () => {
      this.limit *= 4;
      this.draw();
    });
    watch(["search", "chosenFunc", "fullNames"], () => this.draw());
    watch(["chosenFunc"], () =>
      reveal(this.table.parentElement ?? this.table, this.table.querySelector(".chosen"), 32),
    );
  }

  /** @param {number} column @param {string} className @param {string} title */
  addHeading(column, className, title) {
    const sort = () => {
      this.descending = column === this.column ? !this.descending : column >= 0;
      this.column = column;
      if (column >= 0) update({metric: column});
      this.draw();
    };
    this.headings.set(column, element("th", className, plainButton("", sort, title)));
  }

  /** @param {number} func */
  figures(func) {
    return byId("with-callees").checked ? profile.funcs[func].total : profile.funcs[func].self;
  }

  /** @param {number} a @param {number} b */
  compare(a, b) {
    const {funcs} = profile;
    if (this.column === BY_NAME) return funcName(a).localeCompare(funcName(b));
    if (this.column === BY_PLACE)
      return funcs[a].place.localeCompare(funcs[b].place, "en", {numeric: true});
    return (
      this.figures(a)[this.column] - this.figures(b)[this.column] ||
      funcs[a].total[this.column] - funcs[b].total[this.column]
    );
  }

  /** @param {number} func */
  choose(func) {
    update({chosenFunc: func === state.chosenFunc ? null : func});
    const button = this.table.querySelector(`[data-func="${func}"] button`);
    /** @type {?HTMLElement} */ (button)?.focus({preventScroll: true});
    byId("flame-section").scrollIntoView({block: "nearest"});
    reveal(byId("flame"), byId("flame").querySelector(".match"));
  }

  /** @param {number} func */
  row(func) {
    const name = plainButton("name", () => this.choose(func), funcName(func));
    name.title = profile.funcs[func].fullName;
    const place = element("td", "place", profile.funcs[func].place);
    place.title = profile.funcs[func].module;
    const cells = this.figures(func).map((value, index) => {
      const {unit, total} = profile.metrics[index];
      const cell = element("td", value === 0 ? "number zero" : "number", formatFigure(value, unit));
      cell.title = `${formatCount(value)} (${formatShare(value, total)})`;
      return withBar(cell, value, total);
    });
    const row = element(
      "tr",
      func === state.chosenFunc ? "chosen" : "",
      element("td", "", name),
      place,
      ...cells,
    );
    row.dataset.func = String(func);
    return row;
  }

  draw() {
    const matches = searchMatches();
    const sign = this.descending ? -1 : 1;
    const funcs = [...profile.funcs.keys()]
      .filter((func) => matches[func])
      .sort((a, b) => sign * this.compare(a, b));
    const shown = funcs.filter((func, rank) => rank < this.limit || func === state.chosenFunc);
    fill(
      this.table.tBodies[0],
      shown.map((func) => this.row(func)),
    );
    for (const [column, heading] of this.headings) {
      if (column === this.column)
        heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    }
    const counts = `${formatCount(shown.length)} of ${formatCount(funcs.length)}`;
    byId("table-count").textContent =
      `${counts}${state.search ? " that match" : ""}. Click a name to find it in the flame graph.`;
    byId("more-rows").hidden = shown.length === funcs.length;
  }
}

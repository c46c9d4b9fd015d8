// The function table. Its figures are exact, whatever was pruned from the trees. It shows a page of
// rows at a time, so that no action slows as one reads on.

const ROWS_AT_A_TIME = 50;
const COLLATOR = new Intl.Collator("en", {numeric: true});

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {?string} metric Its heading chooses this.
 * @property {Measure} measure
 * @property {Float64Array} values
 * @property {number} whole
 * @property {boolean} chosen The figure that the rest of the page shows.
 */

class FunctionTable {
  constructor() {
    this.table = /** @type {HTMLTableElement} */ (document.getElementById("functions"));
    /** @type {Column[]} */
    this.columns = [];
    /** @type {number[]} */
    this.order = [];
    this.first = 0;
    byId("earlier-rows").addEventListener("click", () => this.turn(-1));
    byId("more-rows").addEventListener("click", () => this.turn(1));
    /** @type {(keyof State)[]} */
    const keys = [...MEASURE_KEYS, "search", "sort", "reverse", "callees", "fullNames"];
    watch(keys, () => this.arrange());
    watch([...keys, "func"], () => this.draw());
  }

  /** @param {number} by */
  turn(by) {
    this.first += by * ROWS_AT_A_TIME;
    this.draw();
    this.table.parentElement?.scrollTo(0, 0);
  }

  /** @returns {Column[]} */
  makeColumns() {
    const chosen = chosenMeasure();
    const ledger = state.callees ? profile.total : profile.self;
    /** @param {string} title @param {?string} metric @param {Measure} measure */
    const column = (title, metric, measure) => {
      const old = figuresOf(ledger, profile.funcs.length, measure.oldSeries);
      const values = figuresOf(ledger, old.length, measure.series).map((now, i) => now - old[i]);
      const own = figuresOf(
        profile.topDown.figures,
        profile.topDown.parents.length,
        measure.series,
      );
      const whole =
        measure.oldSeries === null
          ? own.reduce((sum, value) => sum + value, 0)
          : values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
      return {title, metric, measure, values, whole, chosen: metric === state.metric};
    };
    if (chosen.oldSeries !== null) {
      return [
        column("Old", null, {...chosen, series: chosen.oldSeries, oldSeries: null}),
        column("New", null, {...chosen, oldSeries: null}),
        column("Change", state.metric, chosen),
      ];
    }
    const columns = profile.metrics.map((metric) =>
      column(metric.title, metric.key, {...metric, oldSeries: null}),
    );
    if (state.metric !== AT_SNAPSHOT) return columns;
    return [column(`At snapshot ${state.snapshot}`, AT_SNAPSHOT, chosen), ...columns];
  }

  arrange() {
    const {funcs} = profile;
    this.columns = this.makeColumns();
    const {values, measure} = /** @type {Column} */ (this.columns.find(({chosen}) => chosen));
    const totals = figuresOf(profile.total, funcs.length, measure.series);
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
      name: (a, b) => COLLATOR.compare(funcName(a), funcName(b)),
      place: (a, b) => COLLATOR.compare(funcs[a].place, funcs[b].place),
      figure: (a, b) => Math.abs(values[b]) - Math.abs(values[a]) || totals[b] - totals[a],
    };
    const matches = searchMatches();
    const showsAll = measure.oldSeries === null || searchText();
    this.order = [...funcs.keys()]
      .filter((func) => matches[func] && (showsAll || values[func] !== 0))
      .sort(orders[state.sort]);
    if (state.reverse) this.order.reverse();
    this.first = 0;
    this.table.classList.toggle("comparing", measure.oldSeries !== null);
    this.drawHeadings();
  }

  /** @param {string} className @param {string} title @param {string} sort @param {?string} metric */
  heading(className, title, sort, metric) {
    if (metric === null) return element("th", className, title);
    const active = sort === state.sort && metric === state.metric;
    const choose = () => update({sort, metric, reverse: active && !state.reverse});
    const cell = element("th", className, textButton("", `${sort}-${metric}`, choose, title));
    const descending = (sort === "figure") !== state.reverse;
    if (active) cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
    return cell;
  }

  drawHeadings() {
    const cells = [
      this.heading("", "Function", "name", state.metric),
      this.heading("where", "Place", "place", state.metric),
      ...this.columns.map(({title, metric, chosen}) =>
        this.heading(chosen ? "number" : "number spare", title, "figure", metric),
      ),
    ];
    fill(/** @type {Element} */ (this.table.tHead), [element("tr", "", ...cells)]);
  }

  /** @param {number} func */
  row(func) {
    const {place} = profile.funcs[func];
    const cells = this.columns.map(({measure, values, whole, chosen}) => {
      const cell = figureCell("td", measure, values[func], whole);
      cell.classList.toggle("spare", !chosen);
      return cell;
    });
    const name = funcButton(func, "row");
    name.dataset.place = place;
    return element(
      "tr",
      func === state.func ? "chosen" : "",
      element("td", "", name),
      element("td", "place where", place),
      ...cells,
    );
  }

  draw() {
    const shown = this.order.slice(this.first, this.first + ROWS_AT_A_TIME);
    const end = this.first + shown.length;
    // The chosen function is never out of sight for being on another page.
    if (!shown.includes(state.func) && this.order.includes(state.func)) shown.unshift(state.func);
    fill(
      this.table.tBodies[0],
      shown.map((func) => this.row(func)),
    );
    reveal(this.table.parentElement ?? this.table, this.table.querySelector(".chosen"), 48);
    const count = formatCount(this.order.length);
    const paged = this.order.length > ROWS_AT_A_TIME;
    const range = paged ? `${formatCount(this.first + 1)} to ${formatCount(end)} of ` : "";
    const changed = chosenMeasure().oldSeries === null ? "" : " that changed";
    byId("table-count").textContent = `${range}${count}${searchText() ? " that match" : changed}`;
    byId("earlier-rows").hidden = byId("more-rows").hidden = !paged;
    byId("earlier-rows").disabled = this.first === 0;
    byId("more-rows").disabled = end === this.order.length;
  }
}

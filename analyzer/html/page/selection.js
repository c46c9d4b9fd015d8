// What the state selects for every panel: a measure, a function, and those that match the search.

/**
 * @typedef {object} Measure
 * @property {string} title
 * @property {Metric["unit"]} unit
 * @property {?number} series Null for a snapshot that has no tree.
 * @property {?number} oldSeries What it is compared with, if anything.
 */

/** @type {(keyof State)[]} */
const MEASURE_KEYS = ["metric", "snapshot", "compare"];

/** The snapshot that the chosen one is compared with, or null. */
function earlierSnapshot() {
  return /^\d+$/.test(state.compare) ? Number(state.compare) : null;
}

/** @param {number} index */
function snapshotTitle(index) {
  const {label, when} = profile.snapshots[index];
  const tags = [index === profile.peak ? "the peak" : "", label ? `\u201c${label}\u201d` : ""];
  return [`Snapshot ${index} at ${when}`, ...tags.filter(Boolean)].join(", ");
}

/** @returns {Measure} */
function chosenMeasure() {
  const metric = metricOf(state.metric);
  if (metric) {
    const oldSeries = state.compare === "baseline" ? metric.baseline : null;
    const since = oldSeries === null ? "" : `, since ${profile.baseline?.name}`;
    return {title: metric.title + since, unit: metric.unit, series: metric.series, oldSeries};
  }
  const {hasTree, heap} = profile.snapshots[state.snapshot];
  const from = earlierSnapshot();
  return {
    title: from === null ? snapshotTitle(state.snapshot) : `Snapshots ${from} to ${state.snapshot}`,
    unit: "bytes",
    series: hasTree ? seriesOfSnapshot(state.snapshot, heap) : null,
    oldSeries: from === null ? null : seriesOfSnapshot(from, profile.snapshots[from].heap),
  };
}

/**
 * An empty snapshot of a Massif file has no changes of its own, so adding them up would give the
 * last tree. Series -1 is that of no snapshot at all.
 * @param {number} index
 * @param {number} heap
 */
function seriesOfSnapshot(index, heap) {
  return heap === 0 ? -1 : index;
}

/**
 * "3.0 MiB (12.5%)", or in a comparison "+1.0 MiB (2.0 MiB \u2192 3.0 MiB)".
 * @param {Measure} measure
 * @param {number} value
 * @param {number} old
 * @param {number} whole
 */
function describeFigure({unit, oldSeries}, value, old, whole) {
  if (oldSeries === null) return `${formatFigure(value, unit)} (${formatShare(value, whole)})`;
  const sides = `${formatFigure(old, unit)} \u2192 ${formatFigure(value, unit)}`;
  return `${formatChange(value - old, unit)} (${sides})`;
}

/**
 * The figure, or in a comparison the change, over a bar of its share.
 * @param {string} tag
 * @param {Measure} measure
 * @param {number} change The figure, less the old one.
 * @param {number} whole
 */
function figureCell(tag, {unit, oldSeries}, change, whole) {
  const text = (oldSeries === null ? formatFigure : formatChange)(change, unit);
  const trend = change === 0 ? "zero" : oldSeries === null ? "" : change > 0 ? "rose" : "fell";
  const cell = element(tag, `number ${trend}`, text);
  cell.title = formatCount(change);
  return withBar(cell, Math.abs(change), whole);
}

/** @param {number} func */
function funcName(func, full = state.fullNames) {
  if (func === MERGED) return "(smaller branches)";
  return (full && profile.funcs[func].fullName) || profile.funcs[func].name;
}

function searchText() {
  return state.search.trim().toLowerCase();
}

const SEARCHABLE = profile.funcs.map(({name, fullName, place}) =>
  [name, fullName, place].join("\n").toLowerCase(),
);

/** One flag for each function: do its names or its place contain the text searched for? */
function searchMatches() {
  const text = searchText();
  return SEARCHABLE.map((words) => words.includes(text));
}

/** @type {Map<boolean, CallTree>} By `invert`. */
const flameTrees = new Map();

function flameTree() {
  const tree =
    flameTrees.get(state.invert) ??
    new CallTree(state.invert ? profile.bottomUp : profile.topDown, !state.invert);
  flameTrees.set(state.invert, tree);
  return tree;
}

/**
 * Chooses the function, or drops it if it was chosen. A zoom that would hide it ends.
 * @param {number} func
 */
function chooseFunc(func) {
  if (func === state.func) return update({func: NO_FUNC});
  const tree = flameTree();
  const inView = new Uint8Array(tree.parents.length);
  let found = tree.path(state.zoom).some((node) => tree.funcs[node] === func);
  inView[state.zoom] = 1;
  for (let node = state.zoom + 1; node < inView.length && !found; node++) {
    inView[node] = inView[tree.parents[node]];
    found = inView[node] > 0 && tree.funcs[node] === func && tree.sizes[node] > 0;
  }
  update({func, zoom: found ? state.zoom : 0});
}

/** @param {number} func @param {string} group Tells it from other lists' buttons for the same. */
function funcButton(func, group) {
  return textButton("name", `${group}${func}`, () => chooseFunc(func), funcName(func));
}

/** The bar of controls that choose all this. */
class SelectionBar {
  constructor() {
    const [metric, compare, search] = ["metric", "compare", "search"].map(byId);
    this.atSnapshot = new Option("", AT_SNAPSHOT);
    metric.append(
      ...profile.metrics.map(({title, key}) => new Option(title, key)),
      this.atSnapshot,
    );
    compare.append(new Option("nothing", "none"));
    if (profile.baseline) compare.append(new Option(profile.baseline.name, "baseline"));
    profile.snapshots.forEach(({hasTree}, index) => {
      if (hasTree) compare.append(new Option(snapshotTitle(index), String(index)));
    });
    metric.addEventListener("change", () => update({metric: metric.value}));
    compare.addEventListener("change", () => this.compareWith(compare.value));
    // All that is typed in one go is one step.
    this.typed = "";
    search.addEventListener("input", () => {
      const goesOn = this.typed === view.fragment();
      update({search: search.value}, goesOn);
      this.typed = view.fragment();
    });
    search.addEventListener("blur", () => (this.typed = ""));
    document.addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === search) return;
      event.preventDefault();
      search.focus();
    });
    for (const key of SWITCHES)
      byId(key).addEventListener("change", () =>
        update({[key]: byId(key).checked, ...(key === "invert" && {zoom: 0})}),
      );
    watch(view.keys, () => this.draw());
    // Coming back to the page, a browser fills the controls in as it remembers them.
    addEventListener("pageshow", () => this.draw());
  }

  /** @param {string} compare */
  compareWith(compare) {
    const shared = profile.metrics.find((metric) => metric.baseline !== null);
    if (/^\d/.test(compare)) update({compare, metric: AT_SNAPSHOT});
    else if (compare === "none" || chosenIsInBaseline()) update({compare});
    else update({compare, metric: shared?.key ?? state.metric});
  }

  draw() {
    this.atSnapshot.text = `At snapshot ${state.snapshot}`;
    byId("metric").value = state.metric;
    const applies = state.compare !== "baseline" || chosenIsInBaseline();
    byId("compare").value = applies ? state.compare : "none";
    if (byId("search").value !== state.search) byId("search").value = state.search;
    for (const key of SWITCHES) byId(key).checked = state[key];
  }
}

/** @type {("invert" | "callees" | "fullNames")[]} Each has a check box of that id. */
const SWITCHES = ["invert", "callees", "fullNames"];

function chosenIsInBaseline() {
  return (metricOf(state.metric)?.baseline ?? null) !== null;
}

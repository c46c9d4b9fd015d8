// What the user can choose on a profile's page.

/** In place of a metric's key: the bytes that are live at the chosen snapshot. */
const AT_SNAPSHOT = "snapshot";

/**
 * @typedef {object} State
 * @property {string} metric
 * @property {number} snapshot
 * @property {string} compare "none", "baseline", or the number of the earlier snapshot.
 * @property {boolean} invert
 * @property {number} zoom A node of the flame graph's tree.
 * @property {number} func The chosen function, or NO_FUNC.
 * @property {string} search As typed.
 * @property {string} sort "figure", "name" or "place".
 * @property {boolean} reverse
 * @property {boolean} callees The table's figures include them.
 * @property {boolean} fullNames
 */

const NO_FUNC = -2;

/** @param {string} key */
function metricOf(key) {
  return profile.metrics.find((metric) => metric.key === key);
}

/** @type {Readonly<State>} */
const FIRST_STATE = {
  metric: profile.firstMetric,
  snapshot: metricOf(profile.firstMetric)?.snapshot ?? profile.firstSnapshot,
  compare: profile.baseline ? "baseline" : "none",
  invert: profile.massif,
  zoom: 0,
  func: NO_FUNC,
  search: "",
  sort: "figure",
  reverse: false,
  callees: false,
  fullNames: false,
};

/**
 * What makes no sense falls back to the first view's.
 * @param {State} wanted
 * @returns {State}
 */
function sensible(wanted) {
  const {snapshots, funcs, baseline} = profile;
  const made = {...wanted};
  if (made.metric !== AT_SNAPSHOT && !metricOf(made.metric)) made.metric = FIRST_STATE.metric;
  if (!isIndexOf(made.snapshot, snapshots)) made.snapshot = FIRST_STATE.snapshot;
  made.snapshot = metricOf(made.metric)?.snapshot ?? made.snapshot;
  const comparable = /^\d+$/.test(made.compare)
    ? made.metric === AT_SNAPSHOT && snapshots[Number(made.compare)]?.hasTree
    : made.compare === "none" || (made.compare === "baseline" && baseline);
  if (!comparable) made.compare = FIRST_STATE.compare;
  if (!isIndexOf(made.zoom, (made.invert ? profile.bottomUp : profile.topDown).parents))
    made.zoom = 0;
  if (!isIndexOf(made.func, funcs)) made.func = NO_FUNC;
  if (!["figure", "name", "place"].includes(made.sort)) made.sort = FIRST_STATE.sort;
  return made;
}

const view = new View(FIRST_STATE, sensible, [
  ["search"],
  ["zoom", "func"],
  ["compare"],
  ["metric", "snapshot"],
]);
const {state} = view;
const watch = view.watch.bind(view);
const update = view.update.bind(view);

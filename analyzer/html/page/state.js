// What the user has chosen. It lives in the URL's fragment, so a link shows the same view, and each
// change is a step of the browser's history.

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

const STATE_KEYS = /** @type {(keyof State)[]} */ (Object.keys(FIRST_STATE));

/**
 * Anyone can edit a link, so what makes no sense falls back to the first view's.
 * @param {State} wanted
 * @returns {State}
 */
function sensible(wanted) {
  /** @param {number} index @param {unknown[]} list */
  const isIn = (index, list) => Number.isInteger(index) && index >= 0 && index < list.length;
  const {snapshots, funcs, baseline} = profile;
  const made = {...wanted};
  if (made.metric !== AT_SNAPSHOT && !metricOf(made.metric)) made.metric = FIRST_STATE.metric;
  if (!isIn(made.snapshot, snapshots)) made.snapshot = FIRST_STATE.snapshot;
  made.snapshot = metricOf(made.metric)?.snapshot ?? made.snapshot;
  const comparable = /^\d+$/.test(made.compare)
    ? made.metric === AT_SNAPSHOT && snapshots[Number(made.compare)]?.hasTree
    : made.compare === "none" || (made.compare === "baseline" && baseline);
  if (!comparable) made.compare = FIRST_STATE.compare;
  if (!isIn(made.zoom, (made.invert ? profile.bottomUp : profile.topDown).parents)) made.zoom = 0;
  if (!isIn(made.func, funcs)) made.func = NO_FUNC;
  if (!["figure", "name", "place"].includes(made.sort)) made.sort = FIRST_STATE.sort;
  return made;
}

function stateFromUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  /** @type {Record<string, string | number | boolean>} */
  const read = {};
  for (const key of STATE_KEYS) {
    const text = given.get(key);
    const kind = typeof FIRST_STATE[key];
    if (text === null) continue;
    read[key] = kind === "number" ? Number(text) : kind === "boolean" ? text === "true" : text;
  }
  if (given.has("snapshot") && !given.has("metric")) read.metric = AT_SNAPSHOT;
  return sensible({...FIRST_STATE, ...read});
}

/** @param {State} shown */
function fragmentOf(shown) {
  const keys = STATE_KEYS.filter((key) => shown[key] !== FIRST_STATE[key]);
  if (keys.includes("snapshot") && !keys.includes("metric")) keys.unshift("metric");
  return `#${new URLSearchParams(keys.map((key) => [key, String(shown[key])]))}`;
}

/** Change it only through update(). */
const state = stateFromUrl();

/** @type {{keys: (keyof State)[], draw: () => void}[]} */
const watchers = [];

/**
 * Draws now, and after each change of one of the keys.
 * @param {(keyof State)[]} keys
 * @param {() => void} draw
 */
function watch(keys, draw) {
  watchers.push({keys, draw});
  draw();
}

/** @param {State} next */
function show(next) {
  const changed = STATE_KEYS.filter((key) => next[key] !== state[key]);
  Object.assign(state, next);
  for (const {keys, draw} of watchers) if (keys.some((key) => changed.includes(key))) draw();
}

/** How many of this page's own steps Back can take. */
function stepsTaken() {
  return history.state?.steps ?? 0;
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} sameStep As when typing goes on, or a key is held down.
 */
function update(changes, sameStep = false) {
  const next = sensible({...state, ...changes});
  if (STATE_KEYS.every((key) => next[key] === state[key])) return;
  try {
    if (sameStep) history.replaceState({steps: stepsTaken()}, "", fragmentOf(next));
    else history.pushState({steps: stepsTaken() + 1}, "", fragmentOf(next));
  } catch {
    // A sandboxed frame has no history, and browsers refuse a flood of steps. The view still works.
  }
  show(next);
}

/** Steps back that were asked for and have yet to arrive. */
let undosPending = 0;

/** Like Back, but it never leaves the page: a link's choices are dropped one by one instead. */
function undo() {
  if (stepsTaken() > undosPending) {
    if (undosPending++ === 0) history.back();
    return;
  }
  /** @type {(keyof State)[][]} */
  const layers = [["search"], ["zoom", "func"], ["compare"], ["metric", "snapshot"], STATE_KEYS];
  const keys = layers.find((layer) => layer.some((key) => state[key] !== FIRST_STATE[key]));
  if (keys && undosPending === 0)
    update(Object.fromEntries(keys.map((key) => [key, FIRST_STATE[key]])), true);
}

addEventListener("popstate", () => {
  show(stateFromUrl());
  undosPending = Math.max(0, undosPending - 1);
  if (undosPending > 0) history.back();
});
history.scrollRestoration = "manual";

// The profile, as analyzer/html/page_data.c writes it. The page's scripts share one scope, and are
// joined in the order of analyzer/html/page.c.
"use strict";

/**
 * @typedef {object} Metric
 * @property {string} key
 * @property {string} title
 * @property {"bytes" | "count" | "rate"} unit
 * @property {number} total
 *
 * @typedef {object} Func
 * @property {string} name
 * @property {string} fullName
 * @property {string} place
 * @property {string} module
 * @property {number[]} self One figure for each metric.
 * @property {number[]} total
 *
 * @typedef {object} Snapshot
 * @property {number} time
 * @property {string} when
 * @property {number} heap
 * @property {number} extra
 * @property {number} stacks
 * @property {?number} rss
 * @property {?string} label
 * @property {boolean} hasTree
 *
 * @typedef {object} Layer One band of the chart.
 * @property {number} func
 * @property {?number} under For a nameless one: the named caller that most of it comes from.
 * @property {number[]} via The wrappers through which it allocates, outermost first.
 * @property {boolean} remainder Its main callers have bands of their own.
 * @property {number[]} bytes One figure for each snapshot.
 *
 * @typedef {object} PackedTree Node 0 is the root, and a parent comes before its children.
 * @property {number[]} parents
 * @property {number[]} funcs MERGED where small branches were joined.
 * @property {(?string)[]} [places]
 * @property {number[][]} metrics For each metric: node, own figure, node, own figure...
 * @property {number[][]} changes For each snapshot: node, change of own bytes...
 *
 * @typedef {object} Profile
 * @property {string} command
 * @property {{title: string, value: string, detail: string}[]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {Metric[]} metrics
 * @property {number} firstMetric
 * @property {Func[]} funcs
 * @property {"ns" | "bytes" | "instructions"} timeUnit
 * @property {Snapshot[]} snapshots
 * @property {number} peak
 * @property {number} firstSnapshot
 * @property {boolean} stacksCut As in a Massif file, whose trees read well only bottom-up.
 * @property {Layer[]} layers
 * @property {PackedTree} topDown
 * @property {PackedTree} bottomUp
 * @property {PackedTree} byLine Bottom-up, with a node for each line.
 */

const MERGED = -1;

/** In place of a metric's index: the bytes that are live at the chosen snapshot. */
const AT_SNAPSHOT = -1;

/** @type {Profile} */
const profile = JSON.parse(document.getElementById("profile")?.textContent ?? "");

/** One of the profile's trees, weighed by one metric or snapshot at a time. */
class CallTree {
  /** @param {PackedTree} packed */
  constructor(packed) {
    this.packed = packed;
    this.parents = packed.parents;
    this.funcs = packed.funcs;
    this.values = new Float64Array(packed.parents.length);
    /** @type {number[][]} */
    this.allChildren = packed.parents.map(() => []);
    packed.parents.forEach((parent, node) => node > 0 && this.allChildren[parent].push(node));
  }

  /** @param {number} metric @param {number} snapshot */
  weigh(metric, snapshot) {
    const {metrics, changes} = this.packed;
    const lists = metric === AT_SNAPSHOT ? changes.slice(0, snapshot + 1) : [metrics[metric]];
    this.values.fill(0);
    for (const pairs of lists) {
      for (let i = 0; i < pairs.length; i += 2) this.values[pairs[i]] += pairs[i + 1];
    }
    for (let node = this.values.length - 1; node > 0; node--) {
      this.values[this.parents[node]] += this.values[node];
    }
  }

  /**
   * Those that hold anything, largest first, and the merged ones last.
   * @param {number} node
   */
  children(node) {
    const rank = (/** @type {number} */ n) => (this.funcs[n] === MERGED ? 0 : this.values[n]);
    return this.allChildren[node]
      .filter((n) => this.values[n] > 0)
      .sort((a, b) => rank(b) - rank(a));
  }

  /**
   * The root first, the node last.
   * @param {number} node
   */
  path(node) {
    const path = [node];
    while (node > 0) path.push((node = this.parents[node]));
    return path.reverse();
  }
}

/** What the parts of the page share. Change it only through update(). */
const state = {
  snapshot: profile.firstSnapshot,
  metric: profile.firstMetric,
  search: "",
  /** @type {?number} */
  chosenFunc: null,
  fullNames: false,
  width: document.body.clientWidth,
};

/** @type {{keys: string[], draw: () => void}[]} */
const watchers = [];

/**
 * Draws now, and after each change.
 * @param {(keyof state)[]} keys
 * @param {() => void} draw
 */
function watch(keys, draw) {
  watchers.push({keys, draw});
  draw();
}

/** @param {Partial<state>} changes */
function update(changes) {
  Object.assign(state, changes);
  for (const {keys, draw} of watchers) if (keys.some((key) => key in changes)) draw();
}

/** @param {number} func */
function funcName(func) {
  if (func === MERGED) return "(smaller branches)";
  return state.fullNames ? profile.funcs[func].fullName : profile.funcs[func].name;
}

/** One flag for each function: do its names or its place contain the text searched for? */
function searchMatches() {
  const text = state.search.toLowerCase();
  return profile.funcs.map((func) =>
    [func.name, func.fullName, func.place].some((field) => field.toLowerCase().includes(text)),
  );
}

// The profile, as analyzer/html/page_data.c writes it. The page's scripts share one scope, and are
// joined in the order of analyzer/html/page.c.

/**
 * @typedef {number[][]} Ledger For each series: cell, figure, cell, figure... Series N is what
 *     changed at snapshot N, and those of the metrics follow.
 *
 * @typedef {object} Metric
 * @property {string} key
 * @property {string} title
 * @property {"bytes" | "count" | "rate"} unit
 * @property {number} total
 * @property {?number} snapshot The moment that it describes, if there is one.
 * @property {number} series
 * @property {?number} baseline The series of the baseline, if that has the metric.
 *
 * @typedef {object} Func
 * @property {string} name
 * @property {string} [fullName]
 * @property {string} place
 * @property {string} module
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
 * @property {Ledger} figures Of the stacks that end at each node.
 *
 * @typedef {object} Banner
 * @property {"alert" | "warning" | "note"} level
 * @property {string} title
 * @property {string} text
 * @property {{func: number, metric: string, figure: string, place: string}[]} links
 *
 * @typedef {object} Profile
 * @property {string} command
 * @property {boolean} massif From a Massif file: its stacks are cut, and few snapshots have any.
 * @property {{title: string, value: string, detail: string}[]} facts
 * @property {Banner[]} banners
 * @property {string[]} notes
 * @property {{way: string, amount: string}[]} retainers
 * @property {Metric[]} metrics
 * @property {string} firstMetric
 * @property {number} firstSnapshot
 * @property {"ns" | "bytes" | "instructions"} timeUnit
 * @property {Snapshot[]} snapshots
 * @property {number} peak
 * @property {?number} limit The cgroup's.
 * @property {Layer[]} layers
 * @property {{name: string, times: number[], heaps: number[]}} [baseline]
 * @property {Func[]} funcs
 * @property {Ledger} self By function.
 * @property {Ledger} total By function, with its callees.
 * @property {{callers: number[], callees: number[], figures: Ledger, pruned: boolean}} calls
 * @property {PackedTree} topDown
 * @property {PackedTree} bottomUp
 * @property {PackedTree} byLine Bottom-up, with a node for each line.
 */

const MERGED = -1;

/** @type {Profile} */
const profile = JSON.parse(document.getElementById("profile")?.textContent ?? "");

/**
 * The figures of each cell in one metric, or at one snapshot.
 * @param {Ledger} ledger
 * @param {number} cellCount
 * @param {?number} series Null gives zeros.
 */
function figuresOf(ledger, cellCount, series) {
  const values = new Float64Array(cellCount);
  if (series === null) return values;
  for (const pairs of ledger.slice(series < profile.snapshots.length ? 0 : series, series + 1)) {
    for (let i = 0; i < pairs.length; i += 2) values[pairs[i]] += pairs[i + 1];
  }
  return values;
}

/** One of the profile's trees, weighed by one measure at a time. */
class CallTree {
  /** @param {PackedTree} packed @param {boolean} topDown */
  constructor(packed, topDown) {
    this.packed = packed;
    this.topDown = topDown;
    this.parents = packed.parents;
    this.funcs = packed.funcs;
    this.values = new Float64Array(0);
    this.old = this.values;
    /** The room that a node takes. In a comparison, all that rose or fell under it. */
    this.sizes = this.values;
    /** @type {number[][]} */
    this.allChildren = packed.parents.map(() => []);
    packed.parents.forEach((parent, node) => node > 0 && this.allChildren[parent].push(node));
  }

  /** @param {Measure} measure */
  weigh(measure) {
    const {parents} = this;
    const values = (this.values = figuresOf(this.packed.figures, parents.length, measure.series));
    const old = (this.old = figuresOf(this.packed.figures, parents.length, measure.oldSeries));
    const sizes = (this.sizes = values.map((value, node) => Math.abs(value - old[node])));
    for (let node = parents.length - 1; node > 0; node--) {
      for (const sums of [values, old, sizes]) sums[parents[node]] += sums[node];
    }
  }

  /**
   * Those that take any room, largest first, and the merged ones last.
   * @param {number} node
   */
  children(node) {
    const rank = (/** @type {number} */ n) => (this.funcs[n] === MERGED ? 0 : this.sizes[n]);
    return this.allChildren[node]
      .filter((n) => this.sizes[n] > 0)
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

  /** @param {number} node */
  place(node) {
    return this.packed.places?.[node] ?? profile.funcs[this.funcs[node]]?.place ?? "";
  }
}

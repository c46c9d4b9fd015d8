// The page of a whole run, from the data of analyzer/html/page.c.

/**
 * @typedef {object} RunMeasure
 * @property {string} title
 * @property {number} peak A moment.
 * @property {string} exactness
 * @property {number[][]} figures For each moment: process, bytes, process, bytes...
 *
 * @typedef {object} Process
 * @property {number} pid
 * @property {string} name
 * @property {?number} peak Null if its heap is not known.
 * @property {number} group
 * @property {number} band
 * @property {?string} file
 * @property {{name: string, place: string, bytes: number}[]} [functions] At the highest heap.
 *
 * @typedef {object} Run
 * @property {string} command
 * @property {string} version
 * @property {number} processCount
 * @property {?number} limit
 * @property {boolean} complete
 * @property {?string} victims
 * @property {{time: number, when: string}[]} moments
 * @property {RunMeasure} heap
 * @property {RunMeasure} resident
 * @property {Process[]} processes
 * @property {string[]} groups
 * @property {string[]} bands
 */

/** @type {Run} */
const run = JSON.parse(document.getElementById("profile")?.textContent ?? "");

const NO_BAND = -1;
const MOST_BANDS = 10;
const USUAL_ROWS = 10;
const MOST_ROWS = 500;

const FIRST_RUN_STATE = {measure: "heap", moment: run.heap.peak, band: NO_BAND};
const runView = new View(
  FIRST_RUN_STATE,
  ({measure, moment, band}) => ({
    measure: measure === "resident" ? measure : "heap",
    moment: isIndexOf(moment, run.moments) ? moment : run.heap.peak,
    band: isIndexOf(band, run.bands) ? band : NO_BAND,
  }),
  [["band"]],
);

function runMeasure() {
  return runView.state.measure === "heap" ? run.heap : run.resident;
}

/**
 * The bytes at a moment, added up by what `cellOf` gives for each process.
 * @param {RunMeasure} measure
 * @param {number} moment
 * @param {(process: number) => number} cellOf
 */
function heldAt(measure, moment, cellOf = (process) => process) {
  const pairs = measure.figures[moment];
  /** @type {Map<number, number>} */
  const sums = new Map();
  for (let i = 0; i < pairs.length; i += 2) {
    const cell = cellOf(pairs[i]);
    sums.set(cell, (sums.get(cell) ?? 0) + pairs[i + 1]);
  }
  return sums;
}

/** @param {RunMeasure} measure @param {number} moment */
function totalAt(measure, moment) {
  return heldAt(measure, moment, () => 0).get(0) ?? 0;
}

/** @param {number} moment */
function momentFacts(moment) {
  return [run.heap, run.resident].map(
    (each) => `${each.title} ${formatBytes(totalAt(each, moment))}`,
  );
}

class RunTimeline {
  constructor() {
    const {state} = runView;
    const menu = byId("measure");
    /** @param {number} to @param {boolean} sameStep */
    const go = (to, sameStep = false) =>
      runView.update({moment: Math.max(0, Math.min(run.moments.length - 1, to))}, sameStep);
    this.svg = byId("chart");
    this.chart = this.makeChart();
    menu.append(
      new Option("Heap", "heap"),
      new Option(`Resident (${run.resident.title})`, "resident"),
    );
    menu.addEventListener("change", () =>
      runView.update({
        measure: menu.value,
        moment: (menu.value === "heap" ? run.heap : run.resident).peak,
      }),
    );
    byId("to-peak").addEventListener("click", () => go(runMeasure().peak));
    this.svg.addEventListener("click", (event) => go(this.chart.nearest(event)));
    this.svg.addEventListener("mousemove", (event) => {
      const moment = this.chart.nearest(event);
      const band = /** @type {Element} */ (event.target).getAttribute("data-layer");
      const name = band === null ? "" : run.bands[Number(band)];
      this.chart.pointAt(moment);
      showTooltip(event, [`At ${run.moments[moment].when}`, ...momentFacts(moment), name]);
    });
    this.svg.addEventListener("mouseleave", () => {
      this.chart.pointer.remove();
      hideTooltip();
    });
    onKeys(this.svg, {
      ArrowLeft: (held) => go(state.moment - 1, held),
      ArrowRight: (held) => go(state.moment + 1, held),
      Home: () => go(0),
      End: () => go(Infinity),
      p: () => go(runMeasure().peak),
    });
    for (const event of ["resize", "pageshow"]) addEventListener(event, () => this.draw());
    runView.watch(runView.keys, () => this.draw());
  }

  makeChart() {
    const measure = runMeasure();
    const {moment, band} = runView.state;
    const held = run.moments.map((_, at) =>
      heldAt(measure, at, (each) => run.processes[each].band),
    );
    const snapshots = run.moments.map(({time}, at) => {
      const [heap, rss] = [totalAt(measure, at), totalAt(run.resident, at)];
      return {time, heap, rss, extra: 0, stacks: 0, label: null, hasTree: true};
    });
    const topResident = totalAt(run.resident, run.resident.peak);
    const showRss = measure === run.heap && isNear(topResident, snapshots[measure.peak].heap);
    return new Chart(this.svg, {
      snapshots,
      peak: measure.peak,
      timeUnit: "ns",
      massif: false,
      layers: run.bands.slice(0, MOST_BANDS).map((_, rank) => ({
        bytes: held.map((sums) => sums.get(rank) ?? 0),
        dimmed: band !== NO_BAND && band !== rank,
      })),
      showRss,
      limit: (showRss || measure !== run.heap) && isNear(run.limit, topResident) ? run.limit : null,
      cursor: moment,
      earlier: null,
    });
  }

  drawLegend() {
    const {moment, band} = runView.state;
    const {layers, snapshots, showRss, limit} = this.chart.plot;
    const rows = layers.map(({bytes}, rank) =>
      textButton(
        rank === band ? "chosen" : "",
        `band${rank}`,
        () => runView.update({band: rank === band ? NO_BAND : rank}),
        ...legendCells(layerColour(rank), run.bands[rank], bytes[moment]),
      ),
    );
    const {heap, rss} = snapshots[moment];
    const rest = layers.reduce((left, {bytes}) => left - bytes[moment], heap);
    if (rest > 0) rows.push(element("div", "", ...legendCells("other", "all others", rest)));
    if (showRss) rows.push(element("div", "", ...legendCells("rss", run.resident.title, rss)));
    if (limit !== null)
      rows.push(element("div", "", ...legendCells("limit", "cgroup limit", limit)));
    fill(
      byId("legend"),
      rows.map((row) => element("li", "", row)),
    );
  }

  draw() {
    this.chart = this.makeChart();
    this.chart.draw();
    this.svg.setAttribute("aria-valuetext", run.moments[runView.state.moment].when);
    this.drawLegend();
    byId("measure").value = runView.state.measure;
    byId("exactness").textContent = runMeasure().exactness;
  }
}

/**
 * @param {string} className
 * @param {(Node | string)[]} name
 * @param {(?number)[]} figures Its heap, its resident memory and its own peak.
 */
function processRow(className, name, figures) {
  const cells = figures.map((bytes, nth) => {
    const cell = element(
      "td",
      nth < 2 ? "number" : "number spare",
      bytes === null ? "" : formatBytes(bytes),
    );
    const whole = nth < 2 ? totalAt([run.heap, run.resident][nth], runView.state.moment) : 0;
    return withBar(cell, bytes ?? 0, whole);
  });
  return element("tr", className, element("td", "", ...name), ...cells);
}

/** @param {Process} process */
function describeProcess({name, pid, file, functions}) {
  const lines = (runView.state.moment === run.heap.peak && functions) || [];
  return [
    element("span", "full-name", name),
    element("span", "hint", ` pid ${pid}${file ? ` \u00b7 ${file}` : ""}`),
    ...lines.map((each) =>
      element("div", "place", `${formatBytes(each.bytes)}  ${each.name}  ${each.place}`),
    ),
  ];
}

function drawProcesses() {
  const {moment, band} = runView.state;
  const [heap, resident] = [run.heap, run.resident].map((measure) => heldAt(measure, moment));
  const order = runMeasure() === run.heap ? heap : resident;
  /** @param {Map<number, number>} held @param {number[]} members */
  const sum = (held, members) => members.reduce((all, each) => all + (held.get(each) ?? 0), 0);
  const living = [...new Set([...heap.keys(), ...resident.keys()])]
    .filter((each) => band === NO_BAND || run.processes[each].band === band)
    .sort((a, b) => sum(order, [b]) - sum(order, [a]) || sum(resident, [b]) - sum(resident, [a]));
  /** @type {number[][]} */
  const groups = run.groups.map(() => []);
  for (const each of living) groups[run.processes[each].group].push(each);
  groups.sort((a, b) => sum(order, b) - sum(order, a));

  const most = band === NO_BAND ? USUAL_ROWS : MOST_ROWS;
  const rows = groups.flatMap((members) => {
    const shown = members.slice(0, most).map((each) => {
      const process = run.processes[each];
      const figures = [
        process.peak === null ? null : sum(heap, [each]),
        sum(resident, [each]),
        process.peak,
      ];
      return processRow(members.length > 1 ? "member" : "", describeProcess(process), figures);
    });
    if (members.length < 2) return shown;
    const title = `${formatCount(members.length)} \u00d7 ${run.groups[run.processes[members[0]].group]}`;
    const rest = members.slice(most);
    /** @param {string} className @param {string} name @param {number[]} some */
    const sumRow = (className, name, some) =>
      processRow(className, [name], [sum(heap, some), sum(resident, some), null]);
    if (rest.length > 0)
      shown.push(sumRow("member merged", `and ${formatCount(rest.length)} more`, rest));
    return [sumRow("kind", title, members), ...shown];
  });
  const table = /** @type {HTMLTableElement} */ (document.getElementById("processes"));
  const headings = [
    ["", "Process"],
    ["number", "Heap"],
    ["number", run.resident.title],
    ["number spare", "Own peak"],
  ];
  table.tHead?.replaceChildren(
    element("tr", "", ...headings.map(([look, title]) => element("th", look, title))),
  );
  fill(table.tBodies[0], rows);
  const isPeak = moment === runMeasure().peak ? `, the highest ${runMeasure().title}` : "";
  byId("moment-title").textContent = `At ${run.moments[moment].when}${isPeak}`;
  byId("moment-facts").textContent = momentFacts(moment).join(" \u00b7 ");
}

function drawRunHeader() {
  const facts = [run.heap, run.resident].map((measure) => ({
    title: `Highest total ${measure.title}`,
    value: formatBytes(totalAt(measure, measure.peak)),
    detail: `at ${run.moments[measure.peak].when}`,
  }));
  if (run.limit !== null)
    facts.push({title: "Limit", value: formatBytes(run.limit), detail: "of the cgroup"});
  const length = run.moments[run.moments.length - 1].when;
  facts.push({title: "Processes", value: formatCount(run.processCount), detail: `over ${length}`});
  const banners = [];
  if (run.victims)
    banners.push(bannerBox("alert", run.victims, "The cgroup counted a kill at that time."));
  if (!run.complete)
    banners.push(bannerBox("warning", "Incomplete", "A process was not recorded whole."));
  drawHeader(run.command, banners, facts, [
    "'massline html FILE' shows the functions of one process.",
    `Made by massline ${run.version}.`,
  ]);
}

drawRunHeader();
new RunTimeline();
runView.watch(runView.keys, drawProcesses);

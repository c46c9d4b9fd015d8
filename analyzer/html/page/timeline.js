// The panel with the chart, where snapshots are chosen.

/** @param {number} index */
function snapshotFacts(index) {
  const {heap, extra, stacks, rss} = profile.snapshots[index];
  return [
    `heap ${formatBytes(heap)} (${formatCount(heap)} B)`,
    extra > 0 ? `overhead ${formatBytes(extra)}` : "",
    stacks > 0 ? `stacks ${formatBytes(stacks)}` : "",
    rss === null ? "" : `RSS ${formatBytes(rss)}`,
  ].filter(Boolean);
}

/** @param {number} index */
function chooseSnapshot(index, sameStep = false) {
  const snapshot = Math.max(0, Math.min(profile.snapshots.length - 1, index));
  update({metric: AT_SNAPSHOT, snapshot}, sameStep);
}

function choosePeak() {
  if (metricOf("peak") && earlierSnapshot() === null) update({metric: "peak"});
  else chooseSnapshot(profile.peak);
}

/**
 * The closest one with a tree in that direction, or undefined.
 * @param {number} index
 * @param {1 | -1} direction
 */
function nextWithTree(index, direction) {
  for (let at = index + direction; profile.snapshots[at]; at += direction)
    if (profile.snapshots[at].hasTree) return at;
  return undefined;
}

class Timeline {
  constructor() {
    const {snapshots, layers} = profile;
    this.svg = byId("chart");

    // Beside a far larger RSS the heap would be a flat line.
    const hasRss = snapshots.some(({rss}) => rss !== null);
    const topHeap = highest(snapshots.map(({heap, stacks}) => heap + stacks));
    const topRss = highest(snapshots.map(({rss}) => rss ?? 0));
    byId("show-rss").checked = hasRss && (topRss < 4 * topHeap || showsLimit());
    byId("rss-switch").hidden = !hasRss;
    byId("layer-count").max = String(Math.max(1, layers.length));
    byId("layer-count").value = "8";
    this.chart = this.makeChart();
    this.listen();
    watch([...MEASURE_KEYS, "func", "fullNames"], () => this.draw());
  }

  listen() {
    for (const id of ["show-rss", "layer-count"])
      byId(id).addEventListener("input", () => this.draw());
    addEventListener("resize", () => this.draw());
    byId("to-peak").addEventListener("click", choosePeak);
    this.svg.addEventListener("click", (event) => {
      if (event.shiftKey) this.compareWith(this.chart.nearest(event, true));
      else chooseSnapshot(this.chart.nearest(event, false));
    });
    this.svg.addEventListener("mousemove", (event) => this.point(event));
    this.svg.addEventListener("mouseleave", () => {
      this.chart.pointer.remove();
      hideTooltip();
    });
    onKeys(this.svg, {
      ArrowLeft: (held) => chooseSnapshot(state.snapshot - 1, held),
      ArrowRight: (held) => chooseSnapshot(state.snapshot + 1, held),
      PageUp: (held) => chooseSnapshot(nextWithTree(state.snapshot, -1) ?? state.snapshot, held),
      PageDown: (held) => chooseSnapshot(nextWithTree(state.snapshot, 1) ?? state.snapshot, held),
      Home: () => chooseSnapshot(0),
      End: () => chooseSnapshot(Infinity),
      p: choosePeak,
      c: () => update({metric: AT_SNAPSHOT, compare: String(state.snapshot)}),
    });
  }

  /**
   * Of this one and the chosen one, the earlier is the old side.
   * @param {number} index
   */
  compareWith(index) {
    const [from, to] = [index, state.snapshot].sort((a, b) => a - b);
    update({metric: AT_SNAPSHOT, snapshot: to, compare: String(from)});
  }

  /** @param {MouseEvent} event */
  point(event) {
    const index = this.chart.nearest(event, event.shiftKey);
    this.chart.pointAt(index);
    const band = /** @type {Element} */ (event.target).getAttribute("data-layer");
    const layer = band !== null && profile.snapshots[index].hasTree && profile.layers[Number(band)];
    showTooltip(event, [
      snapshotTitle(index),
      ...snapshotFacts(index),
      layer ? `${layerName(layer)}: ${formatBytes(layer.bytes[index])}` : "",
    ]);
  }

  shownLayers() {
    return profile.layers.slice(0, Number(byId("layer-count").value));
  }

  makeChart() {
    const layers = this.shownLayers();
    const anyChosen = layers.some(({func}) => func === state.func);
    const showRss = byId("show-rss").checked;
    return new Chart(this.svg, {
      ...profile,
      layers: layers.map(({bytes, func}) => ({bytes, dimmed: anyChosen && func !== state.func})),
      showRss,
      limit: showRss && showsLimit() ? profile.limit : null,
      baseline: showsBaseline() ? profile.baseline : undefined,
      cursor: state.snapshot,
      earlier: earlierSnapshot(),
    });
  }

  draw() {
    this.chart = this.makeChart();
    this.chart.draw();
    this.svg.setAttribute("aria-valuetext", snapshotTitle(state.snapshot));
    drawLegend(this.shownLayers(), this.chart.plot.showRss);
    byId("snapshot-title").textContent = snapshotTitle(state.snapshot);
    byId("snapshot-facts").textContent = snapshotFacts(state.snapshot).join(" \u00b7 ");
    this.drawExcuse();
  }

  /** The panels below have nothing to show for a snapshot without a tree. */
  drawExcuse() {
    const bare = chosenMeasure().series === null;
    const others = [nextWithTree(state.snapshot, -1), nextWithTree(state.snapshot, 1)];
    const links = others.flatMap((index, nth) =>
      index === undefined || !bare
        ? []
        : [
            textButton(
              "link",
              `near${nth}`,
              () => chooseSnapshot(index),
              `Go to snapshot ${index}`,
            ),
          ],
    );
    byId("no-tree").hidden = !bare;
    fill(byId("no-tree"), [
      element("span", "", "The file has no tree for this snapshot."),
      ...links,
    ]);
    byId("panels").hidden = bare;
  }
}

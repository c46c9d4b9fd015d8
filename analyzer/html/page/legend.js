// The chart's legend, with each band's bytes at the chosen snapshot.

/** @param {Layer} layer */
function layerName({func, under, via, remainder}) {
  const path = [func, ...via].map((each) => funcName(each)).join(" \u203a ");
  if (under !== null) return `${funcName(under)} \u2026 ${path}`;
  return remainder ? `others \u203a ${path}` : path;
}

/** @param {Layer[]} layers @param {boolean} showRss */
function drawLegend(layers, showRss) {
  const {heap, extra, stacks, rss, hasTree} = profile.snapshots[state.snapshot];
  const rows = layers.map((layer, rank) =>
    textButton(
      layer.func === state.func ? "chosen" : "",
      `layer${rank}`,
      () => chooseFunc(layer.func),
      ...legendCells(
        layerColour(rank),
        layerName(layer),
        hasTree ? layer.bytes[state.snapshot] : null,
      ),
    ),
  );
  /** @type {typeof legendCells} */
  const plain = (...cells) => [element("div", "", ...legendCells(...cells))];
  const rest = layers.reduce((left, layer) => left - layer.bytes[state.snapshot], heap);
  if (rest > 0) rows.push(...plain("other", hasTree ? "all others" : "heap, with no tree", rest));
  else if (profile.snapshots.some((each) => !each.hasTree))
    rows.push(...plain("other", "snapshots with no tree", null));
  if (profile.massif && extra > 0) rows.push(...plain("overhead", "overhead", extra));
  if (stacks > 0) rows.push(...plain("stacks", "stacks", stacks));
  if (showRss && rss !== null) rows.push(...plain("rss", "RSS", rss));
  if (showRss && showsLimit()) rows.push(...plain("limit", "cgroup limit", profile.limit));
  if (showsBaseline()) rows.push(...plain("baseline", `heap of ${profile.baseline?.name}`, null));
  fill(
    byId("legend"),
    rows.map((row) => element("li", "", row)),
  );
}

function showsBaseline() {
  return state.compare === "baseline" && Boolean(profile.baseline?.times.length);
}

function showsLimit() {
  return isNear(profile.limit, highest(profile.snapshots.map(({heap, rss}) => rss ?? heap)));
}

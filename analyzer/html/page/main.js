// Starts the page of a profile. A panel is a class that calls watch() with
// the keys of the state that it shows, and has a section in page.html and a place in page.c.

/** @param {Banner} banner */
function bannerElement({level, title, text, links}) {
  const items = links.map(({func, metric, figure, place}) => {
    const go = () => {
      update({metric, func, zoom: 0});
      byId("flame-section").scrollIntoView();
    };
    const name = textButton("name link", `banner${func}`, go, funcName(func));
    const what = element("span", "what", name, " ", element("span", "place", place));
    return element("li", "", element("span", "number", figure), what);
  });
  return bannerBox(level, title, text, element("ul", "figures", ...items));
}

drawHeader(profile.command, profile.banners.map(bannerElement), profile.facts, profile.notes);
byId("retainers-section").hidden = profile.retainers.length === 0;
fill(
  byId("retainers"),
  profile.retainers.flatMap(({way, amount}) => [element("dt", "", amount), element("dd", "", way)]),
);
new SelectionBar();
new Timeline();
new LineTree();
new FlameGraph();
new CallsPanel();
new FunctionTable();

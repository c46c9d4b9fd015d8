// The summary and the theme; then it starts the panels. A panel is a class that calls watch() with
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
  const words = element("p", "", element("strong", "", `${title}.`), " ", text);
  return element("div", `banner ${level}`, words, element("ul", "figures", ...items));
}

function drawSummary() {
  document.title = `${profile.command} \u00b7 massline`;
  byId("command").textContent = profile.command;
  fill(byId("banners"), profile.banners.map(bannerElement));
  fill(
    byId("notes"),
    profile.notes.map((note) => element("p", "", note)),
  );
  fill(
    byId("facts"),
    profile.facts.map(({title, value, detail}) =>
      element(
        "div",
        "",
        element("dt", "", title),
        element("dd", "value", value),
        element("dd", "detail", detail),
      ),
    ),
  );
}

function startTheme() {
  const {dataset} = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => (dataset.theme = system.matches ? "dark" : "light");
  follow();
  system.addEventListener("change", follow);
  byId("theme").addEventListener(
    "click",
    () => (dataset.theme = dataset.theme === "dark" ? "light" : "dark"),
  );
}

startTheme();
drawSummary();
new SelectionBar();
new Timeline();
new LineTree();
new FlameGraph();
new CallsPanel();
new FunctionTable();

// The summary and the page-wide controls; then it starts the other parts.

function drawSummary() {
  document.title = `${profile.command} \u00b7 massline`;
  byId("command").textContent = profile.command;
  fill(
    byId("warnings"),
    profile.warnings.map((warning) => element("p", "warning", warning)),
  );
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

function startControls() {
  const search = byId("search");
  search.addEventListener("input", () => update({search: search.value}));
  byId("full-names").addEventListener("change", () =>
    update({fullNames: byId("full-names").checked}),
  );
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  addEventListener("resize", () => update({width: document.body.clientWidth}));
}

startTheme();
drawSummary();
new Timeline();
new SnapshotTree();
new FlameGraph();
new FunctionTable();
startControls();

// What both pages have: the command, the theme, banners, headline figures and notes.
"use strict";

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

/**
 * @param {Banner["level"]} level
 * @param {string} title
 * @param {string} text
 * @param {Node[]} more
 */
function bannerBox(level, title, text, ...more) {
  const words = element("p", "", element("strong", "", `${title}.`), " ", text);
  return element("div", `banner ${level}`, words, ...more);
}

/**
 * @param {string} command
 * @param {HTMLElement[]} banners
 * @param {Profile["facts"]} facts
 * @param {string[]} notes
 */
function drawHeader(command, banners, facts, notes) {
  const cards = facts.map(({title, value, detail}) =>
    element(
      "div",
      "",
      element("dt", "", title),
      element("dd", "value", value),
      element("dd", "detail", detail),
    ),
  );
  startTheme();
  document.title = `${command} \u00b7 massline`;
  byId("command").textContent = command;
  fill(byId("banners"), banners);
  fill(byId("facts"), cards);
  fill(
    byId("notes"),
    notes.map((note) => element("p", "", note)),
  );
}

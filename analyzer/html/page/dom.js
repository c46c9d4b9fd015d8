// Elements and numbers. Text only ever enters the page as text nodes, never as markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {(Node | string)[]} children
 */
function plainButton(className, action, ...children) {
  const made = element("button", `plain ${className}`, ...children);
  made.addEventListener("click", action);
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * Takes lists too long to pass as arguments.
 * @param {Element} parent
 * @param {Node[]} children
 */
function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

/**
 * Paints a bar behind the text.
 * @param {HTMLElement} cell
 * @param {number} part
 * @param {number} whole
 */
function withBar(cell, part, whole) {
  cell.classList.add("bar");
  cell.style.setProperty("--share", `${whole > 0 ? (100 * part) / whole : 0}%`);
  return cell;
}

/**
 * Scrolls the pane, and not the page.
 * @param {Element} pane
 * @param {?Element} item
 */
function reveal(pane, item, topMargin = 0) {
  if (!item) return;
  const outer = pane.getBoundingClientRect();
  const inner = item.getBoundingClientRect();
  pane.scrollTop +=
    Math.min(0, inner.top - outer.top - topMargin) + Math.max(0, inner.bottom - outer.bottom);
}

/** @param {EventTarget} target @param {Record<string, () => void>} actions */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const {key, altKey, ctrlKey, metaKey} = /** @type {KeyboardEvent} */ (event);
    if (!actions[key] || altKey || ctrlKey || metaKey) return;
    event.preventDefault();
    actions[key]();
  });
}

/**
 * The tree node that an event happened in, or null.
 * @param {Event} event
 */
function nodeAt(event) {
  const item = /** @type {Element} */ (event.target).closest("[data-node]");
  return item && Number(item.getAttribute("data-node"));
}

/** @param {MouseEvent} event @param {string[]} lines */
function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  fill(
    tooltip,
    lines.filter(Boolean).map((line) => element("div", "", line)),
  );
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const {width, height} = tooltip.getBoundingClientRect();
  const fitsBelow = event.clientY + 18 + height < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, state.width - width - 8))}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - height - 10}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en-US");
}

/**
 * Rounds as the command's own reports do, ties to even.
 * @param {number} value
 */
function oneDecimal(value) {
  return (value % 0.5 === 0.25 && value % 1 < 0.5 ? value - 0.05 : value).toFixed(1);
}

/** @param {number} bytes */
function formatBytes(bytes) {
  if (Math.abs(bytes) < 1024) return `${bytes} B`;
  let unit = 0;
  for (bytes /= 1024; Math.abs(bytes) >= 1023.95; unit++) bytes /= 1024;
  return `${oneDecimal(bytes)} ${"KMGTPE"[unit]}iB`;
}

/** @param {number} value @param {Metric["unit"]} unit */
function formatFigure(value, unit) {
  if (unit === "count") return formatCount(value);
  return unit === "rate" ? `${formatBytes(value)}/s` : formatBytes(value);
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return part < whole && percent >= 99.95 ? ">99.9%" : `${oneDecimal(percent)}%`;
}

/** @param {number} time A round one. */
function formatTick(time) {
  const base = profile.timeUnit === "ns" ? 1000 : 1024;
  const units = {
    ns: ["ns", "\u00b5s", "ms", "s"],
    bytes: ["B", "KiB", "MiB", "GiB", "TiB"],
    instructions: ["i", "ki", "Mi", "Gi", "Ti"],
  }[profile.timeUnit];
  let unit = 0;
  for (; time >= base && unit < units.length - 1; unit++) time /= base;
  return time === 0 ? "0" : `${formatCount(time)} ${units[unit]}`;
}

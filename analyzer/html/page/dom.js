// Elements and events. Text only ever enters the page as text nodes, never as markup.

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

/** True when a click only ends a drag over text. */
function isSelectingText() {
  return getSelection()?.isCollapsed === false;
}

/**
 * Acts as a button, but its text can be selected, which that of a real one cannot.
 * @param {string} className
 * @param {string} key Names it, so that it keeps the focus when it is drawn anew.
 * @param {() => void} action
 * @param {(Node | string)[]} children
 */
function textButton(className, key, action, ...children) {
  const made = element("span", `action ${className}`, ...children);
  made.tabIndex = 0;
  made.dataset.key = key;
  made.setAttribute("role", "button");
  made.addEventListener("click", () => isSelectingText() || action());
  onKeys(made, {Enter: action, " ": action});
  return made;
}

/**
 * A button that copies. The old command is the one that works in a file, whatever the permissions.
 * @param {string} title
 * @param {() => string} text
 */
function copyButton(title, text) {
  const made = element("button", "copy", title);
  made.addEventListener("click", () => {
    /** @param {ClipboardEvent} event */
    const supply = (event) => {
      event.clipboardData?.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    made.textContent = document.execCommand("copy") ? "Copied" : "Could not copy";
    document.removeEventListener("copy", supply);
    setTimeout(() => (made.textContent = title), 1500);
  });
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
 * Takes lists too long to pass as arguments, and hands the focus on to the child of the same key.
 * @param {Element} parent
 * @param {Node[]} children
 */
function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const key = focused?.getAttribute("data-key");
  parent.replaceChildren(fragment);
  if (!key) return;
  const heir = parent.querySelector(`[data-key="${key}"]`) ?? parent.closest("[tabindex]");
  /** @type {?HTMLElement} */ (heir)?.focus({preventScroll: true});
}

/**
 * Paints a bar behind the text.
 * @param {HTMLElement} cell
 * @param {number} part
 * @param {number} whole
 */
function withBar(cell, part, whole) {
  cell.classList.add("bar");
  cell.style.setProperty("--share", `${whole > 0 ? Math.min(100, (100 * part) / whole) : 0}%`);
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

/** @param {EventTarget} target @param {Record<string, (repeated: boolean) => void>} actions */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const {key, repeat, altKey, ctrlKey, metaKey} = /** @type {KeyboardEvent} */ (event);
    if (!actions[key] || altKey || ctrlKey || metaKey) return;
    event.preventDefault();
    actions[key](repeat);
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
  const rightmost = document.body.clientWidth - width - 8;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, rightmost))}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - height - 10}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

// What the user has chosen. It lives in the URL's fragment, so a link shows the same view, and each
// change is a step of the browser's history.

/** @template {Record<string, string | number | boolean>} S */
class View {
  /**
   * @param {S} first What the page opens on.
   * @param {(wanted: S) => S} sensible Anyone can edit a link, so this mends what makes no sense.
   * @param {(keyof S)[][]} layers What Escape drops first from a view that came as a link.
   */
  constructor(first, sensible, layers) {
    this.first = first;
    this.sensible = sensible;
    this.keys = /** @type {(keyof S & string)[]} */ (Object.keys(first));
    this.layers = [...layers, this.keys];
    /** Change it only through update(). */
    this.state = this.fromUrl();
    /** @type {{keys: (keyof S)[], draw: () => void}[]} */
    this.watchers = [];
    /** Steps back that were asked for and have yet to arrive. */
    this.undosPending = 0;
    history.scrollRestoration = "manual";
    addEventListener("popstate", () => {
      this.show(this.fromUrl());
      this.undosPending = Math.max(0, this.undosPending - 1);
      if (this.undosPending > 0) history.back();
    });
    onKeys(document, {Escape: () => this.undo()});
  }

  fromUrl() {
    const given = new URLSearchParams(location.hash.slice(1));
    /** @type {Record<string, string | number | boolean>} */
    const read = {};
    for (const key of this.keys) {
      const text = given.get(key);
      const kind = typeof this.first[key];
      if (text === null) continue;
      read[key] = kind === "number" ? Number(text) : kind === "boolean" ? text === "true" : text;
    }
    return this.sensible({...this.first, ...read});
  }

  fragment(shown = this.state) {
    const keys = this.keys.filter((key) => shown[key] !== this.first[key]);
    return `#${new URLSearchParams(keys.map((key) => [key, String(shown[key])]))}`;
  }

  /**
   * Draws now, and after each change of one of the keys.
   * @param {(keyof S)[]} keys
   * @param {() => void} draw
   */
  watch(keys, draw) {
    this.watchers.push({keys, draw});
    draw();
  }

  /** @param {S} next */
  show(next) {
    const changed = this.keys.filter((key) => next[key] !== this.state[key]);
    Object.assign(this.state, next);
    for (const {keys, draw} of this.watchers) if (changed.some((key) => keys.includes(key))) draw();
  }

  /** How many of this page's own steps Back can take. */
  stepsTaken() {
    return history.state?.steps ?? 0;
  }

  /**
   * @param {Partial<S>} changes
   * @param {boolean} sameStep As when typing goes on, or a key is held down.
   */
  update(changes, sameStep = false) {
    const next = this.sensible({...this.state, ...changes});
    if (this.keys.every((key) => next[key] === this.state[key])) return;
    try {
      if (sameStep) history.replaceState({steps: this.stepsTaken()}, "", this.fragment(next));
      else history.pushState({steps: this.stepsTaken() + 1}, "", this.fragment(next));
    } catch {
      // A sandboxed frame has no history, and browsers refuse a flood of steps.
    }
    this.show(next);
  }

  /** Like Back, but it never leaves the page: a link's choices are dropped one by one instead. */
  undo() {
    if (this.stepsTaken() > this.undosPending) {
      if (this.undosPending++ === 0) history.back();
      return;
    }
    const keys = this.layers.find((all) => all.some((key) => this.state[key] !== this.first[key]));
    /** @type {Partial<S>} */
    const dropped = {};
    for (const key of keys ?? []) dropped[key] = this.first[key];
    if (this.undosPending === 0) this.update(dropped, true);
  }
}

/** @param {number} index @param {unknown[]} list */
function isIndexOf(index, list) {
  return Number.isInteger(index) && index >= 0 && index < list.length;
}

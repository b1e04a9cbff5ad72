// The tooltip over a ribbon, with a thumbnail of the hovered time.

import { buildApiUrl } from "./api.js";
import { createElement, setChildren } from "./dom.js";
import { clamp, findInterval, listIntervals } from "./edits.js";
import { createIntervalKey, formatPercent, formatRange, formatTime } from "./format.js";

export class HoverPreview {
  #image = createElement("img", { alt: "" });
  #time = createElement("time");
  #details = createElement("div");
  #thumbnail = createElement("div.thumbnail", { hidden: true }, this.#image, this.#time);
  element = createElement(
    "div.hover-preview",
    { role: "tooltip", hidden: true },
    this.#thumbnail,
    this.#details,
  );
  #pendingUrl = "";
  #isLoading = false;

  /** @param {EditorContext} context */
  constructor(context) {
    this.context = context;
    // One request at a time, then only the latest, so that fast pointer movement queues no work.
    for (const type of ["load", "error"]) {
      this.#image.addEventListener(type, () => {
        [this.#isLoading, this.#image.hidden] = [false, type === "error"];
        this.#loadPending();
      });
    }
  }

  #loadPending() {
    if (this.#isLoading || !this.#pendingUrl) return;
    [this.#image.src, this.#pendingUrl, this.#isLoading] = [this.#pendingUrl, "", true];
  }

  /** @param {Lane} lane @param {number} time @param {number} maxTolerance @param {number} x @param {number} y */
  show({ level, kind, getTimeline }, time, maxTolerance, x, y) {
    const { session, cursor, player } = this.context;
    const hovered = findInterval(listIntervals(getTimeline(), level, cursor.duration), time);
    const confidence = hovered.confidence !== undefined && ` · ${formatPercent(hovered.confidence)} sure`;
    const startInterval = hovered.interval?.map((seconds) => formatTime(seconds)).join(" and ");
    setChildren(
      this.#details,
      createIntervalKey(session, level, hovered),
      createElement("small", kind && `${kind} `, formatRange(hovered), confidence),
      startInterval && createElement("small", `Starts between ${startInterval}`),
    );
    if (player?.source) {
      // The server may use a keyframe within `tolerance`, which is cheaper, but never one of another segment.
      const tolerance = Math.max(0, Math.min(maxTolerance, time - hovered.start, hovered.end - time));
      this.#thumbnail.hidden = false;
      this.#time.textContent = formatTime(time);
      this.#pendingUrl = buildApiUrl("thumbnail", { case: session.data.name, time, tolerance });
      this.#loadPending();
    }
    this.element.hidden = false;
    const { style, offsetWidth } = this.element;
    style.left = `${clamp(x - offsetWidth / 2, 6, innerWidth - offsetWidth - 6)}px`;
    style.bottom = `${innerHeight - y + 4}px`;
  }

  hide() {
    this.element.hidden = true;
    this.#pendingUrl = "";
  }
}

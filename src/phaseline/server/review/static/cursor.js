// The playhead, the selected level and the visible time range.
// Events: "time", "seek" (a time that the user chose), "level" and "view".

import { clamp, roundToMilliseconds } from "./edits.js";

const MIN_VIEW_SECONDS = 2;

export class Cursor extends EventTarget {
  frameSeconds = 0.04;
  start = 0;
  /** Resolves once `duration` is the source's own. Rejects if the source cannot be opened. */
  durationLoaded = Promise.resolve();

  /** @param {number} duration @param {number} time @param {string} level Empty if no level exists yet. */
  constructor(duration, time, level) {
    super();
    this.duration = this.end = duration;
    this.time = time;
    this.level = level;
  }

  get viewSeconds() {
    return this.end - this.start;
  }

  /** @param {number} time */
  timeToFraction(time) {
    return (time - this.start) / this.viewSeconds;
  }

  /** @param {number} fraction */
  fractionToTime(fraction) {
    return this.start + clamp(fraction, 0, 1) * this.viewSeconds;
  }

  /** @param {number} duration */
  setDuration(duration) {
    const isZoomed = this.viewSeconds < this.duration;
    this.duration = duration;
    this.setView(this.start, isZoomed ? this.viewSeconds : duration);
    this.setTime(this.time);
  }

  /** @param {string | null | undefined} level A nullish value keeps the selection. */
  selectLevel(level) {
    if (!level || level === this.level) return;
    this.level = level;
    this.dispatchEvent(new Event("level"));
  }

  /** Move the playhead without seeking the player. `reveal` scrolls it into view. @param {number} time */
  setTime(time, reveal = this.time >= this.start && this.time <= this.end) {
    this.time = roundToMilliseconds(clamp(time, 0, this.duration));
    if (reveal && (this.time < this.start - 0.001 || this.time > this.end + 0.001))
      this.setView(this.time - this.viewSeconds / 4);
    this.dispatchEvent(new Event("time"));
  }

  /** @param {number} time */
  seek(time) {
    this.setTime(time, true);
    this.dispatchEvent(new Event("seek"));
  }

  /** @param {number} start */
  setView(start, seconds = this.viewSeconds) {
    this.start = clamp(start, 0, Math.max(0, this.duration - seconds));
    this.end = this.start + Math.min(seconds, this.duration);
    this.dispatchEvent(new Event("view"));
  }

  /** The time `anchor` keeps its screen position. @param {number} factor */
  zoom(factor, anchor = this.time) {
    const seconds = clamp(this.viewSeconds / factor, MIN_VIEW_SECONDS, this.duration);
    this.setView(anchor - clamp(this.timeToFraction(anchor), 0, 1) * seconds, seconds);
  }
}

// The selectable levels and labels, with each label's colour and number.

import { STATUS } from "./edits.js";

export class Vocabulary {
  /** @param {VocabularyData} levels */
  constructor(levels) {
    this.levelNames = levels.map(({ name }) => name);
    this.swatches = new Map(
      levels.map(({ name, labels }) => [name, new Map(labels.map((s) => [s.name, s]))]),
    );
  }

  /** @param {string} level */
  listSwatches(level) {
    return [...(this.swatches.get(level)?.values() ?? [])];
  }

  /** Whether `level` is binary, such as out-of-body, beside a multi-class level. @param {string} level */
  isOverlay(level) {
    return this.swatches.get(level)?.size === 1 && this.swatches.values().some(({ size }) => size > 1);
  }

  /** A status has no number, and its name is its CSS class. @param {string} level @param {string} name
   * @returns {Swatch} */
  getSwatch(level, name) {
    return (
      this.swatches.get(level)?.get(name) ?? { name, number: "", style: level === STATUS ? name : "bare" }
    );
  }
}

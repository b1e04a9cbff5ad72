// Renders segments as ribbon blocks, with the same markup as the static reports.

import { createElement, positionElement, setChildren } from "./dom.js";
import { clamp, getSegments, STATUS } from "./edits.js";

const MIN_NAMED_FRACTION = 0.008; // Narrower blocks have no text.
/** @type {WeakMap<Element, Block>} */
const renderedBlocks = new WeakMap();

/** Return the ranges that intersect `view`, with their ends as fractions of it.
 * @template {TimeRange} T @param {T[]} ranges @param {TimeRange} view */
export function clipToView(ranges, { start, end }) {
  /** @param {number} time */
  const toFraction = (time) => clamp((time - start) / (end - start), 0, 1);
  return ranges
    .filter((range) => range.end > start && range.start < end)
    .map((range) => ({ range, from: toFraction(range.start), to: toFraction(range.end) }));
}

/** Update only the children that differ from `blocks`, which keeps drags cheap.
 * @param {HTMLElement} container @param {Block[]} blocks */
export function renderBlocks(container, blocks) {
  const children = [...container.querySelectorAll("i")];
  for (const unused of children.splice(blocks.length)) unused.remove();
  blocks.forEach((block, index) => {
    const { from, to, swatch, showName } = block;
    const child = children[index] ?? container.appendChild(createElement("i"));
    const previous = renderedBlocks.get(child);
    if (previous?.from !== from || previous?.to !== to) positionElement(child, from, to);
    if (swatch && (previous?.swatch !== swatch || previous.showName !== showName)) {
      child.className = swatch.style;
      setChildren(child, showName && [createElement("b", swatch.number), createElement("span", swatch.name)]);
    }
    renderedBlocks.set(child, block);
  });
}

/** @param {HTMLElement} container @param {Timeline} timeline @param {string} level
 * @param {import("./vocabulary.js").Vocabulary} vocabulary @param {TimeRange} view */
export function renderRibbon(container, timeline, level, vocabulary, view, { showNames = true } = {}) {
  const blocks = [level, STATUS].flatMap((name) =>
    clipToView(getSegments(timeline, name), view).map(({ range, from, to }) => {
      const showName = showNames && to - from > MIN_NAMED_FRACTION;
      return { from, to, showName, swatch: vocabulary.getSwatch(name, range.label) };
    }),
  );
  renderBlocks(container, blocks);
}

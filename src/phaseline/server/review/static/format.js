// Formats times, fractions, case states and labels for display.

import { createElement } from "./dom.js";

/** Format as M:SS or H:MM:SS. @param {number} seconds */
export function formatTime(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = Math.floor(rounded / 60);
  const remainder = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  if (minutes < 60) return `${minutes}:${remainder}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${remainder}`;
}

/** @param {number} fraction */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
/** @param {TimeRange} range */
export const formatRange = ({ start, end }) => `${formatTime(start)} – ${formatTime(end)}`;

/** @type {Record<CaseData["state"], [name: string, description: string]>} */
const STATES = {
  unlabelled: ["No labels", "Nobody has labelled this case, and there is no prediction"],
  predicted: ["Predicted", "This is the model's output, which nobody has checked"],
  labelled: ["Labelled", "This case has its original labels"],
  draft: ["Draft", "These edits are not used until they are marked as reviewed"],
  reviewed: ["Reviewed", "This timeline takes the place of the case's original labels"],
  edited: ["Edited since review", "The version that was last marked as reviewed is still the one in use"],
  damaged: ["Cannot be read", "One of this case's correction files has a fault"],
};

/** @param {CaseSummaryData} summary */
export function createStateChips({ state, heldOut }) {
  const [name, title] = STATES[state];
  return [
    createElement(`span.chip.state.is-${state}`, { title }, name),
    heldOut && createElement("span.chip", { title: "Scored against, and never learnt from" }, "Test case"),
  ];
}

/** @param {Swatch} swatch */
export function createLegendKey({ name, number, style }) {
  const parts = name.split(/(?<=_)/).flatMap((part) => [part, createElement("wbr")]);
  return createElement("span.key", createElement(`b.${style}`, number), createElement("bdi", parts));
}

/** @param {EditorContext["session"]} session @param {string} level @param {Interval} interval */
export function createIntervalKey(session, level, { label, status }) {
  if (label !== null) return createLegendKey(session.vocabulary.getSwatch(level, label));
  const name = status ? status.charAt(0).toUpperCase() + status.slice(1) : "No label";
  return createLegendKey({ name, number: "", style: status ?? "bare" });
}

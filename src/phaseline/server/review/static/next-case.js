// Selects the next case to review.

import { requestJson } from "./api.js";

const PREFETCH_DELAY_MS = 15_000;

/** @param {string} currentName */
export async function findNextCase(currentName) {
  const { cases } = await requestJson("GET", "cases");
  return cases.find(({ name, state }) => name !== currentName && state !== "reviewed")?.name;
}

/** Have the server index the next recording. Errors are ignored, as they recur when that case is opened.
 * @param {string} currentName @param {AbortSignal} signal */
export function prefetchNextCase(currentName, signal) {
  async function prefetch() {
    const name = await findNextCase(currentName);
    if (name) await requestJson("GET", "source", { case: name });
  }
  const timer = setTimeout(() => prefetch().catch(() => {}), PREFETCH_DELAY_MS);
  signal.addEventListener("abort", () => clearTimeout(timer));
}

"use strict";
// Progressive enhancement: tooltips, and filtering and sorting of cases.
const tooltip = /** @type {HTMLElement} */ (document.getElementById("tip"));

/** @param {PointerEvent} event */
function showTooltip(event) {
  const block = event.target instanceof Element && event.target.closest(".ribbon > i");
  tooltip.hidden = !block;
  if (!(block instanceof HTMLElement)) return;
  if (block.title) {
    block.ariaLabel = block.title;
    block.removeAttribute("title");
  }
  tooltip.textContent = block.ariaLabel;
  const maxLeft = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  tooltip.style.left = `${Math.max(8, Math.min(event.clientX - tooltip.offsetWidth / 2, maxLeft))}px`;
  tooltip.style.top = `${Math.max(8, block.getBoundingClientRect().top - tooltip.offsetHeight - 8)}px`;
}
addEventListener("pointermove", showTooltip);
addEventListener("pointerdown", showTooltip);
addEventListener("scroll", () => (tooltip.hidden = true));

/** @param {number | undefined} seconds Negative for a partial duration. */
function formatDuration(seconds) {
  if (seconds === undefined) return "–";
  const text = new Date(1000 * Math.round(Math.abs(seconds))).toISOString();
  const hours = Math.floor(Math.round(Math.abs(seconds)) / 3600);
  return `${seconds < 0 ? "≥ " : ""}${hours ? `${hours}:${text.slice(14, 19)}` : text.slice(14, 19).replace(/^0/, "")}`;
}

const caseControls = document.querySelector(".tools");
if (caseControls instanceof HTMLElement) {
  const list = /** @type {HTMLElement} */ (document.getElementById("cases"));
  const cases = [...list.children].filter((card) => card instanceof HTMLElement);
  const searchInput = /** @type {HTMLInputElement} */ (caseControls.querySelector("input"));
  const sortSelect = /** @type {HTMLSelectElement} */ (caseControls.querySelector("select"));
  const matchCount = /** @type {HTMLOutputElement} */ (caseControls.querySelector("output"));
  const labelDurations = new Map(cases.map((card) => [card, JSON.parse(card.dataset.durations ?? "{}")]));
  const operatingTimes = new Map(cases.map((card) => [card, card.querySelector(".duration")?.textContent]));

  function filterCases() {
    const query = searchInput.value.trim().toLowerCase();
    for (const card of cases) {
      const names = [...card.querySelectorAll("h2, .group")].map((element) =>
        element.textContent.toLowerCase(),
      );
      card.hidden = !names.some((name) => name.includes(query));
    }
    matchCount.value = `${cases.filter((card) => !card.hidden).length} of ${cases.length} cases`;
  }

  // The value of `sortSelect` is the name of a data attribute, or the index of a label.
  function sortCases() {
    const byLabel = /^\d+$/.test(sortSelect.value);
    /** @param {HTMLElement} card */
    const getKey = (card) =>
      byLabel
        ? -Math.abs(labelDurations.get(card)[sortSelect.value] ?? 0)
        : Number(card.dataset[sortSelect.value]);
    list.append(...cases.toSorted((a, b) => getKey(a) - getKey(b)));
    for (const card of cases) {
      const durationElement = card.querySelector(".duration");
      if (durationElement)
        durationElement.textContent = byLabel
          ? formatDuration(labelDurations.get(card)[sortSelect.value])
          : (operatingTimes.get(card) ?? "");
    }
  }

  function saveState() {
    history.replaceState({ find: searchInput.value, order: sortSelect.value, scrollTop: list.scrollTop }, "");
  }

  // The browser restores form controls on Back without an event, so the list is rebuilt from the saved state.
  function restoreState() {
    if (history.state) [searchInput.value, sortSelect.value] = [history.state.find, history.state.order];
    sortCases();
    filterCases();
    list.scrollTop = history.state?.scrollTop ?? 0;
  }

  caseControls.hidden = false;
  caseControls.addEventListener("submit", (event) => event.preventDefault());
  searchInput.addEventListener("input", filterCases);
  sortSelect.addEventListener("change", sortCases);
  for (const type of ["input", "change", "click", "hashchange"]) addEventListener(type, saveState);
  addEventListener("pageshow", restoreState);
  filterCases();
}

addEventListener("beforeprint", () =>
  document.querySelectorAll("details").forEach((details) => (details.open = true)),
);

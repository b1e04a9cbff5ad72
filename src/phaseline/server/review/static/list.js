// The case list, in the server's order: highest expected error rate first.

import { createBrand, createElement, setChildren } from "./dom.js";
import { STATUS } from "./edits.js";
import { createStateChips, formatPercent, formatTime } from "./format.js";
import { buildLink } from "./links.js";
import { renderRibbon } from "./ribbon.js";
import { Vocabulary } from "./vocabulary.js";

/** @type {Record<string, (summary: CaseSummaryData) => boolean>} */
const FILTERS = {
  "All cases": () => true,
  "To review": ({ state }) => state !== "reviewed",
  "Without labels": ({ state }) => state === "predicted" || state === "unlabelled",
  Drafts: ({ state }) => state === "draft" || state === "edited",
  Reviewed: ({ state }) => state === "reviewed",
};
const HIGH_ERROR_RATE = 0.25;
const PAGE_SIZE = 200;
const listState = { query: "", filter: "All cases" }; // Persists while a case is open.

/** @param {number | null} errorRate */
function createUncertaintyMeter(errorRate) {
  if (errorRate === null) return createElement("span.uncertainty");
  const bar = createElement("i");
  bar.style.width = formatPercent(Math.min(1, errorRate));
  const title = "The share of this case that the model expects to have wrong";
  const selector = errorRate >= HIGH_ERROR_RATE ? "span.uncertainty.high" : "span.uncertainty";
  return createElement(selector, { title }, createElement("span.meter", bar), formatPercent(errorRate));
}

/** @param {CaseSummaryData} summary @param {Vocabulary} vocabulary @param {boolean} isDirty */
function createRow(summary, vocabulary, isDirty) {
  const { name, levels, comments, duration, error } = summary;
  const level = levels.find(([levelName]) => levelName !== STATUS)?.[0] ?? "";
  const commentCount = comments.length && `${comments.length} comment${comments.length > 1 ? "s" : ""}`;
  const details = [duration && formatTime(duration), commentCount].filter(Boolean).join(" · ");
  const ribbon = createElement("span.ribbon.case-timeline");
  renderRibbon(ribbon, new Map(levels), level, vocabulary, { start: 0, end: duration });
  return createElement(
    "a.row",
    { href: buildLink(name) },
    createElement("span.case-name", createElement("bdi", name), createElement("small", details)),
    error ? createElement("small.case-timeline", error) : ribbon,
    createUncertaintyMeter(summary.doubt),
    createElement(
      "span.chips",
      createStateChips(summary),
      isDirty && createElement("span.chip.warn", "Not saved"),
    ),
  );
}

/** @param {CaseListData} data @param {(name: string) => boolean} isDirty */
export function showCaseList({ directoryName, warnings, cases, vocabulary: levels }, isDirty) {
  const vocabulary = new Vocabulary(levels);
  const [rows, matchCount] = [createElement("div.rows"), createElement("output")];
  const showMore = createElement("button.show-more", "Show more");
  showMore.onclick = () => render(rows.children.length + PAGE_SIZE);

  function render(limit = PAGE_SIZE) {
    const query = listState.query.trim().toLowerCase();
    const matches = cases.filter(
      (item) => FILTERS[listState.filter]?.(item) && item.name.toLowerCase().includes(query),
    );
    const visible = matches.slice(0, limit).map((item) => createRow(item, vocabulary, isDirty(item.name)));
    setChildren(rows, visible.length ? visible : createElement("p.empty", "No case matches."));
    showMore.hidden = matches.length <= limit;
    matchCount.value = `${matches.length} of ${cases.length}`;
  }

  const placeholder = "Find a case, or paste a link";
  const search = createElement("input", {
    type: "search",
    placeholder,
    ariaLabel: placeholder,
    value: listState.query,
  });
  search.oninput = () => {
    const link = search.value.match(/#case=.+/); // A link from an earlier run has a stale port and token.
    if (link) return location.assign(link[0]);
    listState.query = search.value;
    render();
  };
  const filterOptions = Object.keys(FILTERS).map((name) => new Option(name));
  const filter = createElement("select", { ariaLabel: "Show" }, filterOptions);
  filter.value = listState.filter;
  filter.onchange = () => ((listState.filter = filter.value), render());

  const counts = Object.entries(FILTERS)
    .filter(([name]) => name !== "Without labels")
    .map(([name, predicate]) =>
      createElement("div", createElement("dt", name), createElement("dd", cases.filter(predicate).length)),
    );
  const heading = createElement("h1", "Cases in ", createElement("bdi", directoryName));
  const columnTitles = ["Case", "Timeline", "Doubt", "State"].map((name) => createElement("span", name));
  const table = createElement("div.card.case-table", createElement("div.row.header-row", columnTitles), rows);
  const hasPredictions = cases.some(({ doubt }) => doubt !== null);
  table.classList.toggle("no-uncertainty", !hasPredictions);
  const notice =
    warnings.length > 0 && createElement("div.notice", ...warnings.map((text) => createElement("p", text)));
  const footer =
    "The least confident cases come first. Only those marked as reviewed change what is trained on.";
  document.title = `Cases in ${directoryName} · Phaseline`;
  setChildren(
    document.body,
    createElement(
      "header",
      createElement("div.column", createBrand(), heading, createElement("dl.facts", counts)),
    ),
    createElement(
      "main.column.cases",
      notice,
      createElement("div.tools", search, filter, matchCount),
      table,
      showMore,
    ),
    createElement("footer.column", footer),
  );
  render();
}

// The side panel: the selected level's segments, the model's uncertain points and the comments.

import { createElement, setChildren } from "./dom.js";
import { findInterval, getSegments, listIntervals } from "./edits.js";
import { createIntervalKey, formatTime } from "./format.js";
import { createIcon } from "./icons.js";

/** @typedef {"segments" | "uncertainty" | "comments"} TabId */

export class Panel {
  #tabs = createElement("div.tabs", { role: "tablist" });
  #list = createElement("div.entries", { role: "tabpanel" });
  element = createElement("aside.panel", createElement("div", this.#tabs, this.#list));
  /** @type {TabId} */ #activeTab = "segments";
  /** @type {Interval[]} */ #intervals = [];
  /** @type {Element | null} */ #currentRow = null;

  /** @param {EditorContext} context */
  constructor({ session, cursor, signal }) {
    this.session = session;
    this.cursor = cursor;
    session.addEventListener("edit", () => session.preview || this.#render(), { signal });
    cursor.addEventListener("level", () => this.#render());
    cursor.addEventListener(
      "view",
      () => (this.#intervals.at(-1)?.end ?? 0) < cursor.duration - 0.01 && this.#render(),
    );
    cursor.addEventListener("time", () => session.preview || this.#highlightCurrentRow());
    this.#render();
  }

  /** @param {TabId} id */
  openTab(id) {
    this.#activeTab = id;
    this.#render();
  }

  /** @param {TabId} id @param {string} name @param {number} count */
  #createTab(id, name, count) {
    const properties = {
      role: "tab",
      ariaSelected: `${id === this.#activeTab}`,
      onclick: () => this.openTab(id),
    };
    return createElement("button", properties, name, createElement("small", count));
  }

  #render() {
    const { session, cursor } = this;
    const [{ uncertainPoints, prediction, commentsError }, { comments }] = [session.data, session.content];
    this.#intervals = listIntervals(session.timeline, cursor.level, cursor.duration);
    setChildren(
      this.#tabs,
      this.#createTab("segments", "Segments", getSegments(session.timeline, cursor.level).length),
      prediction && this.#createTab("uncertainty", "Doubts", uncertainPoints.length),
      this.#createTab("comments", "Comments", comments.length),
    );
    const rows = {
      segments: () => this.#intervals.map((interval) => this.#createIntervalRow(interval)),
      uncertainty: () =>
        uncertainPoints.map(({ time, level, reason }) =>
          this.#createRow(time, level, createElement("span.text", reason), level),
        ),
      comments: () => comments.map((comment) => this.#createCommentRow(comment)),
    }[this.#activeTab]();
    const noComments = commentsError ?? "No comments yet. Press C to add one.";
    const emptyText =
      this.#activeTab === "comments" ? noComments : "The model has no marked doubts in this case.";
    setChildren(this.#list, rows.length ? rows : createElement("p.empty", emptyText));
    this.#currentRow = null;
    this.#highlightCurrentRow();
  }

  /** @param {number} time @param {string | null} level @param {Node} content @param {string | null} [note] */
  #createRow(time, level, content, note) {
    const onclick = () => (this.cursor.selectLevel(level), this.cursor.seek(time));
    const timeElement = createElement("time", formatTime(time));
    return createElement(
      "button.entry",
      { onclick },
      timeElement,
      content,
      note && createElement("small", note),
    );
  }

  /** @param {Interval} interval */
  #createIntervalRow(interval) {
    const key = createIntervalKey(this.session, this.cursor.level, interval);
    const row = this.#createRow(interval.start, null, key, formatTime(interval.end - interval.start));
    row.title = this.session.data.statusDescriptions[interval.status ?? ""] ?? "";
    return row;
  }

  /** @param {CaseComment} comment */
  #createCommentRow(comment) {
    const { session } = this;
    const deleteButton = createElement("button.ghost", { ariaLabel: "Delete comment" }, createIcon("close"));
    deleteButton.onclick = ({ detail }) => {
      // The second click of a double click lands on the next comment's button.
      if (detail < 2) session.setComments(session.content.comments.filter((other) => other !== comment));
    };
    const row = this.#createRow(comment.time, null, createElement("span.text", comment.text));
    return createElement("div.comment-row", row, !session.data.readOnlyReason && deleteButton);
  }

  #highlightCurrentRow() {
    if (this.#activeTab !== "segments") return;
    const list = this.#list;
    const row = list.children[this.#intervals.indexOf(findInterval(this.#intervals, this.cursor.time))];
    if (!(row instanceof HTMLElement) || row === this.#currentRow) return;
    this.#currentRow?.removeAttribute("aria-current");
    row.ariaCurrent = "true";
    this.#currentRow = row;
    requestAnimationFrame(() => {
      const top = row.offsetTop - list.scrollTop;
      if (top < 0 || top + row.offsetHeight > list.clientHeight)
        list.scrollTop = row.offsetTop - list.clientHeight / 3;
    });
  }
}

// Renders each level's editable ribbon, with the original labels and the prediction below it.

import { createElement, positionElement, setChildren } from "./dom.js";
import { findInterval, getSegments, listIntervals } from "./edits.js";
import { formatTime } from "./format.js";
import { createIcon } from "./icons.js";
import { clipToView, renderBlocks, renderRibbon } from "./ribbon.js";

const TICK_SECONDS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 14400];
const MIN_TICK_PIXELS = 84;
const MIN_HANDLE_PIXELS = 4; // A boundary line would hide a narrower segment.

/** Position `element` over `range`, or hide it if that is out of view.
 * @param {HTMLElement} element @param {TimeRange} range @param {TimeRange} view */
function showRange(element, range, view) {
  const [visible] = clipToView([range], view);
  element.hidden = !visible;
  if (visible) positionElement(element, visible.from, visible.to);
}

export class Tracks {
  axis = createElement("div.axis");
  lanes = createElement("div.lanes");
  overview = createElement("div.overview", { title: "Drag to move along the case" });
  element = createElement("div.timeline");
  /** @type {Map<Element | null, Lane>} */ lanesByElement = new Map();
  #playhead = createElement("div.playhead", createElement("i"));
  #viewport = createElement("div.viewport");
  #overviewRibbon = createElement("div.ribbon");
  #markers = createElement("div.markers");
  #selection = createElement("div.selection");
  #axisPixels = 0;
  /** @type {((changes: Set<string>) => void)[]} */ #laneRenderers = [];
  /** Event types since the last render. @type {Set<string>} */ #changes = new Set();

  /** @param {EditorContext} context @param {() => unknown} onAddLevel */
  constructor({ session, cursor, signal }, onAddLevel) {
    this.session = session;
    this.cursor = cursor;
    const properties = { onclick: onAddLevel, disabled: !!session.data.readOnlyReason };
    const addLevel = createElement("button.add-level", properties, createIcon("plus"), "Level");
    setChildren(this.overview, this.#overviewRibbon, this.#viewport);
    setChildren(this.element, this.lanes, createElement("div.timeline-footer", addLevel, this.overview));
    session.addEventListener("vocabulary", () => this.#buildLanes(), { signal });
    session.addEventListener("edit", () => this.#scheduleRender("edit"), { signal });
    for (const type of ["view", "time", "level"])
      cursor.addEventListener(type, () => this.#scheduleRender(type));
    addEventListener("resize", () => this.#scheduleRender("view"), { signal });
    this.#buildLanes();
  }

  #buildLanes() {
    const { vocabulary, data } = this.session;
    const references = Object.entries({ Labels: new Map(data.labels), Predicted: new Map(data.prediction) });
    this.lanesByElement.clear();
    this.#laneRenderers = [];
    const rows = vocabulary.levelNames.flatMap((level) => [
      ...this.#createEditableLane(level),
      ...references.flatMap(([kind, timeline]) => this.#createReferenceLane(level, kind, timeline)),
    ]);
    const hint = createElement(
      "p.hint",
      "Add a level, such as phase or step, and then start its first label.",
    );
    setChildren(
      this.lanes,
      [createElement("span"), createElement("div.ruler", this.axis, this.#markers)],
      rows.length ? rows : [createElement("span"), hint],
      createElement("div.playhead-layer", this.#playhead),
    );
    this.#scheduleRender("view");
  }

  /** @param {string} level */
  #createEditableLane(level) {
    const { session, cursor } = this;
    const onclick = () => cursor.selectLevel(level);
    const button = createElement("button.level", { onclick, title: level }, createElement("bdi", level));
    const [ribbon, handles] = [createElement("div.ribbon"), createElement("div.handles")];
    const lane = createElement("div.lane.editable", { "data-level": level }, ribbon, handles);
    for (const element of [button, lane])
      element.classList.toggle("overlay", session.vocabulary.isOverlay(level));
    this.lanesByElement.set(lane, { level, kind: null, getTimeline: () => session.timeline });
    this.#laneRenderers.push((changes) => {
      if (changes.has("view") || changes.has("edit")) {
        renderRibbon(ribbon, session.timeline, level, session.vocabulary, cursor);
        const blocks = clipToView(getSegments(session.timeline, level), cursor);
        const isWide = blocks.map(({ from, to }) => (to - from) * this.#axisPixels > MIN_HANDLE_PIXELS);
        const lines = blocks
          .filter((_, index) => isWide[index] && isWide[index - 1])
          .map(({ from }) => ({ from }));
        renderBlocks(handles, lines);
      }
      if (changes.has("view") || changes.has("level")) button.ariaPressed = String(level === cursor.level);
      if (level === cursor.level && this.#selection.parentNode !== lane) lane.append(this.#selection);
    });
    return [button, lane];
  }

  /** @param {string} level @param {string} kind @param {Timeline} timeline */
  #createReferenceLane(level, kind, timeline) {
    const { session, cursor } = this;
    const segments = getSegments(timeline, level);
    if (!segments.length) return [];
    const [ribbon, confidenceRow, bracket] = [
      createElement("div.ribbon"),
      createElement("div.confidence"),
      createElement("u"),
    ];
    const scored = segments.filter((segment) => "confidence" in segment);
    const uncertain = (new Map(session.data.unsure).get(level) ?? []).map(([start, end]) => ({ start, end }));
    const lane = createElement(
      "div.lane.thin",
      { "data-kind": kind },
      ribbon,
      scored.length > 0 && confidenceRow,
    );
    this.lanesByElement.set(lane, { level, kind, getTimeline: () => timeline });
    this.#laneRenderers.push((changes) => {
      // Start intervals may overlap, so only that of the segment at the playhead is shown.
      const [start, end] = findInterval(segments, cursor.time).interval ?? [0, 0];
      showRange(bracket, { start, end }, cursor);
      if (!changes.has("view")) return;
      renderRibbon(ribbon, timeline, level, session.vocabulary, cursor);
      const bars = clipToView(scored, cursor).map(({ range: { confidence = 0 }, from, to }) => {
        const bar = createElement(confidence < session.data.confidenceThreshold ? "i.doubt" : "i");
        bar.style.height = `${100 * confidence}%`;
        return positionElement(bar, from, to);
      });
      const lines = clipToView(uncertain, cursor).map(({ from, to }) =>
        positionElement(createElement("i.unsure"), from, to),
      );
      setChildren(confidenceRow, bars, lines, bracket);
    });
    return [createElement("p", kind), lane];
  }

  /** Batch changes into one render per animation frame. @param {string} change */
  #scheduleRender(change) {
    if (!this.#changes.size) requestAnimationFrame(() => this.#render());
    this.#changes.add(change);
  }

  #render() {
    const { session, cursor } = this;
    const changes = this.#changes;
    this.#changes = new Set();
    if (changes.has("view")) this.#renderAxis();
    for (const renderLane of this.#laneRenderers) renderLane(changes);
    if (changes.has("view") || changes.has("level") || (changes.has("edit") && !session.preview)) {
      const view = { start: 0, end: cursor.duration };
      renderRibbon(this.#overviewRibbon, session.timeline, cursor.level, session.vocabulary, view, {
        showNames: false,
      });
      showRange(this.#viewport, cursor, view);
      this.overview.classList.toggle("zoomed", cursor.viewSeconds < cursor.duration - 0.001);
      this.#renderMarkers();
    }
    const fraction = cursor.timeToFraction(cursor.time);
    this.#playhead.style.translate = `${100 * fraction}%`;
    this.#playhead.hidden = fraction < -1e-6 || fraction > 1 + 1e-6;
    const intervals = listIntervals(session.timeline, cursor.level, cursor.duration);
    showRange(this.#selection, findInterval(intervals, cursor.time), cursor);
  }

  #renderAxis() {
    const { cursor } = this;
    this.#axisPixels = this.axis.clientWidth;
    const maxTickCount = Math.max(2, this.#axisPixels / MIN_TICK_PIXELS);
    const step = TICK_SECONDS.find((seconds) => cursor.viewSeconds / seconds <= maxTickCount) ?? 28800;
    const lastTime = cursor.fractionToTime(1 - 0.6 / maxTickCount);
    const ticks = [];
    for (let time = Math.ceil(cursor.start / step) * step; time < lastTime; time += step)
      ticks.push(
        positionElement(
          createElement("span", formatTime(time, step < 1 ? 1 : 0)),
          cursor.timeToFraction(time),
        ),
      );
    setChildren(this.axis, ticks);
  }

  #renderMarkers() {
    const { session, cursor } = this;
    /** @param {string} className @param {number} time @param {string} title */
    const createMarker = (className, time, title) =>
      time >= cursor.start &&
      time <= cursor.end &&
      positionElement(
        createElement("i", { className, title, "data-time": time }),
        cursor.timeToFraction(time),
      );
    setChildren(
      this.#markers,
      session.data.uncertainPoints.map(({ time, reason }) =>
        createMarker("uncertainty-marker", time, reason),
      ),
      session.content.comments.map(({ time, text }) => createMarker("comment-marker", time, text)),
    );
  }
}

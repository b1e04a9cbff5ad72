// Pointer gestures on the ribbons: seek, drag a boundary, zoom and pan.

import { findClosest } from "./dom.js";
import { clamp, findNearest, listBoundaries, moveBoundary } from "./edits.js";

/** @type {Record<string, number>} */
const HIT_RADIUS_PIXELS = { mouse: 6, pen: 8, touch: 12 };
const DRAG_THRESHOLD_PIXELS = 3;
const SNAP_PIXELS = 5;

/** Track a pressed pointer until it is released (`committed`), cancelled, or Escape is pressed.
 * @param {HTMLElement} element @param {PointerEvent} downEvent
 * @param {(event: PointerEvent) => unknown} onMove @param {(committed: boolean) => void} [onEnd] */
function trackPointer(element, downEvent, onMove, onEnd) {
  const controller = new AbortController();
  const options = { signal: controller.signal, capture: true };
  const finish = (committed = false) => (controller.abort(), onEnd?.(committed));
  element.setPointerCapture(downEvent.pointerId);
  element.addEventListener("pointermove", onMove, options);
  element.addEventListener("pointerup", () => finish(true), options);
  element.addEventListener("pointercancel", () => finish(), options);
  addEventListener(
    "keydown",
    (event) => (event.stopPropagation(), event.key === "Escape" && finish()),
    options,
  );
}

/** @type {(event: MouseEvent, downEvent: MouseEvent) => boolean} */
const isDrag = (event, downEvent) => Math.abs(event.clientX - downEvent.clientX) >= DRAG_THRESHOLD_PIXELS;

/** @param {EditorContext} context @param {import("./tracks.js").Tracks} tracks
 * @param {import("./preview.js").HoverPreview} preview */
export function bindGestures(
  { session, cursor, player },
  { lanes, lanesByElement, overview, axis },
  preview,
) {
  const getSecondsPerPixel = () => cursor.viewSeconds / axis.clientWidth;
  /** @param {Event} event */
  const getLane = (event) => lanesByElement.get(findClosest(event, ".lane"));

  /** @param {MouseEvent} event */
  function getTime(event) {
    const { left, width } = axis.getBoundingClientRect();
    return cursor.fractionToTime((event.clientX - left) / width);
  }

  /** @param {PointerEvent} event */
  function findBoundary(event) {
    const lane = getLane(event);
    if (!lane || lane.kind || session.data.readOnlyReason) return null;
    const radius = (HIT_RADIUS_PIXELS[event.pointerType] ?? 6) * getSecondsPerPixel();
    return findNearest(listBoundaries(session.timeline, lane.level), getTime(event), radius);
  }

  /** @param {PointerEvent} downEvent @param {string} level @param {number} boundary */
  function dragBoundary(downEvent, level, boundary) {
    const original = session.timeline;
    /** @param {string[]} levels */
    const listSnapTimes = (levels) =>
      levels.flatMap((name) => listBoundaries(original, name)).filter((time) => time !== boundary);
    // The dragged level's boundaries snap even with Alt, so that no segment ends up too narrow to see.
    const [levelSnapTimes, allSnapTimes] = [
      listSnapTimes([level]),
      listSnapTimes(session.vocabulary.levelNames),
    ];
    const offset = boundary - getTime(downEvent);
    /** @param {PointerEvent} event */
    function handleMove(event) {
      if (!session.preview && !isDrag(event, downEvent)) return;
      const time = getTime(event) + offset;
      const radius = (event.altKey ? 1 : SNAP_PIXELS) * getSecondsPerPixel();
      const target = findNearest(event.altKey ? levelSnapTimes : allSnapTimes, time, radius) ?? time;
      const moved = moveBoundary(original, level, boundary, target, cursor.duration, !event.altKey);
      player?.pause();
      session.setPreview(moved.timeline);
      cursor.seek(moved.time);
    }
    trackPointer(lanes, downEvent, handleMove, (committed) => {
      const timeline = session.preview;
      session.setPreview(null);
      if (timeline && committed) session.setTimeline(timeline, level);
      else if (timeline) cursor.seek(boundary);
    });
  }

  lanes.onpointerdown = (downEvent) => {
    if (downEvent.button || !downEvent.isPrimary || !findClosest(downEvent, ".lane, .ruler")) return;
    const [lane, boundary] = [getLane(downEvent), findBoundary(downEvent)];
    const markerTime = findClosest(downEvent, "[data-time]")?.getAttribute("data-time");
    preview.hide();
    cursor.selectLevel(lane?.level);
    cursor.seek(Number(markerTime ?? getTime(downEvent)));
    if (lane && boundary !== null) dragBoundary(downEvent, lane.level, boundary);
    else trackPointer(lanes, downEvent, (event) => isDrag(event, downEvent) && cursor.seek(getTime(event)));
  };

  lanes.onpointermove = (event) => {
    if (event.buttons || event.pointerType === "touch") return;
    lanes.classList.toggle("resizable", findBoundary(event) !== null);
    const lane = getLane(event);
    if (!lane) return preview.hide();
    preview.show(
      lane,
      getTime(event),
      2 * getSecondsPerPixel(),
      event.clientX,
      lanes.getBoundingClientRect().top,
    );
  };
  lanes.onpointerleave = () => preview.hide();

  // A touchpad pinch arrives as Ctrl+wheel. An unmodified vertical wheel scrolls the page.
  lanes.onwheel = (event) => {
    const { deltaX, deltaY } = event;
    const pixelsPerUnit = event.deltaMode ? 30 : 1;
    const panDelta = event.shiftKey ? deltaX || deltaY : Math.abs(deltaX) > Math.abs(deltaY) && deltaX;
    if (event.ctrlKey || event.metaKey)
      cursor.zoom(Math.exp(-clamp(deltaY * pixelsPerUnit, -40, 40) / 100), getTime(event));
    else if (panDelta) cursor.setView(cursor.start + panDelta * pixelsPerUnit * getSecondsPerPixel());
    else return;
    event.preventDefault();
    preview.hide();
  };

  overview.onpointerdown = (downEvent) => {
    const { left, width } = overview.getBoundingClientRect();
    const getOverviewTime = (event = downEvent) => ((event.clientX - left) / width) * cursor.duration;
    const time = getOverviewTime();
    const offset = time >= cursor.start && time <= cursor.end ? time - cursor.start : cursor.viewSeconds / 2;
    cursor.setView(time - offset);
    trackPointer(overview, downEvent, (event) => cursor.setView(getOverviewTime(event) - offset));
  };
}

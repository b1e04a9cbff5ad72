// Commands that play, seek and zoom.

import { showToast } from "./dom.js";
import { EPSILON, isClose, listBoundaries } from "./edits.js";

/** @param {EditorContext} context */
export function createNavigationCommands({ session, cursor, player }) {
  const points = session.data.uncertainPoints;

  /** @param {number} count */
  function stepFrames(count) {
    player?.pause();
    cursor.seek((Math.floor(cursor.time / cursor.frameSeconds + 0.05) + count) * cursor.frameSeconds);
  }

  /** @param {number} count */
  function stepLevels(count) {
    const { levelNames } = session.vocabulary;
    cursor.selectLevel(levelNames[levelNames.indexOf(cursor.level) + count]);
  }

  /** @param {1 | -1} direction */
  function seekBoundary(direction) {
    const times = listBoundaries(session.timeline, cursor.level);
    // During playback, a boundary that was passed within the last second is skipped.
    const tolerance = player && !player.video.paused ? player.video.playbackRate : EPSILON;
    if (direction > 0) cursor.seek(times.find((time) => time > cursor.time + EPSILON) ?? cursor.duration);
    else cursor.seek(times.findLast((time) => time < cursor.time - tolerance) ?? 0);
  }

  /** Step by index from the current point, as two levels may have one at the same time.
   * @param {1 | -1} direction */
  function seekUncertainPoint(direction) {
    const current = points.findIndex(
      ({ time, level }) => isClose(time, cursor.time) && (level ?? cursor.level) === cursor.level,
    );
    const nearest =
      direction > 0
        ? points.find(({ time }) => time > cursor.time - EPSILON)
        : points.findLast(({ time }) => time < cursor.time);
    const point = (current >= 0 ? points[current + direction] : nearest) ?? points.at(direction > 0 ? 0 : -1);
    if (!point) return showToast("The model has no marked doubts in this case");
    cursor.selectLevel(point.level);
    cursor.seek(point.time);
    showToast(point.reason);
  }

  return {
    play: { name: "Play or pause", keys: ["Space"], run: () => player?.toggle(), isEnabled: () => !!player },
    back: { name: "Back 5 seconds", keys: ["←"], run: () => cursor.seek(cursor.time - 5) },
    forward: { name: "On 5 seconds", keys: ["→"], run: () => cursor.seek(cursor.time + 5) },
    previousFrame: { name: "Back one frame", keys: [","], run: () => stepFrames(-1) },
    nextFrame: { name: "On one frame", keys: ["."], run: () => stepFrames(1) },
    previous: { name: "Previous boundary", keys: ["[", "Shift+←"], run: () => seekBoundary(-1) },
    next: { name: "Next boundary", keys: ["]", "Shift+→"], run: () => seekBoundary(1) },
    nextUncertain: { name: "Next doubt", keys: ["D"], run: () => seekUncertainPoint(1) },
    previousUncertain: { name: "Previous doubt", keys: ["Shift+D"], run: () => seekUncertainPoint(-1) },
    levelUp: { name: "Level above", keys: ["↑"], run: () => stepLevels(-1) },
    levelDown: { name: "Level below", keys: ["↓"], run: () => stepLevels(1) },
    zoomIn: { name: "Zoom in", keys: ["+", "="], run: () => cursor.zoom(2) },
    zoomOut: { name: "Zoom out", keys: ["-"], run: () => cursor.zoom(0.5) },
    zoomToFit: { name: "Show the whole case", keys: ["0"], run: () => cursor.setView(0, cursor.duration) },
  };
}

// Commands that modify a case. They apply to the selected level, at the playhead.

import { showLabelPicker, showTextPrompt, UNLABELLED } from "./dialogs.js";
import { showToast } from "./dom.js";
import * as edits from "./edits.js";
import { formatRange, formatTime } from "./format.js";

/** @param {EditorContext} context @param {import("./panel.js").Panel} panel */
export function createEditCommands(context, panel) {
  const { session, cursor, player } = context;
  const listIntervals = () => edits.listIntervals(session.timeline, cursor.level, cursor.duration);
  const getInterval = (time = cursor.time) => edits.findInterval(listIntervals(), time);
  /** @type {(timeline: Timeline, unchangedMessage: string) => unknown} */
  const applyEdit = (timeline, unchangedMessage) =>
    session.setTimeline(timeline, cursor.level) || showToast(unchangedMessage);

  /** @param {() => void} [onAdded] */
  function addLevel(onAdded) {
    const placeholder = "For example: phase, step or out of body";
    showTextPrompt(
      { title: "New level", placeholder, submitText: "Add level", maxLength: 200 },
      async (name) => {
        cursor.selectLevel((await session.addName(name)).level);
        if (onAdded) setTimeout(onAdded);
      },
    );
  }

  /** Label the current interval, or with `fromPlayhead` its remainder, for which the next label is preselected.
   * @param {string} title @param {boolean} fromPlayhead @returns {void} */
  function pickLabel(title, fromPlayhead) {
    if (!cursor.level) return addLevel(() => pickLabel(title, fromPlayhead));
    const { status, label } = getInterval();
    if (status === "missing") return showToast(session.data.statusDescriptions[status] ?? status);
    player?.pause();
    const { level, time } = cursor;
    // Evaluated again on pick, because the duration may load while the picker is open.
    const getRange = () => ({ ...getInterval(time), ...(fromPlayhead && { start: time }) });
    const labelIndex = session.vocabulary.listSwatches(level).findIndex(({ name }) => name === label);
    const initialIndex = Math.max(0, labelIndex + Number(fromPlayhead));
    showLabelPicker(
      context,
      { title, subtitle: `${level} · ${formatRange(getRange())}`, initialIndex },
      (choice) => {
        if (choice === UNLABELLED)
          session.setTimeline(edits.markUnlabelled(session.timeline, getRange()), level);
        else session.setTimeline(edits.assignLabel(session.timeline, level, getRange(), choice), level);
      },
    );
  }

  /** @param {1 | -1} direction */
  function mergeSegments(direction) {
    const intervals = listIntervals();
    const current = edits.findInterval(intervals, cursor.time);
    const neighbour = intervals[intervals.indexOf(current) + direction] ?? current;
    if (current.label === null) return showToast("Put the playhead in the segment whose label is to stay");
    if (neighbour === current) return showToast("There is nothing to merge with");
    const range = {
      start: Math.min(current.start, neighbour.start),
      end: Math.max(current.end, neighbour.end),
    };
    applyEdit(
      edits.assignLabel(session.timeline, cursor.level, range, current.label),
      "There is nothing to merge with",
    );
  }

  function snapBoundary() {
    const { level, time, duration } = cursor;
    const boundary = edits.findNearest(edits.listInnerBoundaries(session.timeline, level, duration), time);
    if (boundary === null) return showToast("This level has no boundary yet");
    const { timeline } = edits.moveBoundary(session.timeline, level, boundary, time, duration, true);
    applyEdit(timeline, "A boundary is here already");
  }

  function splitSegment() {
    const timeline = edits.splitSegment(session.timeline, cursor.level, cursor.time);
    applyEdit(timeline, "Put the playhead inside a segment to split it");
  }

  function clearSegment() {
    applyEdit(
      edits.assignLabel(session.timeline, cursor.level, getInterval(), null),
      "There is no label here",
    );
  }

  function addComment() {
    if (session.data.commentsError) return panel.openTab("comments");
    player?.pause();
    const { time } = cursor;
    const [title, placeholder] = [`Comment at ${formatTime(time)}`, "What should a colleague know?"];
    showTextPrompt({ title, placeholder, submitText: "Add comment", maxLength: 10_000 }, (text) => {
      session.setComments([...session.content.comments, { time, text }]);
      panel.openTab("comments");
    });
  }

  const isEnabled = () => !session.data.readOnlyReason;
  /** @type {(name: string, keys: string[], run: () => void) => Command} */
  const createCommand = (name, keys, run) => ({ name, keys, run, isEnabled, singleShot: true });
  return {
    start: createCommand("Start a label here", ["N"], () => pickLabel("Start a label here", true)),
    relabel: createCommand("Relabel", ["R"], () => pickLabel("Relabel", false)),
    split: createCommand("Split", ["S"], splitSegment),
    merge: createCommand("Merge with the next", ["M"], () => mergeSegments(1)),
    mergePrevious: createCommand("Merge with the one before", ["Shift+M"], () => mergeSegments(-1)),
    snap: createCommand("Move the nearest boundary here", ["B"], snapBoundary),
    clear: createCommand("Clear the segment", ["Delete", "Backspace"], clearSegment),
    comment: createCommand("Comment", ["C"], addComment),
    addLevel: createCommand("Add a level", [], () => addLevel()),
    undo: { name: "Undo", keys: ["Ctrl+Z"], run: () => session.undo(), isEnabled: () => session.canUndo },
    redo: {
      name: "Redo",
      keys: ["Ctrl+Shift+Z", "Ctrl+Y"],
      run: () => session.redo(),
      isEnabled: () => session.canRedo,
    },
  };
}

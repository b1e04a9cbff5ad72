// Assembles the editor page of one case.

import { getErrorMessage, requestJson } from "./api.js";
import { createCommands } from "./commands.js";
import { Cursor } from "./cursor.js";
import { createElement, setChildren, showToast } from "./dom.js";
import { findInterval, listIntervals, roundToMilliseconds } from "./edits.js";
import { createIntervalKey } from "./format.js";
import { bindGestures } from "./gestures.js";
import { bindShortcuts } from "./keyboard.js";
import { buildLink } from "./links.js";
import { prefetchNextCase } from "./next-case.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { HoverPreview } from "./preview.js";
import { createCaseBar, createErrorBar, createToolbar } from "./toolbars.js";
import { Tracks } from "./tracks.js";

const URL_THROTTLE_MS = 400;

/** Overlay the labels at the playhead on the video. @param {EditorContext} context */
function createCaption({ session, cursor, signal }) {
  const caption = createElement("div.caption");
  let rendered = "";
  function render() {
    const active = session.vocabulary.levelNames
      .map((level) => ({
        level,
        ...findInterval(listIntervals(session.timeline, level, cursor.duration), cursor.time),
      }))
      .filter(({ label }) => label !== null);
    const key = JSON.stringify(active, ["level", "label"]);
    if (key !== rendered)
      caption.replaceChildren(...active.map((item) => createIntervalKey(session, item.level, item)));
    rendered = key;
  }
  cursor.addEventListener("time", render);
  session.addEventListener("edit", render, { signal });
  render();
  return caption;
}

/** Mirror the cursor in the URL, so that a reload or a bookmark restores it. @param {EditorContext} context */
function syncUrl({ session, cursor, signal }) {
  let timer = 0;
  function scheduleUpdate() {
    timer ||= setTimeout(() => {
      timer = 0;
      if (!signal.aborted)
        history.replaceState(null, "", buildLink(session.data.name, cursor.time, cursor.level));
    }, URL_THROTTLE_MS);
  }
  cursor.addEventListener("time", scheduleUpdate);
  cursor.addEventListener("level", scheduleUpdate);
}

/** The ribbons render without waiting for this, as indexing a long recording is slow.
 * @param {EditorContext} context */
async function loadSource({ session: { data }, cursor, player, signal }) {
  const source = await requestJson("GET", "source", { case: data.name });
  if (signal.aborted) return;
  cursor.frameSeconds = 1 / source.rate;
  cursor.setDuration(Math.max(data.duration, roundToMilliseconds(source.duration)));
  player?.open(source);
  if (player) prefetchNextCase(data.name, signal);
}

/** @param {EditorContext["session"]} session @param {{time: number, level: string}} link
 * @param {AbortSignal} signal */
export function showEditor(session, link, signal) {
  const { data, vocabulary } = session;
  const level = vocabulary.levelNames.includes(link.level) ? link.level : (vocabulary.levelNames[0] ?? "");
  const cursor = new Cursor(
    data.duration || 1,
    data.source ? link.time : Math.min(link.time, data.duration),
    level,
  );
  const player = data.source && data.source !== "table" ? new Player(data.name, cursor, signal) : null;
  const context = { session, cursor, player, signal };
  const [panel, preview] = [new Panel(context), new HoverPreview(context)];
  const commands = createCommands(context, panel);
  const tracks = new Tracks(context, commands.addLevel.run);
  bindGestures(context, tracks, preview);
  bindShortcuts(Object.values(commands), signal);
  syncUrl(context);
  player?.element.append(createCaption(context));

  document.title = `${data.name} · Phaseline`;
  const timelinePanel = createElement(
    "section.timeline-panel",
    createToolbar(context, commands),
    tracks.element,
  );
  const main = createElement(
    player ? "main" : "main.no-player",
    player?.element,
    timelinePanel,
    panel.element,
  );
  const bars = [createCaseBar(context, commands), createErrorBar(context)];
  setChildren(document.body, createElement("div.editor", bars, main, preview.element));
  if (!data.source) return;
  cursor.durationLoaded = loadSource(context);
  cursor.durationLoaded
    .catch(getErrorMessage)
    .then((message) => message && (player ? player.showError(message) : showToast(message)));
}

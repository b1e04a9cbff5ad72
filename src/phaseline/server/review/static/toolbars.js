// The editor's case bar, error bar and toolbar.

import { getErrorMessage } from "./api.js";
import { showTextPrompt } from "./dialogs.js";
import { createBrand, createElement, setChildren, showToast } from "./dom.js";
import { STATUS } from "./edits.js";
import { createStateChips, formatTime } from "./format.js";
import { createIcon } from "./icons.js";
import { buildLink } from "./links.js";
import { findNextCase } from "./next-case.js";

const SPEEDS = [0.5, 1, 2, 4, 8, 16];

/** Call `render` now, and whenever the save state changes.
 * @param {EditorContext} context @param {() => unknown} render */
function watchSaveState({ session, signal }, render) {
  session.addEventListener("save", render, { signal });
  render();
}

/** @param {EditorContext} context @param {Commands} commands
 * @param {keyof Commands & import("./icons.js").IconName} id @param {string} [text] */
function createCommandButton(context, commands, id, text) {
  /** @type {Command} */
  const { name, keys, run, isEnabled, singleShot } = commands[id];
  const title = keys.length ? `${name} (${keys[0]})` : name;
  const button = createElement(
    "button.ghost",
    { title, ariaLabel: name },
    createIcon(id),
    text && createElement("span", text),
  );
  button.onclick = ({ detail }) => {
    if (!singleShot || detail < 2) run();
  };
  watchSaveState(context, () => (button.disabled = !(isEnabled?.() ?? true)));
  return button;
}

/** @param {string} currentName */
async function openNextCase(currentName) {
  const name = await findNextCase(currentName);
  location.assign(name ? buildLink(name) : "#");
}

/** @param {EditorContext} context @param {Commands} commands */
export function createCaseBar(context, commands) {
  const { session } = context;
  const { data } = session;
  const chips = createElement("span.chips");
  const saveStatus = createElement("span.save-status", { role: "status" });
  const primary = createElement("button.primary");
  watchSaveState(context, () => {
    const isReviewed = data.state === "reviewed" && !session.isDirty;
    const dirtyText = session.failure ? "Not saved" : "Saving…";
    setChildren(chips, createStateChips(data));
    setChildren(saveStatus, data.readOnlyReason ? "Read only" : session.isDirty ? dirtyText : "Saved");
    setChildren(
      primary,
      createIcon(isReviewed ? "next" : "check"),
      isReviewed ? "Next case" : "Mark as reviewed",
    );
    primary.classList.toggle("reviewed", isReviewed);
    primary.disabled = !isReviewed && !!data.readOnlyReason;
    primary.onclick = ({ detail }) => {
      if (detail > 1) return; // The second click of a double click would leave the case.
      if (isReviewed) openNextCase(data.name).catch((error) => showToast(getErrorMessage(error)));
      else session.save("review");
    };
  });
  const home = createElement("a.home", { href: "#", ariaLabel: "All cases", title: "All cases" });
  const ids = /** @type {const} */ (["undo", "redo", "link", "more"]);
  const buttons = ids.map((id) => createCommandButton(context, commands, id));
  const heading = createElement("h1", { title: data.name }, createElement("bdi", data.name));
  setChildren(home, createIcon("back"), createBrand());
  return createElement(
    "header.case-bar",
    home,
    heading,
    chips,
    saveStatus,
    createElement("span.group", buttons),
    primary,
  );
}

/** A restarted server has a new token and usually a new origin, so the edits travel in a URL fragment.
 * @param {EditorContext} context */
function promptForNewServer({ session, cursor }) {
  const [title, placeholder] = ["Paste the new address that Phaseline printed", "http://127.0.0.1:…"];
  showTextPrompt({ title, placeholder, submitText: "Save my edits there", maxLength: 1000 }, (text) => {
    const baseUrl = text.match(/^http:\/\/(127\.0\.0\.1|localhost)(:\d+)?\/[\w-]+/)?.[0];
    if (!baseUrl) throw new Error("Paste the whole address, which starts with http://127.0.0.1");
    const recovery = new URLSearchParams({ recovery: JSON.stringify(session.exportRecovery()) });
    // A new tab, so that a wrong address loses nothing.
    open(
      `${baseUrl}/${buildLink(session.data.name, cursor.time, cursor.level)}&${recovery}`,
      "_blank",
      "noopener",
    );
  });
}

/** @type {(text: string, onclick: () => void) => HTMLElement} */
const createButton = (text, onclick) => createElement("button", { onclick }, text);

/** Show why the case is not saved, with the recovery actions. @param {EditorContext} context */
export function createErrorBar(context) {
  const { session } = context;
  const bar = createElement("div.error-bar", { role: "alert" });
  let rendered = "";
  watchSaveState(context, () => {
    const { failure, data } = session;
    bar.hidden = !failure && !data.readOnlyReason;
    // Automatic retries must not replace a button in the middle of a click.
    const key = JSON.stringify([failure?.error.message, failure?.action, failure?.changedLevels]);
    if (key === rendered) return;
    rendered = key;
    if (!failure) return setChildren(bar, createElement("p", data.readOnlyReason));
    if (document.fullscreenElement) document.exitFullscreen();
    const { error, action, changedLevels } = failure;
    const prefix = action === "review" ? "Not marked as reviewed: " : "Not saved: ";
    const message = createElement("p", createElement("b", prefix), error.message);
    if (changedLevels) {
      const names = changedLevels.map((level) => (level === STATUS ? "unlabelled time" : level)).join(", ");
      message.append(
        `. That version changes: ${names}. All comments are kept, and Undo brings back the other version.`,
      );
      const useRemote = createButton("Load that version", () => session.resolveConflict("remote"));
      return setChildren(
        bar,
        message,
        useRemote,
        createButton("Replace it with mine", () => session.resolveConflict("local")),
      );
    }
    const recover =
      [0, 403].includes(error.status) &&
      createButton("I have restarted Phaseline", () => promptForNewServer(context));
    return setChildren(
      bar,
      message,
      createButton("Try again", () => session.save(action)),
      recover,
    );
  });
  return bar;
}

/** @param {EditorContext} context @param {Commands} commands */
export function createToolbar(context, commands) {
  const { session, cursor, player } = context;
  const createTool = createCommandButton.bind(null, context, commands);
  const [currentTime, duration] = [createElement("b"), createElement("span")];
  function renderTime() {
    currentTime.textContent = formatTime(cursor.time, 1);
    duration.textContent = ` / ${formatTime(cursor.duration)}`;
  }
  cursor.addEventListener("time", renderTime);
  renderTime();

  const play = Object.assign(createTool("play"), { className: "play" });
  for (const type of ["play", "pause", "emptied"])
    player?.video.addEventListener(type, () =>
      setChildren(play, createIcon(player.video.paused ? "play" : "pause")),
    );
  const speedOptions = SPEEDS.map((value) => new Option(`${value}×`, `${value}`, false, value === 1));
  const speed = createElement("select", { ariaLabel: "Speed" }, speedOptions);
  speed.onchange = () => (player?.setSpeed(Number(speed.value)), speed.blur());

  const timeDisplay = createElement("time.time-display", currentTime, duration);
  const transport = [
    createTool("previous"),
    player && play,
    createTool("next"),
    timeDisplay,
    player && speed,
  ];
  const editTools = [
    session.data.prediction && createTool("nextUncertain", "Next doubt"),
    createTool("start", "Start label"),
    createTool("relabel", "Relabel"),
    createTool("split", "Split"),
    createTool("merge", "Merge"),
    createTool("snap", "Boundary"),
    createTool("clear", "Clear"),
    createTool("comment", "Comment"),
  ];
  return createElement(
    "div.tool-bar",
    createElement("span.group.transport", transport),
    createElement("span.group.edits", editTools),
    createElement("span.group.zoom", createTool("zoomOut"), createTool("zoomIn"), createTool("zoomToFit")),
  );
}

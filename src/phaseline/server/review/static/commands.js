// The registry of commands that buttons and keyboard shortcuts run.

import { showMenu, showShortcuts } from "./dialogs.js";
import { showToast } from "./dom.js";
import { createEditCommands } from "./editing.js";
import { areTimelinesEqual } from "./edits.js";
import { formatTime } from "./format.js";
import { buildLink } from "./links.js";
import { createNavigationCommands } from "./navigation.js";

const GESTURES = [
  { name: "Move a boundary", keys: ["Drag"] },
  { name: "Move it at one level only, with no snapping", keys: ["Alt+drag"] },
  { name: "Zoom at the pointer", keys: ["Ctrl+wheel"] },
  { name: "Move along the case", keys: ["Shift+wheel"] },
];

/** @param {EditorContext["session"]} session @returns {MenuItem[]} */
function listMenuItems(session) {
  const { reviewed, labels, predictionAsLabels, state, readOnlyReason } = session.data;
  if (readOnlyReason) return [];
  const baselines = {
    "the reviewed version": reviewed,
    "the original labels": labels,
    "the prediction": predictionAsLabels,
    nothing: [],
  };
  const resets = Object.entries(baselines)
    .filter(([, levels]) => levels && !areTimelinesEqual(new Map(levels), session.timeline))
    .map(([name, levels]) => ({
      name: `Start again from ${name}`,
      note: "can be undone",
      run: () => session.setTimeline(new Map(levels), null),
    }));
  const withdraw = {
    name: "Withdraw the review",
    note: "keeps it as a draft",
    run: () => session.save("withdraw"),
  };
  return state === "reviewed" ? [...resets, withdraw] : resets;
}

/** @param {EditorContext} context @param {import("./panel.js").Panel} panel */
export function createCommands(context, panel) {
  const { session, cursor } = context;
  async function copyLink() {
    history.replaceState(null, "", buildLink(session.data.name, cursor.time, cursor.level));
    await navigator.clipboard.writeText(location.href).then(
      () => showToast(`Copied a link to ${formatTime(cursor.time)}`),
      () => showToast("The address bar now links to this moment"),
    );
  }
  /** @type {Command} */
  const help = {
    name: "Keys and gestures",
    keys: ["?"],
    run: () => showShortcuts([...Object.values(commands).filter(({ keys }) => keys.length), ...GESTURES]),
  };
  const openMenu = () => showMenu(session.data.name, [...listMenuItems(session), { ...help, note: "?" }]);
  const commands = {
    ...createNavigationCommands(context),
    ...createEditCommands(context, panel),
    link: { name: "Copy a link to this moment", keys: ["L"], run: copyLink },
    help,
    more: { name: "More", keys: [], run: openMenu },
  };
  return commands;
}

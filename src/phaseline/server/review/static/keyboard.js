// Dispatches keyboard shortcuts to commands.

import { findClosest } from "./dom.js";

/** @type {Record<string, string>} */
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

/** Symbols omit Shift and Alt, which some layouts need to type them. @param {KeyboardEvent} event */
function formatShortcut({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const control = (ctrlKey && !altKey) || metaKey ? "Ctrl+" : "";
  if (/^[^a-z ]$/i.test(key)) return control + key;
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  return `${control}${altKey ? "Alt+" : ""}${shiftKey ? "Shift+" : ""}${name}`;
}

/** @param {Command[]} commands @param {AbortSignal} signal */
export function bindShortcuts(commands, signal) {
  /** @param {KeyboardEvent} event */
  function handleKey(event) {
    const shortcut = formatShortcut(event);
    const isNative = findClosest(event, shortcut === "Space" ? "select, button, a" : "select");
    const command = commands.find(({ keys }) => keys.includes(shortcut));
    if (!command || isNative || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    if (!(event.repeat && command.singleShot) && (command.isEnabled?.() ?? true)) command.run();
  }
  addEventListener("keydown", handleKey, { signal });
  // Clicked buttons do not take focus, so that Space toggles playback instead of activating them.
  addEventListener("mousedown", (event) => findClosest(event, "button") && event.preventDefault(), {
    signal,
  });
}

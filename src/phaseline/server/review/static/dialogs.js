// Modal dialogs: the label picker, a text prompt, a menu and the shortcut list.

import { getErrorMessage } from "./api.js";
import { createElement, setChildren, showModal } from "./dom.js";
import { createLegendKey } from "./format.js";
import { createIcon } from "./icons.js";

export const UNLABELLED = Symbol("unlabelled");
/** @typedef {string | null | typeof UNLABELLED} LabelChoice Null means background. */
/** @type {(Swatch & {note?: string, value?: LabelChoice})[]} */
const BUILT_IN_OPTIONS = [
  { name: "No label", number: "", style: "bare", note: "background", value: null },
  {
    name: "Unlabelled",
    number: "",
    style: "unlabelled",
    note: "left out, at every level",
    value: UNLABELLED,
  },
];
const NEW_LABEL_RANK = 5; // The "New label" option precedes matches of this rank.

/** Run `action` and close `dialog`, or show the error and stay open. Concurrent submissions are ignored.
 * @param {HTMLDialogElement} dialog @param {() => unknown} action */
async function submitDialog(dialog, action) {
  if (dialog.ariaBusy || !dialog.open) return;
  dialog.ariaBusy = "true";
  try {
    await action();
    dialog.close();
  } catch (error) {
    dialog.querySelector(".error-message")?.replaceChildren(getErrorMessage(error));
  }
  dialog.ariaBusy = null;
}

/** Split at separators and camelCase humps. Signs between digits stay: 1.1 is not 11. @param {string} text */
const splitWords = (text) =>
  text
    .normalize("NFKC")
    .replaceAll(/(?<=\p{Ll})(?=\p{Lu})/gu, " ")
    .toLowerCase()
    .replace("unlabeled", "unlabelled")
    .match(/(?:[\p{L}\p{M}\p{N}]|(?<=\d)\D(?=\d))+/gu) ?? [text];

/** Rank how well `query` matches a label: 0 is best, and -1 is no match.
 * @param {Swatch} swatch @param {string} query */
function rankMatch({ name, number }, query) {
  const [nameWords, queryWords] = [splitWords(name), splitWords(query)];
  const [nameKey, queryKey] = [nameWords.join(""), queryWords.join("")];
  // A whole word from inside a name, as "Closure" is of "Port closure", is more likely a label of its own.
  const isInnerWord = ` ${nameWords.join(" ")} `.includes(` ${queryWords.join(" ")} `);
  return [
    name.toLowerCase() === query.toLowerCase(),
    `${number}` === query,
    nameKey === queryKey,
    [nameKey, nameKey.replace(/^\D{0,8}\d+/, "")].some((key) => key.startsWith(queryKey)),
    nameKey.includes(queryKey) && !isInnerWord,
    isInnerWord,
  ].indexOf(true);
}

/** Let the user find a label by name or number, or add one. `onPick` runs once the duration is known.
 * @param {EditorContext} context @param {{title: string, subtitle: string, initialIndex: number}} options
 * @param {(choice: LabelChoice) => void} onPick */
export function showLabelPicker({ session, cursor }, { title, subtitle, initialIndex }, onPick) {
  const { level } = cursor;
  const input = createElement("input", {
    placeholder: "Type a label or its number",
    ariaLabel: "Label",
    maxLength: 200,
  });
  const list = createElement("div.options", { role: "listbox", ariaLabel: "Labels" });
  const errorMessage = createElement("p.error-message", { role: "alert" });
  const dialog = showModal("picker", title, createElement("small", subtitle), input, errorMessage, list);
  cursor.durationLoaded.catch((error) => setChildren(errorMessage, getErrorMessage(error)));
  /** @type {HTMLButtonElement[]} */
  let options = [];
  let selectedIndex = 0;

  /** @param {Child[]} content @param {() => LabelChoice | Promise<LabelChoice>} getChoice */
  function createOption(content, getChoice) {
    const onclick = () =>
      submitDialog(dialog, async () => {
        await cursor.durationLoaded;
        const choice = dialog.open ? await getChoice() : null;
        if (dialog.open) onPick(choice);
      });
    return createElement("button", { role: "option", tabIndex: -1, onclick }, content);
  }

  /** @param {number} index */
  function selectOption(index) {
    selectedIndex = (index + options.length) % options.length;
    options.forEach((option, other) => (option.ariaSelected = String(other === selectedIndex)));
    options[selectedIndex]?.scrollIntoView({ block: "nearest" });
  }

  function render() {
    const query = input.value.trim();
    /** @type {typeof BUILT_IN_OPTIONS} */
    const swatches = session.vocabulary.listSwatches(level);
    const matches = [...swatches, ...BUILT_IN_OPTIONS]
      .map((swatch) => ({ swatch, rank: query ? rankMatch(swatch, query) : 0 }))
      .filter(({ rank }) => rank >= 0)
      .toSorted((a, b) => a.rank - b.rank);
    options = matches.map(({ swatch, swatch: { name, note, value = name } }) =>
      createOption([createLegendKey(swatch), note && createElement("small", note)], () => value),
    );
    if (query && matches[0]?.rank !== 0) {
      const addLabel = async () => (await session.addName(level, query)).label;
      const index = matches.filter(({ rank }) => rank < NEW_LABEL_RANK).length;
      options.splice(index, 0, createOption([createIcon("plus"), `New label “${query}”`], addLabel));
    }
    setChildren(list, options);
    selectOption(query || initialIndex >= swatches.length ? 0 : initialIndex);
  }

  input.oninput = render;
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter") options[selectedIndex]?.click();
    else if (event.key === "ArrowDown") selectOption(selectedIndex + 1);
    else if (event.key === "ArrowUp") selectOption(selectedIndex - 1);
    else return;
    event.preventDefault();
  };
  render();
}

/** @param {{title: string, placeholder: string, submitText: string, maxLength: number}} options
 * @param {(text: string) => unknown} onSubmit */
export function showTextPrompt({ title, placeholder, submitText, maxLength }, onSubmit) {
  const input = createElement("input", {
    placeholder,
    ariaLabel: title,
    maxLength,
    required: true,
    pattern: ".*\\S.*",
  });
  const cancel = createElement("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const actions = createElement("div.actions", cancel, createElement("button.primary", submitText));
  const form = createElement("form", input, createElement("p.error-message", { role: "alert" }), actions);
  const dialog = showModal("prompt", title, form);
  form.onsubmit = (event) => {
    event.preventDefault();
    submitDialog(dialog, () => onSubmit(input.value.trim()));
  };
}

/** @param {string} title @param {MenuItem[]} items */
export function showMenu(title, items) {
  const buttons = items.map(({ name, note, run }) =>
    createElement("button", { onclick: () => (dialog.close(), run()) }, name, createElement("small", note)),
  );
  const dialog = showModal("menu", title, createElement("div.options", buttons));
}

/** @param {Pick<Command, "name" | "keys">[]} shortcuts */
export function showShortcuts(shortcuts) {
  const rows = shortcuts.map(({ name, keys }) => {
    const keyElements = keys.map((key) => createElement("kbd", key));
    return createElement("div", createElement("dt", name), createElement("dd", keyElements));
  });
  showModal("help", "Keys and gestures", createElement("dl", { tabIndex: -1 }, rows));
}

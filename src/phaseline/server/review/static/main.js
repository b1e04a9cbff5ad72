// Routes the URL fragment to the case list or the editor.

import { getErrorMessage, requestJson } from "./api.js";
import { createBrand, createElement, setChildren } from "./dom.js";
import { showEditor } from "./editor.js";
import { buildLink, parseLink } from "./links.js";
import { showCaseList } from "./list.js";
import { Session } from "./session.js";

const SAVE_WAIT_MS = 2000; // Navigation waits this long for pending saves, which then continue in the background.
/** By case name. A session with unsaved edits outlives its view. @type {Map<string, Session>} */
const sessions = new Map();
let navigation = new AbortController();

/** @param {string} name */
async function openSession(name) {
  const existing = sessions.get(name);
  if (existing?.isDirty) return existing;
  const session = new Session(await requestJson("GET", "case", { case: name }));
  sessions.set(name, session);
  return session;
}

/** @param {unknown} error */
function showErrorPage(error) {
  const heading = createElement("div.column", createBrand(), createElement("h1", "This cannot be shown"));
  // While the server is down, these links are the only route back to unsaved edits.
  const dirtyNames = [...sessions.keys()].filter((name) => sessions.get(name)?.isDirty);
  const links = dirtyNames.map((name) =>
    createElement("a", { href: buildLink(name) }, `Unsaved edits of ${name}`),
  );
  const notes = [...links, createElement("a", { href: "#" }, "All cases")].map((link) =>
    createElement("p.note", link),
  );
  const card = createElement(
    "div.card.failures",
    { role: "alert" },
    createElement("p", getErrorMessage(error)),
    notes,
  );
  setChildren(document.body, createElement("header", heading), createElement("main.column", card));
}

async function handleNavigation() {
  navigation.abort();
  const { signal } = (navigation = new AbortController());
  const { name, time, level, recovery } = parseLink(location.hash);
  try {
    const saves = Promise.all([...sessions.values()].map(({ saveQueue }) => saveQueue));
    await Promise.race([saves, new Promise((resolve) => setTimeout(resolve, SAVE_WAIT_MS))]);
    const view = await (name === null ? requestJson("GET", "cases") : openSession(name));
    if (signal.aborted) return;
    document.querySelector("dialog")?.close();
    if (view instanceof Session) {
      if (recovery) {
        history.replaceState(null, "", buildLink(view.data.name, time, level));
        view.importRecovery(JSON.parse(recovery));
      }
      showEditor(view, { time, level }, signal);
    } else showCaseList(view, (caseName) => !!sessions.get(caseName)?.isDirty);
    scrollTo(0, 0);
  } catch (error) {
    if (!signal.aborted) showErrorPage(error);
  }
}

addEventListener("hashchange", handleNavigation);
addEventListener("beforeunload", (event) => {
  if (sessions.values().some(({ isDirty }) => isDirty)) event.preventDefault();
});
handleNavigation();

// Renders the latest update. Labels are cleared whenever updates stop, so that none is stale.

/** @typedef {[label: string, start: number, end: number]} LiveSegment */
/** @typedef {{name: string, overlay: boolean, styles: [string, string][], segments: LiveSegment[]}} LiveLevel */
/**
 * @typedef {object} Update
 * @property {Record<string, string | null>} labels
 * @property {Record<string, number>} confidence
 * @property {Record<string, number>} elapsed
 * @property {Record<string, {label: string, probability: number} | null>} next
 * @property {{seconds: number, low: number, high: number} | null} remaining
 */

const PLACEHOLDER = "–";
/** @type {Record<string, string>} */
const STATUS_MESSAGES = {
  missing: "No signal. The feed is lost or damaged.",
  unrecognised: "The picture is unlike what the model was trained on.",
};
/** @type {{case: string, end: number, rate: number, levels: LiveLevel[], status: LiveSegment[]}} */
let timeline = { case: "", end: 0, rate: 1, levels: [], status: [] };
let watchdogTimer = 0;

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {number} value */
const padTwoDigits = (value) => String(value).padStart(2, "0");
/** @param {number} fraction */
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
/** Round coarsely, as the estimate is not accurate to the second. @param {number} seconds */
const formatEstimate = (seconds) =>
  seconds < 90 ? `${5 * Math.round(seconds / 5)} s` : `${Math.round(seconds / 60)} min`;

/** @param {number} seconds */
function formatTime(seconds) {
  const minutes = Math.floor(Math.round(seconds) / 60);
  const prefix = minutes >= 60 ? `${Math.floor(minutes / 60)}:${padTwoDigits(minutes % 60)}` : minutes;
  return `${prefix}:${padTwoDigits(Math.round(seconds) % 60)}`;
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @param {string} className @param {LiveSegment} segment */
function createBlock(className, [label, start, end]) {
  const block = createElement("i", className, createElement("b", ""), createElement("span", "", label));
  block.title = `${label}\n${formatTime(start)} – ${formatTime(end)}`;
  block.style.left = `${(100 * start) / timeline.end}%`;
  block.style.width = `${(100 * (end - start)) / timeline.end}%`;
  return block;
}

/** @param {LiveLevel} level */
function createTrack(level) {
  const [styles, ribbon] = [new Map(level.styles), createElement("div", "ribbon")];
  for (const segment of level.segments) ribbon.append(createBlock(styles.get(segment[0]) ?? "", segment));
  for (const segment of timeline.status) ribbon.append(createBlock(segment[0], segment));
  return [createElement("h3", "", level.name), createElement("div", "track", ribbon)];
}

/** @param {LiveLevel} level @param {Update | null} update */
function createLevelCard({ name, overlay, styles }, update) {
  const card = document.importNode(/** @type {HTMLTemplateElement} */ (getElement("level")).content, true);
  /** @param {string} selector @param {string | null | undefined} text */
  const setText = (selector, text) => card.querySelector(selector)?.replaceChildren(text || PLACEHOLDER);
  const [label, next] = [update?.labels[name], update?.next[name]];
  setText("h2", name);
  setText(".label", update && (label ?? (overlay ? "No" : "None")));
  card.querySelector(".label")?.classList.add(new Map(styles).get(label ?? "") ?? "bare");
  setText(".elapsed", update && formatTime(update.elapsed[name] ?? 0));
  setText(".probability", update && formatPercent(update.confidence[name] ?? 0));
  setText(".next", next && `${next.label} (${formatPercent(next.probability)})`);
  return card;
}

/** @param {Update | null} update */
function renderUpdate(update, notice = "", isAlarm = true) {
  const remaining = update?.remaining;
  const interval = remaining && `${formatEstimate(remaining.low)} and ${formatEstimate(remaining.high)}`;
  getElement("remaining").textContent = remaining ? formatEstimate(remaining.seconds) : PLACEHOLDER;
  getElement("interval").textContent = interval ?? PLACEHOLDER;
  getElement("levels").replaceChildren(...timeline.levels.map((level) => createLevelCard(level, update)));
  Object.assign(getElement("notice"), { hidden: !notice, textContent: notice }).classList.toggle(
    "alarm",
    isAlarm,
  );
  clearTimeout(watchdogTimer);
}

const events = new EventSource("events");
events.addEventListener("timeline", (event) => {
  timeline = JSON.parse(event.data);
  getElement("case").textContent = timeline.case;
  getElement("tracks").replaceChildren(...timeline.levels.flatMap(createTrack));
});
events.addEventListener("update", (event) => {
  const update = JSON.parse(event.data);
  getElement("time").textContent = formatTime(update.time);
  renderUpdate(update.status ? null : update, STATUS_MESSAGES[update.status]);
  watchdogTimer = setTimeout(
    () => renderUpdate(null, "No updates are arriving."),
    1000 * (4 + 2 / timeline.rate),
  );
});
events.addEventListener("end", () => {
  events.close();
  renderUpdate(null, "The stream has ended.", false);
});
events.addEventListener("error", () => renderUpdate(null, "Phaseline has stopped, or cannot be reached."));

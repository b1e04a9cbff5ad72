// The editing state of one case: content, undo history, saving and conflict resolution.
// Events: "edit" (content changed), "save" (save state changed), "vocabulary" (levels or labels changed).

import { RequestError, requestJson } from "./api.js";
import { areTimelinesEqual, listChangedLevels, updateMasked } from "./edits.js";
import { Vocabulary } from "./vocabulary.js";

const RETRY_INTERVAL_MS = 3000;

/** @type {(data: ContentData) => Content} */
const parseContent = ({ levels, masked, comments }) => ({
  timeline: new Map(levels),
  masked: new Map(masked),
  comments,
});
/** @type {(content: Content) => ContentData} */
const serializeContent = ({ timeline, masked, comments }) => ({
  levels: [...timeline],
  masked: [...masked],
  comments,
});
/** @type {(first: CaseComment[], second: CaseComment[]) => CaseComment[]} */
const subtractComments = (first, second) =>
  first.filter((a) => !second.some((b) => a.time === b.time && a.text === b.text));
/** @type {(first: Content, second: Content) => boolean} */
const areContentsEqual = (first, second) =>
  areTimelinesEqual(first.timeline, second.timeline) &&
  JSON.stringify(first.comments) === JSON.stringify(second.comments);

/** Apply to `local` the comment additions and deletions from `base` to `remote`.
 * @param {Content} local @param {Content} base @param {Content} remote */
function mergeComments(local, base, remote) {
  const kept = subtractComments(local.comments, subtractComments(base.comments, remote.comments));
  const added = subtractComments(remote.comments, [...base.comments, ...kept]);
  return { ...local, comments: [...kept, ...added].toSorted((a, b) => a.time - b.time) };
}

export class Session extends EventTarget {
  /** @type {Content[]} */ #undoStack = [];
  /** @type {Content[]} */ #redoStack = [];
  /** The content that the server last confirmed. @type {Content} */ #base;
  /** Contents sent without a response, which the server may have stored. @type {Content[]} */
  #unacknowledged = [];
  #pendingCount = 0;
  #retryTimer = 0;
  saveQueue = Promise.resolve();
  /** The last failed save. `remote` is set if another writer changed `changedLevels`.
   * @type {{error: RequestError, action: SaveAction, remote?: CaseData, changedLevels?: string[]} | null} */
  failure = null;
  /** The timeline during a drag. @type {Timeline | null} */ preview = null;

  /** @param {CaseData} data */
  constructor(data) {
    super();
    this.data = data;
    this.vocabulary = new Vocabulary(data.vocabulary);
    this.content = this.#base = parseContent(data);
  }

  get timeline() {
    return this.preview ?? this.content.timeline;
  }
  get isDirty() {
    return this.content !== this.#base || this.#pendingCount > 0 || this.#unacknowledged.length > 0;
  }
  get canUndo() {
    return this.#undoStack.length > 0;
  }
  get canRedo() {
    return this.#redoStack.length > 0;
  }

  /** @param {Timeline | null} timeline */
  setPreview(timeline) {
    this.preview = timeline;
    this.dispatchEvent(new Event("edit"));
  }

  /** Apply an undoable edit, and return whether it changed anything.
   * @param {Timeline} timeline @param {string | null} editedLevel Null if the whole timeline is replaced. */
  setTimeline(timeline, editedLevel) {
    if (areTimelinesEqual(timeline, this.content.timeline)) return false;
    this.#commit({ ...this.content, ...updateMasked(this.content, timeline, editedLevel) });
    return true;
  }

  /** @param {CaseComment[]} comments */
  setComments(comments) {
    this.#commit({ ...this.content, comments: comments.toSorted((a, b) => a.time - b.time) });
  }

  undo() {
    this.#redoStack.push(this.content);
    this.#setContent(this.#undoStack.pop());
  }

  redo() {
    this.#undoStack.push(this.content);
    this.#setContent(this.#redoStack.pop());
  }

  /** @param {Content} content @param {SaveAction} [action] */
  #commit(content, action, previous = this.content) {
    this.#undoStack.push(previous);
    this.#redoStack = [];
    this.#setContent(content, action);
  }

  /** @param {SaveAction} [action] */
  #setContent(content = this.content, action) {
    this.content = content;
    this.save(action);
    this.setPreview(null);
  }

  /** Queue a save. A review covers the content at the time of this call, and no later edit.
   * @param {SaveAction} action */
  save(action = "save") {
    const { content } = this;
    clearTimeout(this.#retryTimer);
    this.#pendingCount++;
    this.dispatchEvent(new Event("save"));
    this.saveQueue = this.saveQueue.then(async () => {
      const isStored = content === this.#base && !this.#unacknowledged.length;
      if (action !== "save" || (content === this.content && !isStored)) await this.#send(action, content);
      else if (content === this.content) this.failure = null;
      this.#pendingCount--;
      this.dispatchEvent(new Event("save"));
    });
  }

  /** @param {SaveAction} action @param {Content} content */
  async #send(action, content) {
    const query = { case: this.data.name };
    try {
      const body = { action, version: this.data.version, ...serializeContent(content) };
      this.#setBase(await requestJson("PUT", "case", query, body), content);
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      const remote = error.status === 409 && (await requestJson("GET", "case", query).catch(() => null));
      if (remote) return this.#merge(remote, content === this.content ? action : "save", error);
      this.failure = { error, action };
      if (error.status) return;
      if (!this.#unacknowledged.includes(content)) this.#unacknowledged.push(content);
      this.#retryTimer = setTimeout(
        () => this.save(content === this.content ? action : "save"),
        RETRY_INTERVAL_MS,
      );
    }
  }

  /** @param {SaveStateData} state @param {Content} content */
  #setBase({ state, version, reviewed, vocabulary }, content) {
    Object.assign(this.data, { state, version, reviewed });
    [this.#base, this.#unacknowledged, this.failure] = [content, [], null];
    this.#setVocabulary(vocabulary);
  }

  /** Return the common ancestor: an unacknowledged write if `remote` is one, or else the confirmed content.
   * @param {Content} remote */
  #findMergeBase(remote) {
    return this.#unacknowledged.findLast((sent) => areContentsEqual(sent, remote)) ?? this.#base;
  }

  /** Three-way merge. Comments always merge. The user decides if both sides changed the timeline, or if a
   * review would cover a timeline that this page has not shown.
   * @param {CaseData} data @param {SaveAction} action @param {RequestError} error */
  #merge(data, action, error) {
    const remote = parseContent(data);
    const base = this.#findMergeBase(remote);
    const changedLevels = listChangedLevels(base.timeline, remote.timeline);
    if (!changedLevels.length || areTimelinesEqual(this.timeline, remote.timeline)) {
      this.#rebase(data);
      this.#setContent(this.content, action);
    } else if (action === "save" && areTimelinesEqual(this.timeline, base.timeline)) {
      const { comments } = this.#rebase(data);
      [this.#undoStack, this.#redoStack] = [[], []]; // Their entries would revert the other writer's edit.
      this.#setContent({ ...remote, comments });
    } else this.failure = { error, action, remote: data, changedLevels };
  }

  /** Make `data` the base, and merge its comments into the content and history. @param {CaseData} data */
  #rebase(data) {
    const remote = parseContent(data);
    const base = this.#findMergeBase(remote);
    this.#undoStack = this.#undoStack.map((content) => mergeComments(content, base, remote));
    this.#redoStack = this.#redoStack.map((content) => mergeComments(content, base, remote));
    this.#setBase(data, remote);
    return (this.content = mergeComments(this.content, base, remote));
  }

  /** Keep one side's timeline. Undo restores the other side's. @param {"local" | "remote"} side */
  resolveConflict(side) {
    if (!this.failure?.remote) return;
    const { remote: data, action } = this.failure;
    const local = this.#rebase(data);
    const remote = { ...parseContent(data), comments: local.comments };
    if (side === "local") this.#commit(local, action, remote);
    else this.#commit(remote, "save", local);
  }

  /** @returns {RecoveryData} */
  exportRecovery() {
    return {
      datasetId: this.data.datasetId,
      action: this.failure?.action ?? "save",
      content: serializeContent(this.content),
      base: serializeContent(this.#base),
      unacknowledged: this.#unacknowledged.map(serializeContent),
    };
  }

  /** Merge and save the unsaved edits of a page whose server stopped. @param {RecoveryData} recovery */
  importRecovery({ datasetId, action, content, base, unacknowledged }) {
    if (datasetId !== this.data.datasetId) throw new Error("These edits belong to another data directory.");
    [this.content, this.#base] = [parseContent(content), parseContent(base)];
    this.#unacknowledged = unacknowledged.map(parseContent);
    this.data.version = ""; // Forces a conflict response, and so a merge.
    this.#setContent(this.content, action);
  }

  /** @param {VocabularyData} vocabulary */
  #setVocabulary(vocabulary) {
    if (JSON.stringify(vocabulary) === JSON.stringify(this.data.vocabulary)) return;
    this.data.vocabulary = vocabulary;
    this.vocabulary = new Vocabulary(vocabulary);
    this.dispatchEvent(new Event("vocabulary"));
  }

  /** Add a level, or a label of it, and return the canonical spellings.
   * @param {string} level @param {string | null} label */
  async addName(level, label = null) {
    const added = await requestJson("POST", "vocabulary", {}, { level, label });
    this.#setVocabulary(added.vocabulary);
    return added;
  }
}

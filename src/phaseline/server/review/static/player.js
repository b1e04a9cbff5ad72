// The video player. It follows the cursor's seeks, and drives the cursor during playback.

import { buildApiUrl, getErrorMessage } from "./api.js";
import { createElement, setChildren } from "./dom.js";
import { streamFragments } from "./fragments.js";

const SEEK_OFFSET_SECONDS = 0.001; // A rounded time may fall just before the frame that it denotes.
const SEEK_THROTTLE_MS = 200;

export class Player {
  video = createElement("video", {
    muted: true,
    playsInline: true,
    preload: "auto",
    disablePictureInPicture: true,
  });
  #message = createElement("p.message", { role: "status" }, "Opening the recording…");
  element = createElement("div.player", this.video, this.#message);
  /** @type {SourceData | null} */ source = null;
  #errorMessage = "";
  #isSeekPending = false;
  #throttleTimer = 0;

  /** @param {string} caseName @param {EditorContext["cursor"]} cursor @param {AbortSignal} signal */
  constructor(caseName, cursor, signal) {
    this.caseName = caseName;
    this.cursor = cursor;
    this.signal = signal;
    const { video } = this;
    video.onclick = () => this.toggle();
    video.ondblclick = () => this.element.requestFullscreen();
    video.onloadedmetadata = () => this.#seek();
    video.onseeked = () => this.#isSeekPending && this.#scheduleSeek();
    video.onplay = () => this.#syncCursor();
    video.onpause = () => video.ended && this.#seekToEnd();
    video.onwaiting = video.onseeking = () => this.element.classList.add("buffering");
    video.addEventListener("waiting", () => this.#isDirect || video.seeking || this.#recoverFromStall());
    video.oncanplay = video.onplaying = () => this.element.classList.remove("buffering");
    cursor.addEventListener("seek", () => this.#scheduleSeek());
    cursor.addEventListener("time", () => this.#renderMessage());
    signal.addEventListener("abort", () => {
      video.onerror = null;
      video.removeAttribute("src");
      video.load();
    });
  }

  get #isDirect() {
    return this.video.src.startsWith("http");
  }

  /** @param {SourceData} source */
  open(source) {
    this.source = source;
    this.#renderMessage();
    if (!source.direct) return this.#openTranscoded(source);
    this.video.onerror = () => this.#openTranscoded(source);
    this.video.src = buildApiUrl("video", { case: this.caseName });
  }

  /** @param {SourceData} source */
  #openTranscoded(source) {
    if (!window.MediaSource?.isTypeSupported(source.fragmentType))
      return this.showError("This browser cannot play H.264 video.");
    this.video.onerror = () =>
      this.showError("The browser could not play this recording. Reload the page to try again.");
    streamFragments(this, source).catch(
      (error) => this.signal.aborted || this.showError(getErrorMessage(error)),
    );
  }

  /** @param {string} message */
  showError(message) {
    this.#errorMessage ||= message;
    this.element.classList.remove("buffering");
    this.#renderMessage();
  }

  #renderMessage() {
    if (!this.source && !this.#errorMessage) return;
    const { time } = this.cursor;
    const isMissing = this.source?.missing.some(([start, end]) => start <= time && time < end);
    const text = this.#errorMessage || (isMissing ? "The recording is damaged or absent here" : "");
    if (text !== this.#message.textContent) setChildren(this.#message, text || null);
  }

  /** Throttle seeks: a drag seeks in every animation frame, faster than the decoder can present one. */
  #scheduleSeek() {
    this.#isSeekPending = true;
    if (this.#throttleTimer || (this.video.seeking && this.#isDirect)) return;
    this.#seek();
    this.#throttleTimer = setTimeout(() => {
      this.#throttleTimer = 0;
      if (this.#isSeekPending) this.#scheduleSeek();
    }, SEEK_THROTTLE_MS);
  }

  #seek() {
    this.#isSeekPending = false;
    if (!this.video.readyState || !this.source) return;
    const { duration, rate } = this.source;
    this.video.currentTime = Math.min(
      this.cursor.time + SEEK_OFFSET_SECONDS,
      duration - Math.min(0.5 / rate, 0.02),
    );
  }

  #syncCursor() {
    const { video } = this;
    if (video.paused || this.signal.aborted) return;
    if (video.readyState && !video.seeking && !this.#isSeekPending) this.cursor.setTime(video.currentTime);
    requestAnimationFrame(() => this.#syncCursor());
  }

  /** The media clock can pass a late fragment, which is then never fetched. A seek ends that stall. */
  #recoverFromStall() {
    if (!this.#isSeekPending) this.cursor.setTime(this.video.currentTime);
    this.#seek();
  }

  /** A browser that dropped frames ends on an earlier one, so the last frame is sought explicitly. */
  #seekToEnd() {
    this.cursor.setTime(this.cursor.duration);
    this.#seek();
  }

  pause() {
    if (this.video.paused) return;
    this.video.pause();
    this.#seek(); // The video has advanced slightly past the cursor, at which edits apply.
  }

  toggle() {
    if (!this.video.paused) return this.pause();
    if (this.source && this.cursor.time >= this.source.duration - SEEK_OFFSET_SECONDS) this.cursor.seek(0);
    if (this.#isSeekPending) this.#seek();
    this.video.play().catch(() => {}); // Rejects if pause() precedes the first frame.
  }

  /** @param {number} speed */
  setSpeed(speed) {
    this.video.defaultPlaybackRate = this.video.playbackRate = speed;
  }
}

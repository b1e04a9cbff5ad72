// Streams transcoded fragments into a video element through Media Source Extensions.

import { buildApiUrl, fetchBytes } from "./api.js";

const LOOKAHEAD_SECONDS = 8; // At 1× speed.
const RETAIN_SECONDS = 40; // Buffered on each side of the playhead.

/** @type {(target: EventTarget, type: string) => Promise<unknown>} */
const waitForEvent = (target, type) =>
  new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

/** Buffer fragments from the playhead on, until the player's signal aborts.
 * @param {import("./player.js").Player} player @param {SourceData} source */
export async function streamFragments(
  { video, caseName, cursor, signal },
  { duration, fragmentSeconds, fragmentType },
) {
  const mediaSource = new MediaSource();
  video.src = URL.createObjectURL(mediaSource);
  await waitForEvent(mediaSource, "sourceopen");
  URL.revokeObjectURL(video.src);
  mediaSource.duration = duration;
  const buffer = mediaSource.addSourceBuffer(fragmentType);
  const fragmentCount = Math.ceil(duration / fragmentSeconds - 1e-6);
  /** @type {Set<number>} */
  const buffered = new Set();
  const activity = new EventTarget();
  for (const type of ["play", "seeking", "timeupdate", "ratechange", "waiting"])
    video.addEventListener(type, () => activity.dispatchEvent(new Event("change")), { signal });

  function findMissingIndex() {
    const first = Math.min(fragmentCount - 1, Math.floor(cursor.time / fragmentSeconds));
    const lookaheadSeconds = Math.min(LOOKAHEAD_SECONDS * video.playbackRate, RETAIN_SECONDS / 2);
    const last = Math.min(fragmentCount - 1, first + (video.paused ? 1 : lookaheadSeconds / fragmentSeconds));
    for (let index = first; index <= last; index++) if (!buffered.has(index)) return index;
    return null;
  }

  async function evictDistantFragments() {
    for (const index of buffered) {
      if (Math.abs(index * fragmentSeconds - cursor.time) < RETAIN_SECONDS) continue;
      buffered.delete(index);
      buffer.remove(index * fragmentSeconds, (index + 1) * fragmentSeconds - 0.0001);
      await waitForEvent(buffer, "updateend");
    }
  }

  while (!signal.aborted) {
    const index = findMissingIndex();
    if (index === null) {
      // The decoder withholds the last frames until endOfStream(), but an early call truncates the duration.
      if (buffered.has(fragmentCount - 1) && mediaSource.readyState === "open") mediaSource.endOfStream();
      await waitForEvent(activity, "change");
      continue;
    }
    const bytes = await fetchBytes(buildApiUrl("fragment", { case: caseName, index }), { signal });
    await evictDistantFragments();
    buffer.timestampOffset = index * fragmentSeconds;
    buffer.appendBuffer(bytes);
    await waitForEvent(buffer, "updateend");
    buffered.add(index);
  }
}

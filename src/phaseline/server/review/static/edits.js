// Pure functions on timelines. A range with a status is excluded from every other level.
// Assigning a label removes the status from its range, unless that status is "missing".

export const STATUS = "status";
export const EPSILON = 0.0015;
const MIN_SEGMENT_SECONDS = 0.02;
const END_TOLERANCE_SECONDS = 1; // Labels sampled at 1 Hz start or end up to this far inside the recording.

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
/** @param {number} seconds */
export const roundToMilliseconds = (seconds) => Math.round(seconds * 1000) / 1000;
/** @type {(a: number, b: number) => boolean} */
export const isClose = (a, b) => Math.abs(a - b) < EPSILON;
/** @type {(timeline: Timeline, level: string) => Segment[]} */
export const getSegments = (timeline, level) => timeline.get(level) ?? [];
/** @type {(timeline: Timeline, status: string) => Segment[]} */
const getStatusRanges = (timeline, status) => getSegments(timeline, STATUS).filter((s) => s.label === status);
/** @type {<T extends TimeRange>(ranges: T[]) => T[]} */
const sortByStart = (ranges) => ranges.toSorted((a, b) => a.start - b.start);

/** @param {Segment[]} segments @param {TimeRange[]} ranges */
function subtractRanges(segments, ranges) {
  for (const { start, end } of ranges) {
    segments = segments.flatMap((s) => {
      if (s.end <= start || s.start >= end) return [s];
      return [
        { ...s, end: start },
        { ...s, start: end },
      ].filter((part) => part.end - part.start > EPSILON);
    });
  }
  return segments;
}

/** @type {(segments: Segment[], ranges: TimeRange[]) => Segment[]} */
const intersectRanges = (segments, ranges) =>
  ranges
    .flatMap(({ start, end }) =>
      segments.map((s) => ({ ...s, start: Math.max(s.start, start), end: Math.min(s.end, end) })),
    )
    .filter((s) => s.end - s.start > EPSILON);

/** Replace the segments of `level`, and remove any status but "missing" from `ranges`.
 * @param {Timeline} timeline @param {string} level @param {Segment[]} segments @param {TimeRange[]} ranges */
function replaceLevel(timeline, level, segments, ranges = segments) {
  const status = getSegments(timeline, STATUS).flatMap((s) =>
    s.label === "missing" ? [s] : subtractRanges([s], ranges),
  );
  const recorded = subtractRanges(sortByStart(segments), getStatusRanges(timeline, "missing"));
  return new Map(timeline).set(level, recorded).set(STATUS, status);
}

/** Partition [0, duration) into the segments, gaps and status ranges of `level`.
 * @param {Timeline} timeline @param {string} level @param {number} duration */
export function listIntervals(timeline, level, duration) {
  const statuses = getSegments(timeline, STATUS).map(({ label, start, end }) => ({
    label: null,
    status: label,
    start,
    end,
  }));
  /** @type {Interval[]} */
  const intervals = [];
  let start = 0;
  for (const interval of sortByStart([...getSegments(timeline, level), ...statuses])) {
    if (interval.start > start + EPSILON) intervals.push({ label: null, start, end: interval.start });
    intervals.push(interval);
    start = interval.end;
  }
  if (duration > start + EPSILON || !intervals.length) intervals.push({ label: null, start, end: duration });
  return intervals;
}

/** Return the interval that contains `time`, or else the last. @param {Interval[]} intervals Non-empty.
 * @param {number} time */
export const findInterval = (intervals, time) =>
  intervals.find(({ end }) => time < end - EPSILON / 3) ?? /** @type {Interval} */ (intervals.at(-1));

/** @type {(timeline: Timeline, level: string) => number[]} */
export const listBoundaries = (timeline, level) =>
  getSegments(timeline, level)
    .flatMap((s) => [s.start, s.end])
    .filter((time, index, times) => !isClose(time, times[index - 1] ?? -1));

/** List the boundaries of `level`, except the recording's own start and end.
 * @param {Timeline} timeline @param {string} level @param {number} duration */
export const listInnerBoundaries = (timeline, level, duration) =>
  listBoundaries(timeline, level).filter(
    (time, index, { length }) =>
      (index > 0 || time > END_TOLERANCE_SECONDS) &&
      (index < length - 1 || time < duration - END_TOLERANCE_SECONDS),
  );

/** @param {number[]} times @param {number} target */
export function findNearest(times, target, maxDistance = Infinity) {
  const nearest = times.reduce((a, b) => (Math.abs(b - target) < Math.abs(a - target) ? b : a), Infinity);
  return times.length && Math.abs(nearest - target) <= maxDistance ? nearest : null;
}

/** Assign `label` to a range, merging with adjacent segments of that label. Null makes the range a gap.
 * @param {Timeline} timeline @param {string} level @param {TimeRange} range @param {string | null} label */
export function assignLabel(timeline, level, { start, end }, label) {
  if (end - start < EPSILON) return timeline;
  const others = subtractRanges(getSegments(timeline, level), [{ start, end }]);
  if (label === null) return replaceLevel(timeline, level, others, [{ start, end }]);
  const left = others.find((s) => s.label === label && isClose(s.end, start));
  const right = others.find((s) => s.label === label && isClose(s.start, end));
  const merged = { label, start: left?.start ?? start, end: right?.end ?? end };
  return replaceLevel(timeline, level, [...others.filter((s) => s !== left && s !== right), merged]);
}

/** Set the status "unlabelled", which excludes a range from training and scoring at every level.
 * @param {Timeline} timeline @param {TimeRange} range */
export function markUnlabelled(timeline, { start, end }) {
  if (end - start < EPSILON) return timeline;
  const added = subtractRanges([{ label: "unlabelled", start, end }], getStatusRanges(timeline, "missing"));
  const result = new Map([...timeline].map(([level, segments]) => [level, subtractRanges(segments, added)]));
  return result.set(STATUS, sortByStart([...getSegments(result, STATUS), ...added]));
}

/** Keep the segments that an edit covered with "unlabelled", and restore those that it uncovered.
 * @param {Pick<Content, "timeline" | "masked">} previous The state before the edit.
 * @param {Timeline} timeline The result of the edit.
 * @param {string | null} editedLevel It is not restored. Null, for a reset, restores and masks nothing. */
export function updateMasked(previous, timeline, editedLevel) {
  const ranges = getStatusRanges(timeline, "unlabelled");
  /** @type {Map<string, Segment[]>} */
  const masked = new Map();
  for (const level of new Set([...previous.timeline.keys(), ...previous.masked.keys()])) {
    if (level === STATUS) continue;
    const hidden = intersectRanges(
      getSegments(previous.masked, level),
      getStatusRanges(previous.timeline, "unlabelled"),
    );
    const visible = editedLevel === null ? [] : getSegments(previous.timeline, level);
    masked.set(level, sortByStart(intersectRanges([...hidden, ...visible], ranges)));
    if (editedLevel === null || level === editedLevel) continue;
    for (const segment of subtractRanges(hidden, [...ranges, ...getSegments(timeline, level)]))
      timeline = assignLabel(timeline, level, segment, segment.label);
  }
  return { timeline, masked };
}

/** @param {Timeline} timeline @param {string} level @param {number} time */
export function splitSegment(timeline, level, time) {
  const segments = getSegments(timeline, level);
  const target = segments.find(
    (s) => s.start + MIN_SEGMENT_SECONDS <= time && time <= s.end - MIN_SEGMENT_SECONDS,
  );
  if (!target) return timeline;
  const halves = [
    { ...target, end: time },
    { ...target, start: time },
  ];
  return replaceLevel(timeline, level, [...segments.filter((s) => s !== target), ...halves]);
}

/** Return the range in which `boundary` can move, or null if it is no boundary of `segments`.
 * @param {Segment[]} segments @param {number} boundary @param {number} duration */
function getBoundaryLimits(segments, boundary, duration) {
  const left = segments.find((s) => isClose(s.end, boundary));
  const right = segments.find((s) => isClose(s.start, boundary));
  const start = left?.start ?? segments.findLast((s) => s.end < boundary)?.end ?? 0;
  const end = right?.end ?? segments.find((s) => s.start > boundary)?.start ?? Math.max(duration, boundary);
  return left || right ? { start, end } : null;
}

/** Move a boundary towards `target`. A segment that shrinks to zero length is deleted.
 * @param {Timeline} timeline @param {string} level @param {number} boundary @param {number} target
 * @param {number} duration @param {boolean} linked Also move other levels' boundaries at the same time. */
export function moveBoundary(timeline, level, boundary, target, duration, linked) {
  const limits = getBoundaryLimits(getSegments(timeline, level), boundary, duration);
  if (!limits) return { timeline, time: boundary };
  const clamped = roundToMilliseconds(clamp(target, limits.start, limits.end));
  const limit = findNearest([limits.start, limits.end], clamped, MIN_SEGMENT_SECONDS);
  const time = limit ?? clamped;
  let result = timeline;
  for (const name of linked ? timeline.keys() : [level]) {
    const segments = getSegments(timeline, name);
    const range = name !== STATUS && getBoundaryLimits(segments, boundary, duration);
    // Another level loses a segment only together with the dragged level.
    const margin = limit === null ? MIN_SEGMENT_SECONDS : -EPSILON;
    if (!range || (name !== level && (time < range.start + margin || time > range.end - margin))) continue;
    const moved = segments.map((s) => {
      if (isClose(s.end, boundary)) return { ...s, end: time };
      return isClose(s.start, boundary) ? { ...s, start: time } : s;
    });
    result = replaceLevel(
      result,
      name,
      moved.filter((s) => s.end - s.start > EPSILON),
    );
  }
  return { timeline: result, time };
}

/** @type {(timeline: Timeline, level: string) => string} */
const serializeLevel = (timeline, level) =>
  JSON.stringify(getSegments(timeline, level), ["label", "start", "end"]);

/** @param {Timeline} first @param {Timeline} second */
export function listChangedLevels(first, second) {
  const levels = new Set([...first.keys(), ...second.keys()]);
  return [...levels].filter((level) => serializeLevel(first, level) !== serializeLevel(second, level));
}

/** @type {(first: Timeline, second: Timeline) => boolean} */
export const areTimelinesEqual = (first, second) => !listChangedLevels(first, second).length;

"""Frame tags in "CVAT for images" XML, exported from a job, a task or a project."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low
from xml.etree.ElementTree import Element

from phaseline.formats.parsed_labels import NotLabelsError, ParsedLabels, RawSegment
from phaseline.formats.tools.annotation_sets import AnnotationSets, merge_adjacent
from phaseline.formats.tools.cvat_tags import TagSchema
from phaseline.formats.units import get_case_duration, resolve_frame_rate

_VIDEO_FRAME_NAME = re.compile(r"frame_(\d+)(\.\w+)?")
_NUMBERED_IMAGE = re.compile(r"(.*\D|)(\d+)\D*\.\w+")
_RENAMED_IMAGE = re.compile(r"(.*)_\d+(\.\w+)")
_IMAGE_WORD = re.compile(r"[-_ /\\]*(frames?|images?|img)?[-_ /\\]*$", re.I)


@dataclass(frozen=True)
class _Clip:
    """The frames of one recording in one task. `start` and the exclusive `stop` are 0 if unknown."""

    name: str
    location: str
    start: int
    stop: int
    step: int
    is_job: bool
    frames: dict[int, list[Element]]  # Tags by frame number.
    image_numbers: dict[int, int] | None = None  # By frame number: the number in an uploaded image's name.


def _get_integer(task: Element, name: str, default: int) -> int:
    return int(task.findtext(name) or default)


def _get_step(task: Element) -> int:
    match = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter") or "")
    return int(match[1]) if match else 1


def _compute_offsets(tasks: dict[str, Element]) -> dict[str, int]:
    """A project export numbers frames consecutively through the tasks of each subset."""
    totals, offsets = Counter[str](), {}
    for task_id, task in tasks.items():
        subset = task.findtext("subset", "")
        start, step = _get_integer(task, "start_frame", 0), _get_step(task)
        size = _get_integer(task, "size", (_get_integer(task, "stop_frame", -1) - start) // step + 1)
        offsets[task_id] = totals[subset]
        totals[subset] += start + step * size
    return offsets


def _restore_image_names(root: Element) -> dict[Element, str]:
    """A project export appends `_1`, `_2` and so on to image names that repeat in a subset."""
    first_tasks: dict[tuple[str, str], str] = {}
    names = {}
    for image in root.iterfind("image"):
        subset, task_id, name = (image.get(key, "") for key in ("subset", "task_id", "name"))
        match = _RENAMED_IMAGE.fullmatch(name)
        if match and first_tasks.get((subset, match[1] + match[2]), task_id) != task_id:
            name = match[1] + match[2]
        first_tasks.setdefault((subset, name), task_id)
        names[image] = name
    return names


def _split_image_task(parsed: ParsedLabels, clip: _Clip, names: dict[int, str]) -> list[_Clip]:
    """Return a clip for each numbered sequence. CVAT may sort `10.jpg` before `2.jpg`, or shuffle."""
    sequences: dict[str, dict[int, int]] = defaultdict(dict)
    for frame, name in sorted(names.items()):
        if not (match := _NUMBERED_IMAGE.fullmatch(name)):
            return [clip]
        sequences[match[1]][frame] = int(match[2])
    if len(sequences) * 2 > len(names):  # The numbers in such names are not frame numbers.
        return [clip]
    if len(sequences) == 1:
        ((prefix, numbers),) = sequences.items()
        if all(first < second for first, second in pairwise(numbers.values())):
            name = _IMAGE_WORD.sub("", prefix)
            is_better_name = not clip.name or (parsed.find_case(name) and not parsed.find_case(clip.name))
            return [replace(clip, name=name if is_better_name else clip.name, image_numbers=numbers)]
    if clip.is_job or clip.start or clip.step > 1:
        cause = "holds only some of its images, which are not one sequence in time order"
        raise parsed.make_error(clip.location, f"{cause}; export a task with all frames of each video")
    clips = []
    for prefix, numbers in sequences.items():
        order = sorted(numbers, key=numbers.__getitem__)
        clips.append(
            replace(
                clip,
                name=_IMAGE_WORD.sub("", prefix) if len(sequences) > 1 else clip.name,
                stop=len(order),
                frames={index: clip.frames[frame] for index, frame in enumerate(order)},
                image_numbers={index: numbers[frame] for index, frame in enumerate(order)},
            )
        )
    return clips


def _read_clips(parsed: ParsedLabels, root: Element, meta: Element) -> list[_Clip]:
    tasks = {task.findtext("id", ""): task for task in meta.iter("task")}
    tasks = tasks or {"": next(meta.iter("job"), meta)}
    offsets, image_names = _compute_offsets(tasks), _restore_image_names(root)
    nodes = defaultdict(list)
    for node in (*image_names, *root.iterfind("tag")):
        nodes[node.attrib["task_id"] if len(tasks) > 1 else next(iter(tasks))].append(node)
    clips = []
    for task_id, task_nodes in nodes.items():
        task = tasks[task_id]
        has_images = task.findtext("mode") == "annotation"
        frames: dict[int, list[Element]] = {}
        names = {}
        for node in task_nodes:
            match = None if has_images else _VIDEO_FRAME_NAME.fullmatch(node.get("name", ""))
            frame = int(match[1] if match else node.get("frame") or node.attrib["id"]) - offsets[task_id]
            frames.setdefault(frame, []).extend(node.iter("tag"))
            names[frame] = image_names.get(node, "")
        clip = _Clip(
            name=task.findtext("source") or meta.findtext("source") or task.findtext("name") or "",
            location=f"{task.tag} {task.findtext('id', '')}".strip(),
            start=_get_integer(task, "start_frame", 0),
            stop=_get_integer(task, "stop_frame", -1) + 1,
            step=_get_step(task),
            is_job=task.tag == "job",
            frames=frames,
        )
        if min(frames) < clip.start or 0 < clip.stop <= max(frames):
            cause = f"its frames {min(frames)} to {max(frames)} lie outside its start_frame and stop_frame"
            raise parsed.make_error(clip.location, f"{cause}; export the task separately")
        clips += _split_image_task(parsed, clip, names) if has_images else [clip]
    return [clip for clip in clips if any(clip.frames.values())]


def _find_rate(parsed: ParsedLabels, case: str, clip: _Clip) -> tuple[_Clip, float]:
    """Return the clip and its frame rate. The clip is renumbered if that rate applies to its image names."""
    covers_video = clip.stop > 0 and not clip.start and not clip.is_job
    pairs = list((clip.image_numbers or {}).items())
    if len({number - frame for frame, number in pairs}) <= 1:
        return clip, resolve_frame_rate(parsed, case, max(clip.stop, *clip.frames), is_dense=covers_video)
    # The names skip numbers, as in 0.jpg, 25.jpg: the rate is either the images' or their video's.
    stride = max(1, median_low((b - a) // (j - i) for (i, a), (j, b) in pairwise(pairs)))
    origin = pairs[0][1] - pairs[0][0] * stride
    frames = {number - origin: clip.frames[frame] for frame, number in pairs}
    step = stride * clip.step
    renumbered = replace(clip, start=min(frames), stop=max(frames) + step, step=step, frames=frames)
    if timing := parsed.get_timing(case):
        for candidate in (clip, renumbered):
            rate = parsed.options.fps or timing.rate
            tolerance = max(0.02 * timing.duration, candidate.step / rate) if rate else 0
            if rate and abs(candidate.stop / rate - timing.duration) <= tolerance:
                return candidate, rate
    if parsed.options.fps and parsed.options.fps <= 1 < stride:
        return clip, parsed.options.fps
    raise parsed.make_time_error(
        "its image names skip numbers, so a frame rate may count images or video frames; "
        "put the export beside its video or images, and give their rate with --fps N",
        clip.location,
    )


def _find_runs(frames: set[int], step: int) -> list[tuple[int, int]]:
    starts = sorted(frame for frame in frames if frame - step not in frames)
    stops = sorted(frame + step for frame in frames if frame + step not in frames)
    return list(zip(starts, stops, strict=True))


def _compute_segments(
    parsed: ParsedLabels, case: str, clip: _Clip, rate: float, tagged: dict[str, set[int]]
) -> list[RawSegment]:
    """Return one level's segments, from its tagged frames by label.

    A label that tags mostly single frames marks starts, each of which lasts until the next, unless labels
    that tag every frame already cover much of the clip.
    """
    runs = {label: _find_runs(frames, clip.step) for label, frames in tagged.items()}
    sparse = {label for label, frames in tagged.items() if len(runs[label]) > len(frames) / 2}
    dense_count = sum(len(frames) for label, frames in tagged.items() if label not in sparse)
    starts = sorted({start for label in sparse for start, _ in runs[label]})
    frame_count = (max(clip.stop, *clip.frames) - clip.start) / clip.step
    if starts and (not dense_count or (len(starts) > 1 and dense_count < frame_count / 2)):
        if not (duration := clip.stop / rate or get_case_duration(parsed, case, rate)):
            cause = f"the last tag has no end, and the duration of case {case} is not known"
            raise parsed.make_time_error(cause)
        following = dict(pairwise([*starts, round(duration * rate)]))
        runs.update({label: [(start, following[start]) for start, _ in runs[label]] for label in sparse})
    return merge_adjacent(
        RawSegment(start / rate, min(stop, clip.stop or stop) / rate, label, f"frame {start}")
        for label, spans in runs.items()
        for start, stop in spans
    )


def read_cvat(parsed: ParsedLabels, root: Element) -> bool:
    """Add a CVAT export's segments to `parsed`. Return False if `root` is in another format.

    Raises:
        NotLabelsError: The export holds no tags.
    """
    if root.tag != "annotations" or (meta := root.find("meta")) is None:
        return False
    if not (tags := root.findall("image/tag") + root.findall("tag")):
        if root.find("image") is None:
            cause = 'is a "CVAT for video" export, which omits tags; export as "CVAT for images"'
        else:
            cause = 'holds no tags; mark the frames with tags, not shapes, and export as "CVAT for images"'
        raise NotLabelsError(f"{parsed.path}: {cause}")
    schema, clips = TagSchema(parsed, meta, tags), _read_clips(parsed, root, meta)
    cases, sets = parsed.resolve_cases({clip.name for clip in clips}), AnnotationSets(parsed)
    for exported_clip in clips:
        case = cases[exported_clip.name]
        with parsed.defer_time_errors(case):
            clip, rate = _find_rate(parsed, case, exported_clip)
            levels: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
            for frame, frame_tags in clip.frames.items():
                for level, label in (pair for tag in frame_tags for pair in schema.get_labels(tag)):
                    levels[level][label].add(frame)
            for level, tagged in levels.items():
                for segment in _compute_segments(parsed, case, clip, rate, tagged):
                    sets.add(clip.location, case, level, segment)
    sets.commit()
    return True

"""Label Studio tasks with pre-annotations, and the labelling interface that they need.

The editor assigns each new region to the first `TimelineLabels` control. The interface therefore has only
one, and where there are several levels each label is qualified with its level, as in `step: Clip`.
"""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Timeline
from phaseline.formats.headers import DEFAULT_LEVEL

DEFAULT_RATE = 24.0
LEVELS_CONTROL = "phaseline_levels"
REGION_ID = re.compile(r"region\d+")


def split_qualified_label(text: str) -> tuple[str, str]:
    """Return the level and label of `level: label`. Text with no colon is a label of the default level."""
    level, separator, label = text.partition(":")
    return (unquote(level.strip()), label) if separator else (DEFAULT_LEVEL, text)


def _choose_control(timelines: Sequence[Timeline]) -> str:
    levels = {level for timeline in timelines for level in timeline.get_segments_by_level()}
    return DEFAULT_LEVEL if levels <= {DEFAULT_LEVEL} else LEVELS_CONTROL


def _format_label(control: str, level: str, label: str) -> str:
    escaped_level = level.replace("%", "%25").replace(":", "%3A")
    return f"{escaped_level}: {label}" if control == LEVELS_CONTROL else label


def format_tasks(timelines: Sequence[Timeline], fps: float, videos: Mapping[str, str]) -> str:
    """Return tasks to import, as JSON. Each carries its case and rate, so that an export needs no options.

    Args:
        timelines: One task is written for each.
        fps: The project's frame rate. A segment that covers no frame at this rate is omitted.
        videos: Each case's path under Label Studio's local files root. The default is `CASE.mp4`.
    """
    control, tasks = _choose_control(timelines), []
    for timeline in timelines:
        values = [
            {
                "ranges": [{"start": first + 1, "end": last}],
                "timelinelabels": [_format_label(control, level, segment.label)],
            }
            for level, segments in timeline.get_segments_by_level().items()
            for segment in segments
            if (first := round(segment.start * fps)) < (last := round(segment.end * fps))
        ]
        regions = [
            {
                "id": f"region{index}",
                "from_name": control,
                "to_name": "video",
                "type": "timelinelabels",
                "value": value,
            }
            for index, value in enumerate(values)
        ]
        video = videos.get(timeline.case, f"{timeline.case}.mp4")
        data = {"video": f"/data/local-files/?d={quote(video)}", "case": timeline.case, "fps": fps}
        tasks.append({"data": data, "predictions": [{"model_version": "phaseline", "result": regions}]})
    return json.dumps(tasks, ensure_ascii=False, indent=1) + "\n"


def format_interface(timelines: Sequence[Timeline], fps: float) -> str:
    """Return the labelling interface for the tasks of `format_tasks`, as XML.

    Raises:
        PhaselineError: `fps` is below 1, which Label Studio would read as a frame duration.
    """
    if fps < 1:
        raise PhaselineError(f"--fps {fps:g}: Label Studio needs a frame rate of at least 1")
    control = _choose_control(timelines)
    labels: dict[str, dict[str, float]] = {}
    for timeline in timelines:
        for level in timeline.get_segments_by_level():
            labels.setdefault(level, {}).update(timeline.durations(level))
    view = Element("View")
    SubElement(view, "Video", name="video", value="$video", frameRate=f"{fps:.10g}")
    SubElement(view, "TimelineLabels", name=control, toName="video").extend(
        Element("Label", value=_format_label(control, level, label))
        for level in labels
        for label in labels[level]
    )
    indent(view)
    return tostring(view, encoding="unicode") + "\n"

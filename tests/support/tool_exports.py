"""Builders of annotation tools' exports, in the layouts that their exporters write."""

import csv
import io
import json

from support.labels import list_segments, write_text

from phaseline.dataset import load_timelines
from phaseline.formats import LabelOptions


def read_export(path, text, **options):
    """Write `text` to `path`, and return its segments as read beside the other files in that directory."""
    return list_segments(load_timelines(write_text(path, text), LabelOptions(**options)))


def make_phases(case="op1", boundary=5, end=10, level="phase"):
    return [(case, level, "Access", 0, boundary), (case, level, "Closure", boundary, end)]


def format_table(table, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(table)
    return text.getvalue()


def make_boris_row(behavior, start, stop, **overrides):
    """Return a row of a version 8 aggregated export. Keyword names stand for the columns listed below."""
    defaults = {
        "observation": ("Observation id", "first"),
        "type": ("Observation type", "Media file"),
        "source": ("Source", "player #1:/videos/op1.mp4"),
        "offset": ("Time offset (s)", "0.0"),
        "durations": ("Media duration (s)", "10.000"),
        "subject": ("Subject", "No focal subject"),
        "behavior": ("Behavior", behavior),
        "category": ("Behavioral category", "Not defined"),
        "modifier": ("Modifier #1", ""),
        "kind": ("Behavior type", "STATE"),
        "start": ("Start (s)", start),
        "stop": ("Stop (s)", stop),
        "media": ("Media file name", "/videos/op1.mp4"),
        "first_image": ("Image index start", "NA"),
        "last_image": ("Image index stop", "NA"),
    }
    return {title: overrides.get(key, value) for key, (title, value) in defaults.items()}


def make_boris_phases(boundary=5, end=10, start=0, **overrides):
    return [
        make_boris_row("Access", start, boundary, **overrides),
        make_boris_row("Closure", boundary, end, **overrides),
    ]


def format_records(records, delimiter=","):
    return format_table([list(records[0]), *(record.values() for record in records)], delimiter)


def format_cvat_task(task_id=1, name="op1.mp4", size=100, start=0, step=1, element="task", **fields):
    fields = {
        "id": task_id,
        **({"name": name} if element == "task" else {}),
        "size": size,
        "mode": "interpolation",
        "subset": "default",
        "start_frame": start,
        "stop_frame": start + (size - 1) * step,
        "frame_filter": f"step={step}" if step > 1 else "",
    } | fields
    return f"<{element}>{''.join(f'<{key}>{value}</{key}>' for key, value in fields.items())}</{element}>"


def format_cvat_tag(label, /, **attributes):
    values = "".join(f'<attribute name="{name}">{value}</attribute>' for name, value in attributes.items())
    return f'<tag label="{label}" source="manual">{values}</tag>'


def format_cvat_image(frame, tags="", name=None, task_id=None):
    owner = f' task_id="{task_id}"' if task_id else ""
    return f'<image id="{frame}" name="{name or f"frame_{frame:06}"}"{owner}>{tags}</image>'


def format_cvat(tasks, images):
    meta = tasks if isinstance(tasks, str) else f"<project><tasks>{''.join(tasks)}</tasks></project>"
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{''.join(images)}</annotations>"


def make_region(label, start, end, control="videoLabels", region_id="xYz"):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {
        "id": region_id,
        "from_name": control,
        "to_name": "video",
        "type": "timelinelabels",
        "value": value,
    }


def make_studio_task(*results, video="/data/local-files/?d=op1.mp4", task_id=1, **data):
    results = results or ([make_region("Access", 1, 50), make_region("Closure", 51, 100)],)
    return {"id": task_id, "data": {"video": video, **data}, "annotations": [{"result": r} for r in results]}


def format_aligned(annotation_id, start, end, label):
    return (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{annotation_id}" TIME_SLOT_REF1="t{start}" '
        f'TIME_SLOT_REF2="t{end}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>'
        "</ALIGNABLE_ANNOTATION></ANNOTATION>"
    )


def format_reference(annotation_id, parent_id, label, attributes=""):
    return (
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{annotation_id}" ANNOTATION_REF="{parent_id}" '
        f"{attributes}><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    )


def format_eaf(body="", media='<MEDIA_DESCRIPTOR MEDIA_URL="file:///v/op1.mp4" MIME_TYPE="video/mp4"/>'):
    """Return two phases and then `body`. Slot `tN` is at N seconds, and slot `tx` is unaligned."""
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{time}" TIME_VALUE="{time * 1000}"/>' for time in (0, 2, 5, 10)
    )
    phases = format_aligned("a1", 0, 5, "Access") + format_aligned("a2", 5, 10, "Closure")
    return (
        f'<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">{media}</HEADER>'
        f'<TIME_ORDER>{slots}<TIME_SLOT TIME_SLOT_ID="tx"/></TIME_ORDER>'
        f'<TIER TIER_ID="phase">{phases}</TIER>{body}</ANNOTATION_DOCUMENT>'
    )


def format_anvil(tracks="", videos='<video src="op1.mp4" master="true"/>'):
    phases = "".join(
        f'<el index="{index}" start="{start}" end="{end}"><attribute name="phase">{label}</attribute></el>'
        for index, (_, _, label, start, end) in enumerate(make_phases())
    )
    main = f'<track name="main" type="primary">{phases}</track>'
    return f"<annotation><head>{videos}</head><body>{main}{tracks}</body></annotation>"


def make_via_project(*items, attributes=None):
    """Each item is (times, values by attribute id)."""
    return {
        "attribute": attributes or {"1": {"aname": "TEMPORAL-SEGMENTS", "type": 1, "options": {}}},
        "file": {"1": {"fname": "op1.mp4", "src": ""}},
        "view": {"1": {"fid_list": ["1"]}},
        "metadata": {f"1_{i}": {"vid": "1", "z": z, "xy": [], "av": av} for i, (z, av) in enumerate(items)},
    }


def format_via_segments(*items):
    """Each item is (start, end, values by attribute name)."""
    return (
        "# Exported using VGG Image Annotator\n"
        "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    ) + format_table(
        [f"1_{index}", '["op1.mp4"]', start, end, json.dumps(values)]
        for index, (start, end, values) in enumerate(items)
    )

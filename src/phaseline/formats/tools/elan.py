"""ELAN annotation files (.eaf), read and written. Each tier is a level."""

import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from phaseline.core.spans import Span
from phaseline.core.timeline import Timeline
from phaseline.formats.headers import DEFAULT_LEVEL, normalize_level
from phaseline.formats.out_of_body import is_out_of_body_label
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment

_CASE_PROPERTY = "phaseline-case"
_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def _find_media(parsed: ParsedLabels, root: Element) -> tuple[str, float]:
    """Return the name of the annotated video, and the time in it, in milliseconds, of the annotations' zero.

    Each linked file has its own time origin, so the first one that is a known source is preferred.
    """
    videos = [
        (unquote(url), float(node.get("TIME_ORIGIN", 0)))
        for node in root.iterfind("HEADER/MEDIA_DESCRIPTOR")
        if "audio" not in node.get("MIME_TYPE", "")
        for url in [node.get("MEDIA_URL") or node.get("RELATIVE_MEDIA_URL", "")]
    ]
    known_videos = (video for video in videos if parsed.find_case(video[0]))
    name, origin = next(known_videos, videos[0] if videos else ("", 0))
    return name or root.findtext(f"HEADER/PROPERTY[@NAME='{_CASE_PROPERTY}']") or "", origin


def get_tier_level(tier_name: str) -> str:
    """Return the level that a tier stands for. A new ELAN document's only tier is named `default`."""
    return DEFAULT_LEVEL if tier_name == "default" else normalize_level(tier_name)


def read_elan(parsed: ParsedLabels, root: Element) -> bool:
    """Add an EAF document's segments to `parsed`. Return False if `root` is in another format."""
    if root.tag != "ANNOTATION_DOCUMENT":
        return False
    for header in root.iterfind("HEADER"):
        if (unit := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise parsed.make_error("", f"has TIME_UNITS={unit!r}; only 'milliseconds' is supported")
    name, origin = _find_media(parsed, root)
    case = parsed.resolve_case(name)
    slots = {
        node.get("TIME_SLOT_ID"): node.get("TIME_VALUE") for node in root.iterfind("TIME_ORDER/TIME_SLOT")
    }
    annotations = {node.get("ANNOTATION_ID"): node for node in root.iterfind("TIER/ANNOTATION/*")}
    subdivided = {node.get("PREVIOUS_ANNOTATION") for node in annotations.values()} - {None}
    vocabulary = {
        node.get("CVE_ID"): node.findtext("CVE_VALUE", "")
        for node in root.iterfind("CONTROLLED_VOCABULARY/CV_ENTRY_ML")
    }

    @cache
    def compute_span(node: Element) -> Span | None:
        """Return None for an unaligned time slot or a symbolic subdivision, which have no times."""
        if parent_id := node.get("ANNOTATION_REF"):
            has_siblings = node.get("PREVIOUS_ANNOTATION") or node.get("ANNOTATION_ID") in subdivided
            return None if has_siblings else compute_span(annotations[parent_id])
        start, end = (slots[node.attrib[f"TIME_SLOT_REF{side}"]] for side in (1, 2))
        if start is None or end is None:
            return None
        return (float(start) + origin) / 1000, (float(end) + origin) / 1000

    for tier in root.iterfind("TIER"):
        tier_name, segments = tier.attrib["TIER_ID"], []
        values = tier.iter("ANNOTATION_VALUE")
        has_out_of_body = any(is_out_of_body_label(tier_name, value.text or "") for value in values)
        for node in tier.iterfind("ANNOTATION/*"):
            location = f"tier {tier_name}, annotation {node.get('ANNOTATION_ID')}"
            label = node.findtext("ANNOTATION_VALUE") or vocabulary.get(node.get("CVE_REF", ""), "")
            if not label.strip():
                parsed.record_skip(location, "segments without a label")
            elif span := compute_span(node):
                segments.append(RawSegment(*span, label, location))
            elif tier.get("PARENT_REF") and not has_out_of_body:
                parsed.record_skip(f"tier {tier_name}", "tiers with unaligned subdivisions")
                break
            else:
                raise parsed.make_error(location, "has no time value; align it in ELAN")
        else:
            for segment in segments:
                parsed.add(case, get_tier_level(tier_name), segment)
    return True


def format_elan_xml(timeline: Timeline, video: Path | None = None) -> str:
    """Return `timeline` as an EAF document, linked to `video` if that is given."""
    today = datetime.now(UTC).strftime("%Y-%m-%dT00:00:00Z")
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="", DATE=today, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video:
        SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=video.absolute().as_uri(), MIME_TYPE="video/*")
    SubElement(header, "PROPERTY", NAME=_CASE_PROPERTY).text = timeline.case
    order = SubElement(root, "TIME_ORDER")
    boundaries: list[tuple[float, Element, str]] = []
    for level, segments in timeline.get_segments_by_level().items():
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF="labels", TIER_ID=level)
        for segment in segments:
            node = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION")
            node.set("ANNOTATION_ID", f"a{len(boundaries) // 2 + 1}")
            SubElement(node, "ANNOTATION_VALUE").text = segment.label
            boundaries += [(segment.start, node, "TIME_SLOT_REF1"), (segment.end, node, "TIME_SLOT_REF2")]
    for index, (time, node, side) in enumerate(sorted(boundaries, key=lambda boundary: boundary[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{index}", TIME_VALUE=str(round(time * 1000)))
        node.set(side, f"ts{index}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(boundaries) // 2)
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="labels", TIME_ALIGNABLE="true")
    indent(root)
    text = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'

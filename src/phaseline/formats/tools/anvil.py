"""ANVIL annotations: tracks of elements in seconds. Each attribute of a track is a level."""

from collections import Counter
from functools import cache
from itertools import pairwise
from xml.etree.ElementTree import Element

from phaseline.core.spans import Span
from phaseline.formats.headers import infer_level, is_level_word
from phaseline.formats.parsed_labels import ParsedLabels, RawSegment


def _compute_spans(tracks: dict[str, Element]) -> dict[str, dict[Element, Span | None]]:
    """Return each element's time range by track, or None for a point event.

    Primary tracks hold seconds. Singleton and span tracks hold indices into the track that they refer to.
    A subdivision track holds, for each element of that track, a group with the inner boundaries.
    """

    @cache
    def index_spans(name: str) -> dict[str, Span | None]:
        return {element.get("index", ""): span for element, span in compute_track(name).items()}

    @cache
    def compute_track(name: str) -> dict[Element, Span | None]:
        track, spans = tracks[name], dict[Element, Span | None]()
        parent_spans = index_spans(track.attrib["ref"]) if track.get("ref") else None
        for element in track.iterfind("el"):
            if "time" in element.attrib:
                spans[element] = None
            elif parent_spans is None:
                spans[element] = float(element.attrib["start"]), float(element.attrib["end"])
            else:
                first, last = (
                    parent_spans[element.get("ref") or element.attrib[side]] for side in ("start", "end")
                )
                spans[element] = first and last and (first[0], last[1])
        for group in track.iterfind("el-group"):
            if (elements := group.findall("el")) and (outer := (parent_spans or {})[group.attrib["ref"]]):
                inner = [float(element.attrib["start"]) for element in elements[1:]]
                spans.update(zip(elements, pairwise([outer[0], *inner, outer[1]]), strict=True))
        return spans

    return {name: compute_track(name) for name in tracks}


def read_anvil(parsed: ParsedLabels, root: Element) -> bool:
    """Add an ANVIL document's segments to `parsed`. Return False if `root` is in another format."""
    if root.tag != "annotation" or root.find("body") is None:
        return False
    videos = root.findall("head/video[@master='true']") or root.findall("head/video")
    case = parsed.resolve_case(videos[0].get("src", "") if videos else "")
    spans = _compute_spans({track.attrib["name"]: track for track in root.iterfind("body/track")})
    attribute_names = {
        track: {node.attrib["name"] for element in elements for node in element.iterfind("attribute")}
        for track, elements in spans.items()
    }
    track_counts = Counter(name for names in attribute_names.values() for name in names)
    for track, elements in spans.items():
        for element, span in elements.items():
            location = f"track {track}, element {element.get('index')}"
            if span is None:
                parsed.record_skip(location, "point events, which have no duration")
                continue
            if not attribute_names[track]:  # The track itself is the label.
                parsed.add(case, track, RawSegment(*span, track, location))
            for attribute in element.iterfind("attribute"):
                name, value = attribute.attrib["name"], attribute.text or ""
                level = name
                if track_counts[name] > 1 or not is_level_word(name):
                    level = track if len(attribute_names[track]) == 1 else f"{track} {name}"
                if value != "false":  # A Boolean attribute is an overlay with the attribute's name.
                    label = name if value == "true" else value
                    parsed.add(case, infer_level(level), RawSegment(*span, label, location))
    return True

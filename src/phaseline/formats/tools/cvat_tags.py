"""The levels and labels that CVAT's frame tags and their attributes stand for."""

from collections import defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from phaseline.formats.headers import DEFAULT_LEVEL, infer_level, is_level_word, read_title
from phaseline.formats.names import fold_name
from phaseline.formats.out_of_body import is_out_of_body_label, means_out_of_body
from phaseline.formats.parsed_labels import ParsedLabels

_NO_VALUE = {"", "__undefined__", "false"}


def _get_attributes(tag: Element) -> dict[str, str]:
    values = {node.get("name", ""): (node.text or "").strip() for node in tag.iterfind("attribute")}
    return {
        name: value
        for name, value in values.items()
        if value.lower() not in _NO_VALUE
        or (value.lower() == "false" and is_out_of_body_label(name, "false"))
    }


class TagSchema:
    """Decides, once for each tag label in a file, which of its attributes hold labels.

    An attribute is a level if it is named like one, marks out-of-body frames, or is named by
    `--column label=NAME`. A tag that is itself named like a level, or is the file's only tag, holds its
    label in one of its other attributes.
    """

    def __init__(self, parsed: ParsedLabels, meta: Element, tags: Iterable[Element]) -> None:
        self._parsed = parsed
        self._requested = {fold_name(name) for role, name in parsed.options.named_columns if role == "label"}
        self._free_text = {
            node.findtext("name", "")
            for node in meta.iter("attribute")
            if node.findtext("input_type") in ("text", "number")
        }
        values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for tag in tags:
            attributes = values[tag.attrib["label"]]
            for name, value in _get_attributes(tag).items():
                attributes[name].add(value)
        self._levels = {
            label: self._choose_levels(label, attributes, is_only_tag=len(values) == 1)
            for label, attributes in values.items()
        }

    def _choose_label_attribute(self, label: str, names: list[str], is_level_tag: bool) -> str | None:
        """Return the one among `names` that holds a tag's label. Free text counts only as a last resort."""
        roles = {name: read_title(name).role for name in names}
        names = (
            [name for name in names if roles[name] == "label" or fold_name(name) in ("name", "value")]
            or [name for name in names if name not in self._free_text and roles[name] != "text"]
            or (names if is_level_tag else [])
        )
        names = [name for name in names if fold_name(name) in self._requested] or names
        if len(names) > 1:
            cause = f"its label may be in any of the attributes {', '.join(map(repr, names))}"
            raise self._parsed.make_error(f"tag {label}", f"{cause}; choose one with --column label=NAME")
        return names[0] if names else None

    def _choose_levels(
        self, label: str, values: dict[str, set[str]], is_only_tag: bool
    ) -> dict[str | None, str]:
        """Return the level of each attribute that is read. The key None stands for the tag's own label."""
        names = [name for name in values if not set(map(str.lower, values[name])) <= {"true", "false"}]
        levels: dict[str | None, str] = {name: infer_level(name) for name in names if is_level_word(name)}
        is_level_tag = read_title(label).role in ("named", "label")
        tag_level = infer_level(label) if is_level_tag else DEFAULT_LEVEL
        is_container = is_level_tag or (is_only_tag and not means_out_of_body(label))
        if tag_level not in levels.values():
            names = [name for name in names if name not in levels and (is_level_tag or len(values[name]) > 1)]
            if is_container and (chosen := self._choose_label_attribute(label, names, is_level_tag)):
                levels[chosen] = tag_level
            elif not (is_container and levels):
                levels[None] = DEFAULT_LEVEL
        for name in (name for name in values if name not in levels):
            is_overlay = any(is_out_of_body_label(name, value) for value in values[name])
            if is_overlay or fold_name(name) in self._requested:
                levels[name] = infer_level(name)
            else:
                category = "attributes that --column label=NAME does not name"
                self._parsed.record_skip(f"{name!r} of tag {label}", category)
        return levels

    def get_labels(self, tag: Element) -> list[tuple[str, str]]:
        """Return the (level, label) pairs of one tag. A checked checkbox has its own name as its label."""
        values: dict[str | None, str] = {None: tag.attrib["label"]}
        for name, value in _get_attributes(tag).items():
            values[name] = name if value.lower() == "true" else value
        levels = self._levels[tag.attrib["label"]]
        return [(level, values[key]) for key, level in levels.items() if key in values]

"""The label formats that `read_labels` recognises. A new format is one module and one line here."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from phaseline.formats.parsed_labels import ParsedLabels
from phaseline.formats.sheets import SHEET_SUFFIXES
from phaseline.formats.tools import anvil, boris, boris_binary, cvat, elan, elan_text, label_studio, via
from phaseline.formats.tools.ranges_json import read_ranges

type Container = Literal["json", "xml", "sheet", "bytes"]
type Reader = Callable[[ParsedLabels, Any], bool]


class LabelFormat(NamedTuple):
    name: str
    container: Container
    read: Reader
    suffix: str


LABEL_FORMATS: list[LabelFormat] = []
LABEL_SUFFIXES = {*SHEET_SUFFIXES, ".json", ".xml"}  # Files that count as label files in a data directory.


def register_format(name: str, container: Container, read: Reader, suffix: str = "") -> None:
    """Register a label format. Formats are tried in registration order, before the generic sheet layouts.

    Args:
        name: The name that error messages show.
        container: What `read` receives: the decoded JSON document, the XML root element, each `Sheet` of a
            delimited file or workbook, or the raw bytes. The first three are detected from the file's
            content. A `bytes` reader receives only files that have its `suffix`.
        read: Adds segments to the `ParsedLabels` and returns True, or returns False for another format.
        suffix: The format's own lower-case file extension, if it has one, for file discovery.
    """
    LABEL_FORMATS.append(LabelFormat(name, container, read, suffix))
    LABEL_SUFFIXES.update(filter(None, [suffix]))


register_format("Label Studio", "json", label_studio.read_label_studio)
register_format("VIA", "json", via.read_via_project)
register_format("BORIS", "json", boris.read_boris_project)
register_format("a list of ranges", "json", read_ranges)
register_format("ELAN", "xml", elan.read_elan, ".eaf")
register_format("ANVIL", "xml", anvil.read_anvil, ".anvil")
register_format("CVAT", "xml", cvat.read_cvat)
register_format("VIA", "sheet", via.read_via_csv)
register_format("Label Studio", "sheet", label_studio.read_label_studio_csv)
register_format("ELAN", "sheet", elan_text.read_elan_text)
register_format("BORIS binary table", "sheet", boris_binary.read_binary_table)

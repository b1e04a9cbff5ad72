"""Detecting a label file's container from its content, and dispatching it to the registered readers."""

import json
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.limits import MAX_LABEL_FILE_BYTES
from phaseline.core.procedure import Procedure
from phaseline.core.progress import log_message
from phaseline.core.timeline import Timeline
from phaseline.formats.assembly import AssembledLabels, assemble_timelines
from phaseline.formats.label_sheets.reading import read_label_sheets
from phaseline.formats.options import LabelOptions
from phaseline.formats.parsed_labels import NotLabelsError, ParseContext, ParsedLabels
from phaseline.formats.prediction import FORMAT as PREDICTION_FORMAT
from phaseline.formats.registry import LABEL_FORMATS, LABEL_SUFFIXES, Container
from phaseline.formats.sheets import read_sheets
from phaseline.formats.tools.boris import read_boris

__all__ = ["LABEL_SUFFIXES", "read_labels"]

_MAX_TREE_BYTES = MAX_LABEL_FILE_BYTES // 4  # JSON and XML take many times their size in memory.
_JSON, _XML = re.compile(rb'[\[{][\s\0]*["{}\[\]]'), re.compile(rb"<[?!\w\0]")
_CVAT_ARCHIVE_MEMBER = "annotations.xml"
_MAX_NOTES = 8
_MAX_SIBLING_FILES, _MAX_SIBLING_BYTES = 50, 2**16


def _try_readers(parsed: ParsedLabels, container: Container, content: object) -> bool:
    """Pass `content` to each reader of `container`, and return whether one recognised it."""
    return any(entry.read(parsed, content) for entry in LABEL_FORMATS if entry.container == container)


def _read_document(parsed: ParsedLabels, container: Container, document: object) -> None:
    if not _try_readers(parsed, container, document):
        names = ", ".join(entry.name for entry in LABEL_FORMATS if entry.container == container)
        raise NotLabelsError(f"{parsed.path}: is {container.upper()}, but not one of: {names}")


def _read_json(parsed: ParsedLabels) -> None:
    document = json.loads(content := parsed.path.read_bytes())
    if re.search(rb"\\u[dD]", content):  # An unpaired surrogate escape parses, but cannot be written.
        json.dumps(document, ensure_ascii=False).encode()
    if isinstance(document, dict) and document.get("format") == PREDICTION_FORMAT:
        raise NotLabelsError(f"{parsed.path}: describes a prediction; its timeline is the CSV file beside it")
    _read_document(parsed, "json", document)


def _extract_cvat_xml(parsed: ParsedLabels) -> bytes | None:
    """Return the XML in the ZIP archive that CVAT downloads, or None if the file is not one."""
    if not zipfile.is_zipfile(parsed.path):
        return None
    with zipfile.ZipFile(parsed.path) as archive:
        if _CVAT_ARCHIVE_MEMBER not in archive.namelist():
            return None
        if archive.getinfo(_CVAT_ARCHIVE_MEMBER).file_size > _MAX_TREE_BYTES:
            raise parsed.make_error(_CVAT_ARCHIVE_MEMBER, f"is over the limit of {_MAX_TREE_BYTES >> 20} MB")
        return archive.read(_CVAT_ARCHIVE_MEMBER)


def _read_xml(parsed: ParsedLabels, content: bytes) -> None:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import fromstring

    try:
        root = fromstring(content)
    except DefusedXmlException as error:
        raise parsed.make_error("", "declares XML entities, which are rejected as unsafe") from error
    if root.tag in ("table", "html"):
        raise NotLabelsError(f"{parsed.path}: is HTML; export the table as CSV, TSV or XLSX")
    _read_document(parsed, "xml", root)


def _read_sheets(parsed: ParsedLabels) -> None:
    sheets = read_sheets(parsed.path)
    # A BORIS workbook has one sheet per observation, and they are validated together.
    others = [sheet for sheet in read_boris(parsed, sheets) if not _try_readers(parsed, "sheet", sheet)]
    if not read_label_sheets(parsed, others) and len(others) == len(sheets):
        widest = max((cells for sheet in sheets for _, cells in sheet.head[:5]), key=len, default=[])
        raise NotLabelsError(
            f"{parsed.path}: no time and label columns were recognised in {', '.join(widest)[:120]!r}; "
            "name them, as in --column start=NAME --column end=NAME --column label=NAME"
        )


def parse_label_file(path: Path, context: ParseContext) -> ParsedLabels:
    """Parse one label file with the first registered reader that recognises it.

    Raises:
        NotLabelsError: No reader recognises the file.
        PhaselineError: The file is missing, too large or malformed.
    """
    parsed = ParsedLabels(path, context)
    if not path.is_file():
        raise parsed.make_error("", "is not a file" if path.exists() else "no such file or directory")
    try:
        with path.open("rb") as file:
            prefix = file.read(2**14).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
        limit = _MAX_TREE_BYTES if _JSON.match(prefix) or _XML.match(prefix) else MAX_LABEL_FILE_BYTES
        if not prefix:
            raise NotLabelsError(f"{path}: is empty")
        if path.stat().st_size > limit:
            raise parsed.make_error("", f"is over {limit >> 20} MB, which is the limit for such a label file")
        readers = (f.read for f in LABEL_FORMATS if (f.container, f.suffix) == ("bytes", path.suffix.lower()))
        if any(read(parsed, path.read_bytes()) for read in readers):
            return parsed
        if _JSON.match(prefix):
            _read_json(parsed)
        elif _XML.match(prefix):
            _read_xml(parsed, path.read_bytes())
        elif prefix.startswith(b"PK") and (content := _extract_cvat_xml(parsed)):
            _read_xml(parsed, content)
        else:
            _read_sheets(parsed)
    except OSError as error:
        raise PhaselineError(describe_error(error)) from error
    except KeyError as error:
        raise parsed.make_error("", f"is incomplete: {error} is missing") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        SyntaxError,
        RuntimeError,  # Recursion, or an encrypted or unsupported archive member.
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        # Readers do not validate the schema of a recognised format, so malformed input raises these.
        raise parsed.make_error("", f"is damaged ({describe_error(error)})") from error
    return parsed


def _read_sibling_files(parsed: ParsedLabels, context: ParseContext) -> list[ParsedLabels]:
    """Return the other JSON label files in the directory; one case is too little data to detect overlays."""
    directory = parsed.path.parent
    if parsed.path.suffix.lower() != ".json" or len({case for case, _ in parsed.segments}) != 1:
        return []
    if directory not in context.sibling_files:
        context.sibling_files[directory] = []
        for path in sorted(directory.glob("*.[jJ][sS][oO][nN]"))[:_MAX_SIBLING_FILES]:
            with suppress(PhaselineError, OSError):
                if path.stat().st_size < _MAX_SIBLING_BYTES:
                    context.sibling_files[directory].append(parse_label_file(path, context))
    return [sibling for sibling in context.sibling_files[directory] if sibling.path != parsed.path]


def require_timelines(labels: AssembledLabels) -> dict[str, Timeline]:
    """Raise the first error in `labels`; if there is none, print the notes and return the timelines."""
    for error in filter(None, (*labels.errors, *labels.unresolved.values(), labels.empty_reason)):
        raise PhaselineError(error)
    for text in labels.notes[:_MAX_NOTES]:
        log_message(text)
    if omitted := labels.notes[_MAX_NOTES:]:
        log_message(f"{len(omitted)} more notes are omitted; `phaseline check` lists them all.")
    return labels.timelines


def read_label_file(
    path: Path, context: ParseContext, procedure: Procedure | None = None
) -> dict[str, Timeline]:
    parsed = parse_label_file(path, context)
    return require_timelines(assemble_timelines([parsed], procedure, _read_sibling_files(parsed, context)))


def read_labels(path: Path, options: LabelOptions = LabelOptions()) -> dict[str, Timeline]:
    """Read one label file in any supported format, without consulting the videos in its directory.

    Args:
        path: A spreadsheet, a timeline CSV, or an annotation tool's export.
        options: The frame rate, time unit and column roles, for a file that does not state them.

    Returns:
        The timelines by case name.

    Raises:
        PhaselineError: The file is missing, malformed or in no supported format, or its times are ambiguous.
    """
    return read_label_file(Path(path), ParseContext(options))

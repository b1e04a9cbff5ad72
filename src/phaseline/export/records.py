"""Hidden records of which recording each exported file shows, and of what was removed from it.

A record holds digests and numbers, but no name or path, because it travels with the output directory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from phaseline.core.spans import TIME_TOLERANCE, Span, subtract_spans
from phaseline.formats.names import fold_name
from phaseline.storage.files import compute_digest, write_atomic
from phaseline.storage.identity import SourceIdentity
from phaseline.storage.outputs import STATE_DIRECTORY, get_receipt_path
from phaseline.video.writing.encoding import Rectangle
from phaseline.video.writing.redaction import Redaction

CONTACT_SHEET_SUFFIX, LISTING_SUFFIX = ".contact-sheet.jpg", ".blanked.log"

_RECORD_DIRECTORY = "exports"


class ExportRecord(BaseModel, frozen=True):
    """The defaults describe a file from which nothing is known to have been removed."""

    stem_digest: str
    identity: SourceIdentity | None
    origin_digest: str = ""  # Of the label file's location, for subtitles whose recording is unknown.
    is_pseudonymized: bool = False
    is_out_of_body_blanked: bool = False
    is_border_masked: bool = False
    span: Span = (0.0, 0.0)
    blanks: list[Span] = []
    masks: list[Rectangle] = []

    def describe_exposure(self, redaction: Redaction) -> str | None:
        """Return what the file shows that `redaction` hides, if anything."""
        overlaps = ((max(start, self.span[0]), min(end, self.span[1])) for start, end in redaction.blanks)
        if any(
            end - start > TIME_TOLERANCE
            for span in overlaps
            for start, end in subtract_spans(span, self.blanks)
        ):
            return "shows time that is now blanked"
        if (redaction.mask_border and not self.is_border_masked) or set(redaction.masks) - set(self.masks):
            return "shows an area that is now masked"
        return None


def compute_stem_digest(stem: str) -> str:
    """Return the digest of the part of a file's name that stands for its case."""
    return compute_digest(fold_name(stem))


def _get_record_path(path: Path) -> Path:
    return path.parent / STATE_DIRECTORY / _RECORD_DIRECTORY / compute_digest(path.name)


def get_sidecar_paths(path: Path) -> tuple[Path, Path]:
    """Return the paths of a video's contact sheet and listing."""
    return path.with_name(path.name + CONTACT_SHEET_SUFFIX), path.with_name(path.name + LISTING_SUFFIX)


def write_record(path: Path, record: ExportRecord) -> None:
    """Store `record` for the exported file at `path`."""
    (record_path := _get_record_path(path)).parent.mkdir(parents=True, exist_ok=True)
    write_atomic(record_path, record.model_dump_json().encode())


def _read_record(path: Path) -> ExportRecord | None:
    with suppress(OSError, ValidationError):
        video_path = path.with_name(path.name.removesuffix(CONTACT_SHEET_SUFFIX))
        return ExportRecord.model_validate_json(_get_record_path(video_path).read_bytes())
    return None


def remove_orphan_records(directory: Path) -> None:
    """Remove the receipts and records of deleted files: a guessed file name could be checked against them."""
    digests = {get_receipt_path(path).name for path in directory.glob("*")}
    for pattern in ("[0-9a-f]" * 32, f"{_RECORD_DIRECTORY}/*"):
        for path in (directory / STATE_DIRECTORY).glob(pattern):
            if path.name not in digests:
                path.unlink(missing_ok=True)


class ExportIndex:
    """The videos, subtitles and contact sheets in an output directory.

    Attributes:
        records: Each file's record. The first release wrote none.
    """

    def __init__(self, directory: Path) -> None:
        suffixes = (".mp4", ".mkv", ".vtt", CONTACT_SHEET_SUFFIX)
        paths = sorted(path for path in directory.glob("*") if path.name.endswith(suffixes))
        self.records = {path: _read_record(path) for path in paths}
        self._paths: dict[object, list[Path]] = defaultdict(list)
        for path, record in self.records.items():
            for key in (record.stem_digest, record.identity) if record else _list_stems(path):
                self._paths[key].append(path)

    def find_files(self, stems: Iterable[str], identity: SourceIdentity | None = None) -> list[Path]:
        """Return the files that have one of these case stems, or that show the recording with `identity`."""
        keys = [*map(compute_stem_digest, stems), *filter(None, [identity])]
        return sorted({path for key in keys for path in self._paths.get(key, ())})


def _list_stems(path: Path) -> Iterator[str]:
    """Yield the digest of each possible case stem of a file without a record. A stem may contain dots."""
    parts = path.name.split(".")
    return (compute_stem_digest(".".join(parts[:count])) for count in range(1, len(parts)))

"""Binds a case's corrections and comments to the recording that they were made on."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import get_args

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.dataset.corrections import CORRECTIONS, CorrectionKind, get_correction_path
from phaseline.dataset.listing import list_directory
from phaseline.formats.names import fold_name
from phaseline.formats.prediction import read_prediction
from phaseline.storage.files import write_atomic
from phaseline.storage.identity import SourceIdentity, compute_identity, is_same_recording


def _get_identity_path(data_directory: Path, case: str) -> Path:
    stem = get_correction_path(data_directory, "reviewed", case).stem
    return data_directory / CORRECTIONS / "identities" / f"{stem}.json"


def record_correction_identity(data_directory: Path, source: Source) -> None:
    """Record that the corrections of `source.case` in `data_directory` belong to `source`."""
    content = compute_identity(source).model_dump_json().encode()
    if not (path := _get_identity_path(data_directory, source.case)).exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, content)


def _read_identity(data_directory: Path, case: str) -> SourceIdentity | None:
    """Corrections of the first release have no identity."""
    with suppress(OSError, ValueError):
        return SourceIdentity.model_validate_json(_get_identity_path(data_directory, case).read_bytes())
    return None


def _describe_mismatch(
    data_directory: Path, case: str, recording: object, kinds: Iterable[CorrectionKind]
) -> str | None:
    paths = (get_correction_path(data_directory, kind, case) for kind in kinds)
    if correction := next(filter(Path.exists, paths), None):
        return (
            f"{correction}: was made on another recording than {recording}; rename the new recording or, "
            f"if it is a re-encoded copy, delete {_get_identity_path(data_directory, case)}"
        )
    return None


def find_correction_mismatch(
    data_directory: Path, source: Source, kinds: Iterable[CorrectionKind] = get_args(CorrectionKind)
) -> str | None:
    """Return a message if the corrections of `source.case` were made on another recording, else None."""
    with suppress(OSError):  # An unreadable source fails elsewhere.
        identity = _read_identity(data_directory, source.case)
        if identity and not is_same_recording(identity, source):
            return _describe_mismatch(data_directory, source.case, source.path, kinds)
    return None


def find_review_mismatch(
    data_directory: Path, case: str, source: Source | None, predicted_identity: SourceIdentity | None
) -> str | None:
    """Return a message if the review of `case` is not of `source`, or not of the predicted recording."""
    if source and (mismatch := find_correction_mismatch(data_directory, source, ["reviewed"])):
        return mismatch
    case = source.case if source else case
    if not predicted_identity or _read_identity(data_directory, case) in (None, predicted_identity):
        return None
    if source and is_same_recording(predicted_identity, source):  # The file has grown in between.
        return None
    return _describe_mismatch(data_directory, case, f"the one that {case} was predicted from", ["reviewed"])


def require_matching_reviews(data_directory: Path, timeline_paths: Iterable[Path] = ()) -> None:
    """Raise `PhaselineError` if a review in `data_directory` was made on another recording of the same name.

    Reviews are compared with the recordings in `data_directory` and the predictions in `timeline_paths`.
    """
    if not (data_directory / CORRECTIONS / "identities").is_dir():
        return
    sources = {fold_name(source.case): source for source in list_directory(data_directory, None).sources}
    files = (file for path in timeline_paths for file in (path.glob("*.json") if path.is_dir() else [path]))
    identities = [(record.case, record.identity) for record in map(read_prediction, files) if record]
    for case, identity in (*((case, None) for case in sources), *identities):
        if mismatch := find_review_mismatch(data_directory, case, sources.get(fold_name(case)), identity):
            raise PhaselineError(mismatch)

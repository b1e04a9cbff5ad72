"""Decides whether the stored results of a case came from the source that now has the case's name.

A prediction's JSON holds its source's identity. Live timelines have no JSON, and older JSON files have
no identity, so theirs is kept in a state file.
"""

from contextlib import suppress
from pathlib import Path

from phaseline.batch.manifest import ManifestEntry
from phaseline.batch.results import StoredResults
from phaseline.batch.sources import BatchCase, locate_source
from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import MISSING, STATUS, Timeline
from phaseline.dataset import find_sources
from phaseline.formats import format_timeline_csv
from phaseline.storage.destination import Destination
from phaseline.storage.files import compute_digest
from phaseline.storage.identity import SourceIdentity
from phaseline.video import open_recording

_BOUNDARY_TOLERANCE = 1.0  # Seconds.


class RecordingConflictError(PhaselineError):
    """Writing a case's results would replace those of another recording."""


def _get_state_name(case: str) -> str:
    return f"identities/{compute_digest(case)}"


def read_identity(out: Destination, stored: StoredResults) -> SourceIdentity | None:
    if stored.record and stored.record.identity:
        return stored.record.identity
    try:
        return SourceIdentity.model_validate_json(out.read_state(_get_state_name(stored.case)) or b"")
    except ValueError:
        return None


def write_identity(out: Destination, case: str, identity: SourceIdentity | None) -> None:
    """Record the identity of results whose JSON holds none. None records that it is unknown."""
    out.write_state(_get_state_name(case), identity.model_dump_json().encode() if identity else b"")


def _has_stored_inputs(case: BatchCase, stored: StoredResults, model_digests: list[str]) -> bool:
    candidates = (
        case.compute_input_digest(model, whole) for model in model_digests for whole in (None, True, False)
    )
    return bool(stored.record and stored.record.inputs and stored.record.inputs in candidates)


def match_recording(
    out: Destination, stored: StoredResults, case: BatchCase, entry: ManifestEntry | None, model_digest: str
) -> bool | None:
    """Return whether `stored` came from the recording `case`, or None if there is no evidence.

    Results without an identity are matched by their `inputs`, against `case` and against the source that the
    manifest's `entry` names.
    """
    if identity := read_identity(out, stored):
        return case.has_identity(identity)
    model_digests = [model_digest, *([entry.model] if entry else [])]
    if _has_stored_inputs(case, stored, model_digests):
        with suppress(PhaselineError, OSError):  # The file metadata will not survive a move or a copy.
            write_identity(out, stored.case, case.compute_identity())
        return True
    if entry and entry.status == "done" and entry.source != str(case):
        with suppress(PhaselineError, OSError):
            if Path(entry.source).exists():
                original = locate_source(find_sources([Path(entry.source)], case.source.rate)[0])
                is_match = case.has_identity(original.compute_identity())
                if not is_match or _has_stored_inputs(original, stored, model_digests):
                    return is_match
    return None


def is_truncated(timeline: Timeline, case: BatchCase) -> bool:
    """Return whether `timeline` ends in missing time although the video is whole.

    Results without an identity may come from features that were cached while the file was being copied.
    """
    missing = [segment for segment in timeline.status if segment.label == MISSING]
    if case.remote or case.source.kind != "video" or not missing or missing[-1].end < timeline.end - 1:
        return False
    with open_recording(case.source) as recording:
        return not recording.missing


def _compute_readable_seconds(timeline: Timeline) -> float:
    return timeline.end - timeline.durations(STATUS).get(MISSING, 0.0)


def match_timeline(stored: StoredResults, timeline: Timeline, has_same_path: bool) -> bool:
    """Where `match_recording` has no evidence, return whether the new `timeline` shows the same recording.

    It must equal the stored one or, for a file at the same path, extend it and keep half of its boundaries.
    """
    if format_timeline_csv([timeline]).encode() == stored.csv_content:
        return True
    if not (has_same_path and stored.record):
        return False
    stored_timeline = stored.record.to_timeline()
    if _compute_readable_seconds(timeline) <= _compute_readable_seconds(stored_timeline):
        return False
    is_kept = [
        any(
            other.label == segment.label and abs(other.start - segment.start) <= _BOUNDARY_TOLERANCE
            for other in timeline.get(level, ())
        )
        for level, segments in stored_timeline.items()
        for segment in segments[1:]
    ]
    return bool(is_kept) and 2 * sum(is_kept) >= len(is_kept)

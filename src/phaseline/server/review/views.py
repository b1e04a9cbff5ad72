"""Serialize cases to the JSON that `static/types.d.ts` declares."""

from typing import Any

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.timeline import Timeline
from phaseline.rendering.ribbons import LOW_CONFIDENCE, STATUS_MEANINGS
from phaseline.server.review.store import SavedEdits
from phaseline.server.review.workspace import CaseEntry, Workspace, merge_as_labels
from phaseline.storage.files import compute_digest

Json = dict[str, Any]


def _serialize_levels(timeline: Timeline | None) -> list[tuple[str, list[Json]]] | None:
    """Return (level, segments) pairs; a JavaScript object would reorder numeric level names."""
    if timeline is None:
        return None
    return [
        (
            level,
            [
                {"label": s.label, "start": round(s.start, 3), "end": round(s.end, 3)}
                | ({} if s.confidence is None else {"confidence": s.confidence, "interval": s.start_interval})
                for s in segments
            ],
        )
        for level, segments in timeline.get_segments_by_level().items()
    ]


def _get_current_timeline(entry: CaseEntry, edits: SavedEdits) -> Timeline:
    return next(
        (timeline for timeline in (edits.draft, edits.reviewed) if timeline is not None),
        entry.build_initial_timeline(),
    )


def _get_state(entry: CaseEntry, edits: SavedEdits) -> str:
    if edits.reviewed is not None:
        return "reviewed" if edits.draft is None else "edited"
    if edits.draft is not None:
        return "draft"
    return "labelled" if entry.labels else "predicted" if entry.prediction else "unlabelled"


def serialize_save_state(workspace: Workspace, entry: CaseEntry, edits: SavedEdits) -> Json:
    return {
        "state": _get_state(entry, edits),
        "version": edits.version,
        "reviewed": _serialize_levels(edits.reviewed),
        "vocabulary": workspace.vocabulary.serialize(),
    }


def _serialize_summary(entry: CaseEntry, edits: SavedEdits) -> Json:
    timelines = (
        _get_current_timeline(entry, edits),
        entry.labels,
        entry.prediction.timeline if entry.prediction else None,
    )
    return {
        "name": entry.name,
        "state": _get_state(entry, edits),
        "heldOut": entry.held_out,
        "doubt": entry.prediction.doubt if entry.prediction else None,
        "duration": max(timeline.end for timeline in timelines if timeline is not None),
        "levels": _serialize_levels(timelines[0]),
        "comments": [comment._asdict() for comment in edits.comments],
    }


def _serialize_row(workspace: Workspace, entry: CaseEntry) -> Json:
    """Return a row of the case list, which shows only the coarsest level."""
    try:
        row = _serialize_summary(entry, workspace.read_edits(entry))
    except (PhaselineError, OSError) as error:
        return _serialize_summary(entry, SavedEdits(None, None, [], "")) | {
            "state": "damaged",
            "error": describe_error(error),
        }
    label_counts = {
        level: len({segment["label"] for segment in segments}) for level, segments in row["levels"]
    }
    coarsest = min(
        (level for level in label_counts if level != "status"),
        key=lambda level: (label_counts[level] < 2, label_counts[level]),
        default="",
    )
    return row | {"levels": [pair for pair in row["levels"] if pair[0] in (coarsest, "status")]}


def serialize_case_list(workspace: Workspace) -> Json:
    """List unreviewed cases first, in descending order of expected error rate."""
    rows = [_serialize_row(workspace, entry) for entry in workspace.entries.values()]
    rows.sort(key=lambda row: (row["state"] == "reviewed", row["doubt"] is None, -(row["doubt"] or 0)))
    return {
        "directoryName": workspace.data_directory.absolute().name,
        "warnings": [*filter(None, [workspace.read_only_reason]), *workspace.warnings],
        "cases": rows,
        "vocabulary": workspace.vocabulary.serialize(),
    }


def serialize_case(workspace: Workspace, entry: CaseEntry) -> Json:
    edits, prediction = workspace.read_edits(entry), entry.prediction
    return {
        **_serialize_summary(entry, edits),
        **serialize_save_state(workspace, entry, edits),
        "source": entry.source.kind if entry.source else None,
        "labels": _serialize_levels(entry.labels),
        "prediction": _serialize_levels(prediction.timeline if prediction else None),
        "predictionAsLabels": _serialize_levels(
            merge_as_labels(entry.name, [prediction.timeline]) if prediction else None
        ),
        "uncertainPoints": [point._asdict() for point in prediction.find_uncertain_points()]
        if prediction
        else [],
        "unsure": list(prediction.timeline.unsure.items()) if prediction else [],
        "confidenceThreshold": LOW_CONFIDENCE,
        "statusDescriptions": STATUS_MEANINGS,
        "readOnlyReason": workspace.read_only_reason,
        "masked": _serialize_levels(edits.masked) or [],
        "commentsError": edits.comments_error,
        "datasetId": compute_digest(str(workspace.data_directory.resolve())),
    }

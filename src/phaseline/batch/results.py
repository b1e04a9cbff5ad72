"""A case's two result files. They record what they were made from, so a rerun can skip the case."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from phaseline.core.errors import PhaselineError
from phaseline.formats import format_timeline_csv
from phaseline.formats.prediction import PredictionRecord, SegmentRecord, parse_prediction
from phaseline.inference.bundle import Bundle
from phaseline.inference.model import Prediction
from phaseline.storage.destination import Destination
from phaseline.storage.identity import SourceIdentity


def reject_model_directory(out: Destination) -> None:
    """A model directory is shared with others, so it must hold no results."""
    if isinstance(out.location, Path) and any(out.location.glob("temporal-*.safetensors")):
        raise PhaselineError(
            f"{out.location}: is a model directory, which must hold no patient data; choose another"
        )


def write_results(
    out: Destination,
    prediction: Prediction,
    bundle: Bundle,
    inputs: str | None = None,
    identity: SourceIdentity | None = None,
    precondition: Callable[[], None] | None = None,
) -> None:
    """Replace the case's CSV and JSON files together. `precondition` is as for `replace_outputs`."""
    timeline = prediction.timeline
    record = PredictionRecord(
        case=timeline.case,
        duration=timeline.end if timeline.duration is None else timeline.duration,
        recipe=bundle.recipe,
        inputs=inputs,
        excerpt=prediction.excerpt,
        doubt=round(prediction.doubt, 4),
        in_training=timeline.in_training,
        levels={
            level: [SegmentRecord.model_validate(segment, from_attributes=True) for segment in segments]
            for level, segments in timeline.get_segments_by_level().items()
        },
        unsure={level: list(spans) for level, spans in timeline.unsure.items()},
        procedure=bundle.procedure.model_dump(mode="json", exclude_defaults=True),
        identity=identity,
    )
    files = {
        f"{timeline.case}.csv": format_timeline_csv([timeline]),
        f"{timeline.case}.json": record.to_json(),
    }
    out.write_files(files, precondition)


class StoredResults(NamedTuple):
    """What an output directory holds for one case. `live` writes only the CSV file."""

    case: str
    csv_content: bytes | None
    record: PredictionRecord | None

    def get_finished_prediction(self, inputs: str | None) -> Prediction | None:
        """Return the stored prediction if it was made from `inputs` and both files agree."""
        if not (inputs and self.record and self.record.inputs == inputs):
            return None
        timeline = self.record.to_timeline()
        is_consistent = format_timeline_csv([timeline]).encode() == self.csv_content
        return Prediction(timeline, self.record.excerpt) if is_consistent else None


def read_results(out: Destination, case: str) -> StoredResults:
    """Return the stored results of `case`. Raise `PhaselineError` if they may not be replaced."""
    csv_content, json_content = (
        out.read_previous_output(f"{case}.csv"),
        out.read_previous_output(f"{case}.json"),
    )
    return StoredResults(
        case, csv_content, parse_prediction(json_content or b"", out.location / f"{case}.json")
    )

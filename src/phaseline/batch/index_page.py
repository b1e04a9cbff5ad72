"""The page of an output directory, which shows the cases and failures of all runs into it."""

import heapq
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from phaseline.batch.manifest import MANIFEST_NAME, ManifestEntry, list_failures
from phaseline.batch.sources import MAX_CONCURRENT_REQUESTS
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.procedure import Procedure, infer_procedure
from phaseline.formats.prediction import parse_prediction
from phaseline.inference.model import Prediction
from phaseline.rendering.prediction import render_prediction_page
from phaseline.rendering.procedures import widen_procedure
from phaseline.storage.destination import Destination

INDEX_PAGE = "index.html"
MAX_SHOWN_CASES = 2000  # Browsers become slow with many more.


def get_review_order(prediction: Prediction) -> tuple[float, str]:
    return -prediction.doubt, prediction.timeline.case


def render_index_page(
    out: Destination,
    entries: Mapping[str, ManifestEntry],
    known_predictions: Mapping[str, Prediction],
    procedure: Procedure,
) -> str | None:
    """Return the page, or None if no case has results. Other runs' predictions are read from `out`."""
    failures = list_failures(entries.values())

    def read_case(case: str) -> Prediction | None:
        try:
            record = parse_prediction(out.read(f"{case}.json") or b"", f"{case}.json")
            return Prediction(record.to_timeline(), record.excerpt) if record else None
        except (PhaselineError, OSError) as error:
            failures.setdefault(case, describe_error(error))
            return None

    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS if out.is_remote else 1) as pool:
        other_cases = (case for case in entries if case not in known_predictions and Path(case).name == case)
        stored = pool.map(read_case, other_cases)
        predictions = [*known_predictions.values(), *filter(None, stored)]
    if not predictions:
        return None
    shown = heapq.nsmallest(MAX_SHOWN_CASES, predictions, key=get_review_order)
    timelines = [prediction.timeline for prediction in shown]
    # Other runs may have used a model with other labels.
    if other_timelines := [t for t in timelines if t.case not in known_predictions and any(t.values())]:
        procedure = widen_procedure(procedure, infer_procedure(other_timelines))
    notice = (
        f"These {len(shown):,} of {len(predictions):,} cases most need review. {MANIFEST_NAME} lists all."
    )
    return render_prediction_page(
        timelines,
        procedure,
        title="Predicted timelines",
        failures=failures,
        notice=notice if len(shown) < len(predictions) else None,
        doubts={prediction.timeline.case: prediction.doubt for prediction in shown},
        excerpts={prediction.timeline.case for prediction in shown if prediction.excerpt},
    )

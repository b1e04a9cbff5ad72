"""Predicts many cases into a directory. A failed case does not stop the others; finished ones are skipped.

Only this process writes, so however often a worker has to repeat a case, it is written once.
"""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from phaseline.batch.index_page import INDEX_PAGE, get_review_order, render_index_page
from phaseline.batch.manifest import MANIFEST_NAME, Manifest, format_manifest, read_manifest
from phaseline.batch.provenance import (
    RecordingConflictError,
    is_truncated,
    match_recording,
    match_timeline,
)
from phaseline.batch.results import StoredResults, read_results, reject_model_directory, write_results
from phaseline.batch.sources import MAX_CONCURRENT_REQUESTS, BatchCase, locate_cases, locate_data
from phaseline.batch.task import PredictionTask
from phaseline.core.arguments import list_paths, require_path, require_type
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.executor import IN_PROCESS_EXECUTOR, Executor, Failure
from phaseline.core.progress import log_message, track_progress
from phaseline.features.in_memory import TableData, is_table_data
from phaseline.formats.names import fold_name
from phaseline.inference.bundle import get_model_digest
from phaseline.inference.model import Model, Prediction, load
from phaseline.storage.destination import Destination
from phaseline.storage.outputs import WRITER_THREAD_COUNT
from phaseline.storage.urls import PathOrUrl, is_same_location, open_input_directory

__all__ = ["INDEX_PAGE", "Batch", "predict"]

_SAVE_INTERVAL = 30.0  # Seconds between versions of the manifest.


class Batch(NamedTuple):
    """The result of `predict`.

    Attributes:
        predictions: Each case's `timeline`, `excerpt` and `doubt`, by descending `doubt`.
        failures: The error message, by case.
        skipped: The cases among `predictions` that an earlier run finished.
        page: The path or URL of the index page.
    """

    predictions: list[Prediction]
    failures: dict[str, str]
    skipped: list[str]
    page: str


class _BatchRun:
    def __init__(self, model: Model, out: Destination, whole: bool | None, overwrite: bool) -> None:
        self._model, self._out, self._whole, self._overwrite = model, out, whole, overwrite
        self._model_digest = get_model_digest(model.bundle)
        self._entries = {fold_name(case): entry for case, entry in read_manifest(out).items()}
        self._unverified_cases: set[str] = set()  # Their stored results may be another recording's.
        self.manifest = Manifest(out, self._model_digest)
        self.batch = Batch([], {}, [], str(out.location / INDEX_PAGE))

    def _record_result(self, case: BatchCase, result: Prediction | Exception) -> None:
        name = case.source.case
        if isinstance(result, Prediction):
            self.batch.predictions.append(result)
            self.manifest.set_status(name, str(case), "done")
            return
        self.batch.failures[name] = reason = describe_error(result)
        is_refused = isinstance(result, RecordingConflictError) or name in self._unverified_cases
        self.manifest.set_status(name, str(case), "failed", reason, is_refused)
        log_message(f"error: {reason}", always=True)

    def _require_same_recording(
        self, case: BatchCase, stored: StoredResults, prediction: Prediction | None = None
    ) -> None:
        """Refuse to replace another recording's results. Without evidence, `prediction` decides later."""
        if stored.csv_content is None or self._overwrite:
            return
        entry = self._entries.get(fold_name(stored.case))
        is_match = match_recording(self._out, stored, case, entry, self._model_digest)
        if is_match is None and prediction is None:
            self._unverified_cases.add(stored.case)
        elif not is_match:
            has_same_path = entry is not None and entry.source == str(case)
            if is_match is None and prediction and match_timeline(stored, prediction.timeline, has_same_path):
                return
            origin = f" ({entry.source})" if entry and entry.status == "done" and not has_same_path else ""
            raise RecordingConflictError(
                f"{case}: {self._out.location / f'{stored.case}.csv'} "
                f"{'may be' if is_match is None else 'is'} "
                f"the timeline of another recording{origin}, so it is kept; rename the source, choose "
                "another --out, or replace the timeline with --overwrite"
            )

    def _find_finished(self, case: BatchCase) -> Prediction | Exception | None:
        if PurePath(name := case.source.case).name != name:  # cases.csv may give any name.
            return PhaselineError(
                f"{case}: its case {name!r} cannot be a file's name; rename it in cases.csv"
            )
        if case.error:
            return PhaselineError(case.error)
        try:
            stored = read_results(self._out, name)
            finished = stored.get_finished_prediction(
                case.compute_input_digest(self._model_digest, self._whole)
            )
            if not (finished and stored.record and stored.record.identity):
                self._require_same_recording(case, stored)
                finished = None if finished and is_truncated(finished.timeline, case) else finished
            # Names that differ only in letter case are one case to every reader of the directory.
            entry = self._entries.get(fold_name(name))
            is_respelled = entry and entry.case != name and stored.csv_content is None
            if entry and is_respelled and self._out.read(f"{entry.case}.csv") is not None:
                return RecordingConflictError(
                    f"{case}: has the same case name as {entry.case} in {self._out.location}; rename the "
                    "source, or choose another --out"
                )
        except (PhaselineError, OSError) as error:
            return error
        return finished

    def list_unfinished(self, cases: Sequence[BatchCase]) -> list[BatchCase]:
        pending_cases = []
        with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            for case, result in zip(cases, pool.map(self._find_finished, cases), strict=True):
                if result is not None:
                    self._record_result(case, result)
                    continue
                pending_cases.append(case)
                if case.source.case not in self._unverified_cases:  # Else its entry is the only evidence.
                    self.manifest.set_status(case.source.case, str(case), "waiting")
        self.batch.skipped.extend(prediction.timeline.case for prediction in self.batch.predictions)
        if self.batch.skipped:
            log_message(f"Skipping {len(self.batch.skipped)} of {len(cases)}, which an earlier run finished")
        return pending_cases

    def _store_result(
        self, case: BatchCase, result: Prediction | Failure, changed_cases: list[BatchCase]
    ) -> None:
        def check_stored_results(prediction: Prediction) -> None:  # Another run may have written since.
            self._require_same_recording(case, read_results(self._out, case.source.case), prediction)

        try:
            identity = None if isinstance(result, Failure) else case.compute_identity()
            if (current := case.refresh_version()).version != case.version:
                changed_cases.append(current)
                return
            if isinstance(result, Failure):
                raise PhaselineError(result.reason)
            inputs = case.compute_input_digest(self._model_digest, self._whole)
            precondition = partial(check_stored_results, result)
            write_results(self._out, result, self._model.bundle, inputs, identity, precondition)
        except (PhaselineError, OSError) as error:
            self._record_result(case, error)
        else:
            self._record_result(case, result)

    def _predict_once(self, cases: Sequence[BatchCase], executor: Executor) -> list[BatchCase]:
        """Return the cases whose files changed meanwhile; their results are discarded.

        Results are written in the background, so the next case does not wait for fsync.
        """
        saved_at, writes, changed_cases = time.monotonic(), deque[Future[None]](), list[BatchCase]()
        with (
            track_progress("Predicting", len(cases)) as advance,
            ThreadPoolExecutor(WRITER_THREAD_COUNT) as pool,
        ):
            for index, result in executor.map(PredictionTask(self._model, self._whole), cases):
                writes.append(pool.submit(self._store_result, cases[index], result, changed_cases))
                if len(writes) > WRITER_THREAD_COUNT:
                    writes.popleft().result()
                advance(1)
                if time.monotonic() - saved_at > _SAVE_INTERVAL:
                    self.manifest.save()
                    saved_at = time.monotonic()
        for write in writes:
            write.result()
        return changed_cases

    def predict(self, cases: Sequence[BatchCase], executor: Executor) -> None:
        """A case that changed is read once more, since a copy may have finished."""
        for _ in range(2):
            cases = self._predict_once(cases, executor) if cases else []
        for case in cases:
            self._record_result(
                case, PhaselineError(f"{case}: changed while it was read; run again once it is complete")
            )

    def write_index(self) -> None:
        """Replace the page and the manifest together."""
        self.batch.predictions.sort(key=get_review_order)
        predictions = {prediction.timeline.case: prediction for prediction in self.batch.predictions}
        with self._out.acquire_lock():
            entries = self.manifest.merge_updates()
            page = render_index_page(self._out, entries, predictions, self._model.procedure)
            self._out.write_files(
                {MANIFEST_NAME: format_manifest(entries.values())} | ({INDEX_PAGE: page} if page else {})
            )


def predict(
    model: Model | PathOrUrl,
    sources: PathOrUrl | Iterable[PathOrUrl] | Mapping[str, TableData],
    out: PathOrUrl,
    *,
    fps: float | None = None,
    whole: bool | None = None,
    overwrite: bool = False,
    executor: Executor = IN_PROCESS_EXECUTOR,
) -> Batch:
    """Write each case's timeline, a page and a manifest. Any path may be a URL.

    Args:
        model: A loaded model, or its directory.
        sources: Recordings, tables, or directories of them; or DataFrames or arrays by case name, each as
            for `Model.predict`.
        out: The output directory. Its page and manifest also list the cases of earlier runs.
        fps: As for `Model.predict`.
        whole: As for `Model.predict`.
        overwrite: Replace the results of a different recording with the same case name. Otherwise such a
            source fails. Edited results are never replaced.
        executor: A `RayCluster` distributes the cases.

    Returns:
        The predictions and failures of `sources`. One failed case does not stop the others.

    Raises:
        PhaselineError: An argument, the model or `out` is unusable, or two sources have one case name.
    """
    require_path("model", model, Model)
    require_path("out", out)
    require_type("whole", whole, (bool, type(None)), "True, False or None")
    if is_table_data(sources):
        raise PhaselineError(f"sources must be a path or {{case: data}}; got {type(sources).__name__} alone")
    source_paths = [] if isinstance(sources, Mapping) else list_paths("sources", sources)
    destination = Destination(out)
    if not isinstance(model, Model) and is_same_location(model, out):
        raise PhaselineError(
            f"{out}: is the model's directory, which must hold nothing of a patient; choose another"
        )
    reject_model_directory(destination)
    with ExitStack() as stack:
        loaded_model = (
            model if isinstance(model, Model) else load(stack.enter_context(open_input_directory(model)))
        )
        cases = locate_data(sources, fps) if isinstance(sources, Mapping) else locate_cases(source_paths, fps)
        destination.read_previous_output(INDEX_PAGE)
        run = _BatchRun(loaded_model, destination, whole, overwrite)
        try:
            if pending_cases := run.list_unfinished(cases):
                run.manifest.save()  # Also shows, before long work, that `out` is writable.
            run.predict(pending_cases, executor)
        except BaseException:
            run.manifest.save()
            raise
    run.write_index()
    return run.batch

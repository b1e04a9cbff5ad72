"""Scores predictions from files or memory, after checking that the names of both sides match."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from phaseline.core.arguments import require_path, require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import ProcedureLike, infer_procedure, resolve_procedure
from phaseline.core.progress import log_message
from phaseline.core.timeline import Timeline
from phaseline.dataset.cases import format_names
from phaseline.dataset.correction_identity import require_matching_reviews
from phaseline.dataset.labels import LabelReader
from phaseline.formats import LabelOptions, find_names
from phaseline.formats.in_memory import CaseLabels, InMemoryReader, pair_timelines
from phaseline.formats.options import MAX_FPS
from phaseline.formats.prediction import read_prediction
from phaseline.metrics import Convention, Evaluation, score_timelines

Timelines = str | PathLike[str] | Timeline | Mapping[Any, Any] | Iterable[Any]


def _read_files(path: Path, reader: LabelReader) -> dict[str, Timeline]:
    """Read timelines, with the `in_training` flag that `predict` wrote beside each."""
    labels = reader.read(path)
    records = {file: read_prediction(file) for file in set(labels.files.values())}
    for case, file in labels.files.items():
        if (record := records[file]) and case in labels.timelines:
            labels.timelines[case].in_training = record.in_training
    return labels.timelines


def _read_side(value: Timelines, reader: InMemoryReader, options: LabelOptions) -> tuple[str, CaseLabels]:
    """Return one side's name for messages, and its labels by case. `options` apply to files."""
    name, cases = reader.name, dict[str, Any]()
    if isinstance(value, str | PathLike):
        require_path(name, value)
        file_reader = LabelReader(options, lengths=reader.durations or {}, procedure=reader.procedure)
        name, cases = str(value), _read_files(Path(value), file_reader)
    else:
        for case, labels in reader.iterate_cases(value):
            if cases.setdefault(case, labels) is not labels:
                raise PhaselineError(f"{name}: holds the case {case or 'without a name'} twice")
    if not cases:
        raise PhaselineError(f"{name}: holds no timeline")
    return name, cases


def _get_durations(cases: CaseLabels) -> dict[str, float]:
    durations = {
        case: labels.duration
        if isinstance(labels, Timeline)
        else labels.edges is not None and labels.edges[-1]
        for case, labels in cases.items()
    }
    return {case: float(duration) for case, duration in durations.items() if duration}


def _require_match(
    kind: str, predicted_names: Iterable[str], true_names: Iterable[str], side_names: tuple[str, str]
) -> None:
    """Raise `PhaselineError` if no name is shared, or if a name has two spellings."""
    source, reference = side_names
    predicted, expected = list(dict.fromkeys(predicted_names)), list(true_names)
    for name, index in zip(predicted, find_names(predicted, expected), strict=True):
        if index is not None and (other := expected[index]) != name:
            raise PhaselineError(
                f"{source}: the {kind} {name!r} is spelt {other!r} in {reference}; make the two the same"
            )
    if predicted and set(predicted).isdisjoint(expected):
        raise PhaselineError(
            f"{source}: no {kind} matches; it has {format_names(predicted)}, "
            f"but {reference} has {format_names(expected)}"
        )


def _has_confidence(timelines: Mapping[str, Timeline]) -> bool:
    return any(s.confidence is not None for t in timelines.values() for level in t.values() for s in level)


def evaluate(
    predicted: Timelines,
    truth: Timelines,
    *,
    procedure: ProcedureLike = None,
    convention: Convention = "truth",
    tolerance: float = 0.0,
    options: LabelOptions = LabelOptions(),
    fps: float | None = None,
) -> Evaluation:
    """Score predictions against the truth, on the cases and levels that both have.

    Either side may be in memory: a `Timeline`; a DataFrame with the timeline CSV's columns or any other
    label sheet layout; an array, list or Series of one label per time step, where None and NaN are gaps;
    a mapping from case name to any of these; or a list of timelines or DataFrames. An array takes its case
    name and its level from the other side.

    Args:
        predicted: A timeline file, a directory of them, or labels in memory.
        truth: A label file, a data directory, or labels in memory.
        procedure: A procedure, its name or its file. By default the truth directory's, or inferred.
        convention: Which labels enter a macro average: "truth", "defined", "present" or "all".
        tolerance: Seconds on each side of a true boundary in which either label is accepted.
        options: How to read label files and DataFrames.
        fps: Time steps per second of labels in memory. The default is `options.fps`, or else 1. A Series
            with a float or timedelta index has its start times there.

    Returns:
        The scores. They name the cases that the model was trained on, and the cases, levels and labels
        that only one side has.

    Raises:
        PhaselineError: An input is invalid, or the two sides have no case, level or label in common.
    """
    require_type("options", options, LabelOptions, "a LabelOptions")
    require_type("fps", fps, (Real, type(None)), "a number")
    if fps is not None and not 0 < fps <= MAX_FPS:
        raise PhaselineError(f"fps must be above 0 and at most {MAX_FPS}; got {fps:g}")
    declared = resolve_procedure(procedure, *([Path(truth)] if isinstance(truth, str | PathLike) else []))
    reader = InMemoryReader(
        "the prediction", replace(options, fps=options.fps or fps), declared, fps or options.fps
    )
    predicted_name, predicted_cases = _read_side(predicted, reader, options)
    reader = replace(reader, name="the truth", durations=_get_durations(predicted_cases))
    truth_name, true_cases = _read_side(truth, reader, options)
    if isinstance(truth, str | PathLike) and isinstance(predicted, str | PathLike):
        require_matching_reviews(Path(truth), [Path(predicted)])
    predictions, truths = pair_timelines(predicted_cases, true_cases, declared)
    side_names = predicted_name, truth_name
    label_sources = (predicted_name, "the procedure") if declared else side_names
    procedure = declared or infer_procedure(truths.values())

    _require_match("case", predictions, truths, side_names)
    paired = [timeline for case, timeline in predictions.items() if case in truths]
    levels = [level.name for level in procedure.levels]
    _require_match("level", (name for timeline in paired for name in timeline), levels, label_sources)
    for level in procedure.levels:
        predicted_labels = (label for timeline in paired for label in timeline.durations(level.name))
        _require_match(f"{level.name} label", predicted_labels, level.labels, label_sources)

    if _has_confidence(truths) and not _has_confidence(predictions):
        log_message(
            f"warning: {truth_name} holds predictions, yet is taken as the truth; the prediction goes first"
        )

    evaluation = score_timelines(predictions, truths, procedure, convention, tolerance)
    if not evaluation.levels:
        raise PhaselineError(f"{truth_name}: has no labelled time in the predicted cases and levels")
    if cases := evaluation.training_cases:
        log_message(
            f"warning: the model was trained on {format_names(cases)}, so its scores there are too high"
        )
    for name, scores in evaluation.levels.items():
        if labels := scores.find_unmatched_labels()["predicted"]:
            log_message(
                f"warning: the scored truth has no {name} named {format_names(labels)}, which is predicted"
            )
    return evaluation

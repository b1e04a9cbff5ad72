"""Renders the predictions' page, with each case's ribbons and durations."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from phaseline.core.procedure import Level, Procedure
from phaseline.core.timeline import STATUS, Segment, Timeline
from phaseline.metrics import score_timelines
from phaseline.rendering.pages import render_template
from phaseline.rendering.palette import build_swatches
from phaseline.rendering.ribbons import compute_mean_confidence


class _DurationRow(NamedTuple):
    label: str
    start: float | None
    segment_count: int
    seconds: float
    confidence: float | None
    true_seconds: float | None


class _CaseView(NamedTuple):
    timeline: Timeline
    truth: Timeline | None
    length: float
    confidence: float | None
    accuracy: dict[str, float]  # By level.
    status: dict[str, float]
    durations: dict[str, list[_DurationRow]]  # By level.


def _list_durations(timeline: Timeline, truth: Timeline | None, level: Level) -> list[_DurationRow]:
    """Return a row per label in order of appearance, followed by the labels that only `truth` has."""
    true_durations = truth.durations(level.name) if truth else {}
    segments: dict[str, list[Segment]] = defaultdict(list)
    for segment in timeline.get(level.name, ()):
        segments[segment.label].append(segment)
    return [
        _DurationRow(
            label,
            label_segments[0].start if (label_segments := segments[label]) else None,
            len(label_segments),
            sum(segment.duration for segment in label_segments),
            compute_mean_confidence(label_segments),
            true_durations.get(label),
        )
        for label in dict.fromkeys((*segments, *true_durations))
    ]


def render_prediction_page(
    timelines: Sequence[Timeline],
    procedure: Procedure,
    *,
    title: str,
    truth: Mapping[str, Timeline] | None = None,
    failures: Mapping[str, str] | None = None,
    notice: str | None = None,
    doubts: Mapping[str, float] | None = None,
    excerpts: Collection[str] = (),
) -> str:
    """Render one self-contained HTML page.

    `failures` gives the cause for each case that has no timeline, and `notice` is shown above all else.
    `doubts` is by case, and implies that `timelines` is sorted by it. `excerpts` holds case names.
    """
    truths = {t.case: truth[t.case] for t in timelines if truth and t.case in truth}
    scores = score_timelines({timeline.case: timeline for timeline in timelines}, truths, procedure).levels
    accuracy = {name: level.values("accuracy") for name, level in scores.items()}
    cases = []
    for timeline in timelines:
        true_timeline = truths.get(case := timeline.case)
        cases.append(
            _CaseView(
                timeline,
                true_timeline,
                max(timeline.end, true_timeline.end if true_timeline else 0.0) or 1.0,
                compute_mean_confidence(s for row in timeline.values() for s in row),
                {name: by_case[case] for name, by_case in accuracy.items() if case in by_case},
                timeline.durations(STATUS),
                {level.name: _list_durations(timeline, true_timeline, level) for level in procedure.levels},
            )
        )
    return render_template(
        "prediction.html",
        title=title,
        notice=notice,
        doubts=doubts or {},
        excerpts=excerpts,
        failures=failures or {},
        procedure=procedure,
        cases=cases,
        swatches=build_swatches(procedure, [*timelines, *truths.values()]),
        statuses={status for case in cases for status in case.status},
        seconds=sum(timeline.end for timeline in timelines),
        confidence=compute_mean_confidence(
            s for timeline in timelines for row in timeline.values() for s in row
        ),
        accuracy={name: level.summary()["accuracy"] for name, level in scores.items()},
    )

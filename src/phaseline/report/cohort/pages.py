"""Renders the cohort's page and the case pages. A case page receives only aggregates of other cases."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from phaseline.core.timeline import STATUS, Timeline
from phaseline.rendering.pages import render_template
from phaseline.rendering.ribbons import compute_mean_confidence
from phaseline.report.cohort.analysis import Cohort
from phaseline.report.cohort.groups import ORIGIN_COLUMN, find_group_differences
from phaseline.report.cohort.level_stats import LevelStats
from phaseline.report.cohort.operations import Operation
from phaseline.report.cohort.trend import compute_date_ticks

_MIN_TRANSITION_FRACTION = 0.05  # Rarer transitions appear only in the CSV file.


class _Arc(NamedTuple):
    """A transition, between two rows of the graph."""

    first: int
    second: int
    case_count: int


def _build_transition_graph(level_stats: LevelStats) -> tuple[list[str], list[_Arc]]:
    labels = level_stats.label_order
    rows = {label: row for row, label in enumerate(labels)}
    transitions = reversed(level_stats.transitions.most_common())  # The commonest is drawn last, on top.
    min_count = _MIN_TRANSITION_FRACTION * len(level_stats.sequences)
    return labels, [
        _Arc(rows[first], rows[second], n) for (first, second), n in transitions if n >= min_count
    ]


def _align_to_first_label(operation: Operation) -> Timeline:
    """Crop the timeline to `operation.span`, and shift it to start at zero."""
    start, end = operation.span if operation.span[1] else (0.0, operation.timeline.end)
    rows = {
        level: [
            replace(s, start=max(s.start, start) - start, end=min(s.end, end) - start)
            for s in segments
            if s.end > start and s.start < end
        ]
        for level, segments in operation.timeline.get_segments_by_level().items()
    }
    return Timeline(operation.name, rows)


def _shorten_names(names: Sequence[str], case: str) -> dict[str, str]:
    """Strip the prefix `case` from annotation names if all of them have it."""
    has_prefix = all(name.startswith(case) for name in names)
    return {name: (has_prefix and name[len(case) :].strip("-_. ")) or name for name in names}


def _encode_durations(operation: Operation, indices: Mapping[tuple[str, str], int]) -> str:
    """Return JSON that maps a label's index to its seconds in `operation`, negated if partial."""
    durations = {
        indices[level, label]: round(-totals.seconds if totals.is_partial else totals.seconds, 2)
        for level, sequence in operation.sequences.items()
        for label, totals in sequence.label_totals.items()
    }
    return json.dumps(durations, separators=(",", ":"))


def render_cohort_page(
    cohort: Cohort, title: str, links: Mapping[str, str], notices: Sequence[str], tables: Sequence[str]
) -> str:
    """Render the index. `links` holds each case page's URL, and `tables` the CSV file names."""
    sort_labels = [(level, label) for level, s in cohort.level_stats.items() for label in s.present_labels]
    sort_indices = {key: index for index, key in enumerate(sort_labels)}
    aligned = {operation.name: _align_to_first_label(operation) for operation in cohort.operations}
    return render_template(
        "cohort.html",
        title=title,
        cohort=cohort,
        links=links,
        notices=notices,
        swatches=cohort.swatches,
        aligned=aligned,
        max_seconds=max(timeline.end for timeline in aligned.values()) or 1.0,
        statuses={segment.label for timeline in aligned.values() for segment in timeline.status},
        graphs={level: _build_transition_graph(cohort.level_stats[level]) for level in cohort.levels},
        min_transition_fraction=_MIN_TRANSITION_FRACTION,
        find_group_differences=find_group_differences,
        compute_date_ticks=compute_date_ticks,
        tables=tables,
        origin_column=ORIGIN_COLUMN,
        sort_labels=sort_labels,
        sort_values={op.name: _encode_durations(op, sort_indices) for op in cohort.operations},
        shorten_names=_shorten_names,
    )


def render_case_page(cohort: Cohort, operation: Operation) -> str:
    timeline = operation.timeline
    ends = [version.timeline.end for version in operation.versions.values()]
    level_stats = [cohort.level_stats[level] for level in cohort.levels if level in operation.sequences]
    summaries = [
        (label, stats.label_stats[label].summary)
        for stats in level_stats
        for label in operation.sequences[stats.level.name].label_totals
    ]
    return render_template(
        "case.html",
        unassessed_labels=[label for label, s in summaries if not (s and s.can_detect_outliers)],
        label_count=len(summaries),
        peer_count=max((len(stats.sequences) for stats in level_stats), default=0),
        title=operation.name,
        case=operation,
        procedure=cohort.procedure,
        idle=cohort.idle,
        length=max(ends) or 1.0,
        status=timeline.durations(STATUS),
        confidence=compute_mean_confidence(segment for segments in timeline.values() for segment in segments),
        rows=cohort.rows[operation.name],
        agreements=cohort.agreements.get(operation.name, {}),
        names=_shorten_names([*operation.versions], operation.name),
        level_stats=cohort.level_stats,
        operating_summary=cohort.operating_summary,
        origins=cohort.origins,
        swatches=cohort.swatches,
    )

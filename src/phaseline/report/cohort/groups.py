"""Groups a cohort by a column of cases.csv, and finds the differences between the groups."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from phaseline.core.progress import format_duration
from phaseline.formats.names import fold_name
from phaseline.report.allowlist import WITHHELD
from phaseline.report.cohort.level_stats import (
    DurationSummary,
    LabelStats,
    LevelStats,
    compute_label_stats,
    summarize_operating_time,
)
from phaseline.report.cohort.operations import Operation
from phaseline.video import natural_key

NOT_GIVEN = "(not given)"
ORIGIN_COLUMN = "timeline origin"
MAX_GROUPS = 12

_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
# A difference is reported if the groups are large enough and differ enough in prevalence or median duration.
_MIN_CASE_COUNT, _MIN_PREVALENCE_GAP, _MIN_MEDIAN_RATIO, _MAX_DIFFERENCES = 5, 0.3, 1.5, 6
_MIN_OPERATING_TIME_RATIO = 1.2  # A sum of durations varies less than its parts.


class CaseGroup(NamedTuple):
    name: str
    operations: list[Operation]
    operating_summary: DurationSummary | None
    label_stats: dict[str, dict[str, LabelStats]]  # By level, then label.


class Difference(NamedTuple):
    label: str | None  # None for the operating time.
    descriptions: list[str]  # Of the two groups that differ most.


def _assign_group_names(cells: list[str]) -> dict[str, str]:
    """Return the group name by cell, in group order. Many distinct numbers are binned into quartiles."""
    spellings = {fold_name(cell): cell for cell, _ in reversed(Counter(cells).most_common())}
    if len(spellings) <= MAX_GROUPS or not all(map(_NUMBER.fullmatch, cells)):
        return {cell: spellings[fold_name(cell)] for cell in sorted(cells, key=natural_key)}
    numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
    bins = np.searchsorted(np.percentile(numbers, [25, 50, 75]), numbers)
    names = {q: f"{numbers[bins == q].min():g} to {numbers[bins == q].max():g}" for q in set(bins)}
    return {cells[index]: names[bins[index]] for index in np.argsort(numbers)}


def group_operations(
    operations: Sequence[Operation], cells: Mapping[str, str], level_stats: Mapping[str, LevelStats]
) -> list[CaseGroup]:
    """Group `operations` by `cells`, which holds one column's value by case."""
    names = _assign_group_names([cell for cell in cells.values() if cell not in ("", WITHHELD)])
    names |= {WITHHELD: WITHHELD, "": NOT_GIVEN}
    members: dict[str, list[Operation]] = {name: [] for name in names.values()}
    for operation in operations:
        members[names[cells.get(operation.name, "")]].append(operation)
    labels = {level: stats.present_labels for level, stats in level_stats.items()}
    return [
        CaseGroup(
            name,
            group_members,
            summarize_operating_time(group_members),
            {n: compute_label_stats(group_members, n, labels[n]) for n in level_stats},
        )
        for name, group_members in members.items()
        if group_members
    ]


def _iterate_contrasts(
    label_stats: Mapping[str, LabelStats], min_ratio: float = _MIN_MEDIAN_RATIO
) -> Iterator[tuple[float, list[str]]]:
    """Yield (effect size, descriptions). A difference in prevalence outranks any in duration."""
    prevalences = sorted(
        (stats.present_count / stats.case_count, name, stats)
        for name, stats in label_stats.items()
        if stats.case_count >= _MIN_CASE_COUNT
    )
    if prevalences and (gap := prevalences[-1][0] - prevalences[0][0]) >= _MIN_PREVALENCE_GAP:
        pair = prevalences[0], prevalences[-1]
        yield 1 + gap, [f"{name}: in {s.present_count} of {s.case_count} cases" for _, name, s in pair]
    summaries = {name: stats.summary for name, stats in label_stats.items() if stats.summary}
    ranked = sorted((s.median, name, s) for name, s in summaries.items() if s.case_count >= _MIN_CASE_COUNT)
    if ranked:
        low, high, ends = ranked[0][2], ranked[-1][2], (ranked[0], ranked[-1])
        if high.median >= min_ratio * low.median and low.q3 < high.q1:
            yield (
                1 - low.median / high.median,
                [f"{name}: a median of {format_duration(m)}" for m, name, _ in ends],
            )


def find_group_differences(groups: Sequence[CaseGroup], level: str) -> list[Difference]:
    """Return the largest differences in operating time and by label. No significance test is applied."""
    labels = groups[0].label_stats[level]
    groups = [group for group in groups if group.name not in (NOT_GIVEN, WITHHELD)]
    totals = {
        g.name: LabelStats(len(g.operations), len(g.operations), {}, g.operating_summary) for g in groups
    }
    largest = [
        (*max(contrasts), label)
        for label in labels
        if (contrasts := list(_iterate_contrasts({g.name: g.label_stats[level][label] for g in groups})))
    ]
    return [
        *(Difference(None, texts) for _, texts in _iterate_contrasts(totals, _MIN_OPERATING_TIME_RATIO)),
        *(Difference(label, texts) for _, texts, label in sorted(largest, reverse=True)[:_MAX_DIFFERENCES]),
    ]

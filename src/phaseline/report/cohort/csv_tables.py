"""Formats the report's statistics as CSV, with times in seconds."""

from collections.abc import Iterator

from phaseline.core.timeline import STATUS, STATUSES
from phaseline.formats import format_csv
from phaseline.report.cohort.analysis import Cohort
from phaseline.report.cohort.level_stats import DurationSummary

Rows = Iterator[tuple[object, ...]]

_SUMMARY_COLUMNS = ("timed_cases", "min", "q1", "median", "q3", "max")


def _get_summary_cells(summary: DurationSummary | None) -> tuple[object, ...]:
    return summary or (0, *[None] * 5)


def _tabulate_summary(cohort: Cohort) -> Rows:
    idle = [f"idle_{level}" for level in cohort.levels]
    yield (
        *("case", "origin", "excerpt", "operating_time", "partial", *idle, *STATUSES, "date"),
        *("idle_time", "starts_late", "ends_early", *cohort.groups),
    )
    for op in cohort.operations:
        yield (
            *(op.name, op.origin, op.excerpt, op.seconds, op.is_partial),
            *(op.sequences[level].idle if level in op.sequences else None for level in cohort.levels),
            *(op.timeline.durations(STATUS).get(status, 0) for status in STATUSES),
            cohort.format_iso_date(cohort.dates[op.name]) if op.name in cohort.dates else None,
            *(op.idle, op.starts_late, op.ends_early),
            *(names[op.name] for names in cohort.group_names.values()),
        )


def _tabulate_durations(cohort: Cohort) -> Rows:
    yield (
        *("case", "origin", "level", "label", "critical", "presence", "first_at", "seconds", "times"),
        *("partial", "repeated", "out_of_order", "outlier", "cohort_median", "cohort_min", "cohort_max"),
    )
    for op in cohort.operations:
        for level, rows in cohort.rows[op.name].items():
            level_stats = cohort.level_stats[level]
            for row in rows:
                summary = level_stats.label_stats[row.label].summary
                yield (
                    *(op.name, op.origin, level, row.label, row.label in level_stats.critical, row.presence),
                    *(row.totals or [None] * 4),
                    *(row.is_repeated, row.order, row.outlier),
                    *((summary.median, summary.minimum, summary.maximum) if summary else [None] * 3),
                )


def _tabulate_cohort(cohort: Cohort) -> Rows:
    yield ("level", "label", "cases", "present", "unknown", *_SUMMARY_COLUMNS)
    total = (None, "(operating time)", len(cohort.operations), None, None)
    yield (*total, *_get_summary_cells(cohort.operating_summary))
    for level, level_stats in cohort.level_stats.items():
        for label, stats in level_stats.label_stats.items():
            counts = stats.case_count, stats.present_count, level_stats.unknown_counts[label]
            yield (level, label, *counts, *_get_summary_cells(stats.summary))
        if level_stats.idle:
            yield (level, "(idle time)", len(level_stats.sequences), None, None, *level_stats.idle)


def _tabulate_transitions(cohort: Cohort) -> Rows:
    yield ("level", "from", "to", "present", "cases")
    for level in cohort.levels:
        level_stats = cohort.level_stats[level]
        for transition, count in level_stats.transitions.most_common():
            yield (level, *transition, count, len(level_stats.sequences))


def _tabulate_groups(cohort: Cohort) -> Rows:
    yield ("column", "group", "level", "label", "cases", "present", *_SUMMARY_COLUMNS)
    for column, groups in cohort.groups.items():
        for group in groups:
            total = (None, "(operating time)", len(group.operations), None)
            yield (column, group.name, *total, *_get_summary_cells(group.operating_summary))
            for level, label_stats in group.label_stats.items():
                for label, stats in label_stats.items():
                    counts = stats.case_count, stats.present_count
                    yield (column, group.name, level, label, *counts, *_get_summary_cells(stats.summary))


def _tabulate_trend(cohort: Cohort) -> Rows:
    yield ("level", "label", "date", "case", "seconds", "running_median")
    for level, label, points in cohort.trends:
        for day, *values in points:
            yield (level, label or "(operating time)", cohort.format_iso_date(day), *values)


def _tabulate_agreement(cohort: Cohort) -> Rows:
    yield ("case", "level", "first", "second", "shared_seconds", "agreement", "kappa", "all_agree")
    for case, levels in cohort.agreements.items():
        for level, agreement in levels.items():
            yield from ((case, level, *pair, agreement.unanimous_fraction) for pair in agreement.pairs)


def _tabulate_annotations(cohort: Cohort) -> Rows:
    yield ("case", "level", "label", "annotation", "first_at", "last_until", "seconds")
    for case, levels in cohort.agreements.items():
        for level, agreement in levels.items():
            for label, extents in agreement.extents.items():
                yield from ((case, level, label, name, *extent) for name, extent in extents.items())


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return round(value, 3) if isinstance(value, float) else value


def build_csv_tables(cohort: Cohort) -> dict[str, str]:
    """Return CSV text by file name, for the tables that have rows."""
    tables = {
        "summary.csv": [*_tabulate_summary(cohort)],
        "durations.csv": [*_tabulate_durations(cohort)],
        "cohort.csv": [*_tabulate_cohort(cohort)],
        "transitions.csv": [*_tabulate_transitions(cohort)],
        "groups.csv": [*_tabulate_groups(cohort)],
        "trend.csv": [*_tabulate_trend(cohort)],
        "agreement.csv": [*_tabulate_agreement(cohort)],
        "annotations.csv": [*_tabulate_annotations(cohort)],
    }
    return {
        name: format_csv(map(_format_cell, row) for row in rows) for name, rows in tables.items() if rows[1:]
    }

"""Computes a report's statistics once, for both the pages and the CSV files."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from phaseline.core.procedure import Procedure
from phaseline.rendering.palette import build_swatches
from phaseline.report.cohort.agreement import Agreement, compute_agreement
from phaseline.report.cohort.dates import format_day, format_month
from phaseline.report.cohort.groups import group_operations
from phaseline.report.cohort.level_stats import LevelStats, summarize_durations, summarize_operating_time
from phaseline.report.cohort.metadata import Metadata
from phaseline.report.cohort.operations import Operation
from phaseline.report.cohort.trend import compute_trends
from phaseline.report.cohort.truncation import mark_truncated


class Cohort:
    """A cohort's statistics. The columns of `metadata` define the groups, and its dates the trends."""

    def __init__(self, operations: Sequence[Operation], procedure: Procedure, metadata: Metadata) -> None:
        self.operations = operations = mark_truncated(operations, procedure)
        self.procedure, self.dates, self.exact_dates = procedure, metadata.dates, metadata.exact_dates
        self.swatches = build_swatches(procedure)
        self.origins = Counter(operation.origin for operation in operations)
        self.operating_summary = summarize_operating_time(operations)
        self.operating_seconds = {op.name: op.seconds for op in operations if not op.is_partial}
        self.idle_seconds = {op.name: op.idle for op in operations if not op.is_partial}
        idle = self.idle_seconds.values()
        self.idle = summarize_durations(idle) if any(idle) else None
        labelled_levels = [
            level for level in procedure.levels if any(op.timeline.get(level.name) for op in operations)
        ]
        self.level_stats = {level.name: LevelStats(level, operations) for level in labelled_levels}
        self.levels = [level.name for level in labelled_levels if not level.overlay]
        self.rows = {
            operation.name: {
                level: self.level_stats[level].build_rows(sequence)
                for level, sequence in operation.sequences.items()
                if level in self.level_stats
            }
            for operation in operations
        }
        self.groups = {
            column: group_operations(operations, cells, self.level_stats)
            for column, cells in metadata.columns.items()
        }
        self.group_names = {
            column: {member.name: group.name for group in groups for member in group.operations}
            for column, groups in self.groups.items()
        }
        trend_labels = [
            (name, label)
            for name in self.levels
            for label in self.level_stats[name].level.labels
            if name == self.levels[0] or label in self.level_stats[name].critical
        ]
        self.trends = compute_trends(operations, self.dates, trend_labels)
        self.agreements = {op.name: levels for op in operations if (levels := self._compute_agreements(op))}

    def format_date(self, day: date) -> str:
        return format_day(day) if self.exact_dates else format_month(day)

    def format_iso_date(self, day: date) -> str:
        return day.isoformat() if self.exact_dates else f"{day:%Y-%m}"

    def _compute_agreements(self, operation: Operation) -> dict[str, Agreement]:
        timelines = {name: version.timeline for name, version in operation.versions.items()}
        levels = self.procedure.levels if len(timelines) > 1 else ()
        return {
            level.name: agreement
            for level in levels
            if (agreement := compute_agreement(timelines, self.procedure, level))
        }

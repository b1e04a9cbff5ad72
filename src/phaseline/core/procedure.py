"""A procedure: the levels and labels of one type of operation, and the meaning of unlabelled time."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from phaseline.core.arguments import require_path
from phaseline.core.datafiles import read_data_file
from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_LABELS
from phaseline.core.settings.base import Settings, validate_settings
from phaseline.core.spans import TIME_TOLERANCE, subtract_spans
from phaseline.core.timeline import STATUS, Timeline


class OrderRule(Settings):
    """A constraint on label order, for prior-knowledge filtering. It overrides a contrary learnt rule."""

    label: str
    """The label that the rule constrains."""
    not_after: tuple[str, ...] = ()
    """`label` never occurs after a segment of one of these labels."""
    not_before: tuple[str, ...] = ()
    """`label` never occurs before a segment of one of these labels."""


class Level(Settings):
    """One segmentation of the operation. Its classes are the labels in order, then background if any."""

    name: str
    """Any name except `status`."""
    labels: tuple[str, ...] = Field(min_length=1, max_length=MAX_LABELS)
    """At most 2,000 labels, in the order that tables show them. An unlisted label is an error."""
    background: bool = False
    """Whether gaps between segments are a class to learn and predict. Otherwise they are ignored."""
    overlay: bool = False
    """Whether this is an on/off level outside the hierarchy of the other levels."""
    critical: tuple[str, ...] = ()
    """Labels that get a separate table in `compare`."""
    order: tuple[OrderRule, ...] = ()
    """Order rules for prior-knowledge filtering."""
    parents: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For a label, the labels of the level above that it belongs to. Training adds observed pairs."""

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        if self.name == STATUS:
            raise ValueError("the level name 'status' is reserved")
        if len(set(self.labels)) < len(self.labels):
            raise ValueError(f"level {self.name!r} lists a label twice")
        rule_labels = [
            name for rule in self.order for name in (rule.label, *rule.not_after, *rule.not_before)
        ]
        labels = set(self.labels)
        for name in (*self.critical, *self.parents, *rule_labels):
            if name not in labels:
                raise ValueError(f"{name!r} is not a label of level {self.name!r}")
        return self

    @property
    def background_class(self) -> int | None:
        """The class index of a gap, if any. An overlay always has one, for its off state."""
        return len(self.labels) if self.background or self.overlay else None

    @property
    def class_count(self) -> int:
        """The number of classes, background included."""
        return len(self.labels) + (self.background_class is not None)


class LabelledSpan(NamedTuple):
    """A span with ground truth. `label` is None for background."""

    start: float
    end: float
    label: str | None


class Procedure(Settings):
    """The levels and labels of one type of operation, read from a TOML file or inferred from labels."""

    name: str = "inferred"
    """The name in messages and reports. By default, the file's stem."""
    levels: tuple[Level, ...] = Field(min_length=1)
    """The levels, from coarse to fine."""
    edges: Literal["unlabelled", "background"] = "unlabelled"
    """The time before the first segment and after the last. `unlabelled` excludes it from training and
    scoring; `background` counts it, in levels that have background."""

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if len({level.name for level in self.levels}) < len(self.levels):
            raise ValueError("two levels have the same name")
        parent_labels: set[str] = set()
        for level in self.levels:
            for parent in (name for names in level.parents.values() for name in names):
                if parent not in parent_labels:
                    raise ValueError(f"{parent!r} is not a label of the level above {level.name!r}")
            parent_labels = parent_labels if level.overlay else set(level.labels)
        return self

    def get_level(self, name: str) -> Level:
        """Return the level called `name`, or raise `KeyError`."""
        return {level.name: level for level in self.levels}[name]

    def get_labelled_spans(self, timeline: Timeline, level: Level) -> list[LabelledSpan]:
        """Return the spans of `level` that count in losses and metrics: segments and background gaps."""
        segments = timeline.get(level.name, ())
        labelled_spans = [LabelledSpan(segment.start, segment.end, segment.label) for segment in segments]
        # An overlay's extent is that of all levels together; another level's is that of its segments.
        extent = (
            [s for level_segments in timeline.values() for s in level_segments] if level.overlay else segments
        )
        if level.background_class is None or not extent:
            return labelled_spans
        span = (min(s.start for s in extent), max(s.end for s in extent))
        if self.edges == "background":
            span = (0.0, timeline.end)
        occupied = sorted([(s.start, s.end) for s in segments] + timeline.status_spans)
        gaps = [
            LabelledSpan(start, end, None)
            for start, end in subtract_spans(span, occupied)
            if end - start > TIME_TOLERANCE
        ]
        return sorted(labelled_spans + gaps, key=lambda span: span.start)

    def require_labels(self, timeline: Timeline) -> None:
        """Raise `PhaselineError` if `timeline` has an undeclared label. Undeclared levels are ignored."""
        for level in self.levels:
            labels = set(level.labels)
            for label in timeline.durations(level.name):
                if label not in labels:
                    raise PhaselineError(
                        f"case {timeline.case}: {label!r} is no {level.name} of the procedure {self.name!r}"
                    )


def infer_procedure(timelines: Iterable[Timeline]) -> Procedure:
    """Infer levels and labels from `timelines`, ordering labels by their mean relative start time.

    A single-label level is an overlay if another level has more labels. A level with gaps has background.
    """
    start_fractions: dict[str, dict[str, list[float]]] = {}
    levels_with_gaps: set[str] = set()
    for timeline in timelines:
        end = timeline.end
        for name, segments in timeline.items():
            if not segments:
                continue
            for segment in segments:
                start_fractions.setdefault(name, {}).setdefault(segment.label, []).append(segment.start / end)
            occupied = sorted([(s.start, s.end) for s in segments] + timeline.status_spans)
            if any(
                gap_end - gap_start > TIME_TOLERANCE
                for gap_start, gap_end in subtract_spans((segments[0].start, segments[-1].end), occupied)
            ):
                levels_with_gaps.add(name)
    if not start_fractions:
        raise PhaselineError("there are no labelled segments")
    max_label_count = max(map(len, start_fractions.values()))
    if max_label_count > MAX_LABELS:
        raise PhaselineError(f"a level has {max_label_count:,} different labels; the limit is {MAX_LABELS:,}")
    levels = [
        Level(
            name=name,
            labels=tuple(sorted(labels, key=lambda label: (sum(labels[label]) / len(labels[label]), label))),
            background=name in levels_with_gaps,
            overlay=len(labels) == 1 < max_label_count,
        )
        for name, labels in start_fractions.items()
    ]
    return Procedure(levels=tuple(sorted(levels, key=lambda level: (level.overlay, len(level.labels)))))


def load_procedure(name: str | Path) -> Procedure:
    """Load a built-in procedure by name, or a TOML file by path."""
    return validate_settings(Procedure, {"name": Path(name).stem, **read_data_file("procedure", name)}, name)


ProcedureLike = Procedure | str | PathLike[str] | None


def resolve_procedure(procedure: ProcedureLike, *directories: Path) -> Procedure | None:
    """Load `procedure` or, if it is None, the first procedure.toml in `directories`."""
    require_path("procedure", procedure, Procedure, type(None))
    paths = (path for directory in directories for path in directory.glob("procedure.toml"))
    procedure = procedure or next(paths, None)
    return (
        procedure
        if procedure is None or isinstance(procedure, Procedure)
        else load_procedure(Path(procedure))
    )

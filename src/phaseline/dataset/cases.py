"""The cases of a data directory, their probed sources and the findings about them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phaseline.core.errors import PhaselineError
from phaseline.core.procedure import Procedure
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.formats import find_names, read_table
from phaseline.formats.parsed_labels import SourceTiming
from phaseline.video import Recording, open_recording

_RATE_SAMPLE_COUNT, _MAX_IRREGULAR_FRACTION = 2000, 0.002  # For the test of a constant frame rate.


@dataclass(frozen=True)
class Case:
    """One operation.

    Attributes:
        name: The case's name.
        source: Its recording or table, if it has a usable one.
        labels: Its timeline, if it is labelled.
        info: Its row of cases.csv, by lower-case column name.
    """

    name: str
    source: Source | None
    labels: Timeline | None
    info: dict[str, str] = field(default_factory=dict)


class Finding(NamedTuple):
    """An error or a warning about a data directory.

    Attributes:
        message: One line that names the file and the cause.
        fatal: Whether it would make a model or a score wrong, and so stops `train`.
        case: The case that is left out because of it, if any.
    """

    message: str
    fatal: bool = False
    case: str | None = None


class Probe(NamedTuple):
    """A source's metadata, or the error from opening it. An array's `columns` are empty strings."""

    extent: SourceTiming | None = None
    columns: tuple[str, ...] | None = None
    period: float = 0.0
    error_message: str = ""


def _detect_constant_rate(recording: Recording) -> float | None:
    """Return the frame rate, or None if it varies, so that a frame index does not determine a time."""
    period = 1 / recording.rate
    times = (np.arange(_RATE_SAMPLE_COUNT) + 0.5) / _RATE_SAMPLE_COUNT * recording.duration
    starts = recording.plan(times)
    times, starts = times[~np.isnan(starts)], starts[~np.isnan(starts)]
    is_irregular = (times - starts > 1.4 * period) | (recording.plan(starts + 0.6 * period) > starts)
    return recording.rate if is_irregular.sum() <= _RATE_SAMPLE_COUNT * _MAX_IRREGULAR_FRACTION else None


class ProbeCache(dict[Source, Probe]):
    """Opens each source once, on first lookup."""

    def __missing__(self, source: Source) -> Probe:
        try:
            if source.kind == "table":
                table = read_table(source)
                columns = table.columns or ("",) * table.values.shape[1]
                probe = Probe(SourceTiming(table.duration, None), columns, 1 / table.rate)
            else:
                with open_recording(source) as recording:
                    probe = Probe(
                        SourceTiming(recording.duration, _detect_constant_rate(recording)),
                        period=1 / recording.rate,
                    )
        except PhaselineError as error:
            probe = Probe(error_message=str(error))
        self[source] = probe
        return probe


@dataclass(frozen=True)
class Dataset:
    """`findings` are those made while loading. `files` gives one label file for each case."""

    directory: Path
    cases: list[Case]
    procedure: Procedure | None = None
    findings: list[Finding] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)
    probes: ProbeCache = field(default_factory=ProbeCache, repr=False, compare=False)

    def get_label_path(self, case: Case) -> Path:
        """Return the file, or else the directory, that a message about the labels of `case` names."""
        return self.files.get(case.name, self.directory)


def format_names(names: list[str], max_count: int = 4) -> str:
    """Return the first `max_count` of `names` and the count of the rest, for a message."""
    return ", ".join(names[:max_count]) + (
        f" and {len(names) - max_count} more" if len(names) > max_count else ""
    )


def resolve_names(kind: str, requested: Iterable[str] | str, names: Iterable[str], path: Path) -> list[str]:
    """Return the `names` that match what the user typed, each once. `kind` and `path` are for errors."""
    known_names, matches = list(names), []
    for text in [requested] if isinstance(requested, str) else requested:
        (index,) = find_names([text], known_names)
        if index is None:
            raise PhaselineError(f"{path}: has no {kind} {text!r}; it has {format_names(known_names, 20)}")
        matches.append(known_names[index])
    return list(dict.fromkeys(matches))

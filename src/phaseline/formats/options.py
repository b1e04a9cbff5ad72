"""User options for label files that do not state their frame rate, time unit or column roles."""

from dataclasses import dataclass

from phaseline.core.errors import PhaselineError

UNITS = ("s", "ms", "min", "frames", "mm:ss", "hh:mm", "mm.ss", "hh.mm", "clock")
ROLES = ("case", "level", "label", "start", "end", "duration", "time", "frame")
MAX_FPS = 1000


@dataclass(frozen=True)
class LabelOptions:
    """How to read label files that do not state their frame rate, time unit or column roles.

    Args:
        fps: The frame rate of frame numbers and timecodes, and the sample rate of image directories and
            `.npy` arrays. Above 0 and at most 1000.
        unit: The unit of times: `s`, `ms`, `min`, `frames`, `mm:ss`, `hh:mm`, `mm.ss`, `hh.mm`, or `clock`
            for times of day. A unit in a column's title takes precedence.
        columns: `ROLE=NAME` strings that assign a role to the column titled `NAME`. The roles are `case`,
            `level`, `label`, `start`, `end`, `duration`, `time` and `frame`.

    Raises:
        PhaselineError: `fps` is out of range, `unit` is unknown, or an item of `columns` is malformed.
    """

    fps: float | None = None
    unit: str | None = None
    columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps <= MAX_FPS:
            raise PhaselineError(f"--fps {self.fps:g}: give a rate above 0 and up to {MAX_FPS}")
        if self.unit not in (None, *UNITS):
            raise PhaselineError(f"--unit {self.unit}: the units are {', '.join(UNITS)}")
        for column, (role, name) in zip(self.columns, self.named_columns, strict=True):
            if role not in ROLES or not name:
                raise PhaselineError(f"--column {column}: write ROLE=NAME; the roles are {', '.join(ROLES)}")

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """`columns` as (role, name) pairs."""
        pairs = (column.partition("=") for column in self.columns)
        return [(role.strip().lower(), name.strip()) for role, _, name in pairs]

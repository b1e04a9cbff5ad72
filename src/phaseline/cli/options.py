"""Options shared by the subcommands that read labels.

A subcommand takes `fps: Fps = None, unit: Unit = None, column: Columns = None`; see `build_label_options`.
"""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from phaseline.formats import LabelOptions

Fps = Annotated[
    float | None,
    typer.Option(
        "--fps",
        metavar="N",
        help="Frames per second, for labels in frame numbers, directories of frames and .npy tables.",
    ),
]
Unit = Annotated[
    str | None,
    typer.Option(
        "--unit",
        metavar="UNIT",
        help="The unit of label times, if the file does not state it: s, ms, min, frames, mm:ss, hh:mm, "
        "mm.ss, hh.mm, or clock for times of day.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="Name a label file's column: case, level, label, start, end, duration, time or frame. "
        "May be repeated.",
    ),
]


def build_label_options(fps: float | None, unit: str | None, column: list[str] | None) -> LabelOptions:
    from phaseline.formats import LabelOptions

    return LabelOptions(fps=fps, unit=unit, columns=tuple(column or ()))

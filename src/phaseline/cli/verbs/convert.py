from pathlib import Path
from typing import Annotated

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options


def run_command(
    labels: Annotated[
        Path, typer.Argument(metavar="LABELS", help="A label file, a data directory or predictions.")
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="A timeline CSV (.csv), Label Studio pre-annotations (.json) or ELAN (.eaf).",
        ),
    ],
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
) -> None:
    """Write labels as the timeline CSV, or for Label Studio or ELAN."""
    from phaseline.core.progress import escape_unprintable, log_message
    from phaseline.dataset.conversion import convert

    files, timelines = convert(labels, out, options=build_label_options(fps, unit, column))
    for path in files:
        print(escape_unprintable(str(path)))
    segment_count = sum(
        len(segments) for t in timelines.values() for segments in t.get_segments_by_level().values()
    )
    log_message(f"Cases: {len(timelines):,}; segments: {segment_count:,}")

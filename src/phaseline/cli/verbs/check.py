import sys
from pathlib import Path
from typing import Annotated

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options
from phaseline.cli.scoring import ProcedureName


def run_command(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A data directory: sources, label files and perhaps cases.csv."),
    ],
    procedure: ProcedureName = None,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
) -> None:
    """Validate a data directory, and plot its label distribution.

    Exit status: 0 if all cases are usable, 1 if training would exclude some, and 2 if it cannot run.
    """
    from phaseline.core.errors import PhaselineError
    from phaseline.core.progress import escape_unprintable
    from phaseline.dataset.checks import check
    from phaseline.dataset.label_distribution import draw_balance

    cases, findings = result = check(
        data, procedure=procedure, options=build_label_options(fps, unit, column)
    )
    timelines = [case.labels for case in cases if case.labels and any(case.labels.values())]
    source_count = sum(case.source is not None for case in cases)
    print(
        escape_unprintable(
            f"{data}: cases {len(cases)}, with a source {source_count}, with labels {len(timelines)}"
        )
    )
    if timelines:
        bar_character = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
        print(*draw_balance(timelines, bar_character), sep="\n")
    print()
    for finding in findings:
        print(escape_unprintable(f"{'error' if finding.fatal else 'warning'}: {finding.message}"))
    if result.errors:
        raise PhaselineError(f"{data}: cannot be trained on as it is (errors: {len(result.errors)})")
    print(f"Ready to train (warnings: {len(findings)}, cases left out: {len(result.left_out)}).")
    if result.left_out:
        raise typer.Exit(1)

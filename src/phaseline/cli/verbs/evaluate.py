import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options
from phaseline.cli.scoring import ConventionName, ProcedureName, Tolerance

if TYPE_CHECKING:
    from phaseline.metrics import Convention


def run_command(
    predicted: Annotated[
        Path, typer.Argument(metavar="PREDICTED", help="A timeline file, or a directory of them.")
    ],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A label file, or a data directory.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print all metrics as JSON, by level, label and case.")
    ] = False,
    cases: Annotated[bool, typer.Option("--cases", help="Also list each case's scores.")] = False,
    convention: ConventionName = "truth",
    tolerance: Tolerance = 0.0,
    procedure: ProcedureName = None,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
) -> None:
    """Score predicted timelines against labels."""
    from phaseline.evaluation.evaluate import evaluate
    from phaseline.evaluation.text_output import format_evaluation

    evaluation = evaluate(
        predicted,
        truth,
        procedure=procedure,
        convention=cast("Convention", convention),
        tolerance=tolerance,
        options=build_label_options(fps, unit, column),
    )
    print(json.dumps(evaluation.to_dict(), indent=2) if as_json else format_evaluation(evaluation, cases))

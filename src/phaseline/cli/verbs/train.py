from typing import Annotated

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options
from phaseline.cli.ray_option import Ray, create_executor
from phaseline.cli.scoring import ProcedureName


def run_command(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A directory of recordings or tables, and labels.")
    ],
    out: Annotated[str, typer.Option("--out", metavar="MODEL", help="The model directory to write.")],
    recipe: Annotated[
        str, typer.Option("--recipe", metavar="NAME|FILE", help="Add :key=value,... to override settings.")
    ] = "default",
    encoder: Annotated[
        str | None,
        typer.Option(
            "--encoder",
            metavar="NAME",
            help="Any timm model. Check its licence; the default's is Apache-2.0.",
        ),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(
            "--rate", metavar="HZ", help="Time steps per second, 0.001 to 60. Disables sparse sampling."
        ),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Train a model that uses no future frame.")] = False,
    procedure: ProcedureName = None,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
    ray: Ray = None,
) -> None:
    """Train a model on a data directory. Cases with split=test are never trained on.

    Exit status: 0, 1 if the model was written but a case was excluded, or 2 on error.
    """
    from phaseline.core.progress import is_main_process
    from phaseline.core.recipe import load_recipe
    from phaseline.training.fit import apply_recipe_overrides, train_from_directory

    configured_recipe = apply_recipe_overrides(load_recipe(recipe), encoder, rate, live)
    with create_executor(ray) as executor:
        _, excluded_cases = train_from_directory(
            data, configured_recipe, procedure, build_label_options(fps, unit, column), out, executor
        )
    if is_main_process():
        print(f"Model: {out}")
    raise typer.Exit(1 if excluded_cases else 0)

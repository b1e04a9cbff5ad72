import sys
from typing import TYPE_CHECKING, Annotated, cast

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options
from phaseline.cli.ray_option import Ray, create_executor
from phaseline.cli.scoring import ConventionName, ProcedureName, Tolerance
from phaseline.core.progress import escape_unprintable

if TYPE_CHECKING:
    from phaseline.metrics import Convention


def run_command(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A data directory.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="Where to write the page, tables and timelines.")],
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            help="A recipe, or NAME:key=value,... May be repeated.",
            show_default="default",
        ),
    ] = None,
    folds: Annotated[int | None, typer.Option(metavar="N", help="Split patients into N fixed folds.")] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Hold out each value of this cases.csv column, or each `case`, in turn."
        ),
    ] = None,
    encoder: Annotated[str | None, typer.Option(metavar="NAME", help="A timm model for all recipes.")] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Time steps per second, 0.001 to 60.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Train causal models, which use no future frame.")
    ] = False,
    procedure: ProcedureName = None,
    convention: ConventionName = "truth",
    tolerance: Tolerance = 0.0,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
    ray: Ray = None,
) -> None:
    """Cross-validate recipes, with tables and figures for a paper.

    An unreadable case is excluded for every recipe. Exit status: 0, 1 if a case was excluded, or 2 on error.
    """
    from phaseline.core.progress import is_main_process
    from phaseline.evaluation.compare import compare
    from phaseline.evaluation.comparison_output import INDEX_PAGE, format_comparison
    from phaseline.storage.urls import resolve_location

    with create_executor(ray) as executor:
        comparison = compare(
            data,
            recipe or ["default"],
            folds=folds,
            group=group,
            out=out,
            encoder=encoder,
            rate=rate,
            live=live,
            procedure=procedure,
            convention=cast("Convention", convention),
            tolerance=tolerance,
            options=build_label_options(fps, unit, column),
            executor=executor,
        )
    if not is_main_process():
        return  # On a non-zero status, the launcher would kill the main process while it writes.
    print(format_comparison(comparison))
    print(escape_unprintable(f"Page: {resolve_location(out) / INDEX_PAGE}"))
    for case, cause in comparison.failures.items():
        print(escape_unprintable(f"error: {case} is not scored: {cause}"), file=sys.stderr)
    if comparison.failures:
        raise typer.Exit(1)

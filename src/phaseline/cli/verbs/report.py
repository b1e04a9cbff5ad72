from pathlib import Path
from typing import Annotated

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options
from phaseline.cli.scoring import ProcedureName


def run_command(
    timelines: Annotated[
        list[Path],
        typer.Argument(
            metavar="TIMELINES",
            help="Label files, data directories or predictions. A case given twice gets agreement metrics.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where to write pages and CSV files.")],
    data: Annotated[
        Path | None,
        typer.Option(
            "--data",
            metavar="DATA",
            help="A data directory whose cases.csv, procedure.toml and reviewed corrections apply, "
            "or a cases.csv alone.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            "--by",
            metavar="COLUMN",
            help="Publish and compare by this column of cases.csv. May be repeated.",
            show_default="site, surgeon and other safe columns",
        ),
    ] = None,
    title: Annotated[
        str, typer.Option("--title", metavar="TEXT", help="The cohort page's title.")
    ] = "Cohort report",
    pseudonymize: Annotated[
        bool, typer.Option("--pseudonymize", help="Replace the names of cases, surgeons and annotators.")
    ] = False,
    procedure: ProcedureName = None,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
) -> None:
    """Compare each case's durations with its cohort, as pages and CSV."""
    from phaseline.core.progress import escape_unprintable
    from phaseline.report.run import write_report

    options = build_label_options(fps, unit, column)
    report = write_report(
        timelines,
        out,
        data=data,
        by=by or (),
        procedure=procedure,
        title=title,
        options=options,
        pseudonymize=pseudonymize,
    )
    origins = ", ".join(f"{count} {origin}" for origin, count in report.cohort.origins.items())
    print(
        escape_unprintable(
            f"Cohort: {report.page} ({origins})\nCases:  {out / 'cases'}\nTables: {out / 'tables'}"
        )
    )

"""Options shared by the subcommands that compute metrics or take a procedure."""

from typing import Annotated

import typer

ConventionName = Annotated[
    str,
    typer.Option(
        "--convention",
        metavar="NAME",
        help="The labels that a case's macro averages include: truth, defined, present or all.",
    ),
]
Tolerance = Annotated[
    float,
    typer.Option("--tolerance", metavar="SECONDS", help="The tolerance on both sides of each true boundary."),
]
ProcedureName = Annotated[
    str | None,
    typer.Option(
        "--procedure",
        metavar="NAME|FILE",
        help="The levels and labels: sleeve-gastrectomy, gastric-bypass, cholec80 or a TOML file. By default "
        "the data directory's procedure.toml, or else inferred from the labels.",
    ),
]

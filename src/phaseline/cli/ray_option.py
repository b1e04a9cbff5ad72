"""`--ray [ADDRESS]`. A subcommand takes `ray: Ray = None` and runs inside `create_executor(ray)`."""

import re
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from phaseline.core.executor import Executor

Ray = Annotated[
    str | None,
    typer.Option(
        "--ray",
        metavar="[ADDRESS]",
        help="Distribute cases over Ray: a running cluster at HOST:PORT or `auto`, whose nodes all have this "
        "version of Phaseline, or with no address a private cluster on this machine.",
    ),
]

_ADDRESS_PATTERN = re.compile(r"auto|local|ray://.+|[^/\\]+:\d+")


def normalize_ray_option(arguments: list[str]) -> list[str]:
    """Replace a bare `--ray` with `--ray=local`, as Typer does not support optional option values."""
    return [
        "--ray=local" if argument == "--ray" and not _ADDRESS_PATTERN.fullmatch(next_argument) else argument
        for argument, next_argument in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


def create_executor(address: str | None) -> AbstractContextManager[Executor]:
    if address is None:
        from phaseline.core.executor import IN_PROCESS_EXECUTOR

        return nullcontext(IN_PROCESS_EXECUTOR)
    from phaseline.cluster import RayCluster

    return RayCluster(address)

"""Registers the subcommands, and converts input errors to a one-line message and exit status 2."""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from phaseline.cli import verbs
from phaseline.cli.ray_option import normalize_ray_option
from phaseline.core.errors import PhaselineError, describe_error
from phaseline.core.progress import escape_unprintable
from phaseline.core.version import __version__


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"phaseline {__version__}")
        raise typer.Exit


def _handle_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn surgical video into a timeline of phases and steps."""


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # Its extension module reports uncollected objects as leaks.
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        # Garbage collection during imports and at exit takes about 10% of a short run.
        gc.set_threshold(100_000)
        atexit.register(_skip_final_collection)
    app = typer.Typer(
        callback=_handle_root_options,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(verbs.__path__):
        app.command(module.name)(import_module(f"{verbs.__name__}.{module.name}").run_command)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Escape characters that the locale cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(normalize_ray_option(sys.argv[1:] if arguments is None else arguments), prog_name="phaseline")
    except (PhaselineError, OSError) as error:
        print(f"error: {escape_unprintable(describe_error(error))}", file=sys.stderr)
        sys.exit(2)

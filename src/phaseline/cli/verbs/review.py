import sys
from pathlib import Path
from typing import Annotated

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options


def run_command(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A data directory. Corrections are saved in it.")
    ],
    timelines: Annotated[
        Path | None, typer.Argument(metavar="TIMELINES", help="The directory that `predict` wrote.")
    ] = None,
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="The port. 0: any free port.")
    ] = 0,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in a browser, when run from a terminal.")
    ] = True,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
) -> None:
    """Watch, correct and label cases in the browser."""
    from phaseline.core.progress import log_message
    from phaseline.server.review.app import create_review_app
    from phaseline.server.review.local import serve_app, wait_for_interrupt
    from phaseline.server.review.workspace import Workspace

    workspace = Workspace(data, timelines, build_label_options(fps, unit, column))
    for text in filter(None, [workspace.read_only_reason, *workspace.warnings]):
        log_message(f"warning: {text}", always=True)
    with serve_app(create_review_app(workspace), port) as address:
        print(address, flush=True)
        save_message = (
            ""
            if workspace.read_only_reason
            else f" Edits are saved in {workspace.store.directory} as you make them."
        )
        log_message(f"Open that address in a browser on this machine.{save_message} Ctrl+C stops.")
        wait_for_interrupt(address, open_browser and sys.stdout.isatty())

import signal
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from phaseline.cli.options import Fps

_DEFAULT_FEED_OUTPUT = Path("phaseline-live")


def run_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model directory, trained with --live.")],
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            envvar="PHASELINE_SOURCE",
            help="rtsp://HOST/PATH, MPEG-TS at tcp://HOST:PORT or udp://HOST:PORT, /dev/videoN, device:NAME, "
            "a recording or a table.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            metavar="DIR",
            help=f"Save the timeline so far as DIR/CASE.csv. By default {_DEFAULT_FEED_OUTPUT} for a feed; "
            "a file's is not saved.",
        ),
    ] = None,
    case: Annotated[
        str | None,
        typer.Option("--case", metavar="NAME", help="By default the file's name, or a feed's date and time."),
    ] = None,
    delay: Annotated[
        float,
        typer.Option(
            "--delay",
            metavar="SECONDS",
            help="Delay each label by up to 600 s, rounded down to whole time steps, so that it uses later "
            "frames. Requires the HSMM decoder.",
        ),
    ] = 0.0,
    realtime: Annotated[bool, typer.Option("--realtime", help="Play a file at normal speed.")] = False,
    page: Annotated[bool, typer.Option("--page", help="Also show the labels on a local page.")] = False,
    port: Annotated[
        int,
        typer.Option(
            "--port", metavar="N", min=0, max=65535, help="Serve the page on this port. 0: any free port."
        ),
    ] = 0,
    patience: Annotated[
        float,
        typer.Option(
            "--patience", metavar="SECONDS", help="Reconnect a feed after this long without a frame."
        ),
    ] = 3.0,
    wait: Annotated[
        float, typer.Option("--wait", metavar="SECONDS", help="The timeout for a feed's first frame.")
    ] = 10.0,
    fps: Fps = None,
) -> None:
    """Label an operation in real time, printing one JSON line per time step.

    Ctrl+C or SIGTERM ends a feed normally. The exit status is 2 if no frame arrives within --wait.
    """
    from phaseline.core.errors import PhaselineError
    from phaseline.core.progress import log_message
    from phaseline.inference.model import load
    from phaseline.live import Stream, Update
    from phaseline.video.streaming.address import is_feed

    if is_feed(model):
        raise PhaselineError("MODEL is a feed address; give the model directory first, then the feed")
    loaded_model, is_live_feed = load(model), is_feed(source)
    out = out or (_DEFAULT_FEED_OUTPUT if is_live_feed else None)
    with ExitStack() as stack:
        stream = stack.enter_context(
            Stream(
                loaded_model,
                source,
                out=out,
                case=case,
                delay=delay,
                realtime=realtime,
                fps=fps,
                patience=patience,
                wait=wait,
            )
        )
        live_page = None
        if page or port:
            from phaseline.server.live.page import LivePage
            from phaseline.server.review.local import serve_app

            live_page = LivePage(stream, loaded_model.procedure)
            log_message(f"Page: {stack.enter_context(serve_app(live_page.app, port))}", always=True)
            stack.callback(live_page.close)
        if stream.path:
            log_message(f"Timeline: {stream.path}" + (". Ctrl+C stops." if is_live_feed else ""))

        def publish_update(update: Update) -> None:
            print(update.json(), flush=True)
            if live_page:
                live_page.publish(update)

        # Handle SIGTERM like Ctrl+C.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        with suppress(KeyboardInterrupt) if is_live_feed else nullcontext():  # The normal end of a feed.
            for update in stream:
                publish_update(update)
        for update in stream.close():
            publish_update(update)

from typing import Annotated

import typer

from phaseline.cli.options import Fps
from phaseline.cli.ray_option import Ray, create_executor


def run_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model directory.")],
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE", help="Recordings, tables or directories; paths or URLs.")
    ],
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="Where to write timelines and a page.")],
    fps: Fps = None,
    whole: Annotated[
        bool | None,
        typer.Option("--whole/--excerpt", help="Whole operations, or excerpts. Detected by default."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the results of another recording of the same name.")
    ] = False,
    ray: Ray = None,
) -> None:
    """Write each case's timeline, and a page that shows them. Finished cases are skipped.

    A failed case gets one line on stderr. --out must not be a model directory.
    Exit status: 0 if all cases were written, 1 if some failed, and 2 if none was.
    """
    from phaseline.batch.predict import predict
    from phaseline.core.progress import escape_unprintable, format_duration

    with create_executor(ray) as executor:
        batch = predict(model, sources, out, fps=fps, whole=whole, overwrite=overwrite, executor=executor)
    if not batch.predictions:
        raise typer.Exit(2)
    print("Cases, those that most need a look first:")
    width = max(len(prediction.timeline.case) for prediction in batch.predictions)
    for prediction in batch.predictions:
        timeline = prediction.timeline
        remarks = [
            f"{format_duration(seconds)} {status}" for status, seconds in timeline.durations("status").items()
        ]
        remarks += ["taken as an excerpt"] if prediction.excerpt else []
        line = f"  {timeline.case:{width}}  {format_duration(timeline.end):>7}  doubt {prediction.doubt:4.0%}"
        print(escape_unprintable("  ".join([line, *remarks])))
    print(f"Page: {batch.page}")
    raise typer.Exit(1 if batch.failures else 0)

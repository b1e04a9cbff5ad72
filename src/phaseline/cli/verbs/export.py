from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from phaseline.cli.options import Columns, Fps, Unit, build_label_options

if TYPE_CHECKING:
    from phaseline.video.writing.muxing import ContainerFormat


def run_command(
    timelines: Annotated[
        Path, typer.Argument(metavar="TIMELINES", help="A label file, a data directory or predictions.")
    ],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The output directory.")],
    data: Annotated[
        Path | None,
        typer.Option("--data", metavar="DATA", help="The recordings' directory. By default, TIMELINES."),
    ] = None,
    clips: Annotated[
        list[str] | None,
        typer.Option(
            "--clips",
            metavar="LABEL",
            help="Write each segment of this label as CASE.LABEL.N.mp4. Ignores letter case and "
            "punctuation. May be repeated.",
        ),
    ] = None,
    chapters: Annotated[
        bool, typer.Option("--chapters", help="Write each whole recording with a chapter per segment.")
    ] = False,
    subtitles: Annotated[bool, typer.Option("--subtitles", help="Write CASE.LEVEL.vtt files.")] = False,
    case: Annotated[
        list[str] | None, typer.Option("--case", metavar="NAME", help="Only this case. May be repeated.")
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(
            "--level", metavar="NAME", help="Only this level. Chapters take the coarsest by default."
        ),
    ] = None,
    container: Annotated[
        str | None,
        typer.Option(
            "--container", metavar="mp4|mkv", help="By default mp4, or mkv for a whole MKV or WebM."
        ),
    ] = None,
    blank: Annotated[
        list[str] | None,
        typer.Option("--blank", metavar="LABEL", help="Also black out this label's time. May be repeated."),
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(
            "--mask",
            metavar="X,Y,W,H",
            help="Black out this area, in pixels from the top left. May be repeated.",
        ),
    ] = None,
    keep_out_of_body: Annotated[
        bool,
        typer.Option("--keep-out-of-body", help="Skip the detector; show out-of-body and unrecognised time."),
    ] = False,
    keep_border: Annotated[
        bool, typer.Option("--keep-border", help="Show text in the border around the endoscopic image.")
    ] = False,
    pseudonymize: Annotated[
        bool, typer.Option("--pseudonymize", help="Replace case and surgeon names with stable pseudonyms.")
    ] = False,
    fps: Fps = None,
    unit: Unit = None,
    column: Columns = None,
) -> None:
    """Cut clips, and write chapters and subtitles.

    Audio and the recorder's metadata are dropped. Out-of-body time and text in the border are made black.
    This is not anonymisation: check each video's contact sheet before you share it.

    Exit status: 0 if all cases were exported, 1 if some failed, and 2 if none was.
    """
    from phaseline.core.progress import escape_unprintable, format_duration, log_message
    from phaseline.export.run import write_exports

    result = write_exports(
        timelines,
        out,
        data=data,
        clips=clips or (),
        chapters=chapters,
        subtitles=subtitles,
        cases=case or (),
        level=level,
        container=cast("ContainerFormat | None", container),
        blank=blank or (),
        masks=mask or (),
        keep_out_of_body=keep_out_of_body,
        keep_border=keep_border,
        pseudonymize=pseudonymize,
        options=build_label_options(fps, unit, column),
    )
    for file in result.files:
        blanked_text = f"  {file.blanked:.1f} s blanked" if file.blanked else ""
        print(
            escape_unprintable(
                f"{file.path}  {format_duration(file.start)} to {format_duration(file.end)}{blanked_text}"
            )
        )
        for line in file.describe_blanks():
            print(f"    {line}")
    if result.files and (clips or chapters):
        log_message(
            f"{'Out-of-body frames are NOT blanked. ' * keep_out_of_body}This is not anonymisation: before "
            f"sharing, check each video's contact sheet, {out / '*.contact-sheet.jpg'}"
        )
    raise typer.Exit(0 if not result.failures else 1 if result.files else 2)

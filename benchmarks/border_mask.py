"""Measures border masking on real footage: image pixels lost, and drawn text left visible.

    python benchmarks/border_mask.py DIRECTORY...

Each MP4 is exported as it is, and again with simulated overlays: a pillarbox is added on the left, where a
name and a running clock are drawn 8 pixels from the image, and a number is drawn in the top right corner
if that corner is black throughout. Only the first 400 frames get the overlays.
"""

import argparse
import os
import tempfile
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from phaseline import write_exports
from phaseline.video import write_video

BRIGHT_LEVEL, BLACK_LEVEL, OVERLAY_FRAME_COUNT = 40, 16, 400  # Grey levels of 255.


def read_frames(path, pixel_format="gray"):
    with av.open(str(path)) as file:
        yield from (frame.to_ndarray(format=pixel_format) for frame in file.decode(video=0))


def export_video(path, directory):
    with av.open(str(path)) as file:
        seconds = file.duration / 1e6
    (data := directory / "data").mkdir(parents=True)
    (data / "op.mp4").symlink_to(path.absolute())
    (data / "labels.csv").write_text(f"case,level,label,start,end\nop,phase,all,0,{seconds}\n")
    return write_exports(data, directory / "out", chapters=True, keep_out_of_body=True).files[0].path


def compute_lost_fractions(originals, exports):
    """Return the fraction of each frame's bright pixels that the export made black."""
    return np.array(
        [
            ((original > BRIGHT_LEVEL) & (exported < BLACK_LEVEL)).sum()
            / max(1, (original > BRIGHT_LEVEL).sum())
            for original, exported in zip(originals, exports, strict=True)
        ]
    )


def draw_overlays(shape, index, bar_width, has_corner):
    height, width = shape
    overlay = Image.new("L", (bar_width + width, height))
    draw, font = ImageDraw.Draw(overlay), ImageFont.load_default(height // 24)
    text = f"ROE, Jane\n1961-04-12\n09:{index // 60:02}:{index % 60:02}"
    draw.multiline_text((bar_width - 8, height // 3), text, 255, font, "ra", align="right")
    if has_corner and index % 100 < 20:
        draw.text((bar_width + width - 2, 2), "4711", 255, font, "ra")
    return np.asarray(overlay)


def measure_video(path, directory):
    lost = compute_lost_fractions(read_frames(path), read_frames(export_video(path, directory / "plain")))
    maximum = np.maximum.reduce(list(islice(read_frames(path), OVERLAY_FRAME_COUNT)))
    height, width = maximum.shape
    bar_width, has_corner = height // 6 * 2, maximum[: height // 12, -height // 6 :].max() < BRIGHT_LEVEL

    def generate_frames():
        for index, frame in enumerate(islice(read_frames(path, "rgb24"), OVERLAY_FRAME_COUNT)):
            overlay = draw_overlays((height, width), index, bar_width, has_corner)
            yield np.maximum(np.pad(frame, ((0, 0), (bar_width, 0), (0, 0))), overlay[..., None])

    write_video(directory / "overlaid.mp4", generate_frames(), 25)
    exported_path = export_video(directory / "overlaid.mp4", directory / "overlaid")
    leak_count, overlaid_lost = 0, []
    for index, (original, exported) in enumerate(
        zip(read_frames(path), read_frames(exported_path), strict=False)
    ):
        text = draw_overlays((height, width), index, bar_width, has_corner) > 128
        leak_count += (exported[text] > BRIGHT_LEVEL).mean() > 0.02
        overlaid_lost += compute_lost_fractions([original], [exported[:, bar_width:]]).tolist()
    print(
        f"{path.name}: {len(lost)} frames, pixels lost {lost.mean():.4%} (worst frame {lost.max():.2%}); "
        f"{len(overlaid_lost)} overlaid frames, lost {np.mean(overlaid_lost):.4%} "
        f"(worst {max(overlaid_lost):.2%}), {leak_count} with over 2% of the text visible",
        flush=True,
    )


if __name__ == "__main__":
    os.environ["PHASELINE_QUIET"] = "1"
    parser = argparse.ArgumentParser()
    parser.add_argument("directories", type=Path, nargs="+")
    for video_path in sorted(p for d in parser.parse_args().directories for p in d.glob("*.mp4")):
        with tempfile.TemporaryDirectory() as temporary:
            measure_video(video_path, Path(temporary))

"""Assigns each label a colour and a number from its index in the procedure, so all pages agree."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from phaseline.core.procedure import Procedure
from phaseline.core.timeline import Timeline

# Chosen for perceptual distance under normal vision and all three dichromacies, most of all among the first
# twelve and between neighbours. Further labels reuse the colours and differ by number.
COLOURS = tuple(
    f"#{colour}"
    for colour in """
    3b6fd4 f2a33c 1f9e8c b8375a 8fd0f5 43357f f3dd7a 8a5a2b cee2c4 b074ba 104224 7eb060
    b04c92 424210 92b0f6 742456 6ad89c 6a42a6 9c4c10 426a56 c4ce7e f66092 10f6f6 baeca6
    565674 d87e4c 8888f6 603842 d8b056 6060a6 a66a74 ba9cd8 2e386a ce927e 3892d8 922e38
    f6c4d8 a6921a ba604c 1a7e9c eca6d8 749260 a66a10 6ab0b0 744288 92742e ec88b0 7e6074
    """.split()  # noqa: SIM905
)


class Swatch(NamedTuple):
    number: int
    style: str  # A CSS class from `build_swatch_css`.
    colour: str


Swatches = dict[str, dict[str, Swatch]]  # By level, then label.


def choose_text_colour(colour: str) -> str:
    """Return black or white, whichever has more contrast with the background `colour`."""
    red, green, blue = ((value / 255) ** 2.2 for value in bytes.fromhex(colour[1:]))
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "#fff"


def build_swatch_css() -> str:
    return "".join(
        f".c{n}{{background:{colour};color:{choose_text_colour(colour)}}}" for n, colour in enumerate(COLOURS)
    )


def _assign_label_numbers(labels: Collection[str]) -> list[int]:
    """Return the numbers in the label names (G1, s12_stapling) if all are distinct, or else 1, 2, ..."""
    embedded = [int(match[1]) for label in labels if (match := re.match(r"\D{0,8}(\d{1,3})(?!\d)", label))]
    return embedded if len(set(embedded)) == len(labels) else list(range(1, len(labels) + 1))


def build_swatches(procedure: Procedure, timelines: Iterable[Timeline] = ()) -> Swatches:
    """Return swatches for the procedure's labels, followed by those that occur only in `timelines`."""
    labels = {level.name: dict.fromkeys(level.labels) for level in procedure.levels}
    for timeline in timelines:
        for name, level_labels in labels.items():
            level_labels.update(dict.fromkeys(timeline.durations(name)))
    return {
        name: {
            label: Swatch(number, f"c{index % len(COLOURS)}", COLOURS[index % len(COLOURS)])
            for index, (label, number) in enumerate(
                zip(level_labels, _assign_label_numbers(level_labels), strict=True)
            )
        }
        for name, level_labels in labels.items()
    }

"""Renders confusion matrices and duration box plots as SVG, inline or as separate files."""

from collections.abc import Iterable, Mapping

import numpy as np

from phaseline.core.timeline import Timeline
from phaseline.metrics import LevelScores
from phaseline.metrics.align import Abstention
from phaseline.rendering.formatting import BACKGROUND_LABEL
from phaseline.rendering.pages import render_template
from phaseline.rendering.palette import Swatch, choose_text_colour
from phaseline.rendering.ribbons import compute_ticks

_MAX_LABEL_LENGTH = 40
_CHARACTER_WIDTH = 7  # Pixels, at the plots' font size.
_NO_PREDICTION = "(no prediction)"


def _truncate_labels(labels: Iterable[str]) -> tuple[dict[str, str], int]:
    """Return the truncated text by label, and the margin in pixels that the longest needs."""
    names = {n: n if len(n) <= _MAX_LABEL_LENGTH else f"{n[: _MAX_LABEL_LENGTH - 1]}…" for n in labels}
    return names, _CHARACTER_WIDTH * max(map(len, names.values()), default=0) + 14


def _compute_heatmap_colour(fraction: float) -> str:
    """Interpolate from light to dark blue. The square root keeps small fractions visible."""
    light, dark = np.array([240, 245, 253]), np.array([24, 62, 140])
    return "#" + bytes((light + (dark - light) * fraction**0.5).round().astype(np.uint8)).hex()


def render_confusion_plot(scores: LevelScores, title: str) -> str:
    """Render the confusion matrix in percent, normalized by the time of each true label."""
    rows: dict[str, dict[str, float]] = {}
    for (truth, prediction), seconds in scores.confusion().items():
        row = rows.setdefault(truth or BACKGROUND_LABEL, {})
        column = _NO_PREDICTION if isinstance(prediction, Abstention) else prediction or BACKGROUND_LABEL
        row[column] = row.get(column, 0.0) + seconds
    present_labels = {*rows, *(column for row in rows.values() for column in row)}
    names, margin = _truncate_labels(
        label for label in (*scores.labels, BACKGROUND_LABEL, _NO_PREDICTION) if label in present_labels
    )
    indices = {label: index for index, label in enumerate(names)}
    cells = [
        (
            truth,
            prediction,
            fraction := seconds / total,
            colour := _compute_heatmap_colour(fraction),
            choose_text_colour(colour),
        )
        for truth, row in rows.items()
        for total in [sum(row.values())]
        for prediction, seconds in row.items()
    ]
    return render_template(
        "confusion.svg",
        title=title,
        names=names,
        indices=indices,
        rows=[label for label in names if label != _NO_PREDICTION],
        cells=cells,
        margin=margin,
        cell_size=min(44, max(18, 400 // len(names))),
    )


def render_duration_plot(
    series: Mapping[str, Iterable[Timeline]], level: str, swatches: Mapping[str, Swatch], title: str
) -> str:
    """Render box plots of each label's total time per case, for the two sets of timelines in `series`."""
    totals = [[timeline.durations(level) for timeline in timelines] for timelines in series.values()]
    boxes = {
        label: [
            np.percentile(values, [0, 25, 50, 75, 100]).tolist() if values else None
            for values in ([case[label] for case in cases if label in case] for cases in totals)
        ]
        for label in swatches
    }
    boxes = {label: values for label, values in boxes.items() if any(values)}
    max_seconds = max((box[-1] for values in boxes.values() for box in values if box), default=1.0)
    names, margin = _truncate_labels(boxes)
    return render_template(
        "durations.svg",
        title=title,
        series=list(series),
        names=names,
        boxes=boxes,
        swatches=swatches,
        margin=margin,
        max_seconds=max_seconds,
        ticks=compute_ticks(max_seconds, 6),
    )

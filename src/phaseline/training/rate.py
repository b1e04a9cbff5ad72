"""Selects the sampling rate and stride from the labelled segments' durations."""

from collections.abc import Sequence

import numpy as np

from phaseline.core.procedure import Level
from phaseline.core.source import Source
from phaseline.core.timeline import Timeline
from phaseline.formats import read_table
from phaseline.video import open_recording

_PERIODS = (4.0, 2.0, 1.0, 1 / 2, 1 / 3, 1 / 5)
_MAX_LIVE_PERIOD = 2.0
_MAX_STRIDE = 3


def get_source_rate(sources: Sequence[Source]) -> float:
    """The rate of the slowest of a few sources."""
    rates = []
    for source in sources[:: max(1, len(sources) // 6)]:
        if source.kind == "table":
            rates.append(read_table(source).rate)
        else:
            with open_recording(source) as recording:
                rates.append(recording.rate)
    return 1 / float(f"{1 / min(rates):.6g}")


def _summarize_durations(labels: Sequence[Timeline], levels: Sequence[Level]) -> tuple[float, float]:
    """Return the mean and the tenth percentile of segment durations, in the finest level."""
    hierarchy = [level for level in levels if not level.overlay] or levels
    durations_by_level = [
        [segment.duration for timeline in labels for segment in timeline.get(level.name, ())]
        for level in hierarchy
    ]
    return min(
        (float(np.mean(durations)), float(np.percentile(durations, 10)))
        for durations in durations_by_level
        if durations
    )


def choose_rate(
    labels: Sequence[Timeline], levels: Sequence[Level], sources: Sequence[Source], causal: bool
) -> float:
    """Sixteen samples for a mean segment and five for a short one, and never faster than the source."""
    mean_duration, short_duration = _summarize_durations(labels, levels)
    max_period = _MAX_LIVE_PERIOD if causal else np.inf
    target_period = min(mean_duration / 16, max(short_duration / 5, mean_duration / 60), max_period)
    period = next((period for period in _PERIODS if period <= 1.1 * target_period), _PERIODS[-1])
    source_rate = get_source_rate(sources)
    # An integer divisor gives each time step equally many rows or frames.
    if sources[0].kind == "table" or period * source_rate < 4:
        return source_rate / max(1, int(period * source_rate + 0.01))
    return 1 / period


def choose_stride(labels: Sequence[Timeline], levels: Sequence[Level], rate: float) -> int:
    """The time steps between first-pass samples that still give a short segment two samples."""
    return int(np.clip(_summarize_durations(labels, levels)[1] * rate / 2, 1, _MAX_STRIDE))

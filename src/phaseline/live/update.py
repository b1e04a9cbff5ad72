"""The output of a stream for one time step."""

import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Next:
    """The label that most often followed the current one in training.

    Attributes:
        label: That label.
        probability: The fraction of the current label's segments that it followed.
    """

    label: str
    probability: float


@dataclass(frozen=True)
class Remaining:
    """The estimated time until the operation ends.

    Attributes:
        seconds: The median estimate.
        low: The lower bound of a nominal 90% prediction interval, in seconds.
        high: Its upper bound.
    """

    seconds: float
    low: float
    high: float


@dataclass(frozen=True)
class Update:
    """The prediction for one time step. The dictionaries are keyed by level.

    Attributes:
        time: Seconds from the start of the case.
        labels: The current label, or None for background.
        confidence: The confidence in that label, from 0 to 1.
        elapsed: Seconds since that label began.
        next: The most likely next label, if there is one.
        remaining: The estimated time until the operation ends.
        status: `missing`, `unrecognised` or None. With a status, the predictions above are all None.
        sampled: The time of the newest frame or row that was used.
        latency: For a feed, the seconds from the arrival of its newest frame to this update.
    """

    time: float
    labels: dict[str, str | None]
    confidence: dict[str, float | None]
    elapsed: dict[str, float | None]
    next: dict[str, Next | None]
    remaining: Remaining | None
    status: str | None
    sampled: float | None
    latency: float | None = None

    def json(self) -> str:
        """Return the update as one line of JSON, as `phaseline live` prints it."""
        return json.dumps(asdict(self))

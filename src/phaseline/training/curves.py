"""Training curves as a TensorBoard event file."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from torch.utils.tensorboard import SummaryWriter

from phaseline.core.progress import log_message


class EpochMetrics(NamedTuple):
    end_time: float  # Unix time.
    loss: float
    lr: float
    validation: float | None


@cache
def log_curve_directory(runs_directory: Path) -> None:
    log_message(f'Training curves: tensorboard --logdir "{runs_directory}"')


def write_curves(run_directory: Path, title: str, history: Sequence[EpochMetrics]) -> None:
    """Replace the run's event file with `history`. A full disk does not stop training."""
    # `SummaryWriter` puts the host name in its file name, so the file is copied to a fixed name.
    with suppress(OSError), TemporaryDirectory() as directory:
        with SummaryWriter(directory) as writer:
            for step, epoch in enumerate(history, 1):
                for name in ("loss", "lr", "validation"):
                    if (value := getattr(epoch, name)) is not None:
                        writer.add_scalar(f"{title}/{name}", value, step, epoch.end_time)
        (event_file,) = Path(directory).iterdir()
        shutil.copyfile(event_file, run_directory / "events.out.tfevents.phaseline")

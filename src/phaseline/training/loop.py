"""The training loop: seeded, resumable, and distributed over the available devices and processes."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list
from filelock import AcquireReturnProxy, FileLock, Timeout
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from phaseline.core.errors import PhaselineError
from phaseline.core.progress import format_duration, log_message, track_progress
from phaseline.core.settings.optimizer import OptimizerSettings
from phaseline.storage.files import get_work_directory
from phaseline.training.checkpoints import TrainingState, copy_state_dict, load_final_weights
from phaseline.training.curves import EpochMetrics, log_curve_directory, write_curves

type Batch = tuple[Tensor, ...]
type Shard = tuple[int, int]  # The process index, and the process count.

CHECKPOINT_INTERVAL = 30.0  # Seconds between checkpoints, which are written at epoch boundaries.
_ESTIMATE_DELAY = 5.0  # Seconds of training from which the run's duration is estimated.
_MIN_LOGGED_ESTIMATE = 30.0  # Seconds. Shorter estimates are not logged.
_WARMUP_FRACTION = 0.05  # Of a cosine schedule.


class TrainingTask(Protocol):
    """The data, loss and validation metric of a training run."""

    @property
    def steps_per_epoch(self) -> int:
        """Batches in an epoch, over all processes."""

    def iterate_batches(self, epoch: int, rng: np.random.Generator, shard: Shard) -> Iterable[Batch]:
        """Yield this process's batches.

        Every process gets the same `rng`, and must yield equally many batches: see `shard_indices`.
        """

    def compute_loss(self, network: nn.Module, batch: Batch) -> Tensor: ...

    def validate(self, network: nn.Module, device: torch.device) -> float | None:
        """A score that is higher for a better network, or None if there is nothing to validate on."""


def shard_indices(count: int, shard: Shard) -> list[int]:
    """Return this process's batch indices out of `count`, wrapping around to equalize the shards."""
    process_index, process_count = shard
    padded_count = math.ceil(count / process_count) * process_count
    return [index % count for index in range(process_index, padded_count, process_count)]


def train_network(
    network: nn.Module,
    task: TrainingTask,
    settings: OptimizerSettings,
    *,
    key: str,
    title: str,
    seed: int = 0,
) -> None:
    """Train `network`, and leave it on the CPU in eval mode with the weights that `settings.keep` selects.

    `key` must cover every input that affects the result: a run with the same key is resumed or, if it has
    finished, loaded.
    """
    directory = get_work_directory("runs") / key
    directory.mkdir(exist_ok=True)
    accelerator = _create_accelerator()
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(_lock_run_directory(directory, title))
        accelerator.wait_for_everyone()
        if not load_final_weights(directory, network):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            stack.enter_context(torch.enable_grad())
            _Trainer(network, task, settings, accelerator, directory).train(title, seed)
            accelerator.wait_for_everyone()
            load_final_weights(directory, network)
    network.zero_grad()
    network.cpu().eval()


def create_cpu_autocast(device: torch.device) -> torch.autocast:
    """Enable bfloat16 on CPUs that support it, which halves the time. Accelerate handles GPUs."""
    has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", enabled=device.type == "cpu" and has_bfloat16)


def _create_accelerator() -> Accelerator:
    has_gpu = torch.cuda.is_available()
    precision = "no" if not has_gpu else "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"
    # The other processes wait while the first validates, or while another run holds the key.
    group_options = InitProcessGroupKwargs(backend=None, timeout=timedelta(days=7))
    return Accelerator(cpu=not has_gpu, mixed_precision=precision, kwargs_handlers=[group_options])


def _lock_run_directory(directory: Path, title: str) -> AcquireReturnProxy:
    lock = FileLock(directory / "lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        log_message(f"{title}: waiting for another run that is training the same network")
        return lock.acquire()


def _create_optimizer(network: nn.Module, settings: OptimizerSettings) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(
            parameters, settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
    optimizer_type = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return optimizer_type(parameters, settings.lr, weight_decay=settings.weight_decay, fused=True)


class _Objective(nn.Module):
    """The loss as a module. Accelerate wraps it, so a task may call its network with any signature."""

    def __init__(self, network: nn.Module, task: TrainingTask) -> None:
        super().__init__()
        self.network, self.compute_loss = network, task.compute_loss

    def forward(self, *batch: Tensor) -> Tensor:
        return self.compute_loss(self.network, batch)


@contextmanager
def _track_training_progress(title: str, step_count: int) -> Iterator[Callable[[], None]]:
    """A progress bar that logs a long run's estimated duration once, excluding the first step."""
    completed, start_time, is_estimated = 0, 0.0, False
    with track_progress(title, step_count) as advance:

        def record_step() -> None:
            nonlocal completed, start_time, is_estimated
            advance(1)
            completed += 1
            if completed == 1:
                start_time = time.monotonic()
            elif not is_estimated and (elapsed := time.monotonic() - start_time) > _ESTIMATE_DELAY:
                is_estimated = True
                if (remaining := elapsed / (completed - 1) * (step_count - completed)) > _MIN_LOGGED_ESTIMATE:
                    estimate = format_duration(remaining)
                    log_message(f"{title}: expected to take about {estimate}; if stopped, it resumes")

        yield record_step


class _Trainer:
    def __init__(
        self,
        network: nn.Module,
        task: TrainingTask,
        settings: OptimizerSettings,
        accelerator: Accelerator,
        directory: Path,
    ) -> None:
        self.task, self.settings, self.accelerator = task, settings, accelerator
        self.shard = (accelerator.process_index, accelerator.num_processes)
        self.steps_per_epoch = math.ceil(task.steps_per_epoch / accelerator.num_processes)
        optimizer = _create_optimizer(network.to(accelerator.device), settings)
        self.state = TrainingState(directory, network, optimizer, accelerator.scaler)
        self.state.resume()
        self.step_scheduler = LambdaLR(optimizer, partial(self._compute_lr_factor, len(self.state.history)))
        self.plateau_scheduler = ReduceLROnPlateau(
            optimizer, "max", settings.plateau_factor, settings.plateau_epochs - 1, threshold=0, eps=0
        )
        for epoch in self.state.history:  # Replayed, so that a checkpoint needs no scheduler state.
            self._step_plateau_scheduler(epoch)
        self.objective, self.optimizer = accelerator.prepare(_Objective(network, task), optimizer)

    def _compute_lr_factor(self, first_epoch: int, step: int) -> float:
        """Linear warm-up, then cosine decay, at the midpoint of `step`, counted from `first_epoch`."""
        if self.settings.decay != "cosine":
            return 1.0
        epoch, step = divmod(step, max(1, self.steps_per_epoch))
        progress = (first_epoch + epoch + (step + 0.5) / max(1, self.steps_per_epoch)) / self.settings.epochs
        return min(progress / _WARMUP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)

    def _step_plateau_scheduler(self, epoch: EpochMetrics) -> None:
        if self.settings.decay == "plateau":
            self.plateau_scheduler.step(-epoch.loss if epoch.validation is None else epoch.validation)

    def train(self, title: str, seed: int) -> None:
        state, is_main = self.state, self.accelerator.is_main_process
        epochs = range(len(state.history), self.settings.epochs)
        with ExitStack() as stack:
            on_step = None
            if is_main:
                if state.history:
                    log_message(f"{title}: resuming after epoch {len(state.history)}")
                log_curve_directory(state.directory.parent)
                stack.callback(write_curves, state.directory, title, state.history)
                on_step = stack.enter_context(
                    _track_training_progress(title, len(epochs) * self.steps_per_epoch)
                )
            next_save_time = time.monotonic() + CHECKPOINT_INTERVAL
            for index in epochs:
                epoch = self._run_epoch(index, seed, on_step)
                if not math.isfinite(epoch.loss):
                    raise PhaselineError(f"{title}: the loss is not finite in epoch {index + 1}; lower `lr`")
                if is_main and self._is_best(epoch):
                    state.best_weights = copy_state_dict(state.network)
                state.history.append(epoch)
                self._step_plateau_scheduler(epoch)
                if is_main and index != epochs[-1] and time.monotonic() >= next_save_time:
                    state.save()
                    write_curves(state.directory, title, state.history)
                    next_save_time = time.monotonic() + CHECKPOINT_INTERVAL
        if is_main:
            state.finish()

    def _is_best(self, epoch: EpochMetrics) -> bool:
        """On a tie, the later epoch wins."""
        if self.settings.keep == "last" or epoch.validation is None:
            return False
        scores = (previous.validation for previous in self.state.history)
        return all(score is None or epoch.validation >= score for score in scores)

    def _run_epoch(self, index: int, seed: int, on_step: Callable[[], None] | None) -> EpochMetrics:
        state, accelerator, device = self.state, self.accelerator, self.accelerator.device
        process_seed = int(np.random.SeedSequence([seed, index, self.shard[0], 1]).generate_state(1)[0])
        torch.default_generator.manual_seed(process_seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(process_seed)
        self.objective.train()
        total_loss, lr = torch.zeros((), device=device), self.settings.lr
        for batch in self.task.iterate_batches(index, np.random.default_rng([seed, index]), self.shard):
            lr = state.optimizer.param_groups[0]["lr"]
            loss = self.objective(*(tensor.to(device, non_blocking=True) for tensor in batch))
            accelerator.backward(loss)
            self.optimizer.step()
            state.optimizer.zero_grad()
            total_loss += loss.detach()
            if self.settings.decay == "cosine":
                self.step_scheduler.step()
            if on_step:
                on_step()
        mean_loss = accelerator.reduce(total_loss, "mean").item() / max(1, self.steps_per_epoch)
        score = None
        if accelerator.is_main_process:
            state.network.eval()
            with torch.no_grad(), accelerator.autocast():
                score = self.task.validate(state.network, device)
        (score,) = broadcast_object_list([score])
        return EpochMetrics(time.time(), mean_loss, lr, None if score is None else float(score))

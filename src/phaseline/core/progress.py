"""Messages and progress bars on stderr. `PHASELINE_QUIET=1` suppresses them.

Messages go through the logger `phaseline`. Its level applies to the progress bars too, which count as INFO.
"""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_LOG_INTERVAL_SECONDS = 15.0  # Between progress lines when stderr is not a terminal.
_LEVELS_BY_PREFIX = {"warning": logging.WARNING, "error": logging.ERROR}

_logger = logging.getLogger("phaseline")


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because Rich and `redirect_stderr` replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def configure_logger() -> None:
    """Send INFO and above to stderr only. A level or handlers that were set before the import are kept."""
    _logger.setLevel(_logger.level or logging.INFO)
    if not _logger.handlers:
        _logger.addHandler(_StderrHandler())
        _logger.propagate = False


def format_duration(seconds: float) -> str:
    """Format `seconds` as M:SS or H:MM:SS."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def escape_unprintable(text: str) -> str:
    """Escape the control characters in `text`, except newlines, so that a terminal cannot interpret them."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def is_main_process() -> bool:
    """Return whether this is rank 0, the only process that logs and writes under `accelerate launch`."""
    return os.environ.get("RANK", "0") == "0"


def _is_quiet() -> bool:
    return os.environ.get("PHASELINE_QUIET", "0") not in ("", "0") or not is_main_process()


def log_message(text: str, always: bool = False) -> None:
    """Log `text` as INFO, or as WARNING or ERROR if it starts with `warning:` or `error:`.

    With `always`, the level is at least WARNING and `PHASELINE_QUIET` does not apply.
    """
    if always or not _is_quiet():
        level = _LEVELS_BY_PREFIX.get(text.partition(":")[0], logging.WARNING if always else logging.INFO)
        _logger.log(level, escape_unprintable(text), stacklevel=2)


@cache
def _get_progress_display() -> Progress:
    import rich.progress
    from rich.console import Console

    return rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )


@contextmanager
def track_progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, which may be nested. Yields a callback that takes an increment of `total`."""
    if sys.stderr.isatty() and not _is_quiet() and _logger.isEnabledFor(logging.INFO):
        display = _get_progress_display()
        with ExitStack() as stack:
            if not display.tasks:
                stack.enter_context(display)
            task = display.add_task(escape_unprintable(title), total=total)
            stack.callback(display.remove_task, task)
            yield lambda increment: display.advance(task, increment)
        return

    start_time = last_log_time = time.monotonic()
    completed = 0.0

    def advance(increment: float) -> None:
        nonlocal completed, last_log_time
        completed += increment
        now = time.monotonic()
        if now - last_log_time > _LOG_INTERVAL_SECONDS and 0 < completed < total:
            last_log_time, fraction = now, completed / total
            log_message(
                f"{title}: {fraction:.0%}, {format_duration((now - start_time) * (1 / fraction - 1))} left"
            )

    yield advance

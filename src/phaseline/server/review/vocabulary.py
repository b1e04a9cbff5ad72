"""The selectable levels and labels. Their order is append-only, so numbers and colours are stable."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_LABELS
from phaseline.core.procedure import Level, Procedure
from phaseline.core.timeline import STATUS, Timeline
from phaseline.formats.headers import normalize_level
from phaseline.formats.names import clean_text, fold_label
from phaseline.rendering.palette import build_swatches
from phaseline.storage.files import write_atomic

_ORDER_SCHEMA = TypeAdapter(dict[str, list[str]])


def _match_spelling(name: str, known: Iterable[str]) -> str:
    """Return the member of `known` that the label reader equates with `name`, or else `name`."""
    return next((other for other in known if fold_label(other) == fold_label(name)), name)


class Vocabulary:
    """Levels and labels in display order.

    Args:
        path: The JSON file that persists the order. A saved name that no case or procedure uses keeps its
            index, but is not listed.
        declared: The dataset's procedure.toml. It fixes the order, and no name can be added beyond it.
        procedures: Further procedures, in descending priority.
    """

    def __init__(
        self, path: Path, declared: Procedure | None, procedures: Iterable[Procedure | None]
    ) -> None:
        self._path, self.declared, self._lock = path, declared, threading.Lock()
        self._saved_order: dict[str, list[str]] = {}
        if not declared:
            with suppress(OSError, ValueError):  # The order is then inferred again.
                self._saved_order = _ORDER_SCHEMA.validate_json(path.read_bytes())
        self._order = {level: dict.fromkeys(labels) for level, labels in self._saved_order.items()}
        self._listed: dict[str, set[str]] = {}
        for procedure in filter(None, (declared, *procedures)):
            for level in procedure.levels:
                self._register(level.name, level.labels)

    def _register(self, level: str, labels: Iterable[str]) -> None:
        names = dict.fromkeys(labels)
        self._order.setdefault(level, {}).update(names)
        self._listed.setdefault(level, set()).update(names)

    def update(self, timelines: Iterable[Timeline | None]) -> None:
        """Register every level and label of `timelines`."""
        with self._lock:
            for timeline in filter(None, timelines):
                for level in timeline:
                    self._register(level, timeline.durations(level))

    def add(self, level: str, label: str | None) -> tuple[str, str | None]:
        """Add `level` and, unless it is None, `label`. Return both in their canonical spelling."""
        with self._lock:
            level = _match_spelling(normalize_level(level), self._listed)
            labels = self._listed.get(level, set())
            label = None if label is None else _match_spelling(clean_text(label), sorted(labels))
            if not level or label == "":
                raise PhaselineError("a name is needed")
            if level == STATUS:
                raise PhaselineError("the level name 'status' is reserved")
            if level in self._listed and (label is None or label in labels):
                return level, label
            if self.declared:
                raise PhaselineError(
                    f"procedure.toml does not list {label or level!r}; add it there and restart the review"
                )
            if len(labels) >= MAX_LABELS:
                raise PhaselineError(f"a level may have {MAX_LABELS:,} labels at most")
            self._register(level, [] if label is None else [label])
            return level, label

    def save(self) -> None:
        """Write the order if it changed. A failed write is retried at the next call."""
        with self._lock, suppress(OSError):
            if (order := {level: list(labels) for level, labels in self._order.items()}) != self._saved_order:
                write_atomic(self._path, _ORDER_SCHEMA.dump_json(order, indent=2))
                self._saved_order = order

    def serialize(self) -> list[dict[str, object]]:
        """Return each listed level with the name, number and CSS class of its labels."""
        with self._lock:
            levels = tuple(
                Level.model_construct(name=name, labels=tuple(labels)) for name, labels in self._order.items()
            )
            return [
                {
                    "name": level,
                    "labels": [
                        {"name": name, "number": swatch.number, "style": swatch.style}
                        for name, swatch in labels.items()
                        if name in self._listed[level]
                    ],
                }
                for level, labels in build_swatches(Procedure.model_construct(levels=levels)).items()
                if level in self._listed
            ]

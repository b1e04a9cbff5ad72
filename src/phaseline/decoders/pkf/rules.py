"""One level's filter rules, and the label statistics that they are derived from."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from phaseline.core.grid import IGNORE_INDEX, Classes, encode_runs
from phaseline.core.procedure import Level
from phaseline.core.settings.base import Settings
from phaseline.core.settings.pkf import PkfSettings, Relabel

_MIN_ORDER_CASES = 2  # One case alone does not establish an order.


class ClassRules(Settings):
    """Times are in seconds. Each default disables its rule."""

    window: NonNegativeFloat = 0.0
    join: NonNegativeFloat = 0.0
    minimum_time: NonNegativeFloat = 0.0
    incidence: PositiveInt | None = None
    not_after: tuple[int, ...] = ()  # Classes after which this one never comes.


class LevelRules(Settings):
    mu: float
    relabel: Relabel
    classes: tuple[ClassRules, ...]

    @model_validator(mode="after")
    def _validate_order_rules(self) -> Self:
        if any(not 0 <= other < len(self.classes) for rules in self.classes for other in rules.not_after):
            raise ValueError("an order rule names a class that the level lacks")
        return self


class LabelStatistics:
    """How long, how often and in what order each class occurs in the training labels."""

    def __init__(self, level: Level, rate: float, cases: Iterable[Classes]) -> None:
        self.level = level
        class_count = level.class_count
        self.durations: list[list[float]] = [[] for _ in range(class_count)]
        self.incidence = np.zeros(class_count, int)
        self.cooccurrence_counts = np.zeros((class_count, class_count), int)  # Cases that have both classes.
        # Cases in which the row's class follows the column's.
        self.succession_counts = np.zeros_like(self.cooccurrence_counts)
        for case in cases:
            starts, stops, classes = encode_runs(case[case != IGNORE_INDEX])
            first_starts, last_starts = np.full(class_count, np.inf), np.full(class_count, -np.inf)
            for start, stop, class_index in np.stack([starts, stops, classes], 1).tolist():
                self.durations[class_index].append((stop - start) / rate)
                first_starts[class_index] = min(first_starts[class_index], start)
                last_starts[class_index] = start
            counts = np.bincount(classes, minlength=class_count)
            self.incidence = np.maximum(self.incidence, counts)
            self.cooccurrence_counts += np.outer(counts > 0, counts > 0)
            self.succession_counts += last_starts[:, None] > first_starts
        self.declared_order = np.zeros((class_count, class_count), bool)
        index = level.labels.index
        for rule in level.order:
            self.declared_order[index(rule.label), [index(other) for other in rule.not_after]] = True
            self.declared_order[[index(other) for other in rule.not_before], index(rule.label)] = True

    def build_rules(self, settings: PkfSettings) -> LevelRules:
        """Equations 2 and 4, and the rules that `settings` enables. Background may occur at any time."""
        label_count = len(self.level.labels)
        forbidden = self.succession_counts <= settings.order_exceptions * self.cooccurrence_counts
        forbidden &= self.cooccurrence_counts >= _MIN_ORDER_CASES
        forbidden = (forbidden & ~self.declared_order.T) | self.declared_order
        np.fill_diagonal(forbidden, False)
        forbidden[label_count:] = forbidden[:, label_count:] = False
        forbidden &= settings.order
        classes = []
        for index, durations in enumerate(self.durations):
            min_duration = sorted(durations or [0.0])[int(settings.time_exceptions * len(durations))]
            window = min(max(settings.window_min, settings.eta * min_duration), settings.window_max)
            is_label = index < label_count
            classes.append(
                ClassRules(
                    window=window * settings.window,
                    join=min(settings.nu * min_duration, settings.join_max) * (settings.joining and is_label),
                    minimum_time=min_duration * (settings.minimum_time and is_label),
                    incidence=int(self.incidence[index]) * (settings.incidence and is_label) or None,
                    not_after=tuple(np.flatnonzero(forbidden[index]).tolist()),
                )
            )
        relabel = "background" if settings.relabel == "auto" else settings.relabel
        if relabel == "background" and self.level.background_class is None:
            relabel = "neighbours"
        return LevelRules(mu=settings.mu, relabel=relabel, classes=tuple(classes))

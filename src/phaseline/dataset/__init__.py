"""Data directories: pairing sources with labels, validating them, and splitting cases."""

from phaseline.dataset.cases import Case, Dataset, Finding
from phaseline.dataset.checks import check_dataset, require_valid_dataset
from phaseline.dataset.discovery import find_sources
from phaseline.dataset.labels import load_timelines
from phaseline.dataset.loading import load_dataset
from phaseline.dataset.origins import Origin, TimelineVersion, attach_origins
from phaseline.dataset.splits import make_folds, make_validation_folds, select_training_cases, split_holdout

__all__ = [
    "Case",
    "Dataset",
    "Finding",
    "Origin",
    "TimelineVersion",
    "attach_origins",
    "check_dataset",
    "find_sources",
    "load_dataset",
    "load_timelines",
    "make_folds",
    "make_validation_folds",
    "require_valid_dataset",
    "select_training_cases",
    "split_holdout",
]

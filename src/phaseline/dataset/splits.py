"""Splits cases for training, validation and testing. A patient's cases always stay together."""

import random
import re
from collections.abc import Sequence

from phaseline.core.errors import PhaselineError
from phaseline.dataset.case_cells import normalize_cell
from phaseline.dataset.cases import Case, format_names
from phaseline.dataset.patients import group_indices
from phaseline.formats.names import fold_name

Fold = tuple[list[Case], list[Case]]  # Training cases and test cases.

TRAIN, VAL, TEST = "train", "val", "test"
_SPELLINGS = {
    TRAIN: ("", "train", "training"),
    VAL: ("val", "valid", "validate", "validation", "dev", "tune", "tuning"),
    TEST: ("test", "testing", "holdout", "heldout"),
}
_DEFAULT_FOLD_COUNT = 5


def get_split(case: Case) -> str:
    """Return `train`, `val` or `test`. A case with no split is a training case."""
    cell = case.info.get("split", "")
    word = re.sub(r"[\s_.-]|set$", "", fold_name(cell))
    for split, spellings in _SPELLINGS.items():
        if word in spellings:
            return split
    raise PhaselineError(f"cases.csv: case {case.name} has the split {cell!r}; use train, val or test")


def _get_cell(case: Case, column: str) -> str:
    return normalize_cell(case.info.get(column, ""))


def get_patient(case: Case) -> str:
    return _get_cell(case, "patient")


def _group_cases(cases: Sequence[Case], *columns: str) -> list[list[int]]:
    """Return the indices of the cases that are transitively linked by a value in one of `columns`."""
    return group_indices(
        [[(column, v) for column in columns if (v := _get_cell(case, column))] for case in cases]
    )


def _distribute_groups(groups: list[list[int]], count: int, seed: int) -> list[list[int]]:
    """Distribute whole `groups` over at most `count` folds of similar size."""
    folds: list[list[int]] = [[] for _ in range(min(count, len(groups)))]
    for group in sorted(random.Random(seed).sample(groups, len(groups)), key=len, reverse=True):
        min(folds, key=len).extend(group)
    return sorted(map(sorted, folds))


def _build_fold(cases: Sequence[Case], held_out: Sequence[int]) -> Fold:
    train_indices = sorted(set(range(len(cases))).difference(held_out))
    return [cases[index] for index in train_indices], [cases[index] for index in held_out]


def _select_usable(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.source and case.labels and any(case.labels.values())]


def describe_separated_patients(cases: Sequence[Case], column: str) -> list[str]:
    """Return a message for each patient whose cases differ in `column`."""
    messages = []
    usable = _select_usable(cases)
    for group in _group_cases(usable, "patient"):
        members = [usable[index] for index in group]
        cases_by_value = {
            get_split(c) if column == "split" else _get_cell(c, column): c.name for c in members
        }
        if len(cases_by_value) > 1:
            first, second, *_ = cases_by_value.values()
            messages.append(
                f"cases.csv: cases {first} and {second} are of one patient but differ in {column}; "
                "a patient's cases must stay together"
            )
    return messages


def _require_patients_together(cases: Sequence[Case], column: str) -> None:
    if messages := describe_separated_patients(cases, column):
        raise PhaselineError(messages[0])


def select_training_cases(cases: Sequence[Case]) -> list[Case]:
    """Return the usable cases, without test cases and other cases of their patients."""
    test_patients = {get_patient(case) for case in cases if get_split(case) == TEST} - {""}
    return [c for c in _select_usable(cases) if get_split(c) != TEST and get_patient(c) not in test_patients]


def _group_by_column(cases: list[Case], column: str) -> list[list[int]]:
    if not any(column in case.info for case in cases):
        columns = format_names([*{name: None for case in cases for name in case.info}], 20)
        hint = f"it has {columns}" if columns else "the file is absent, or has no row for these cases"
        raise PhaselineError(f"cases.csv: there is no column {column!r} to group cases by; {hint}")
    if incomplete_case := next((case for case in cases if not _get_cell(case, column)), None):
        raise PhaselineError(f"cases.csv: case {incomplete_case.name} has no {column}")
    values = {_get_cell(cases[group[0]], column): group for group in _group_cases(cases, column)}
    return [values[value] for value in sorted(values, key=lambda v: (len(v) if v.isdigit() else 0, v))]


def make_folds(
    cases: Sequence[Case], folds: int | None = None, group: str | None = None, seed: int = 0
) -> list[Fold]:
    """Return cross-validation folds, in which no case is scored twice.

    `group` leaves out one value of a column at a time, or with `case` one patient. With neither `folds`
    nor `group`, the `fold` column decides, then the `split` column, and otherwise there are five folds.
    """
    if folds is not None and group is not None:
        raise PhaselineError("give --folds or --group, not both")
    usable = _select_usable(cases)
    patients = _group_cases(usable, "patient")
    column = fold_name(group) if group else None
    if len(patients) < 2:
        raise PhaselineError("a comparison needs labelled cases of at least two patients")
    if folds is not None:
        if not 2 <= folds <= len(patients):
            raise PhaselineError(f"--folds {folds}: these cases can make 2 to {len(patients)} folds")
        held_out = _distribute_groups(patients, folds, seed)
    elif column == "case":
        held_out = patients
    elif column or any(_get_cell(case, "fold") for case in usable):
        column = column or "fold"
        held_out = _group_by_column(usable, column)
        if len(held_out) < 2:
            raise PhaselineError(f"cases.csv: every case has the same {column}, so none is left to train on")
        if column == "fold":
            _require_patients_together(usable, column)
        return [_exclude_test_patients(*_build_fold(usable, indices), column) for indices in held_out]
    elif test_cases := [case for case in usable if get_split(case) == TEST]:
        _require_patients_together(usable, "split")
        if not (train := select_training_cases(cases)):
            raise PhaselineError("cases.csv: every case is a test case, so none is left to train on")
        return [(train, test_cases)]
    else:
        held_out = _distribute_groups(patients, _DEFAULT_FOLD_COUNT, seed)
    return [_build_fold(usable, indices) for indices in held_out]


def _exclude_test_patients(train: list[Case], test: list[Case], column: str) -> Fold:
    """Remove the test patients' other cases from `train`, such as an operation by another surgeon."""
    test_patients = {get_patient(case) for case in test} - {""}
    if remaining := [case for case in train if get_patient(case) not in test_patients]:
        return remaining, test
    raise PhaselineError(f"cases.csv: leaving out the {column} of {test[0].name} leaves no other patient")


def make_validation_folds(cases: Sequence[Case], count: int, seed: int = 0) -> list[list[int]]:
    """Return the held-out indices of `count` validation folds, or none if `cases` cannot be split.

    Patients stay together, and so do surgeons where there are at least three.
    """
    groups = _group_cases(cases, "patient")
    if len({_get_cell(case, "surgeon") for case in cases} - {""}) >= 3:
        by_surgeon = _group_cases(cases, "patient", "surgeon")
        groups = by_surgeon if len(by_surgeon) > 1 else groups
    fold_count = count if count > 1 else _DEFAULT_FOLD_COUNT
    return _distribute_groups(groups, fold_count, seed)[:count] if len(groups) > 1 else []


def split_holdout(cases: Sequence[Case], seed: int = 0) -> Fold:
    """Return training and validation cases: `split=val` where declared, otherwise about a fifth.

    One patient alone gives no validation cases.
    """
    groups = _group_cases(cases, "patient")
    held_out = [i for group in groups if any(get_split(cases[j]) == VAL for j in group) for i in group]
    if not 0 < len(held_out) < len(cases):
        folds = _distribute_groups(groups, _DEFAULT_FOLD_COUNT, seed) if len(groups) > 1 else [[]]
        held_out = min(
            random.Random(seed).sample(folds, len(folds)), key=lambda f: abs(len(f) - len(cases) / 5)
        )
    return _build_fold(cases, sorted(held_out))

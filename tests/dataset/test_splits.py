import random
from pathlib import Path

import pytest

from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.core.timeline import Segment, Timeline
from phaseline.dataset import Case, make_folds, make_validation_folds, select_training_cases, split_holdout


def create_case(name, **info):
    return Case(
        name, Source(name, "table", (Path(name),)), Timeline(name, {"phase": [Segment("A", 0, 1)]}), info
    )


def join_names(cases):
    return "".join(case.name for case in cases)


def collect_values(cases, column):
    return {case.info[column] for case in cases}


@pytest.mark.parametrize("seed", range(20))
def test_no_split_separates_a_patient(seed):
    rng = random.Random(seed)
    cases = [create_case(f"c{n}", patient=str(rng.randrange(9)), site=str(n % 3)) for n in range(16)]
    for options in ({}, {"folds": 3}, {"group": "case"}, {"group": "Site"}):
        folds = make_folds(cases, seed=seed, **options)
        assert sorted(c.name for _, test in folds for c in test) == sorted(c.name for c in cases)
        assert all(
            train and not collect_values(train, "patient") & collect_values(test, "patient")
            for train, test in folds
        )
    inner = [[cases[index] for index in held_out] for held_out in make_validation_folds(cases, 3, seed)]
    for parts in (inner, split_holdout(cases, seed)):
        assert all(parts) and sum(map(len, parts)) == len(cases)
        assert sum(len(collect_values(part, "patient")) for part in parts) == len(
            collect_values(cases, "patient")
        )


def test_declared_folds_come_before_the_split():
    cases = [
        create_case("a", fold="10", split="test"),
        create_case("b", fold="2", split="val"),
        create_case("c", fold="2.0"),
    ]
    assert [join_names(test) for _, test in make_folds(cases)] == ["bc", "a"]
    cases = [create_case("a", split="test"), create_case("b", split="val"), create_case("c", split="train")]
    assert [tuple(map(join_names, fold)) for fold in make_folds(cases)] == [("bc", "a")]
    assert tuple(map(join_names, split_holdout(select_training_cases(cases)))) == ("c", "b")


@pytest.mark.parametrize("spelling", ["test", " TEST", "Testing", "test set", "Held-out", "ｔｅｓｔ"])
def test_no_case_of_a_test_patient_is_trained_on(spelling):
    cases = [
        create_case("a", split=spelling, patient="007"),
        create_case("b", patient="7"),
        create_case("c", patient="8"),
    ]
    assert join_names(select_training_cases([*cases, Case("d", None, None)])) == "c"


def test_surgeons_stay_together_from_three_on():
    cases = [create_case(str(n), surgeon="xyz"[n % 3]) for n in range(6)]
    assert make_validation_folds(cases, 5) == [[0, 3], [1, 4], [2, 5]]
    assert len(make_validation_folds(cases[:2] + cases[3:5], 5)) == 4
    assert make_validation_folds([create_case("a", patient="1"), create_case("b", patient="1")], 5) == []


@pytest.mark.parametrize(
    ("column", "cells", "options", "message"),
    [
        ("split", ["train", "tset", "test"], {}, "'tset'"),
        ("split", ["train", "test", "test"], {}, "one patient"),
        ("fold", ["0", "1", "1"], {}, "one patient"),
        ("fold", ["0", "0", ""], {}, "case c has no fold"),
        ("site", ["x", "x", "x"], {"group": "site"}, "the same site"),
        ("site", ["x", "x", "y"], {"group": "ward"}, "no column 'ward' to group cases by; it has .*site"),
        ("site", ["x", "x", "y"], {"folds": 3}, "2 to 2 folds"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(column, cells, options, message):
    cases = [
        create_case(n, patient=p, **{column: cell}) for n, p, cell in zip("abc", "112", cells, strict=True)
    ]
    with pytest.raises(PhaselineError, match=message):
        make_folds(cases, **options)

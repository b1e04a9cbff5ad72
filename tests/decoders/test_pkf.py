"""Cases are written as text: one letter per time step, `.` for background and `?` for unlabelled time."""

import random
from itertools import groupby

import numpy as np
import pytest

from phaseline.core.grid import IGNORE_INDEX
from phaseline.core.procedure import Level, OrderRule
from phaseline.core.scores import OutOfFoldScores
from phaseline.core.settings.pkf import PkfSettings
from phaseline.decoders.estimator import TrainingTargets
from phaseline.decoders.pkf import PkfDecoder, PkfEstimator, PkfParameters
from phaseline.decoders.pkf.rules import ClassRules, LevelRules

LETTERS = "ABC."
WITH_BACKGROUND = Level(name="phase", labels=tuple("ABC"), background=True)
WITHOUT_BACKGROUND = Level(name="phase", labels=tuple("ABC"))


def parse_targets(text):
    return {"phase": np.array([IGNORE_INDEX if letter == "?" else LETTERS.index(letter) for letter in text])}


def create_scores(text, level=WITH_BACKGROUND):
    return {"phase": np.eye(level.class_count, dtype=np.float32)[parse_targets(text)["phase"]]}


def decode_to_text(pkf, scores, level=WITH_BACKGROUND, rate=1.0):
    scores = (
        create_scores(scores, level) if isinstance(scores, str) else {"phase": np.array(scores, np.float32)}
    )
    return "".join(
        LETTERS[class_index] for class_index in PkfDecoder(pkf, [level], rate).decode(scores)["phase"].classes
    )


def create_parameters(relabel="background", mu=0.5, size=4, **rules):
    classes = tuple(ClassRules(**rules.get(letter, {})) for letter in LETTERS[:size])
    return PkfParameters(levels={"phase": LevelRules(mu=mu, relabel=relabel, classes=classes)})


def fit_pkf(settings, levels, rate, training, validation):
    out_of_fold = OutOfFoldScores(
        *([case[index] for case in validation] for index in (0, 1)), [0] * len(validation)
    )
    return PkfEstimator(settings, TrainingTargets(training, [[]], levels, rate, False)).fit(out_of_fold).final


def fit_without_search(training, level=WITH_BACKGROUND, rate=1.0, **settings):
    return fit_pkf(PkfSettings(fit=False, **settings), [level], rate, list(map(parse_targets, training)), [])


@pytest.mark.parametrize("rate", [1, 3])
def test_equations_2_and_4_with_the_papers_constants(rate):
    # The shortest A, B and C last 20, 200 and 1,000 s.
    lengths = [("A", 20), ("B", 200), ("A", 50), ("C", 1000)]
    rules = (
        fit_without_search(["".join(k * n * rate for k, n in lengths)], rate=rate).levels["phase"].classes[:3]
    )
    assert [class_rules.minimum_time for class_rules in rules] == [20, 200, 1000]
    assert [class_rules.window for class_rules in rules] == [10, 40, 60]  # min(max(10, 0.2 T), 60)
    assert [class_rules.join for class_rules in rules] == [8, 80, 180]  # min(0.4 T, 180)
    assert [class_rules.incidence for class_rules in rules] == [2, 1, 1]


def test_equation_3_needs_more_than_mu_of_the_window():
    # A's count in the five time steps around each: 0 0 1 2 2 3 3 2 1 1 0 0.
    raw = "....AA.A...."
    assert decode_to_text(create_parameters(A={"window": 5}), raw) == ".....AA....."  # J = 2.5
    assert (
        decode_to_text(create_parameters(mu=0.4, A={"window": 5}), raw) == ".....AA....."
    )  # J = 2, which 2 does not exceed
    assert decode_to_text(create_parameters(mu=0.3, A={"window": 5}), raw) == "...AAAAA...."  # J = 1.5
    assert decode_to_text(create_parameters(A={"window": 10}), raw, rate=0.5) == ".....AA....."


def test_equation_4_joins_gaps_up_to_its_length():
    assert decode_to_text(create_parameters(A={"join": 2}), ".AA..AA...AA.") == ".AAAAAA...AA."


@pytest.mark.parametrize(("last", "winner"), [([0.45, 0.55, 0], "A"), ([0.25, 0.75, 0], "B")])
def test_equation_5_resolves_an_overlap_by_mean_confidence(last, winner):
    # Both propose the middle steps. A has the mean (0.7 + 0.45) / 2 = 0.575, or (0.7 + 0.25) / 2 = 0.475.
    scores = [[0.9, 0.1, 0], [0.9, 0.1, 0], last, [0.7, 0.3, 0], [0.1, 0.9, 0], [0.1, 0.9, 0]]
    pkf = create_parameters("neighbours", size=3, A={"join": 1}, B={"join": 1})
    assert decode_to_text(pkf, scores, WITHOUT_BACKGROUND) == f"AA{winner * 2}BB"


def test_confidence_is_the_segments_mean():
    scores = {"phase": np.array([[0.9, 0.1, 0], [0.5, 0.3, 0.2], [0, 1, 0]], np.float32)}
    result = PkfDecoder(create_parameters("neighbours", size=3), [WITHOUT_BACKGROUND], 1.0).decode(scores)[
        "phase"
    ]
    assert result.confidence == pytest.approx([0.7, 0.7, 1])


@pytest.mark.parametrize(
    "rule", [{"minimum_time": 3}, {"incidence": 1}, {"not_after": (0,)}], ids=lambda rule: next(iter(rule))
)
@pytest.mark.parametrize(
    ("relabel", "expected"), [("background", ".."), ("confidence", "CC"), ("neighbours", "AA")]
)
def test_each_rule_supports_each_relabel_strategy(rule, relabel, expected):
    scores = create_scores("BBBBAAAABBAAAA")["phase"]
    scores[8:10] = [0.1, 0.5, 0.4, 0]
    assert decode_to_text(create_parameters(relabel, B=rule), scores) == f"BBBBAAAA{expected}AAAA"


def test_split_between_neighbours_maximises_the_scores():
    scores = create_scores("AAABBBBCCC", WITHOUT_BACKGROUND)["phase"]
    scores[3:7] = [[0.3, 0.6, 0.1], *[[0.1, 0.6, 0.3]] * 3]
    assert (
        decode_to_text(
            create_parameters("neighbours", size=3, B={"minimum_time": 9}), scores, WITHOUT_BACKGROUND
        )
        == "AAAACCCCCC"
    )


def test_first_and_last_segments_are_exempt_from_minimum_time():
    pkf = fit_without_search(["A" * 9 + "B" * 9] * 2, WITHOUT_BACKGROUND, window=False)
    assert [decode_to_text(pkf, text, WITHOUT_BACKGROUND) for text in ("AABB", "B")] == ["AABB", "B"]


def test_order_is_fitted_from_several_cases_or_declared():
    def fit_order(training, level=WITH_BACKGROUND, **settings):
        return [
            class_rules.not_after
            for class_rules in fit_without_search(training, level, **settings).levels["phase"].classes[:3]
        ]

    assert fit_order(["ABC"]) == [(), (), ()]
    assert fit_order(["A.BC?", "ACB"]) == [(1, 2), (), ()]
    assert fit_order(["AB"] * 9 + ["BA"]) == [(), (), ()]
    assert fit_order(["AB"] * 9 + ["BA"], order_exceptions=0.1) == [(1,), (), ()]
    rule = OrderRule(label="B", not_after=("A",), not_before=("C",))
    assert fit_order(["AB"] * 2, WITH_BACKGROUND.model_copy(update={"order": (rule,)})) == [(), (0,), (1,)]


@pytest.mark.parametrize("relabel", ["background", "confidence", "neighbours"])
def test_result_violates_no_rule(relabel):
    rng = np.random.default_rng(0)
    rules = {"window": 3, "join": 2, "minimum_time": 4, "incidence": 2}
    pkf = create_parameters(relabel, 0.3, A={**rules, "not_after": (1, 2)}, B=rules, C=rules)
    for size in rng.integers(1, 40, 200):
        text = decode_to_text(pkf, rng.dirichlet([0.4] * 4, size).repeat(rng.integers(1, 7, size), axis=0))
        segments = [(label, len(list(run))) for label, run in groupby(text)]
        order = "".join(label for label, _ in segments if label != ".")
        assert all(length >= 4 for label, length in segments[1:-1] if label != ".")
        assert all(order.count(label) <= 2 for label in "ABC")
        assert "A" not in order.lstrip("A")


def test_windows_match_brute_force_counts():
    rng = random.Random(0)
    for _ in range(100):
        raw, radius, mu = "".join(rng.choices("A.", k=rng.randint(1, 30))), rng.randint(0, 20), rng.random()
        windows = [raw[max(t - radius, 0) : t + radius + 1] for t in range(len(raw))]
        expected = "".join("A" if window.count("A") > mu * len(window) else "." for window in windows)
        assert decode_to_text(create_parameters(mu=mu, A={"window": 2 * radius + 1}), raw) == expected


def simulate_cases(seed, count, noise):
    rng = random.Random(seed)
    for _ in range(count):
        labels = "".join(label * rng.randint(30, 60) for label in "ABC")
        yield "".join(rng.choice("ABC") if rng.random() < noise else label for label in labels), labels


def fit_with_search(cases, level=WITHOUT_BACKGROUND, training=None, **settings):
    validation = [(create_scores(raw, level), parse_targets(labels)) for raw, labels in cases]
    training = [parse_targets(text) for text in training or [labels for _, labels in cases]]
    return fit_pkf(PkfSettings(**settings), [level], 1.0, training, validation)


def test_fitted_filter_denoises_unseen_cases_after_a_json_round_trip():
    pkf = PkfParameters.model_validate_json(
        fit_with_search(list(simulate_cases(0, 5, 0.6))).model_dump_json()
    )
    is_correct = [
        a == b
        for raw, labels in simulate_cases(1, 5, 0.6)
        for a, b in zip(decode_to_text(pkf, raw, WITHOUT_BACKGROUND), labels, strict=True)
    ]
    assert np.mean(is_correct) > 0.9  # Unfiltered, 0.6.


def test_rules_that_do_not_help_are_dropped():
    returning = "A" * 30 + "B" * 30 + "A" * 3 + "C" * 30
    for cases in ([(returning, returning)], []):
        pkf = fit_with_search(cases, training=[labels for _, labels in simulate_cases(0, 4, 0)])
        assert decode_to_text(pkf, returning, WITHOUT_BACKGROUND) == returning
        assert "no rule" in PkfDecoder(pkf, [WITHOUT_BACKGROUND], 1.0).describe()


def test_disabled_rule_stays_disabled():
    pkf = fit_with_search(
        list(simulate_cases(0, 3, 0.6)), window=False, incidence=False, relabel="confidence"
    )
    assert pkf.levels["phase"].relabel == "confidence"
    assert not any(class_rules.window or class_rules.incidence for class_rules in pkf.levels["phase"].classes)

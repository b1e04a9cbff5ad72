import json
import random
from itertools import groupby, product

import numpy as np
import pytest
from support.scores import parse_timeline

from phaseline import PhaselineError, Segment, Timeline
from phaseline.core.procedure import Level, Procedure
from phaseline.metrics import compute_edit_score, compute_paired_p_value, score_timelines


def compute_summary(predicted, truth, *arguments, **options):
    evaluation = score_timelines(
        {"a": parse_timeline(phase=predicted)}, {"a": parse_timeline(phase=truth)}, *arguments, **options
    )
    return evaluation.summary("phase")


def approx_metrics(metrics, *names):
    return pytest.approx([metrics[name] for name in names], abs=0.051)


@pytest.mark.parametrize(
    ("convention", "expected"),
    [
        ("defined", [66.7, 87.5, 61.9]),
        ("truth", [100, 87.5, 92.9]),
        ("present", [66.7, 58.3, 61.9]),
        ("all", [50.0, 43.8, 46.4]),
    ],
)
def test_each_convention_gives_its_expected_values(convention, expected):
    procedure = Procedure(levels=(Level(name="phase", labels=tuple("ABCD")),))
    assert (
        approx_metrics(
            compute_summary("AAAABBBC", "AAAABBBB", procedure, convention), "precision", "recall", "f1"
        )
        == expected
    )


def test_one_wrong_time_step_gives_the_expected_segment_scores():
    truth = "A" * 10 + "B" * 10 + "C" * 10
    metrics = compute_summary(truth[:14] + "A" + truth[15:], truth)
    assert approx_metrics(metrics, "accuracy", "edit", "f1@50", "f1@75") == [96.7, 60, 75, 50]


def test_scores_are_exact_between_samples():
    truth = Timeline("a", {"phase": [Segment("A", 0, 1.25), Segment("B", 1.25, 2)]})
    predicted = Timeline("a", {"phase": [Segment("A", 0, 1.2), Segment("B", 1.2, 2)]})
    metrics = score_timelines({"a": predicted}, {"a": truth}).summary("phase")
    assert [metrics[n] for n in ("accuracy", "boundary_error", "duration_error")] == pytest.approx(
        [97.5, 0.05, 0.05]
    )


def test_unlabelled_edges_and_holes_are_excluded():
    assert approx_metrics(compute_summary("BBAABABBAA", "..AA?ABB.."), "accuracy", "jaccard", "edit") == [
        100,
        100,
        100,
    ]


def test_background_counts_in_accuracy_and_weighted_jaccard_but_is_no_label():
    metrics = compute_summary("AAA.BB", "AA..BB")
    assert approx_metrics(metrics, "accuracy", "jaccard", "weighted_jaccard", "edit") == [
        83.3,
        83.3,
        72.2,
        100,
    ]


@pytest.mark.parametrize(
    ("predicted", "cause"), [("AA????", "missing"), ("AA!!!!", "unrecognised"), ("AA", "uncovered")]
)
def test_abstention_is_an_error_even_on_background_and_is_reported(predicted, cause):
    evaluation = score_timelines(
        {"a": parse_timeline(phase=predicted)}, {"a": parse_timeline(phase="AA..BB")}
    )
    assert approx_metrics(evaluation.summary("phase"), "accuracy", "precision", "edit", "unanswered") == [
        33.3,
        50,
        50,
        66.7,
    ]
    assert evaluation.levels["phase"].unanswered() == {cause: 4}


def test_a_prediction_of_known_length_may_end_in_background():
    evaluation = score_timelines(
        {"a": parse_timeline(phase="AA", duration=6)}, {"a": parse_timeline(phase="AA..BB")}
    )
    assert approx_metrics(evaluation.summary("phase"), "accuracy", "unanswered") == [66.7, 0]


def test_a_wholly_unrecognised_case_scores_zero():
    predicted = Timeline("a", {"status": [Segment("unrecognised", 0, 4)]})
    assert (
        score_timelines({"a": predicted}, {"a": parse_timeline(phase="AABB")}).summary("phase")["accuracy"]
        == 0
    )


@pytest.mark.parametrize("predicted", ["AABBBBBB", "AAAAAABB"])
def test_tolerance_is_symmetric(predicted):
    accuracies = [compute_summary(predicted, "AAAABBBB", tolerance=t)["accuracy"] for t in (0, 0.5, 2, 100)]
    assert accuracies == [75, 81.25, 100, 100]


def test_a_label_never_predicted_is_a_missed_boundary():
    metrics = compute_summary("AAABBBBBB", "AABBBBCCC")
    assert approx_metrics(metrics, "boundary_error", "boundaries_missed", "duration_error") == [1, 50, 2]


def test_means_pools_labels_joint_accuracy_and_unpaired_cases():
    truth = {
        "a": parse_timeline(phase="AB", step="xy"),
        "b": parse_timeline(phase="AAAABBBB", step="xxyyzzzz"),
    }
    predicted = {
        "a": truth["a"],
        "b": parse_timeline(phase="AAAAAAAA", step="xxxxzzzz"),
        "c": parse_timeline(phase="A"),
    }
    evaluation = score_timelines(predicted, {**truth, "d": parse_timeline(phase="A")})
    report = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    phase = report["levels"]["phase"]
    assert (phase["mean"]["accuracy"], phase["pooled"]["accuracy"]) == (75, 60)
    assert (phase["labels"][1]["mean"]["recall"], phase["labels"][1]["pooled"]["recall"]) == (50, 20)
    assert report["joint_accuracy"]["cases"] == {"a": 100, "b": 25}
    assert (report["without_prediction"], report["without_truth"]) == (["d"], ["c"])
    assert evaluation.interval("phase", "accuracy") == (50, 100)
    assert evaluation.subset(["b"]).summary("phase")["accuracy"] == 50
    assert evaluation.subset(["b"]).interval("phase", "accuracy") is None


@pytest.mark.parametrize("options", [{"convention": "best"}, {"tolerance": -1}, {"tolerance": float("nan")}])
def test_invalid_scoring_options_raise(options):
    with pytest.raises(PhaselineError, match=next(iter(options))):
        compute_summary("A", "A", **options)


def compute_levenshtein_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


def test_edit_score_matches_dynamic_programming():
    rng = random.Random(0)
    for _ in range(300):
        a, b = (rng.choices("ABCD", k=rng.randrange(min_length, 80)) for min_length in (0, 1))
        assert compute_edit_score(a, b) == pytest.approx(
            100 * (1 - compute_levenshtein_distance(a, b) / max(len(a), len(b)))
        )
    assert compute_edit_score(np.array([1, 2, 3]), [1, 3]) == pytest.approx(200 / 3)


def test_interval_metrics_match_per_step_metrics():
    rng = random.Random(1)
    procedure = Procedure(levels=(Level(name="phase", labels=tuple("ABC"), background=True),))
    for _ in range(200):
        truth, predicted = (
            "A" + "".join(rng.choice("ABC.") * rng.randint(1, 5) for _ in range(30))[:28] + "C" for _ in "tp"
        )
        tolerance = rng.choice([0, 0, 1, 3])
        relaxed = [t if p in truth[max(i - tolerance, 0) : i + tolerance + 1] else p
                for i, (t, p) in enumerate(zip(truth, predicted, strict=True))]  # fmt: skip
        t, p = np.array(list(truth)), np.array(relaxed)
        a, b = ([label for label, _ in groupby(text) if label != "."] for text in (truth, predicted))
        assert approx_metrics(
            compute_summary(predicted, truth, procedure, tolerance=tolerance), "accuracy", "jaccard", "edit"
        ) == [
            100 * np.mean(t == p),
            100 * np.mean([((t == c) & (p == c)).sum() / ((t == c) | (p == c)).sum() for c in set(a)]),
            100 * (1 - compute_levenshtein_distance(a, b) / max(len(a), len(b))),
        ]


def test_paired_test_counts_sign_flips():
    assert compute_paired_p_value([1.0] * 6) == 2 / 64
    assert compute_paired_p_value([0.0] * 6) == 1
    differences = [3.0, -1.0, 2.0, 0.5, 4.0]
    extreme = [abs(np.dot(signs, differences)) >= 8.5 for signs in product([1, -1], repeat=5)]
    assert compute_paired_p_value(differences) == np.mean(extreme)
    assert 0 < compute_paired_p_value([1.0] * 40) < 0.001 < 0.5 < compute_paired_p_value([1.0, -1.0] * 20)

from itertools import groupby, pairwise, product

import numpy as np
import pytest

from phaseline.core.procedure import Level
from phaseline.decoders.hsmm import DecodingHypothesis, HsmmDecoder, HsmmParameters, compiling, fit_chains
from phaseline.decoders.hsmm.kernels import (
    compute_filtered,
    compute_forward,
    compute_posterior,
    find_best_path,
)

PHASE = Level(name="phase", labels=tuple("ABC"))
STEP = Level(name="step", labels=tuple("wxyz"))


def create_random_model(rng, states=3):
    offsets = np.cumsum([0, *rng.integers(2, 5, states)])
    transitions = rng.random((states, states)) * (1 - np.eye(states))
    initial, final, hazard = rng.uniform(0.05, 0.9, (3, offsets[-1]))
    return initial, final, offsets, hazard, transitions / transitions.sum(1, keepdims=True)


def enumerate_paths(emissions, initial, final, offsets, hazard, transitions):
    """Sum over every path of states and every age of the first."""
    step_count, states = emissions.shape
    sums = np.zeros_like(emissions)
    for path in product(range(states), repeat=step_count):
        for age in range(offsets[path[0]], offsets[path[0] + 1]):
            probability = initial[age] * emissions[range(step_count), path].prod()
            for previous, state in pairwise(path):
                probability *= (
                    1 - hazard[age] if state == previous else hazard[age] * transitions[previous, state]
                )
                age = min(age + 1, offsets[state + 1] - 1) if state == previous else offsets[state]
            sums[range(step_count), path] += probability * final[age]
    return sums


@pytest.fixture(params=[0, np.inf], ids=["compiled", "interpreted"])
def kernel_mode(request, monkeypatch):
    monkeypatch.setattr(compiling, "MIN_WORK_TO_COMPILE", request.param)


@pytest.mark.parametrize("seed", range(8))
def test_posterior_and_filter_match_enumeration(seed, kernel_mode):
    rng = np.random.default_rng(seed)
    initial, final, *tables = create_random_model(rng)
    emissions = rng.random((rng.integers(1, 7), 3))
    sums = enumerate_paths(emissions, initial, final, *tables)
    ages, log_likelihood = compute_forward(emissions, initial, *tables)
    assert compute_posterior(emissions, initial, final, *tables) == pytest.approx(sums / sums[0].sum())
    assert log_likelihood + np.log(ages @ final) == pytest.approx(np.log(sums[0].sum()))
    filtered = enumerate_paths(emissions, initial, np.ones_like(final), *tables)[-1]
    assert compute_filtered(emissions, initial.copy(), *tables)[-1] == pytest.approx(
        filtered / filtered.sum()
    )


@pytest.mark.parametrize("seed", range(8))
def test_best_path_matches_enumeration(seed, kernel_mode):
    rng = np.random.default_rng(seed)
    gain, cost = rng.random((6, 3)), rng.random((3, 3)) * (1 - np.eye(3))

    def compute_total(path):
        return gain[range(6), path].sum() - cost[path[:-1], path[1:]].sum()

    for threshold in (0.0, 0.6):
        paths = product(*(np.flatnonzero(row >= threshold * row.max()) for row in gain))
        assert compute_total(find_best_path(gain, cost, threshold)) == pytest.approx(
            max(map(compute_total, paths))
        )


def create_scores(classes, count, confidence=0.9):
    return (
        np.eye(count)[classes] * (confidence - (1 - confidence) / (count - 1))
        + (1 - confidence) / (count - 1)
    ).astype("f4")


def fit_decoder(levels, cases, causal=False):
    chains = fit_chains(levels, cases, True)
    return HsmmDecoder(
        HsmmParameters(chains=chains, causal=causal, score_weight=0.5, switch_penalty=0.01), levels, 1
    )


def get_order(classes):
    return [int(class_index) for class_index, _ in groupby(classes)]


TRAINING_CASES = [{"phase": np.repeat([0, 1, 2], [38 + n, 40 - n, 41])} for n in range(6)]


@pytest.mark.parametrize(
    ("classes", "lengths"),
    [([0, 2], [40, 40]), ([0, 1, 0, 1, 2], [40] * 5), ([2, 1, 0], [40] * 3), ([0, 1, 2], [40, 3000, 40])],
    ids=["skip", "repeat", "reversed", "very long"],
)
def test_confident_scores_override_unseen_transitions_and_durations(classes, lengths):
    targets = np.repeat(classes, lengths)
    decoded = (
        fit_decoder([PHASE], TRAINING_CASES).decode({"phase": create_scores(targets, 3)})["phase"].classes
    )
    assert get_order(decoded) == classes
    assert (decoded == targets).mean() > 0.97


@pytest.mark.parametrize("causal", [False, True])
def test_flicker_is_removed(causal):
    rng, targets = np.random.default_rng(0), TRAINING_CASES[0]["phase"]
    noisy = np.where(rng.random(len(targets)) < 0.25, rng.integers(0, 3, len(targets)), targets)
    decoded = fit_decoder([PHASE], TRAINING_CASES, causal).decode({"phase": create_scores(noisy, 3, 0.7)})[
        "phase"
    ]
    assert len(get_order(noisy)) > 20
    assert get_order(decoded.classes) == [0, 1, 2]


def test_step_is_decoded_only_within_its_phases():
    pairs = np.array([(0, 0), (0, 1), (1, 1), (1, 2), (2, 3)])
    phases, steps = np.repeat(pairs, 20, axis=0).T
    # The step's boundary is annotated one time step late, which does not make step y a part of phase C.
    steps[80] = 2
    decoder, rng = (
        fit_decoder([PHASE, STEP], [{"phase": phases, "step": steps}] * 3),
        np.random.default_rng(0),
    )
    for _ in range(10):
        random_scores = {
            "phase": create_scores(rng.integers(0, 3, 8).repeat(15), 3),
            "step": create_scores(rng.integers(0, 4, 8).repeat(15), 4),
        }
        decoded = decoder.decode(random_scores)
        decoded_pairs = set(zip(decoded["phase"].classes, decoded["step"].classes, strict=True))
        assert decoded_pairs <= set(map(tuple, pairs))


def test_levels_never_labelled_together_are_decoded_separately():
    unknown = np.full(60, -1)
    cases = [{"phase": np.arange(60) // 20, "step": unknown}, {"phase": unknown, "step": np.arange(60) // 15}]
    scores = {"phase": create_scores(cases[0]["phase"], 3), "step": create_scores(cases[1]["step"], 4)}
    decoded = fit_decoder([PHASE, STEP], cases).decode(scores)
    assert (get_order(decoded["phase"].classes), get_order(decoded["step"].classes)) == (
        [0, 1, 2],
        [0, 1, 2, 3],
    )


def test_streaming_equals_whole_sequence_decoding():
    scores = np.random.default_rng(0).dirichlet([0.3] * 3, 30).repeat(4, axis=0).astype("f4")
    decoder = fit_decoder([PHASE], TRAINING_CASES, causal=True)
    whole, stream = decoder.decode({"phase": scores})["phase"], decoder.create_stream()
    steps = [stream({"phase": row[None]})["phase"] for row in scores]
    assert [step.classes[0] for step in steps] == whole.classes.tolist()
    assert [step.confidence[0] for step in steps] == pytest.approx(whole.confidence)


def test_order_is_preserved_across_background():
    level = Level(name="phase", labels=tuple("ABC"), background=True)
    targets = np.repeat([0, 3, 1, 3, 2], [40, 20, 40, 20, 40])
    scores = create_scores(targets, 4)
    scores[60:100] = scores[120:] = [
        0.02,
        0.48,
        0.48,
        0.02,
    ]  # B and C have equal scores; only order separates them.
    scores[60:100, 2] += 0.01
    scores[140:] = 0.25
    decoder = fit_decoder([level], [{"phase": np.append(targets, np.repeat([3, 0], 20))}] * 6)
    decoded = decoder.decode_hypotheses(
        DecodingHypothesis({"phase": scores[:140]}, has_start=False, has_end=False)
    )
    assert get_order(decoded["phase"].classes) == [0, 3, 1, 3, 2]


def test_start_and_end_log_odds_are_independent():
    level, targets = Level(name="phase", labels=tuple("ABC")), np.repeat([0, 1, 2], 40)
    decoder, scores = fit_decoder([level], [{"phase": targets}] * 6), create_scores(targets, 3)
    parts = (scores, scores[:60], scores[60:], scores[50:70])
    actual = [[odds > 0 for odds in decoder.compute_edge_log_odds({"phase": part})] for part in parts]
    assert actual == [[True, True], [True, False], [False, True], [False, False]]


def test_no_label_is_inserted_to_avoid_an_unseen_transition():
    level = Level(name="phase", labels=tuple("ABCD"))
    decoder = fit_decoder([level], [{"phase": np.repeat([0, 1, 2, 3], 40)}] * 6)
    scores = create_scores(np.repeat([0, 1, 2, 1, 2, 3], [40, 30, 30, 30, 30, 40]), 4)
    scores[98:102] = 0.25
    assert get_order(decoder.decode_hypotheses(DecodingHypothesis({"phase": scores}))["phase"].classes) == [
        0,
        1,
        2,
        1,
        2,
        3,
    ]


def test_hypotheses_are_weighted_by_probability():
    decoder = fit_decoder([PHASE], [{"phase": np.repeat([0, 1, 2], 40)}] * 6)
    early, late = ({"phase": create_scores(np.repeat([0, 1, 2], [n, 80 - n, 40]), 3)} for n in (25, 55))
    for probability, label in [(0.3, 0), (0.7, 1)]:
        hypotheses = (
            DecodingHypothesis(early, probability=probability),
            DecodingHypothesis(late, False, False, 1 - probability),
        )
        decoded = decoder.decode_hypotheses(*hypotheses)["phase"]
        assert (decoded.classes[40], decoded.whole) == (label, probability > 0.5)
        assert decoded.confidence[40] == pytest.approx(0.7, abs=0.01)


def test_kernels_run_when_the_compilation_cache_is_unwritable(monkeypatch):
    import numba

    def compile_without_disk(cache, **options):
        if cache:
            raise RuntimeError("cannot cache function: no locator available")
        return original(**options)

    original = numba.njit
    monkeypatch.setattr(numba, "njit", compile_without_disk)
    monkeypatch.setattr(compiling, "MIN_WORK_TO_COMPILE", 0)
    assert compiling.compile_lazily(lambda table: table.sum())(np.ones((2, 3))) == 6

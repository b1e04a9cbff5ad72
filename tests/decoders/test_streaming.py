"""Fixed-lag decoding and remaining-time estimation, against brute force."""

import numpy as np
import pytest

from phaseline.core.procedure import Level
from phaseline.decoders.hsmm import HsmmDecoder, HsmmParameters, fit_chains
from phaseline.decoders.hsmm.kernels import compute_posterior
from phaseline.decoders.hsmm.remaining_time import (
    RemainingTimeEstimator,
    RemainingTimeParameters,
    compute_median_residual_life,
)

PHASE = Level(name="phase", labels=tuple("ABC"))
CHAINS = fit_chains([PHASE], [{"phase": np.repeat([0, 1, 2], [18 + n, 20 - n, 21])} for n in range(6)], True)


@pytest.mark.parametrize("delay", [1, 4, 100])
def test_fixed_lag_output_equals_the_posterior_of_the_truncated_sequence(delay):
    scores = np.random.default_rng(delay).dirichlet([0.3] * 3, 10).repeat(4, axis=0).astype("f4")
    decoder = HsmmDecoder(
        HsmmParameters(chains=CHAINS, causal=True, score_weight=0.5, switch_penalty=0.01), [PHASE], 1
    )
    stream, (lattice,) = decoder.create_stream(delay), decoder.lattices
    steps = [stream({"phase": row[None]})["phase"] for row in scores]
    assert [len(step.classes) for step in steps] == [int(index >= delay) for index in range(len(scores))]
    steps.append(stream({"phase": scores[:0]}, last=True)["phase"])
    classes, confidence = map(np.concatenate, zip(*(step[:2] for step in steps), strict=True))
    assert (
        classes.tolist()
        == decoder.create_stream(delay)({"phase": scores}, last=True)["phase"].classes.tolist()
    )

    emissions, initial = lattice.compute_emissions({"phase": scores}, 0.5), lattice.get_initial(True)
    tables = np.ones_like(initial), *lattice.tables
    posteriors = [
        compute_posterior(emissions[: index + delay + 1], initial, *tables)[index]
        for index in range(len(scores))
    ]
    assert confidence == pytest.approx(np.array(posteriors)[range(len(scores)), classes], abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_residual_life_is_the_median_of_the_survival_function(seed):
    hazard = np.random.default_rng(seed).uniform(0.01, 0.1, 30)
    extended = np.append(hazard, np.full(200, hazard[-1]))
    expected = [np.sum(np.cumprod(1 - extended[age:]) > 0.5) for age in range(len(hazard))]
    assert np.floor(compute_median_residual_life(hazard)).tolist() == expected


def test_remaining_time_depends_on_the_phase_as_well_as_elapsed_time():
    parameters = RemainingTimeParameters(chain=CHAINS[0], score_weight=1, next_labels={})
    fast, slow = (
        RemainingTimeEstimator(parameters).predict(
            {"phase": np.eye(3, dtype="f4")[np.repeat([0, 1, 2], lengths)]}
        )
        for lengths in ([10, 10, 20], [40, 20, 20])
    )
    assert fast[0, 1] == pytest.approx(59, abs=3) and fast[30, 1] == pytest.approx(11, abs=3)
    assert slow[30, 1] > 38 and (np.diff(slow, axis=1) > 0).all()

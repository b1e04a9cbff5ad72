"""The speed of temporal training and of joint decoding, on simulated inputs. Run it on idle cores.

    python benchmarks/temporal_speed.py DATA

DATA holds `multibypass140`, whose real label sequences the decoder learns from.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from phaseline.core.grid import TimeGrid
from phaseline.core.procedure import Level, infer_procedure
from phaseline.core.recipe import load_recipe
from phaseline.dataset import load_timelines
from phaseline.decoders.hsmm import HsmmDecoder, HsmmParameters, fit_chains
from phaseline.training.cross_validation import CrossValidationData
from phaseline.training.examples import Example
from phaseline.training.sequence import fit_network

CASE_COUNT, STEP_COUNT, WIDTH, CLASS_COUNTS, EPOCHS = 24, 6600, 2048, (12, 46), 3


class BaselineTcn(nn.Module):
    """One stage of MTMS-TCN, as it is usually written."""

    def __init__(self) -> None:
        super().__init__()
        self.input_layer = nn.Conv1d(WIDTH, 64, 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.ConstantPad1d((2 << depth, 0), 0.0),
                nn.Conv1d(64, 64, 3, dilation=1 << depth),
                nn.ReLU(),
                nn.Conv1d(64, 64, 1),
                nn.Dropout(),
            )
            for depth in range(10)
        )
        self.heads = nn.ModuleList(nn.Conv1d(64, count, 1) for count in CLASS_COUNTS)

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        maps = self.input_layer(features)
        for layer in self.layers:
            maps = maps + layer(maps)
        return [head(maps) for head in self.heads]


def benchmark_training() -> None:
    rng = np.random.default_rng(0)
    levels = [Level(name=str(count), labels=tuple(map(str, range(count)))) for count in CLASS_COUNTS]
    targets = {level.name: np.arange(STEP_COUNT) * level.class_count // STEP_COUNT for level in levels}
    features = [rng.random((WIDTH, STEP_COUNT), np.float32) for _ in range(CASE_COUNT)]

    network = BaselineTcn()
    optimizer = torch.optim.Adam(network.parameters(), 3e-4)
    start_time = time.perf_counter()
    for case in features * EPOCHS:
        outputs = zip(network(torch.from_numpy(case)[None]), targets.values(), strict=True)
        optimizer.zero_grad()
        sum(
            functional.cross_entropy(logits, torch.from_numpy(truth)[None]) for logits, truth in outputs
        ).backward()
        optimizer.step()
    baseline_seconds = (time.perf_counter() - start_time) / EPOCHS

    valid_mask = np.ones(STEP_COUNT, bool)
    examples = [
        Example(np.ascontiguousarray(case.T), targets, TimeGrid(1, STEP_COUNT), valid_mask)
        for case in features
    ]
    settings = load_recipe(f"mtms-tcn:temporal.epochs={EPOCHS}").temporal
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PHASELINE_CACHE"] = cache
        start_time = time.perf_counter()
        fit_network(
            CrossValidationData([targets] * CASE_COUNT, [[]], levels, 1, True, examples, settings),
            "tcn",
            (0, WIDTH),
        )
        phaseline_seconds = (time.perf_counter() - start_time) / EPOCHS
    print(
        f"An epoch of mtms-tcn: plain {baseline_seconds:.2f} s; "
        f"ours {phaseline_seconds:.2f} s with set-up, {baseline_seconds / phaseline_seconds:.1f}x"
    )


def benchmark_decoding(data_directory: Path) -> None:
    timelines = list(load_timelines(data_directory / "multibypass140").values())
    procedure = infer_procedure(timelines)
    levels = [level for level in procedure.levels if not level.overlay]
    chains = fit_chains(
        levels,
        [TimeGrid(1, timeline.end).compute_targets(timeline, procedure) for timeline in timelines],
        True,
    )
    rng = np.random.default_rng(0)
    scores = {level.name: rng.dirichlet([0.2] * level.class_count, 3 * 3600).astype("f4") for level in levels}
    start_time = time.perf_counter()
    parameters = HsmmParameters(chains=chains, causal=False, score_weight=0.25, switch_penalty=0.01)
    HsmmDecoder(parameters, levels, 1.0).decode(scores)
    sizes = " and ".join(str(len(level.labels)) for level in levels)
    print(
        f"3 h at 1 Hz, {sizes} labels, {len(chains[0].states)} states: "
        f"{time.perf_counter() - start_time:.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    benchmark_decoding(parser.parse_args().data)
    benchmark_training()

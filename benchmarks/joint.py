"""Joint decoding, on MultiBypass140's real label sequences with SIMULATED features.

    python benchmarks/joint.py DATA

The temporal model is the linear one, which knows no order, so that every difference is the decoder's.
"""

import argparse
import tempfile
from pathlib import Path

from simulate import select_evenly, write_simulated_dataset

import phaseline
from phaseline.core.procedure import load_procedure
from phaseline.dataset import load_timelines

RATE, LINEAR = 0.1, "default:temporal=linear,excerpts=false"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    timelines = select_evenly(list(load_timelines(parser.parse_args().data / "multibypass140").values()), 60)
    sites = "\n".join(["case,site", *(f"{timeline.case},{timeline.case[0]}" for timeline in timelines)])
    for title, noise, split, override in (
        ("Three folds", 1.0, {"folds": 3}, "joint=false"),
        ("Trained at the other hospital, clear evidence", 0.3, {"group": "site"}, "decoder=argmax"),
    ):
        with tempfile.TemporaryDirectory() as directory:
            write_simulated_dataset(
                timelines, load_procedure("gastric-bypass"), Path(directory), RATE, noise=noise
            )
            Path(directory, "cases.csv").write_text(sites)
            comparison = phaseline.compare(directory, [LINEAR, f"{LINEAR},{override}"], **split)
        for recipe, evaluation in comparison.evaluations.items():
            phase, step = (evaluation.summary(level)["accuracy"] for level in ("phase", "step"))
            joint = evaluation.to_dict()["joint_accuracy"]["mean"]
            print(f"{title}, {recipe}: phase {phase:.1f}, step {step:.1f}, joint {joint:.1f}", flush=True)


if __name__ == "__main__":
    main()

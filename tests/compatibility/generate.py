"""Writes fixtures/ with the release that README.md names. Do not run it with later code."""

import json
import os
import shutil
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import phaseline
from phaseline.bundle import model_digest
from phaseline.core.timeline import Segment, Timeline
from phaseline.demo.operations import draw_operation
from phaseline.formats import timeline_csv
from phaseline.review.store import Comment, Store

FIXTURES = Path(__file__).resolve().with_name("fixtures")
ENCODER = "encoder=test_efficientnet,weights=none,size=64"
NETWORK = "channels=8,epochs=25,steps=150,folds=2,ensemble=1"
PHASE_BY_STEP = {"Port": "Access", "Grasp": "Dissection", "Cut": "Dissection", "Suture": "Closure"}
# Model name: (input kind, recipe, live).
MODELS = {
    "video": ("video", f"default:{ENCODER},precision=float32,{NETWORK}", False),
    "video-live": ("video", f"default:{ENCODER},precision=float32,{NETWORK}", True),
    "video-int8": ("video", f"default:{ENCODER},precision=int8,temporal=linear,motion=false", False),
    "table": ("table", f"default:{NETWORK}", False),
    "table-live": ("table", f"default:{NETWORK}", True),
    "table-pkf": ("table", "pkf", False),
    "table-lstm": ("table", f"default:temporal=lstm,decoder=argmax,levels=separate,{NETWORK}", False),
}
JOURNAL_STEP_COUNT = 20


def write_score_table(path: Path, seed: int) -> Timeline:
    """Write simulated scores for two levels, one row a second. Returns the true timeline."""
    rng = np.random.default_rng(seed)
    edges = np.append(0, rng.integers(15, 30, len(PHASE_BY_STEP)).cumsum()).astype(float).tolist()
    columns = [*dict.fromkeys(PHASE_BY_STEP.values()), *PHASE_BY_STEP]
    one_hot = [[column in pair for column in columns] for pair in PHASE_BY_STEP.items()]
    values = np.repeat(one_hot, np.diff(edges).astype(int), axis=0).astype(float)
    values = np.abs(values - rng.exponential(0.2, values.shape).clip(max=1))
    table = np.column_stack([np.arange(len(values)), values])
    np.savetxt(path, table, "%.3g", ",", header=",".join(["time", *columns]), comments="")
    steps = [Segment(step, *edges[index : index + 2]) for index, step in enumerate(PHASE_BY_STEP)]
    phases = [
        Segment(*row) for row in zip(columns[:3], edges[:2] + edges[3:4], edges[1:2] + edges[3:], strict=True)
    ]
    return Timeline(path.stem, {"phase": phases, "step": steps})


def write_cases(directory: Path, kind: str, seeds: range) -> list[Timeline]:
    directory.mkdir(parents=True)
    if kind == "table":
        return [write_score_table(directory / f"op{seed}.csv", seed) for seed in seeds]
    return [draw_operation(directory / f"op{seed}.mp4", f"op{seed}", seed, 3.0) for seed in seeds]


def write_models(training_root: Path) -> dict[str, str]:
    """Train each model and predict its inputs. Returns the model digests by name."""
    digests = {}
    for name, (kind, recipe, live) in MODELS.items():
        phaseline.train(training_root / kind, f"models/{name}", recipe=recipe, live=live)
        model = phaseline.load(f"models/{name}")
        assert (model.bundle.routes[0].encoder and model.bundle.routes[0].encoder.int8) or "int8" not in name
        assert not phaseline.predict(model, f"inputs/{kind}", f"predictions/{name}").failures
        digests[name] = model_digest(model.bundle)
    return digests


def write_journals() -> None:
    """Interrupt a replayed video, and a case of pushed rows."""
    with phaseline.Stream("models/video-live", "inputs/video/op10.mp4", out="journals/video-live") as stream:
        list(islice(stream, JOURNAL_STEP_COUNT))
    table = np.loadtxt("inputs/table/op10.csv", delimiter=",", skiprows=1)
    with phaseline.Stream("models/table-live", out="journals/table-live", case="op10") as stream:
        for time, *values in table[:JOURNAL_STEP_COUNT]:
            stream.push(values, time)


def write_corrections(truth: list[Timeline]) -> None:
    """op10 is reviewed, and op11 has a draft. Both have comments."""
    Path("review").mkdir()
    store = Store(Path("review"))
    comments = [
        Comment(3.5, 'Smoke, then a "clear" view'),
        Comment(40.0, "=1+1 \N{MICRO SIGN}m\nsecond line"),
    ]
    for timeline, action in zip(truth, ("review", "save"), strict=True):
        store.write(
            action, timeline, comments, store.read(timeline.case).version, Timeline(timeline.case, {})
        )


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    os.chdir(FIXTURES)  # The manifests record source paths as given, so all paths are relative.
    with TemporaryDirectory() as temporary:
        os.environ["PHASELINE_CACHE"] = f"{temporary}/cache"
        for kind in ("video", "table"):
            labels = write_cases(Path(temporary, kind), kind, range(4))
            Path(temporary, kind, "labels.csv").write_text(timeline_csv(labels))
            truth = write_cases(Path("inputs", kind), kind, range(10, 12))
        digests = write_models(Path(temporary))
        write_journals()
        write_corrections(truth)
    for lock in list(Path().rglob("*lock")):
        lock.unlink()
    stats = {path.name: path.stat() for path in sorted(Path("inputs").glob("*/*"))}
    times = {name: {"st_mtime_ns": s.st_mtime_ns, "st_ctime_ns": s.st_ctime_ns} for name, s in stats.items()}
    Path("recorded.json").write_text(json.dumps({"model_digests": digests, "file_times": times}, indent=1))


if __name__ == "__main__":
    main()

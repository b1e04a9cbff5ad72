"""The papers' recipes, at sizes that one CPU core can manage.

    python benchmarks/papers.py DATA OUT [bypass] [tools] [finetune] [sharing]

DATA holds multibypass140, cholec80-tools and suturing. Each part writes what `compare` writes to OUT/PART.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
from simulate import select_evenly, write_simulated_dataset

import phaseline
from phaseline.core.grid import TimeGrid, get_classes_at
from phaseline.core.procedure import load_procedure
from phaseline.dataset import load_timelines
from phaseline.evaluation.comparison_output import format_comparison


def run_comparison(directory, recipes, output_directory, **options):
    comparison = phaseline.compare(directory, recipes, out=output_directory, **options)
    print(format_comparison(comparison))
    return comparison


def benchmark_bypass(data_directory, output_directory, work_directory):
    """The bypass paper's temporal rows, on real label sequences with SIMULATED features."""
    timelines = select_evenly(list(load_timelines(data_directory / "multibypass140").values()), 40)
    write_simulated_dataset(timelines, load_procedure("gastric-bypass"), work_directory, rate=0.1)
    overrides = "temporal.epochs=25,temporal.lr=3e-3,layers=7"
    recipes = [f"{name}:{overrides}" for name in ("resnet-lstm", "mt-resnet-lstm")]
    recipes += [f"{name}:stages={stages},{overrides}" for stages in (1, 2) for name in ("tecno", "mtms-tcn")]
    recipes = ["mtms-tcn:temporal=linear", *recipes]
    run_comparison(
        work_directory,
        recipes,
        output_directory,
        folds=4,
        rate=0.1,
        procedure="gastric-bypass",
        convention="present",
    )


def benchmark_tools(data_directory, output_directory, work_directory):
    """Real features at full length: which instruments are in view."""
    overrides = "temporal.epochs=50,temporal.lr=1e-3"
    run_comparison(
        data_directory / "cholec80-tools",
        [f"resnet-lstm:{overrides}", f"tecno:{overrides}"],
        output_directory,
    )


def link_first_fold(data_directory, work_directory):
    """The suturing trials as a data directory whose test split is fold 0."""
    with (data_directory / "suturing" / "cases.csv").open() as file:
        rows = [
            f"{row['case']},{row['surgeon']},{'test' if row['fold'] == '0' else 'train'}"
            for row in csv.DictReader(file)
        ]
    (work_directory / "cases.csv").write_text("\n".join(["case,surgeon,split", *rows]))
    for path in (data_directory / "suturing").iterdir():
        if path.name != "cases.csv":
            (work_directory / path.name).symlink_to(path.resolve())
    return work_directory


def benchmark_finetuning(data_directory, output_directory, work_directory):
    """Real fine-tuning, against the same encoder left frozen."""
    overrides = "encoder=resnet18.a1_in1k,size=112,precision=bfloat16,"
    overrides += "finetune.epochs=4,finetune.lr=1e-3,finetune.decay=cosine"
    temporal = "temporal.epochs=60,temporal.lr=1e-3,copies=[]"
    recipes = [
        f"mt-resnet:{overrides}",
        f"mtms-tcn:{overrides},{temporal}",
        f"mtms-tcn:{overrides},{temporal},finetune=none",
    ]
    run_comparison(link_first_fold(data_directory, work_directory), recipes, output_directory)


def benchmark_clip_sharing(data_directory, output_directory, work_directory):
    """One trained I3D, predicting with shared clips and with one float32 clip a second."""
    overrides = "weights=none,size=48,breadth=0.25,"
    overrides += "per_segment=2,epochs=6,optimizer=adam,lr=1e-3,decay=cosine,dropout=0.3"
    recipes = [
        f"i3d-fl:{overrides}",
        f"i3d-fl:{overrides},share=false,precision=float32",
        f"i3d-fl-pkf:{overrides}",
    ]
    comparison = run_comparison(link_first_fold(data_directory, work_directory), recipes, output_directory)
    procedure, (fast, exact, _) = comparison.procedure, comparison.predictions.values()
    matches = []
    for case in exact:
        times = TimeGrid(1, exact[case].end).midpoints
        matches.append(
            np.equal(
                *(
                    get_classes_at(times, timelines[case], procedure, procedure.levels[0])
                    for timelines in (fast, exact)
                )
            )
        )
    matches = np.concatenate(matches)
    print(f"The same label at {matches.mean():.1%} of {len(matches)} seconds")


PARTS = {
    "bypass": benchmark_bypass,
    "tools": benchmark_tools,
    "finetune": benchmark_finetuning,
    "sharing": benchmark_clip_sharing,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output_directory", metavar="OUT", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    options = parser.parse_args()
    for name in options.parts:
        print(f"\n{name}: {PARTS[name].__doc__}")
        start_time = time.process_time()
        with tempfile.TemporaryDirectory() as directory:
            PARTS[name](options.data, options.output_directory / name, Path(directory))
        print(f"{time.process_time() - start_time:.0f} s of CPU", flush=True)

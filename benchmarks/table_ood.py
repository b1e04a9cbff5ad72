"""The fraction of time that is marked unrecognised in held-out real tables, and in corrupted copies.

python benchmarks/table_ood.py DATA [--cases N]

DATA holds the sets' directories. The detector is fitted on N cases (by default half), and tested on the rest.
"""

import argparse
from pathlib import Path

import numpy as np

from phaseline.core.grid import TimeGrid
from phaseline.dataset import find_sources
from phaseline.formats import read_table
from phaseline.postprocessing.table_ood import TableOodDetector

RATES = {"cholec80-tools": 0.25, "cholec80-scores": 0.25, "sacro-scores": 1 / 6.4}
TRANSFORMS = {
    "unchanged": lambda rows, rng: rows,
    "middle fifth": lambda rows, rng: rows[len(rows) * 2 // 5 : len(rows) * 3 // 5],
    "zeros": lambda rows, rng: 0 * rows,
    "times 100": lambda rows, rng: 100 * rows,
    "normal noise": lambda rows, rng: rng.normal(size=rows.shape),
    "uniform noise": lambda rows, rng: rng.random(rows.shape),
    "random probabilities": lambda rows, rng: rng.dirichlet(np.ones(rows.shape[1]), len(rows)),
    "shuffled": lambda rows, rng: rng.permutation(rows),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, nargs="*", default=[0])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    for name, rate in RATES.items():
        tables = [read_table(source) for source in find_sources([arguments.data / name])]
        cases = [TimeGrid(rate, table.duration).resample(table) for table in tables]
        for count in (count or len(cases) // 2 for count in arguments.cases):
            detector, _ = TableOodDetector.fit(cases[:count], [])
            print(f"{name}, {count} training cases: {detector.thresholds}")
            for title, transform in TRANSFORMS.items():
                inputs = [transform(rows, rng).astype(np.float32) for rows in cases[count:]]
                offline = np.array([detector.detect(rows).mean() for rows in inputs])
                live = np.array([detector.create_stream()(rows).mean() for rows in inputs])
                summaries = (f"{x.mean():.1%} ({x.min():.1%} to {x.max():.1%})" for x in (offline, live))
                print(f"  {title}: offline {next(summaries)}, live {next(summaries)}", flush=True)


if __name__ == "__main__":
    main()

"""Held-out accuracy of a recipe on the real development sets, each under its own protocol.

    python benchmarks/accuracy.py DATA [SET ...] [--recipe NAME] [--live]

DATA holds the sets' directories. The recipe gets no option that depends on the set.
"""

import argparse
import time
from pathlib import Path

import phaseline

# Each protocol's directory, and its leave-one-group-out column (None: the set's folds or split).
PROTOCOLS: dict[str, tuple[str, str | None]] = {
    "cholec6": ("cholec6", "case"),
    "suturing": ("suturing", None),
    "suturing-by-surgeon": ("suturing", "surgeon"),
    "cholec80-scores": ("cholec80-scores", None),
    "sacro-scores": ("sacro-scores", None),
    "cholec80-tools": ("cholec80-tools", None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(PROTOCOLS))
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--live", action="store_true")
    arguments = parser.parse_args()
    print("| Set | Accuracy (95% interval) | Jaccard | Edit | Seconds |\n|---|---|---|---|---|")
    for name in arguments.sets or PROTOCOLS:
        directory, group = PROTOCOLS[name]
        start_time = time.monotonic()
        result = phaseline.compare(
            arguments.data / directory, [arguments.recipe], group=group, live=arguments.live
        )
        (evaluation,) = result.evaluations.values()
        for level in evaluation.levels:
            means, (low, high) = evaluation.summary(level), evaluation.interval(level, "accuracy")
            print(
                f"| {name} | {means['accuracy']:.1f} ({low:.1f} to {high:.1f}) | {means['jaccard']:.1f} "
                f"| {means['edit']:.1f} | {time.monotonic() - start_time:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

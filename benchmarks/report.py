"""Times `phaseline report`, and prints one label's prevalence in each group of cases.

    python benchmarks/report.py DATA [COLUMN LABEL]

Each run is a new process that writes to an empty directory. The counts are read from the report.
"""

import csv
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

RUN_COUNT = 3


def main(data_directory: str, column: str = "site", label: str = "closure_petersen_space") -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        seconds = []
        for run_index in range(RUN_COUNT):
            output_directory, start_time = Path(temporary_directory, str(run_index)), time.perf_counter()
            command = [sys.executable, "-m", "phaseline", "report", data_directory, "--out", output_directory]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds.append(time.perf_counter() - start_time)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"{len(list(output_directory.glob('cases/*.html')))} cases: "
            f"{median(seconds):.1f} s (median of {RUN_COUNT}), "
            f"{(usage.ru_utime + usage.ru_stime) / RUN_COUNT:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB; "
            f"the cohort's page is {(output_directory / 'index.html').stat().st_size / 2**20:.1f} MB"
        )
        for path in output_directory.glob("tables/groups.csv"):
            for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
                if (row["column"], row["label"]) == (column, label):
                    print(f"{label}, {row['group']}: in {row['present']} of {row['cases']} cases")


if __name__ == "__main__":
    main(*sys.argv[1:])

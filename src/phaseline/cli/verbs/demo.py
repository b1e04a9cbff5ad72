from pathlib import Path
from typing import Annotated

import typer


def run_command(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The output directory.")] = Path(
        "phaseline-demo"
    ),
) -> None:
    """Generate synthetic operations, train on eight and predict three others."""
    from phaseline.demo.run import NOTICE, TEST_CASE_COUNT, run_demo

    evaluation, page_path = run_demo(out)
    print(f"{NOTICE}\nOn {TEST_CASE_COUNT} unseen operations:")
    for level in evaluation.levels:
        means = evaluation.summary(level)
        scores = (f"{name} {means[name.lower()]:.1f}" for name in ("accuracy", "Jaccard", "edit"))
        print(f"  {level}: {', '.join(scores)}")
    print(f"Page: {page_path.resolve()}")

import re
from pathlib import Path

from support.spine import LINEAR_RECIPE

from phaseline.demo import run


def test_the_demo_scores_unseen_synthetic_operations_and_can_be_repeated(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "RECIPE", LINEAR_RECIPE)
    monkeypatch.setattr(run, "TRAINING_CASE_COUNT", 3)
    first, second = (cli("demo", "--out", tmp_path) for _ in range(2))
    assert (first.status, second.status, second.out) == (0, 0, first.out)
    assert "synthetic" in first.out
    assert float(re.search(r"phase: accuracy ([\d.]+)", first.out)[1]) > 90
    page = Path(first.out.rpartition("Page: ")[2].strip()).read_text()
    assert "synthetic-04" in page
    assert "synthetic-03" not in page

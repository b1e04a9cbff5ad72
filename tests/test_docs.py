import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_generated_reference_is_current():
    for path, text in runpy.run_path(ROOT / "scripts/generate_reference.py")["render_pages"]().items():
        assert path.read_text() == text, f"{path.name} is outdated; run `make docs`"


def test_the_tutorial_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    commands = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)).splitlines()
    outputs = {}
    for program, verb, *arguments in map(shlex.split, commands):
        result = cli(verb, *arguments)
        assert (program, result.status) == ("phaseline", 0), result.err
        outputs[verb] = result.out
    assert "accuracy" in outputs["evaluate"].lower()
    for path in re.findall(r"`([\w/-]+/\w+\.(?:html|md))`", tutorial):
        assert Path(path).is_file(), path
    assert len(list(Path("report/cases").glob("*.html"))) == 3

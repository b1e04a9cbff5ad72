import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def read_constraints():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_constraints_hold_only_names_and_versions():
    for constraint in read_constraints():
        assert constraint.url is None
        assert re.fullmatch(r"==[\w.]+", str(constraint.specifier))


def test_each_lower_bound_is_the_version_under_test():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    pinned = {constraint.name: constraint.specifier for constraint in read_constraints()}
    for requirement in map(Requirement, [*project["dependencies"], *extras["ray"], *extras["s3"]]):
        if requirement.marker is None or requirement.marker.evaluate():
            (lower_bound,) = (bound.version for bound in requirement.specifier if bound.operator == ">=")
            assert lower_bound in pinned[requirement.name], requirement

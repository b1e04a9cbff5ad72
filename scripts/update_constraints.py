"""Resolve the latest release of every dependency into constraints.txt, and move pyproject.toml's bounds.

Run it as `make constraints`, then `make test`. Each lower bound becomes the resolved version. A cap keeps its
number of components: `<2.17` follows minor releases and `<20` major ones.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
REQUIREMENT = re.compile(r'(?<=")(?P<name>[\w-]+)>=[\w.]+(?:,<(?P<cap>[\d.]+))?(?P<marker>;[^"]*)?(?=")')


def resolve_latest(project: str) -> str:
    requirements = "\n".join(
        match["name"] + (match["marker"] or "") for match in REQUIREMENT.finditer(project)
    )
    options = ["--universal", "--no-annotate", "--no-header", "--system-certs", "--quiet"]
    options += [
        "--python",
        sys.executable,
        "--python-version",
        (ROOT / ".python-version").read_text().strip(),
    ]
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", *options]
    return subprocess.run(command, input=requirements, stdout=subprocess.PIPE, text=True, check=True).stdout


def format_requirement(match: re.Match[str], version: str) -> str:
    cap = ""
    if match["cap"]:
        *leading, last = version.split(".")[: match["cap"].count(".") + 1]
        cap = ",<" + ".".join([*leading, str(int(last) + 1)])
    return f"{match['name']}>={version}{cap}{match['marker'] or ''}"


def main() -> None:
    project_path = ROOT / "pyproject.toml"
    project = project_path.read_text()
    constraints = resolve_latest(project)
    versions = dict(re.findall(r"^([\w-]+)==(\S+)", constraints, re.MULTILINE))
    project_path.write_text(REQUIREMENT.sub(lambda m: format_requirement(m, versions[m["name"]]), project))
    header = "# The tested versions. `make constraints` rewrites this file.\n"
    (ROOT / "constraints.txt").write_text(header + constraints)


if __name__ == "__main__":
    main()

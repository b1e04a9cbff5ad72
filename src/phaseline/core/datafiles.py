"""Reads recipes and procedures from TOML files: built-in ones by name, and the user's by path."""

import tomllib
import unicodedata
from pathlib import Path
from typing import Any, Literal

from phaseline.core.errors import PhaselineError, describe_error

DataFileKind = Literal["recipe", "procedure"]

_MAX_FILE_BYTES = 2**19


def list_built_in_files(kind: DataFileKind) -> dict[str, Path]:
    """Return the paths of the built-in recipes or procedures by name."""
    directory = Path(__file__).parents[1] / f"{kind}s"
    return {path.stem: path for path in sorted(directory.glob("*.toml"), key=lambda path: path.stem)}


def read_data_file(kind: DataFileKind, name: str | Path) -> dict[str, Any]:
    """Parse the built-in file called `name`, or else the file at that path."""
    path = list_built_in_files(kind).get(str(name), Path(name))
    if not path.is_file():
        raise PhaselineError(
            f"{name}: no such {kind} or file; the {kind}s are {', '.join(list_built_in_files(kind))}"
        )
    if (size := path.stat().st_size) > _MAX_FILE_BYTES:
        raise PhaselineError(f"{path}: has {size:,} bytes; the limit for a {kind} is {_MAX_FILE_BYTES:,}")
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
        # A recipe is not normalized, because it may hold file paths.
        values = tomllib.loads(unicodedata.normalize("NFC", text) if kind == "procedure" else text)
    except RecursionError:
        raise PhaselineError(f"{path}: not a TOML {kind} file (values are nested too deeply)") from None
    except UnicodeDecodeError:
        raise PhaselineError(f"{path}: is not UTF-8 text, which TOML requires; save it as UTF-8") from None
    except ValueError as error:
        raise PhaselineError(f"{path}: not a TOML {kind} file ({describe_error(error)})") from error
    if not values:
        raise PhaselineError(f"{path}: the {kind} file is empty")
    return values

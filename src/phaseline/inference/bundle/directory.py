"""Reads and writes a model directory.

Each data file's name holds its digest, and config.json, which names them, is replaced last. So an earlier
model stays complete until the new one is, and corruption is detected on loading.
"""

import json
import mmap
import re
from contextlib import suppress
from pathlib import Path, PurePath

from filelock import FileLock

from phaseline.core.errors import PhaselineError, describe_error
from phaseline.inference.bundle.migrations import compute_config_digest, migrate_config
from phaseline.inference.bundle.parts import Bundle, deserialize_pipeline, serialize_bundle
from phaseline.inference.bundle.schema import FORMAT, ModelConfig
from phaseline.storage.files import Blob, compute_file_digest, write_atomic
from phaseline.storage.outputs import require_replaceable, write_output
from phaseline.storage.urls import Url

_CARD, _CONFIG = NAMED_FILES = ("README.md", "config.json")
_DATA_FILE = re.compile(
    r"(?:encoder|encoder-int8|temporal|ood|familiar)-([0-9a-f]{32})\.(?:safetensors|xml|bin)"
)
# Documents, recipes and operating system files, which may accompany a model.
_COMPANION_FILE = re.compile(
    r"(licen[cs]e|notice|readme|notes|changelog)(\.txt)?|.*\.(md|toml)|thumbs\.db|desktop\.ini", re.I
)


def _is_allowed_beside_model(path: PurePath) -> bool:
    name, *descendants = path.parts
    if name.startswith("."):  # Subdirectories of .phaseline hold live journals.
        return name != ".phaseline" or len(descendants) <= 1
    return not descendants and bool(
        name == _CONFIG or _DATA_FILE.fullmatch(name) or _COMPANION_FILE.fullmatch(name)
    )


def require_model_output(directory: Path | Url) -> None:
    """Refuse a directory that holds files which must not be shared with a model, or must not be replaced."""
    if isinstance(directory, Url):
        paths = (PurePath(name) for name in directory.list_files() if name)
    else:
        for name in NAMED_FILES:
            require_replaceable(directory / name)
        paths = (
            (root / name).relative_to(directory) for root, _, names in directory.walk() for name in names
        )
    if path := next((path for path in paths if not _is_allowed_beside_model(path)), None):
        raise PhaselineError(
            f"{directory}: holds {path}, which is not part of a model and would be shared with it; "
            "choose a new or empty directory"
        )


def write_bundle(bundle: Bundle, directory: Path) -> None:
    require_model_output(directory)
    config, files = serialize_bundle(bundle)
    values = config.model_dump(mode="json")
    text = json.dumps({**values, "digest": compute_config_digest(values)}, indent=1, ensure_ascii=False)

    (directory / ".phaseline").mkdir(parents=True, exist_ok=True)
    with FileLock(directory / ".phaseline" / "lock"):
        for name, blob in files.items():
            if not ((directory / name).is_file() and compute_file_digest(directory / name) == blob.digest):
                write_atomic(directory / name, blob.data)
        write_output(directory / _CONFIG, text + "\n")
        write_output(directory / _CARD, bundle.card)
        for path in directory.iterdir():
            if _DATA_FILE.fullmatch(path.name) and path.name not in files:
                with suppress(PermissionError):  # Windows keeps a file that a running model has mapped.
                    path.unlink()


def _read_config(directory: Path) -> ModelConfig:
    path = directory / _CONFIG
    if not path.is_file():
        cause = f"it has no {_CONFIG}" if directory.exists() else "it does not exist"
        raise PhaselineError(f"{directory}: is not a model directory: {cause}")
    try:
        values = json.loads(path.read_bytes())
        if not isinstance(values, dict) or not isinstance(values.get("format"), int):
            raise PhaselineError(f"{path}: is not the configuration of a Phaseline model")
        if values["format"] > FORMAT:
            raise PhaselineError(f"{path}: has format {values['format']}, which needs a newer Phaseline")
        if values.pop("digest", None) != compute_config_digest(values):
            raise ValueError("its content does not match its digest")
        return ModelConfig.model_validate(migrate_config(values))
    except ValueError as error:
        raise PhaselineError(f"{path}: is damaged ({describe_error(error)})") from error


def _read_blob(directory: Path, name: str) -> Blob:
    path = directory / name
    if not (match := _DATA_FILE.fullmatch(name)) or not path.is_file():
        raise PhaselineError(f"{path}: is missing from the model directory")
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
    if (blob := Blob(memoryview(mapped))).digest != match[1]:
        raise PhaselineError(f"{path}: is damaged (its content does not match its digest)")
    return blob


def read_bundle(directory: Path) -> Bundle:
    config, card_path = _read_config(directory), directory / _CARD
    card = card_path.read_text(encoding="utf-8", errors="replace") if card_path.is_file() else ""
    pipelines = tuple(
        deserialize_pipeline(
            stored, {role: _read_blob(directory, name) for role, name in stored.files.items()}
        )
        for stored in config.pipelines
    )
    return Bundle(
        config.recipe,
        config.procedure,
        config.causal,
        pipelines,
        card,
        config.training_sources,
        config.digests,
    )

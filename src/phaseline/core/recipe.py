"""A recipe specifies a model's components and their settings."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from phaseline.core.datafiles import list_built_in_files, read_data_file
from phaseline.core.errors import PhaselineError
from phaseline.core.limits import MAX_RATE
from phaseline.core.settings.base import Settings, validate_settings
from phaseline.core.settings.decoder import DecoderSettings, HsmmSettings, PlainDecoderSettings
from phaseline.core.settings.encoder import EncoderSettings
from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.core.settings.pkf import PkfSettings
from phaseline.core.settings.temporal import TemporalSettings

_Table = dict[str, Any]

_MAX_EXTENDS_DEPTH = 32


class Recipe(Settings):
    """A model's components and their settings. Override a setting with `NAME:key=value,...`.

    The section may be omitted from a key if it is unambiguous. `encoder=`, `temporal=` and `decoder=` set
    `encoder.name`, `temporal.kind` and `decoder.kind`. A file inherits from another with `extends = "NAME"`.
    """

    name: str
    """The file's stem, followed by any overrides. Set automatically."""
    description: str = ""
    """One line, which `phaseline recipes` prints."""
    levels: Literal["joint", "separate"] = "joint"
    """`joint` trains one pipeline for all levels, and `separate` one for each level."""
    rate: float | None = Field(None, ge=0.001, le=MAX_RATE)
    """Time steps per second, from 0.001 to 60. By default, derived from the segments' durations."""
    causal: bool = False
    """Use no future frame, so that the model can run live. The same as `--live`."""
    seed: int = Field(0, ge=0)
    """The random seed."""
    excerpts: bool = False
    """Detect recordings that cover only part of an operation, and relax the decoder's priors for them."""
    novelty: bool = False
    """Detect out-of-distribution video or table rows, and give them the status `unrecognised`."""
    sparse: bool = False
    """Predict from sparse samples first, then sample densely near boundaries and low confidence."""
    encoder: EncoderSettings = Field(default_factory=EncoderSettings)
    """The network that computes features from frames."""
    finetune: FinetuneSettings | None = None
    """How to fine-tune the encoder. By default, or with `finetune=none`, it stays frozen."""
    temporal: TemporalSettings = Field(default_factory=TemporalSettings)
    """The network that computes class scores from the feature sequence."""
    decoder: DecoderSettings = Field(default_factory=PlainDecoderSettings)
    """The algorithm that converts class scores to segments."""

    @property
    def public_name(self) -> str:
        """`name` with its overrides, for output that is shared. Each local path is replaced by `FILE`."""
        base, separator, overrides = self.name.partition(":")
        return base + separator + ",".join(map(_redact_path, _split_overrides(overrides)))


_SECTIONS: dict[str, tuple[type[Settings], ...]] = {
    "encoder": (EncoderSettings,),
    "finetune": (FinetuneSettings,),
    "temporal": (TemporalSettings,),
    "decoder": (HsmmSettings, PkfSettings),
}


def load_recipe(specification: str | Path) -> Recipe:
    """Load a recipe from `NAME` or `FILE`, optionally followed by `:key=value,...`."""
    text = str(specification)
    match = None if Path(text[:250]).is_file() else re.search(r":(?=[^:/\\=]*(=|$))", text)
    name, overrides = (text[: match.start()], text[match.end() :]) if match else (text, "")
    values = _read_with_inheritance(name, ())
    for key, value in _parse_overrides(overrides, text):
        *sections, field_name = _resolve_key(key, values, text)
        table = values
        for section in sections:
            if not isinstance(table.get(section), dict):
                table[section] = {}
            table = table[section]
        if (sections, field_name) == (["decoder"], "kind") and table.get(field_name) != value:
            table.clear()  # Settings do not transfer between decoder kinds.
        table[field_name] = value
    if values.get("finetune") in (False, "none", "off"):
        del values["finetune"]
    name_with_overrides = Path(name).stem + (f":{overrides}" if overrides else "")
    return validate_settings(Recipe, {**values, "name": name_with_overrides}, text)


def recipes() -> list[Recipe]:
    """List the built-in recipes.

    Returns:
        The recipes, `default` first. Each has a `name`, a `description` and its settings as attributes.
    """
    return [
        load_recipe(name)
        for name in sorted(list_built_in_files("recipe"), key=lambda name: name != "default")
    ]


def _read_with_inheritance(name: str, descendants: tuple[str, ...]) -> _Table:
    """Read recipe `name`, merged over the recipe that it `extends`."""
    if name in descendants:
        raise PhaselineError(f"{name}: the recipe extends itself")
    if len(descendants) > _MAX_EXTENDS_DEPTH:
        raise PhaselineError(f"{descendants[0]}: `extends` chains more than {_MAX_EXTENDS_DEPTH} recipes")
    child_values = read_data_file("recipe", name)
    if not isinstance(parent := child_values.pop("extends", ""), str) or "\0" in parent:
        raise PhaselineError(f"{name}: extends should be a recipe's name or path, in quotes")
    if not (parent := parent.strip()):
        return child_values
    parent = (
        parent if parent in list_built_in_files("recipe") else str((Path(name).parent / parent).resolve())
    )
    values = _read_with_inheritance(parent, (*descendants, name))
    for key, value in child_values.items():
        inherited = values.get(key)
        should_merge = isinstance(value, dict) and isinstance(inherited, dict)
        if should_merge and key == "decoder":
            should_merge = value.get("kind", values[key].get("kind")) == values[key].get("kind")
        values[key] = {**values[key], **value} if should_merge else value
    return values


def _split_overrides(text: str) -> list[str]:
    """Split `text` into `key=value` items. A comma inside brackets belongs to a list or a table."""
    return [item.strip() for item in re.split(r",(?![^\[{]*[\]}])", text) if item.strip()]


def _redact_path(override: str) -> str:
    """Replace the value of a `key=value` item if it is a local path. Hub names are kept."""
    key, _, text = (part.strip() for part in override.partition("="))
    value = text.strip("\"'")
    is_weights_file = key.split(".")[-1] == "weights" and value != "none"
    is_path = is_weights_file or value.startswith("local-dir:") or re.search(r"[/\\]", value)
    return f"{key}=FILE" if is_path and not value.startswith("hf-hub:") else override


def _parse_overrides(text: str, specification: str) -> list[tuple[str, Any]]:
    pairs = []
    for item in _split_overrides(text):
        key, separator, value = (part.strip() for part in item.partition("="))
        if not separator:
            raise PhaselineError(f"{specification}: write {key!r} as key=value")
        try:
            pairs.append((key.replace("-", "_") if "." not in key else key, _parse_value(value)))
        except RecursionError:
            raise PhaselineError(f"the value of the override {key!r} is nested too deeply") from None
    return pairs


def _parse_value(text: str) -> Any:
    """Parse a TOML value in which strings need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_parse_value(part.strip()) for part in text[1:-1].split(",")]
        return text


def _resolve_key(key: str, values: _Table, specification: str) -> list[str]:
    """Return the full path of setting `key`, whose section may be omitted if it is unambiguous."""
    if key == "encoder":
        return ["encoder", "name"]
    if key in ("temporal", "decoder"):
        return [key, "kind"]
    if "." in key or key in Recipe.model_fields:
        return key.split(".")
    sections = [
        name for name, models in _SECTIONS.items() if any(key in model.model_fields for model in models)
    ]
    if len(sections) > 1:
        temporal = values.get("temporal")
        is_trained = {
            "finetune": isinstance(values.get("finetune"), dict),
            "temporal": not isinstance(temporal, dict) or temporal.get("kind") != "head",
        }
        sections = [name for name in sections if is_trained.get(name, True)] or sections
    if len(sections) != 1:
        alternatives = " or ".join(f"{section}.{key}" for section in sections)
        raise PhaselineError(
            f"{specification}: " + (f"say {alternatives}" if sections else f"there is no setting {key!r}")
        )
    return [sections[0], key]

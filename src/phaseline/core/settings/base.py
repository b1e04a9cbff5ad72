"""The base class and validation of settings that are read from TOML or JSON."""

import reprlib
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from phaseline.core.errors import PhaselineError

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_MAX_UNION_MEMBERS = 4
# Pydantic's messages for these errors name Python types.
_EXPECTED_TYPES = {
    **dict.fromkeys(("tuple_type", "list_type"), "a list"),
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "a table"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "an integer"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    "string_type": "text in quotes",
}


class Settings(BaseModel):
    """An immutable model that rejects unknown keys, so that a misspelt setting is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def validate_settings[S: Settings](model: type[S], values: Any, origin: object) -> S:
    """Build `model` from `values`, or raise a `PhaselineError` that names `origin`, the key and the value."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise PhaselineError(f"{origin}: {_format_error(error, values)}") from error


def _format_key(details: ErrorDetails, values: Any) -> str:
    """Return the error's location as the file spells it, without Pydantic's names for union members."""
    key = ""
    for position, part in enumerate(details["loc"], 1):
        if isinstance(values, list | tuple) and isinstance(part, int):
            key, values = f"{key}[{part + 1}]", values[part]
        elif isinstance(values, dict) and part in values:
            key, values = f"{key}.{part}", values[part]
        elif details["type"] == "missing" and position == len(details["loc"]):
            key = f"{key}.{part}"
    return key.removeprefix(".")


def _format_error(error: ValidationError, values: Any) -> str:
    """Describe the first invalid key in one line. List items are counted from 1."""
    errors = error.errors()
    # A misspelt key is also reported as a missing one, and the misspelling is the cause.
    first = next((details for details in errors if details["type"] == "extra_forbidden"), errors[0])
    key, context = _format_key(first, values), first.get("ctx", {})
    match first["type"]:
        case "extra_forbidden":
            return f"there is no setting {key!r}"
        case "missing":
            return f"{key} is missing"
        case "union_tag_not_found":
            return f"{key}.kind is missing"
        case "union_tag_invalid":
            return f"{key}.kind should be one of {context['expected_tags']}; got {context['tag']!r}"
        case "value_error":
            return f"{key}: {context['error']}".removeprefix(": ")
        case "too_long":
            return f"{key} has {context['actual_length']:,} items; the limit is {context['max_length']:,}"
        case "too_short":
            return f"{key} is empty"
    # A union fails once for each of its members.
    alternatives = dict.fromkeys(
        _EXPECTED_TYPES.get(details["type"]) or details["msg"].removeprefix("Input should be ")
        for details in errors[:_MAX_UNION_MEMBERS]
        if _format_key(details, values) == key
    )
    return f"{key or 'the content'} should be {' or '.join(alternatives)}; got {reprlib.repr(first['input'])}"

"""Type checks for the arguments of the public Python calls."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from reprlib import repr as shorten_repr

from phaseline.core.errors import PhaselineError


def require_type(name: str, value: object, types: type | tuple[type, ...], description: str) -> None:
    """Raise `PhaselineError` unless `value` is one of `types`. `description` completes "`name` must be"."""
    if not isinstance(value, types):
        is_array = hasattr(value, "shape")
        actual = type(value).__name__ if is_array else f"{type(value).__name__} {shorten_repr(value)}"
        raise PhaselineError(f"{name} must be {description}; got {' '.join(actual.split())}")


def require_path(name: str, value: object, *other_types: type) -> None:
    """Raise `PhaselineError` unless `value` is a str, a PathLike or one of `other_types`."""
    alternatives = "".join(
        f" or {'None' if other is type(None) else other.__name__}" for other in other_types
    )
    require_type(name, value, (str, PathLike, *other_types), f"a path{alternatives}")
    if isinstance(value, str | PathLike) and "\0" in str(fspath(value)):
        raise PhaselineError(f"{name} must be a path without a NUL character; got {shorten_repr(value)}")


def list_paths[P: str | PathLike[str]](name: str, value: P | Iterable[P]) -> list[P]:
    """Return one path, or an iterable of paths, as a list. Raise `PhaselineError` for any other type."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    # Iterating a DataFrame would yield its column names, which pass for paths.
    is_collection = is_collection and getattr(value, "ndim", 1) == 1
    paths: list[P] = list(value) if is_collection else [value]  # type: ignore[arg-type, list-item]
    for path in paths:
        require_path(name, path if isinstance(path, str | PathLike) or not hasattr(value, "shape") else value)
    return paths

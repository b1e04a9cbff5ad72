"""Disambiguating a label file's media paths that share a stem, such as `a/op.mp4` and `b/op.mp4`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from phaseline.formats.names import fold_name, get_media_stem, is_media_path, split_media_path


def _get_key(address: str) -> tuple[str, ...]:
    return tuple(map(fold_name, split_media_path(address)))


def disambiguate_paths(media_paths: Iterable[str], make_error: Callable[[str], Exception]) -> dict[str, str]:
    """Return a case name for each path whose stem also belongs to a different file.

    The name is the shortest unique suffix of the path. A path that is a suffix of exactly one other path
    denotes the same file.

    Raises:
        Exception: The result of `make_error`, if a path is ambiguous or only the extensions differ.
    """
    by_stem: dict[str, list[str]] = {}
    for address in media_paths:
        by_stem.setdefault(fold_name(get_media_stem(address)), []).append(address)
    case_names: dict[str, str] = {}
    for group in (group for group in by_stem.values() if len(group) > 1):
        by_key: dict[tuple[str, ...], str] = {}
        for address in filter(is_media_path, group):
            other = by_key.setdefault(_get_key(address), address)
            if fold_name(PurePosixPath(other).suffix) != fold_name(PurePosixPath(address).suffix):
                cause = f"{other!r} and {address!r} are different files with one case name; rename one"
                raise make_error(cause)
        proper_suffixes = {key[index:] for key in by_key for index in range(1, len(key))}
        files = {key: address for key, address in by_key.items() if key not in proper_suffixes}
        if len(files) < 2:
            continue
        counts = Counter(key[index:] for key in files for index in range(len(key)))
        names: dict[tuple[str, ...], str] = {}
        for key, address in files.items():
            depth = next(depth for depth in range(2, len(key) + 1) if counts[key[-depth:]] == 1)
            name = "/".join(split_media_path(address)[-depth:])
            names.update((key[index:], name) for index in range(len(key) - depth + 1))
        for address in group:
            if (key := _get_key(address)) not in names:
                first, second, *_ = files.values()
                raise make_error(f"{address!r} may be {first!r} or {second!r}; write its directory too")
            case_names[address] = names[key]
    return case_names


def is_in_other_directory(address: str, source_path: Path) -> bool:
    """Return whether the directories differ only in a number, as in `day2/op.mp4` and `day1/op.mp4`."""
    key, directory = _get_key(address), fold_name(source_path.absolute().parent.name)
    if not is_media_path(address) or len(key) != 2 or key[0] == directory:
        return False
    return re.sub(r"\d+", "0", key[0]) == re.sub(r"\d+", "0", directory)


def are_sibling_paths(first: str, second: str) -> bool:
    """Return whether two paths differ only in one directory, so that they are files of one directory tree.

    Paths that differ in more are treated as copies of one video on different machines.
    """
    keys = _get_key(first), _get_key(second)
    if len(keys[0]) != len(keys[1]) or keys[0][-1:] != keys[1][-1:]:
        return False
    different = [index for index, (a, b) in enumerate(zip(*keys, strict=True)) if a != b]
    return len(different) == 1 and keys[0][different[0] - 1] not in ("users", "home", "upload")

"""Portable file names for case and label names."""

import re
from collections.abc import Iterable

from phaseline.formats.names import clean_text, fold_name

_MAX_STEM_BYTES = 100  # Two stems and a suffix must fit in the 255-byte file name limit.
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)


def _sanitize_name(name: str) -> str:
    encoded = re.sub(r"[^\w.+-]+|\.{2,}", "_", clean_text(name)).encode()
    stem = encoded[:_MAX_STEM_BYTES].decode(errors="ignore").strip("._+-") or "unnamed"
    return f"_{stem}" if _WINDOWS_DEVICE_NAME.fullmatch(stem) else stem


def make_file_stems(names: Iterable[str]) -> dict[str, str]:
    """Return a portable file stem for each name. The stems are distinct even if letter case is ignored.

    A name that needs no sanitising keeps its stem, even if another name is sanitised to the same stem.
    """
    stems: dict[str, str] = {}
    used: set[str] = set()
    for name in sorted(set(names), key=lambda name: (_sanitize_name(name) != name, name)):
        stem, counter = _sanitize_name(name), 1
        while fold_name(stem) in used:
            counter += 1
            stem = f"{_sanitize_name(name)}~{counter}"
        used.add(fold_name(stem))
        stems[name] = stem
    return stems

"""Natural sort order for file names."""

import re


def natural_key(name: str) -> tuple[tuple[str | int, ...], str]:
    """Return a case-insensitive sort key that puts `frame2` before `frame10`."""
    tokens = re.split(r"(\d+)", name.casefold())
    return tuple(int(token) if index % 2 else token for index, token in enumerate(tokens)), name

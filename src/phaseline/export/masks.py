"""Validates the rectangles of `--mask`."""

import re
from collections.abc import Iterable, Sequence
from numbers import Real

from phaseline.core.arguments import require_type
from phaseline.core.errors import PhaselineError
from phaseline.core.source import Source
from phaseline.video.writing.encoding import Rectangle, Size

type MaskArgument = str | Sequence[int]


def _parse_mask(mask: MaskArgument) -> Rectangle:
    text = ",".join(map(str, mask)) if isinstance(mask, Iterable) and not isinstance(mask, str) else str(mask)
    match = re.fullmatch(r"\s*,\s*".join([r"(\d{1,9})(?:\.0)?"] * 4), text.strip())
    if not match or not (int(match[3]) and int(match[4])):
        raise PhaselineError(
            f"--mask {text}: expected X,Y,W,H in whole pixels from the top left corner, with W and H above 0"
        )
    return Rectangle(*map(int, match.groups()))


def parse_masks(masks: Iterable[MaskArgument] | MaskArgument) -> list[Rectangle]:
    """Return one mask or several, each given as `"X,Y,W,H"` or as four integers, as rectangles."""
    require_type("masks", masks, Iterable, "a list of (x, y, width, height)")
    items: list = [masks] if isinstance(masks, str) else list(masks)
    return [_parse_mask(mask) for mask in ([items] if items and isinstance(items[0], Real) else items)]


def require_masks_inside(masks: Iterable[Rectangle], size: Size, source: Source) -> None:
    """Raise `PhaselineError` for a mask that covers nothing of a frame of `size`."""
    for mask in (mask for mask in masks if mask.x >= size[0] or mask.y >= size[1]):
        raise PhaselineError(
            f"{source.path}: --mask {mask} is outside its frame of {size[0]}x{size[1]} pixels"
        )

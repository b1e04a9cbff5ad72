"""Decides from their names whether the videos of a subdirectory are one case's parts or separate cases."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from phaseline.formats.names import fold_name

_PART_NUMBER = re.compile(
    r"(?<![a-z])(part[ei]?|partie|teil|seg(ment)?|chunk|chapter|ch|clip|split|dis[ck]|tape|reel)[\W_]*(\d+|[a-z]\b)"
    r"|(?<=\w)[\W_]+(pt|p)[\W_]?\d+$|\d+[\W_]*of[\W_]*\d+"
)
_CASE_NUMBER = re.compile(
    r"(?<![a-z])(op|operation|case|fall|patient|pat|subject|surgery|procedure)[\W_]*\d+|^(pt|p)[\W_]?\d+"
)
_MONTH = r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_COLLECTION_WORD = re.compile(
    r"(?<![a-z])(day|week|month|year|q|batch|set|fold|site|cent(er|re)|hospital|room|theat(er|re)|or|saal|tag"
    r"|surgeon|dr|train(ing)?|test(ing)?|val(idation)?|archive|backup|export|card|usb|dis[ck]|videos|cases"
    rf"|({_MONTH})([a-z]*(ary|ch|il|e|y|ust|ber))?)(?![a-z])"
)
# A year with or without a month, a day or a word; a date; a month's number; a camera's `100MEDIA`.
_COLLECTION_NUMBER = re.compile(
    r"(19|20)\d\d(([\W_]?\d\d?){0,2}|\D+)|(\D+|\d\d?[\W_])(19|20)\d\d|(\d\d?[\W_]){2}\d{2,4}|\d\d?"
    r"|\d{3}[a-z_]{5}"
)
_VIDEO_NUMBER = re.compile(r"video[\W_]*\d+")  # How public data sets name cases.
_COUNTER = re.compile(r"\d+[a-z]?(?![a-z])|(?<![a-z])[a-z]$")


def classify_videos(directory: Path, videos: Sequence[Path]) -> Literal["parts", "cases", "ambiguous"]:
    """Classify two or more `videos` in `directory`.

    They are separate cases if each has its own case number (`op1`, `op2`). They are parts if they differ only
    in a part number, or only in a counter within a directory that is named like a case and not like a year,
    a date or a batch.
    """
    name, stems = fold_name(directory.name), [fold_name(video.stem) for video in videos]
    if len({_PART_NUMBER.sub("", stem).strip("-_. ") for stem in stems}) == 1 < len(set(stems)):
        return "parts"
    is_case_name = bool(_CASE_NUMBER.search(name) or _VIDEO_NUMBER.fullmatch(name))
    case_numbers = {match[0] if (match := _CASE_NUMBER.search(stem)) else None for stem in stems}
    if None not in case_numbers and len(case_numbers) == len(stems) and not is_case_name:
        return "cases"
    patterns = {_COUNTER.sub("", stem).strip("-_. ()") for stem in stems}
    if len(patterns) > 1 or len(set(stems)) < len(stems) or (len(case_numbers) > 1 and not is_case_name):
        return "ambiguous"
    if is_case_name or None not in case_numbers:
        return "parts"
    is_collection = _COLLECTION_WORD.search(name) or _COLLECTION_NUMBER.fullmatch(name)
    is_code = re.search(r"\d", name) and not is_collection and not _VIDEO_NUMBER.fullmatch(stems[0])
    return "parts" if is_code else "ambiguous"


def describe_ambiguity(directory: Path, videos: Sequence[Path]) -> str:
    return (
        f"{directory}: its {len(videos)} videos may be separate cases or the parts of one; for separate "
        "cases, give the subdirectory itself or list each video in cases.csv; for one case, list "
        f"{directory.name!r} in cases.csv or name the videos part1, part2 and so on"
    )

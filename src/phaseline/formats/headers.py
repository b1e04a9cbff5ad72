"""Parsing column titles into a role and a time unit."""

import re
from functools import lru_cache
from typing import NamedTuple

from phaseline.formats.names import clean_text, fold_alnum, fold_name

DEFAULT_LEVEL = "phase"

_LEVELS = "phase step gesture task action activity stage subphase substep subtask event"
# Keywords by meaning. Among columns with the same role, the earlier keyword has priority.
_MEANINGS = {
    "start": "start begin beginning from onset first started beginn anfang von début debut inicio inizio",
    "end": "end stop finish to until offset last ended ende bis fin fine",
    "duration": "duration length dauer durée",
    "fps": "fps framerate",
    "confidence": "confidence",
    "level": "level tier track layer",
    "kind": "type category",
    "named": f"{_LEVELS} phases steps gestures tasks actions activities stages events",
    "overlay": "outofbody overlay",
    "label": "label labels class annotation behavior behaviour",
    "text": "comment description meaning text title",
    "case": "case video recording media clip trial vid file operation surgery observation fall patient",
    "image": "image img path",
    "time": "time timestamp timecode t tc zeit temps tiempo",
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "min": "min mins minute minutes",
    "h": "hour hours hrs",
    "frames": "frame frames",
    "mm:ss": "mmss minsec",
    "hh:mm": "hhmm",
    "hh:mm:ss": "hhmmss hmmss hms hhmmssff",
    "id": "id no nr num number index idx int code",
    "name": "name",
    "": "str in of the at surgical operative segment temporal elapsed total clock",
}
_WORDS = {word: meaning for meaning, words in _MEANINGS.items() for word in words.split()}
_RANK = {word: rank for rank, word in enumerate(_WORDS)}
_UNITS = ("hh:mm:ss", "mm:ss", "hh:mm", "ms", "s", "min", "h", "frames")
_ROLES = ("fps", "confidence", "start", "end", "duration", "time", "level", "named", "overlay", "label")
_MAX_TITLE_LENGTH = 48

_HOURS, _MINUTES, _SECONDS = r"(?:hh?|hrs?|hours?)", r"(?:mm?|mins?|minutes?)", r"(?:ss?|secs?|seconds?)"
# Units whose punctuation is significant: without it, `m.ss` would be `ms` and `frame_s` would be `frames`.
_PUNCTUATED_UNITS = {
    unit: re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")
    for unit, pattern in {
        "hh:mm:ss": rf"{_HOURS}[:.]{_MINUTES}[:.]{_SECONDS}(?:[:;.,](?:f+|s+|ms|m+|0+))?",
        "mm:ss": rf"{_MINUTES}:{_SECONDS}(?:[.,](?:f+|s+|ms|m+|0+))?",
        "mm.ss": rf"{_MINUTES}[.,]{_SECONDS}",
        "hh:mm": rf"{_HOURS}:{_MINUTES}",
        "hh.mm": rf"{_HOURS}[.,]{_MINUTES}",
        "s": r"(?:(?<=[-_ .\[])|(?<=[ _]\())s(?=\W*$)",
        "h": r"(?<=[-_ (\[])h(?=\W*$)",
    }.items()
}


class Title(NamedTuple):
    """A parsed column title. `word` is the keyword that gave the role; a lower `rank` has priority."""

    role: str = ""
    unit: str | None = None
    word: str = ""
    rank: tuple[bool, int] = (False, 0)


@lru_cache(maxsize=4096)
def _split_keywords(text: str) -> tuple[str, ...] | None:
    """Split `text` into known keywords, or return None if it contains anything else."""
    if not text:
        return ()
    for length in range(min(len(text), 12), 0, -1):
        if text[:length] in _WORDS and (rest := _split_keywords(text[length:])) is not None:
            return (text[:length], *rest)
    return None


def _get_singular(word: str) -> str:
    return "activity" if word == "activities" else word.removesuffix("s")


def split_unit(text: str) -> tuple[str, str | None]:
    """Return a title without its punctuated unit, such as `(mm.ss)` or `_s`, and that unit or None."""
    text = fold_name(re.sub(r"(?<=[a-z])S$", "_s", text))
    for unit, pattern in _PUNCTUATED_UNITS.items():
        if pattern.search(text):
            return pattern.sub("", text, count=1), unit
    return text, None


def read_unit(text: str) -> str | None:
    """Return the unit that a title states, even if its other words are unknown."""
    return read_title(text).unit or split_unit(text)[1] or read_title(re.split(r"[(\[_ ]", text)[-1]).unit


@lru_cache(maxsize=4096)
def read_title(text: str) -> Title:
    if len(text) > _MAX_TITLE_LENGTH:
        return Title()
    remainder, unit = split_unit(text)
    if (words := _split_keywords(fold_alnum(remainder))) is None:
        return Title()
    keywords = {_WORDS[word]: word for word in reversed(words)}
    unit = unit or next((unit for unit in _UNITS if unit in keywords), None)
    role = next((role for role in _ROLES if role in keywords), "")
    if words and _WORDS[words[0]] == "end":  # "End (from video start)".
        role = "end"
    if "text" in keywords and role != "named":  # "Comment start" is not a time column.
        role = "text" if not role else ""
    elif "name" in keywords and role in ("start", "end"):  # "Last name" is not a time column.
        role = ""
    elif not role:
        role = "time" if unit and "case" not in keywords else ""
        role = role or next((role for role in ("case", "image", "kind", "name") if role in keywords), "")
    word = keywords.get(role, "")
    rank = (role != "case" and ("id" in keywords or "text" in keywords), _RANK.get(word, 0))
    word = _get_singular(word) if role == "named" else word
    return Title("text" if role == "name" else role, unit, word, rank)


def is_level_word(text: str) -> bool:
    return read_title(text).role == "named"


def infer_level(text: str) -> str:
    """Return the level for a column, key or track name: `Phases` and `int_phase` give `phase`."""
    title = read_title(text)
    return {"named": title.word, "label": DEFAULT_LEVEL}.get(title.role) or clean_text(text)


def normalize_level(text: str) -> str:
    """Return an explicit level name with its whitespace normalised, in lower case if it is a standard one."""
    return fold_name(text) if fold_name(text) in (*_LEVELS.split(), "status") else clean_text(text)

"""Normalising and matching names, and resolving a name or a label file to its case."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from phaseline.core.source import VIDEO_SUFFIXES

# A media suffix, at the end of a cell or of the stem of a file such as `op1.mp4.json`.
_MEDIA_SUFFIX = re.compile(f"(?<=.)({'|'.join(map(re.escape, sorted({*VIDEO_SUFFIXES, '.npy'})))})$", re.I)
_LABEL_SUFFIX = re.compile(
    r"(^|[-_. ]+)(phases?|steps?|gestures?|labels?|annotations?|timestamps?|timeline|transcriptions?|gt"
    r"|out[-_ ]?of[-_ ]?body|oob)$",
    re.I,
)
_LABEL_PREFIX = re.compile(r"^(labels?|annotations?|phases?)[-_. ]+", re.I)
_MAX_PATH_DEPTH = 32
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad"))


def clean_text(text: str) -> str:
    """Return `text` in NFC form, without zero-width characters and with single spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold_name(text: str) -> str:
    """Return a comparison key that ignores letter case, spacing and Unicode form."""
    return clean_text(unicodedata.normalize("NFKC", text)).casefold()


def fold_label(text: str) -> str:
    """Return a comparison key for labels: like `fold_name`, and ignoring a trailing full stop."""
    return fold_name(text).removesuffix(".")


def fold_alnum(text: str) -> str:
    """Return a comparison key like that of `fold_name`, with only letters and digits."""
    return re.sub(r"[\W_]+", "", fold_name(text))


def _get_loose_key(text: str) -> Hashable:
    """Return a key that ignores punctuation but keeps digit groups: step `1.1` is not step `11`."""
    return fold_alnum(text) or fold_name(text), *re.findall(r"\d+", fold_name(text))


def find_names(queries: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Return the index in `names` of each name in `queries`, or None. Distinct queries never share an index.

    Letter case, spacing and punctuation are significant only where they distinguish two names.
    """
    unmatched = {name: index for index, name in enumerate(names)}
    indices = {name: unmatched.pop(name) for name in queries if name in unmatched}
    for get_key in (fold_name, _get_loose_key):
        if not (keys := {name: get_key(name) for name in queries if name not in indices}):
            break
        candidates: dict[Hashable, list[str]] = {}
        for name in unmatched:
            candidates.setdefault(get_key(name), []).append(name)
        key_counts = Counter(keys.values())
        for name, query_key in keys.items():
            if key_counts[query_key] == len(candidates.get(query_key, ())) == 1:
                indices[name] = unmatched.pop(candidates[query_key][0])
    return [indices.get(name) for name in queries]


def get_media_stem(address: str) -> str:
    """Return the stem of a media path or URL. Other text, such as `12/2024`, is returned unchanged."""
    return parts[-1] if is_media_path(address) and (parts := split_media_path(address)) else address


def split_media_path(address: str) -> tuple[str, ...]:
    """Return the components of a path or URL, the last one without its media suffix."""
    parts = re.split(r"[/\\]", _MEDIA_SUFFIX.sub("", address))
    return tuple(part for part in parts if part not in ("", ".", ".."))


def is_media_path(address: str) -> bool:
    """Return whether `address` ends in a media suffix, or in a slash as an image directory does."""
    return bool(_MEDIA_SUFFIX.search(address)) or address.endswith("/")


def _list_name_candidates(path: Path) -> list[str]:
    """Return the file stem with its suffixes removed one by one; `op1/labels.csv` gives its directory."""
    names = [path.stem]
    while (shorter := _LABEL_SUFFIX.sub("", _MEDIA_SUFFIX.sub("", names[-1]))) != names[-1]:
        names += [_MEDIA_SUFFIX.sub("", names[-1]), shorter]
    return names if names[-1] else [path.stem, path.absolute().parent.name, path.stem]


class CaseNames:
    """A lookup from the names that label files use to the cases that have a source.

    Args:
        cases: The case names.
        aliases: Pairs of an alternative name and its case.
        paths: Pairs of a source's path and its case. Any suffix of a path that is unique finds the case.
    """

    def __init__(
        self,
        cases: Iterable[str] = (),
        aliases: Iterable[tuple[str, str]] = (),
        paths: Iterable[tuple[Path, str]] = (),
    ) -> None:
        self._by_name = {fold_name(case): case for case in cases}
        self._aliases = {fold_name(alias): case for alias, case in aliases}
        self._by_suffix: dict[tuple[str, ...], set[str]] = {}
        for path, case in paths:
            name = path.stem if path.is_file() else path.name
            parts = tuple(map(fold_name, (*path.absolute().parent.parts, name)))
            for index in range(len(parts)):
                self._by_suffix.setdefault(parts[index:], set()).add(case)
        self._by_number: dict[str, list[str]] = {}
        for case in self._by_name.values():
            if len(numbers := re.findall(r"\d+", case)) == 1:
                self._by_number.setdefault(numbers[0].lstrip("0"), []).append(case)

    def match_path(self, address: str, min_depth: int = 1) -> set[str]:
        """Return the cases whose path shares the longest suffix, of `min_depth` components or more."""
        parts = tuple(map(fold_name, split_media_path(address)[-_MAX_PATH_DEPTH:]))
        suffixes = (parts[index:] for index in range(len(parts) - min_depth + 1))
        return next(filter(None, map(self._by_suffix.get, suffixes)), set())

    def find(self, name: str) -> str | None:
        """Return the case that `name` denotes, or None if it matches no case or several.

        A bare number matches the one case that contains it: `7` is `007` or `video_07`.
        """
        if case := self._by_name.get(fold_name(name)) or self._aliases.get(fold_name(name)):
            return case
        matches = self.match_path(name, min_depth=2)
        if not matches:
            for spelling in (_MEDIA_SUFFIX.sub("", name), get_media_stem(name), name.removesuffix(".csv")):
                if case := self._by_name.get(fold_name(spelling)) or self._aliases.get(fold_name(spelling)):
                    return case
            stem = get_media_stem(name)
            matches = self.match_path(stem, min_depth=len(split_media_path(stem)))
        if not matches and (number := re.fullmatch(r"(\d+)(\.0+)?", name)):
            matches = set(self._by_number.get(number[1].lstrip("0"), ()))
        return min(matches) if len(matches) == 1 else None

    def find_adjacent(self, name: str, label_path: Path) -> str | None:
        """Return the case whose source is at `name`, relative to the directory of `label_path`."""
        address = f"{label_path.absolute().parent.name}/{name}"
        matches = self.match_path(address, min_depth=max(2, len(split_media_path(address))))
        if not name or len(matches) != 1:
            return None
        # cases.csv may give one case the name of another's file, and then the case name takes precedence.
        is_case_directory = min(matches) == label_path.absolute().parent.name
        return min(matches) if is_case_directory or fold_name(name) not in self._by_name else None

    def find_for_file(self, path: Path) -> str | None:
        """Return the case in a label file's name or, for a name such as `actions.txt`, in its directory's."""
        names = [*_list_name_candidates(path), _LABEL_PREFIX.sub("", infer_case_name(path))]
        for name in names:
            if case := self.find_adjacent(name, path) or self.find(name):
                return case
        directory = fold_name(path.absolute().parent.name)
        # Beside `op/op.mp4`, the file `op/other.csv` labels a video that is absent.
        is_generic = not re.search(r"\d", path.stem) and (directory, directory) not in self._by_suffix
        return self._by_name.get(directory) if is_generic else None


def infer_case_name(path: Path) -> str:
    """Return the case name that a label file's name implies, for when no source is known."""
    return _list_name_candidates(path)[-1]

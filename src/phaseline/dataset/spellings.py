"""Finds labels that may be two spellings of one name."""

import re
from collections.abc import Iterator
from itertools import combinations

from phaseline.formats.names import fold_alnum

_MIN_LENGTH = 5  # Shorter words that differ by one letter are distinct labels.
_MAX_LENGTH = 80


def _list_deletions(word: str) -> set[str]:
    """Return `word` and its single-letter deletions. Words that are one edit apart share one of these."""
    indices = range(len(word)) if _MIN_LENGTH <= len(word) <= _MAX_LENGTH else ()
    return {word, *(word[:i] + word[i + 1 :] for i in indices if not word[i].isdigit())}


def find_similar_spellings(cases_by_label: dict[str, set[str]]) -> Iterator[tuple[str, str]]:
    """Yield pairs of similar labels, the rarer first. `cases_by_label` has the cases that use each."""
    labels_by_variant: dict[str, list[str]] = {}
    for label in sorted(cases_by_label, key=lambda label: (len(cases_by_label[label]), label)):
        for variant in _list_deletions(fold_alnum(label) or label):
            labels_by_variant.setdefault(variant, []).append(label)
    for rare, common in sorted(
        {pair for group in labels_by_variant.values() for pair in combinations(group, 2)}
    ):
        if re.findall(r"\d+", rare) != re.findall(r"\d+", common):
            continue
        # `Suture A` and `Suture B` are distinct, as are labels that occur together in several cases.
        stems = [re.sub(r"\b(\w|[IVX]+)\b", "", label.replace("_", " ")) for label in (rare, common)]
        if fold_alnum(rare) == fold_alnum(common) or (
            stems[0] != stems[1] and len(cases_by_label[rare] & cases_by_label[common]) <= 1
        ):
            yield rare, common

"""Replaces the names of a case, its patient and its surgeons in the text that an export publishes."""

import re
from collections.abc import Mapping
from dataclasses import replace

from phaseline.core.timeline import Timeline
from phaseline.dataset.case_cells import is_unknown_cell
from phaseline.dataset.patients import classify_patient_column
from phaseline.formats.names import clean_text, fold_name
from phaseline.formats.numbers import BLANKS
from phaseline.storage.pseudonyms import Pseudonymizer

_SURGEON_TITLE = re.compile(r"(\w+ )?(surgeon|operator|assistant)s?( ?(id|name|no|\d+))?")
_HONORIFICS = {"prof", "professor", "doctor", "miss", "mrs", "med", "van", "von", "der", "the", "and"}


def _is_surgeon_title(title: str) -> bool:
    return bool(_SURGEON_TITLE.fullmatch(fold_name(title).replace("_", " ")))


class NameReplacer:
    """Replaces the names of one case, its patient and its surgeons, and each word of a person's name.

    People are taken from `case_row`, its row of cases.csv, and from the labels of a level such as `surgeon`.
    Within other text, a name of under three characters, or under five without a letter, is kept, as it may be
    a word or a count.
    """

    def __init__(
        self,
        pseudonymizer: Pseudonymizer,
        case_pseudonym: str,
        timeline: Timeline,
        case_row: Mapping[str, str],
    ) -> None:
        surgeons = [cell for title, cell in case_row.items() if _is_surgeon_title(title)]
        surgeons += [
            label for level in filter(_is_surgeon_title, timeline) for label in timeline.durations(level)
        ]
        surgeons = [clean_text(name) for name in surgeons if fold_name(name) not in BLANKS]
        self._surgeon_pseudonyms = pseudonymizer.assign_pseudonyms("surgeon", surgeons) if surgeons else {}
        people = {
            clean_text(cell): case_pseudonym
            for title, cell in case_row.items()
            if classify_patient_column(title) not in (None, "ambiguous") and not is_unknown_cell(cell)
        } | self._surgeon_pseudonyms
        replacements = {
            word: pseudonym
            for name, pseudonym in people.items()
            for word in re.findall(r"[^\W\d_]+", name)
            if fold_name(word) not in _HONORIFICS
        }
        replacements |= people | {clean_text(timeline.case): case_pseudonym}
        names = [name for name in replacements if len(name) > (2 if any(map(str.isalpha, name)) else 4)]
        names.sort(key=len, reverse=True)
        self._group_pseudonyms = {index: replacements[name] for index, name in enumerate(names, 1)}
        alternatives = "|".join(f"({re.escape(name)})" for name in names) or "(?!)"
        self._pattern = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)

    def replace_names(self, text: str, level: str = "") -> str:
        """Return `text`, which is a level's name or a label of `level`, with pseudonyms."""
        if _is_surgeon_title(level) and text in self._surgeon_pseudonyms:
            return self._surgeon_pseudonyms[text]
        return self._pattern.sub(lambda match: self._group_pseudonyms[match.lastindex or 0], text)

    def replace_labels(self, timeline: Timeline) -> Timeline:
        """Return `timeline` with pseudonyms in its labels."""
        rows = {
            level: [replace(segment, label=self.replace_names(segment.label, level)) for segment in segments]
            for level, segments in timeline.items()
        }
        return Timeline(timeline.case, {**timeline.get_segments_by_level(), **rows}, timeline.duration)

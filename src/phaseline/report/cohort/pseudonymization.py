"""Replaces the names of cases, people and annotation sources before any statistic is computed."""

import re
from collections.abc import Mapping
from dataclasses import replace

from phaseline.core.timeline import Timeline
from phaseline.dataset import TimelineVersion
from phaseline.dataset.case_sheet import CaseRow, list_source_files
from phaseline.dataset.patients import classify_patient_column
from phaseline.formats.names import fold_alnum
from phaseline.report.allowlist import WITHHELD, classify_safe_column, split_words
from phaseline.report.cohort.metadata import Metadata
from phaseline.storage.pseudonyms import Pseudonymizer

_STAFF_TITLE = re.compile(
    r"(first|second|primary|lead|co|assisting|attending)?(surgeon|assistant|attending|consultant|resident"
    r"|registrar|fellow|trainee|supervisor|proctor|doctor|physician|nurse|ana?esthe[a-z]*ist|annotator|reviewer"
    r"|rater)s?\d?(id|no|code|name|initials)?"
)
_HONORIFICS = frozenset({"prof", "professor", "doctor", "med", "mrs", "miss", "surgeon", "van", "von", "der"})
_MIN_NAME_LENGTH, _MIN_NUMBER_LENGTH = 3, 5  # Shorter names would match unrelated text.
_MAX_NAME_WORDS = 12


def _classify_name_column(title: str) -> str | None:
    """Return the pseudonym prefix for a column that holds names, or None."""
    if classify_safe_column(title) == "surgeon" or _STAFF_TITLE.fullmatch(fold_alnum(title)):
        return "surgeon"
    if list_source_files({title: "file"}):
        return "source"
    return "patient" if classify_patient_column(title) else None


class NameReplacer:
    """Replaces the names in one report's inputs. `rows` is the whole of cases.csv, by case."""

    def __init__(self, pseudonymizer: Pseudonymizer, cases: list[str], rows: Mapping[str, CaseRow]) -> None:
        self._pseudonymizer = pseudonymizer
        self.cases = pseudonymizer.assign_pseudonyms("case", cases)
        titles = [
            title for title in next(iter(rows.values()), ()) if _classify_name_column(title) == "surgeon"
        ]
        names = sorted({row[title] for row in rows.values() for title in titles} - {""})
        surgeons = pseudonymizer.assign_pseudonyms("surgeon", names)
        # Free text often has a surname alone.
        parts = {word: surgeons[name] for name in names for word in {*split_words(name)} - _HONORIFICS}
        self._pseudonyms = {
            key: pseudonym
            for name, pseudonym in (parts | surgeons | self.cases).items()
            if len(key := fold_alnum(name)) >= (_MIN_NUMBER_LENGTH if key.isdigit() else _MIN_NAME_LENGTH)
        }

    def replace_text(self, text: str) -> str:
        """Replace each run of whole words that spells a case's or a surgeon's name, the longest first."""
        words, pieces, position = list(re.finditer(r"[^\W_]+", text)), [], 0
        for index, first in enumerate(words):
            for last in reversed(words[index : index + _MAX_NAME_WORDS] if first.start() >= position else ()):
                if pseudonym := self._pseudonyms.get(fold_alnum(text[first.start() : last.end()])):
                    pieces += [text[position : first.start()], pseudonym]
                    position = last.end()
                    break
        return "".join([*pieces, text[position:]])

    def replace_versions(
        self, versions: Mapping[str, dict[str, TimelineVersion]]
    ) -> dict[str, dict[str, TimelineVersion]]:
        """Return the cases sorted by pseudonym, because the order of their real names would reveal them."""
        names = {name for annotations in versions.values() if len(annotations) > 1 for name in annotations}
        sources = self._pseudonymizer.assign_pseudonyms("source", sorted(names))
        replaced: dict[str, dict[str, TimelineVersion]] = {}
        for case in sorted(versions, key=self.cases.__getitem__):
            annotations = replaced[self.cases[case]] = {}
            for name, (timeline, origin) in versions[case].items():
                source = sources.get(name, "source")
                source += f"-{len(annotations) + 1}" * (source in annotations)  # Names that differ in case.
                renamed = Timeline(self.cases[case], timeline.get_segments_by_level(), timeline.duration)
                renamed.in_training = timeline.in_training
                annotations[source] = TimelineVersion(renamed, origin)
        return replaced

    def replace_metadata(self, metadata: Metadata) -> Metadata:
        columns = {}
        for title, cells in metadata.columns.items():
            values = sorted({*cells.values()} - {"", WITHHELD})
            if title == "case":
                pseudonyms = {cell: self.cases[case] for case, cell in cells.items()}
            elif kind := _classify_name_column(title):
                pseudonyms = self._pseudonymizer.assign_pseudonyms(kind, values)
            else:
                pseudonyms = {value: self.replace_text(value) for value in values}
            columns[title] = {self.cases[case]: pseudonyms.get(cell, cell) for case, cell in cells.items()}
        dates = {self.cases[case]: day for case, day in metadata.dates.items()}
        return replace(metadata, columns=columns, dates=dates)

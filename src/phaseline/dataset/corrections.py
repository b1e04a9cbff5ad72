"""The files that the review page stores in the data directory.

corrections/reviewed/<case>.csv    replaces the case's other labels
corrections/drafts/<case>.csv      unfinished; read only by the review page and for blanking
corrections/masked/<case>.csv      segments under unlabelled time; read like drafts
corrections/comments/<case>.csv
"""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from phaseline.core.errors import PhaselineError
from phaseline.core.timeline import Timeline
from phaseline.dataset.cases import Finding, format_names
from phaseline.dataset.predictions import read_prediction_metadata
from phaseline.formats import LabelOptions
from phaseline.formats.assembly import assemble_timelines
from phaseline.formats.names import CaseNames, fold_name
from phaseline.formats.parsed_labels import ParseContext, ParsedLabels
from phaseline.formats.reading import parse_label_file

CORRECTIONS = "corrections"
CorrectionKind = Literal["reviewed", "drafts", "masked", "comments"]

_UNSAFE_CHARACTERS = re.compile(r'^\.|[%<>:"/\\|?*\x00-\x1f]')


def get_correction_path(data_directory: Path, kind: CorrectionKind, case: str) -> Path:
    name = _UNSAFE_CHARACTERS.sub(lambda match: quote(match[0], safe="").replace(".", "%2E"), case)
    return data_directory / CORRECTIONS / kind / f"{name}.csv"


def list_correction_files(data_directory: Path, kind: CorrectionKind) -> list[Path]:
    return sorted((data_directory / CORRECTIONS / kind).glob("[!.]*.csv"))


def read_correction(path: Path, names: CaseNames) -> ParsedLabels:
    """Parse a correction. It is always in seconds, whatever the options for other label files."""
    return parse_label_file(path, ParseContext(LabelOptions(), names))


def read_corrected_timelines(path: Path, names: CaseNames) -> dict[str, Timeline]:
    """Return the timelines of one correction file, as `train` reads them."""
    labels = assemble_timelines([read_correction(path, names)])
    if labels.errors:
        raise PhaselineError(labels.errors[0])
    return labels.timelines


def remove_superseded_labels(originals: list[ParsedLabels], corrections: list[ParsedLabels]) -> None:
    """Remove the corrected cases from `originals`, and add a remark to each affected label file."""
    corrected_cases = {fold_name(case) for draft in corrections for case, _ in draft.segments}
    for draft in originals:
        overridden = {case: None for case, _ in draft.segments if fold_name(case) in corrected_cases}
        if overridden and not read_prediction_metadata(draft.path):
            draft.messages.append(
                f"is overridden by the review in {CORRECTIONS}/reviewed "
                f"for {format_names(list(overridden))}; "
                "only its out-of-body marks still apply, in export"
            )
        draft.segments = {
            key: marks for key, marks in draft.segments.items() if fold_name(key[0]) not in corrected_cases
        }
        draft.unresolved = {
            case: cause for case, cause in draft.unresolved.items() if fold_name(case) not in corrected_cases
        }


def check_drafts(data_directory: Path) -> list[Finding]:
    """Return a warning if there are drafts, which are unused until they are marked as reviewed."""
    if not (drafts := list_correction_files(data_directory, "drafts")):
        return []
    cases = format_names([path.stem for path in drafts])
    return [
        Finding(f"{drafts[0].parent}: the edits of {cases} are not used until they are marked as reviewed")
    ]

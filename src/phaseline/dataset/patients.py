"""Finds the columns of cases.csv that identify a patient, and the rows that belong to one patient."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal

from phaseline.dataset.case_cells import normalize_cell
from phaseline.formats.names import fold_alnum, fold_name

type PatientColumnKind = Literal["identifier", "name", "personal", "ambiguous"]

_PATIENT = (
    r"(?:patient(?:in|en|innen|e)?|patiënt|pa[cz]iente?|pacjent|pasient|pat|pt|subject|subj|participante?"
    r"|proband(?:en)?|teilnehmer|sujet|person|individual|donor|cadaver|animal|患者|病人|пациент)s?"
)
_ID = r"(?:u?u?id|guid|identifier|identifiant|no|nr|num|number|nummer|num[eé]ro|code|key|hash|ref(?:erence)?)"
_QUALIFIER = (
    rf"(?:{_ID}|mrn|pseudo(?:nym(?:i[sz]ed)?)?|anon(?:ym(?:ous|i[sz]ed))?|deid(?:entified)?|hashed|unique"
    r"|study|trial|hospital|record|local|internal|index|idx|n|d[eu]l?|of|the|编号)"
)
_RECORD = rf"(?:mrn|pid|ipp|nhs{_ID}?|medicalrecord{_ID}?|(?:chi|ur|chart|socialsecurity){_ID}|ssn|usubjid)"
_NAME = r"(?:(?:full|last|first|family|given|sur|fore|nach|vor)?name|nom(?:bre|e)?|apellidos?)"
_KINDS: dict[PatientColumnKind, re.Pattern[str]] = {
    "identifier": re.compile(
        rf"(?!pts?$){_QUALIFIER}*(?:{_PATIENT}|{_RECORD}){_QUALIFIER}*|hospital(?:no|nr|num|number)"
    ),
    "name": re.compile(rf"{_PATIENT}{_NAME}|{_NAME}(?:of|d[eu]l?)?{_PATIENT}"),
    "personal": re.compile(
        rf"(?:{_PATIENT})?(?:{_NAME}|initials|dob|dateofbirth|birth(?:date|day)|geburtsdatum)"
    ),
    "ambiguous": re.compile(
        rf"pts?|pseudonym|urn|(?:study|trial|record|hospital|unit|anon|redcap|research|enrol+ment|p)?{_ID}"
    ),
}
_ATTRIBUTE = re.compile(
    r"age|sex|gender|bmi|weight|height|asa|position|consent|outcome|status|type|group|class|categor|risk"
    r"|ethnic|race|diagnos|history|note|comment|time|date|side|site|score|count|alter|geschlecht"
)
_MIN_HOSPITAL_NUMBER_LENGTH = 3  # Shorter values may number the hospitals of a multicentre study.


def classify_patient_column(title: str) -> PatientColumnKind | None:
    """Return how a column with this title may identify a patient, or None if it does not.

    `identifier` and `name` are certain. `personal` is a bare name, initials or a date of birth.
    `ambiguous` may number patients or something else.
    """
    is_attribute = _ATTRIBUTE.search(fold_alnum(title))
    for text in map(fold_alnum, (title, title if is_attribute else re.sub(r"\(.*\)|\[.*\]", "", title))):
        if kind := next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(text[:80])), None):
            return kind
    words = re.findall(r"[^\W_]+", fold_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)))
    mentions_patient = any(re.fullmatch(rf"{_PATIENT}{_ID}?|{_RECORD}|patient.*", word) for word in words)
    return "ambiguous" if mentions_patient and not is_attribute else None


def group_indices(keys_by_index: Sequence[Iterable[Hashable]]) -> list[list[int]]:
    """Return the connected components of indices, where two indices that share a key are connected."""
    parents = list(range(len(keys_by_index)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_indices: dict[Hashable, int] = {}
    for index, keys in enumerate(keys_by_index):
        for key in keys:
            parents[find_root(index)] = find_root(first_indices.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(parents)):
        groups.setdefault(find_root(index), []).append(index)
    return list(groups.values())


def _classify_columns(rows: Sequence[dict[str, str]]) -> dict[PatientColumnKind | None, list[str]]:
    columns: dict[PatientColumnKind | None, list[str]] = {}
    for column in rows[0] if rows else ():
        kind = classify_patient_column(column)
        if kind == "identifier" and fold_alnum(column).startswith("hospitaln"):
            kind = (
                kind if any(len(row[column]) >= _MIN_HOSPITAL_NUMBER_LENGTH for row in rows) else "ambiguous"
            )
        columns.setdefault(kind if any(normalize_cell(row[column]) for row in rows) else None, []).append(
            column
        )
    return columns


def _normalize_identifier(cell: str) -> str:
    """Spaces and hyphens only format a long number, as in `943 476 5919`."""
    text = normalize_cell(cell)
    return normalize_cell(digits) if re.fullmatch(r"\d{7,}", digits := re.sub(r"[ -]", "", text)) else text


def assign_patients(rows: Sequence[dict[str, str]]) -> None:
    """Give rows that share any patient identifier the same `patient` cell.

    A patient's name links rows only where one of them has no identifier, as two patients may share a name.
    """
    columns = _classify_columns(rows)
    identifier_columns, name_columns = columns.get("identifier", []), columns.get("name", [])
    if not (identifier_columns or name_columns):
        return
    keys = [
        [(column, value) for column in identifier_columns if (value := _normalize_identifier(row[column]))]
        for row in rows
    ]
    names = [" ".join(filter(None, (normalize_cell(row[column]) for column in name_columns))) for row in rows]
    linking_names = {name for name, row_keys in zip(names, keys, strict=True) if name and not row_keys}
    for name, row_keys in zip(names, keys, strict=True):
        row_keys += [("name", name)] if name in linking_names else []
    used_values = set()
    for group in group_indices(keys):
        cells = (
            rows[index].get(column, "") for column in ("patient", *identifier_columns) for index in group
        )
        patient = next(filter(normalize_cell, cells), names[group[0]])
        if patient and normalize_cell(patient) in used_values:  # Equal values of different columns.
            patient = f"{patient} ({rows[group[0]]['case']})"
        used_values.add(normalize_cell(patient))
        for index in group:
            rows[index]["patient"] = patient


def find_patient_ambiguity(rows: Sequence[dict[str, str]]) -> str | None:
    """Describe a column that may identify patients and would then link two cases; None if there is none.

    A column that certainly identifies patients settles the question.
    """
    columns = _classify_columns(rows)
    if "identifier" in columns or "name" in columns:
        return None
    for candidate in filter(
        None, [*([column] for column in columns.get("ambiguous", ())), columns.get("personal")]
    ):
        first_cases: dict[tuple[str, ...], str] = {}
        for row in rows:
            values = tuple(normalize_cell(row[column]) for column in candidate)
            if any(values) and (first_case := first_cases.setdefault(values, row["case"])) != row["case"]:
                titles = " and ".join(map(repr, candidate))
                return (
                    f"cases {first_case} and {row['case']} have the same {titles}, "
                    "which may identify a patient; if so, name that column 'patient', and if not, rename it "
                    "or add a 'patient' column"
                )
    return None

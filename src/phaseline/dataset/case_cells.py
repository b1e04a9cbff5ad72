"""The meaning of cells in cases.csv."""

import re
from decimal import Decimal

from phaseline.core.errors import PhaselineError
from phaseline.formats.names import fold_label
from phaseline.formats.numbers import BLANKS

_UNKNOWN = re.compile(
    r"\?+|n\.? ?[adk]|n/k|unk(nown)?|unclear|unsure|uncertain|maybe|tb[cd]|missing|unbekannt|inconnu|#\w+!"
    r"|not (known|recorded|available|applicable|sure|stated)"
)
_YES = re.compile(r"1([.,]0+)?|y(es)?|t(rue)?|x|ja?|wahr|oui|vrai|s[iíì]|sim|verdadero|vero|[✓✔☑]")
_NO = re.compile(r"0([.,]0+)?|no?|f(alse)?|nein|nee|falsch|non|faux|não|falso|☐")
_EXCERPT = re.compile(r"(part(ial(ly)?)?|partly|excerpt|clip|incomplete|truncated|fragment)( \w+)?")
_WHOLE = re.compile(r"(whole|full|complete|entire)( \w+)?")


def is_unknown_cell(cell: str) -> bool:
    """Return whether `cell` is blank or states that its value is unknown, as `?` and `n/a` do."""
    return (text := fold_label(cell)) in BLANKS or bool(_UNKNOWN.fullmatch(text))


def normalize_cell(cell: str) -> str:
    """Return the form in which cells are compared, which is empty for an unknown value.

    A spreadsheet turns `007` into `7` or `7.0`, and `1017` into `1,017`, so those are one value.
    """
    text = fold_label(cell)
    if re.fullmatch(r"\d{1,30}([.,]0+|\.\d+e\+\d\d)?", text):
        return str(int(Decimal(text.replace(",", "."))))
    if re.fullmatch(r"\d{1,3}([ ,.'’]\d{3}){1,9}", text):
        return str(int(re.sub(r"\D", "", text)))
    return "" if is_unknown_cell(text) else text


def parse_yes_no(cell: str) -> bool | None:
    """Return True for yes, False for no, and None for a blank or unknown cell.

    Raises:
        ValueError: `cell` is none of these.
    """
    if is_unknown_cell(cell):
        return None
    if (is_yes := bool(_YES.fullmatch(text := fold_label(cell)))) or _NO.fullmatch(text):
        return is_yes
    raise ValueError(f"{cell!r} is not yes, no or unknown")


def parse_excerpt(row: dict[str, str]) -> bool | None:
    """Return whether a row of `read_case_sheet` marks its case as an excerpt; None if it does not say.

    Raises:
        PhaselineError: The `excerpt` cell has no known meaning.
    """
    text = fold_label(cell := row.get("excerpt", ""))
    if (is_excerpt := bool(_EXCERPT.fullmatch(text))) or _WHOLE.fullmatch(text):
        return is_excerpt
    try:
        return parse_yes_no(cell)
    except ValueError:
        raise PhaselineError(
            f"cases.csv: case {row.get('case')} has the excerpt {cell!r}; use yes, no or an empty cell"
        ) from None

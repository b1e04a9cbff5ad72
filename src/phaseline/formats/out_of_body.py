"""Recognising names that denote out-of-body footage."""

import re
import unicodedata
from functools import lru_cache

from phaseline.formats.names import fold_name

# The patterns are matched against a name's letters alone, without spaces, punctuation, digits and accents.
_BODY = r"(the|a)?(patients?)?(body|bodies|patient|abdomen|abdominal|belly|cavity|chest|thorax|joint)"
_SCOPE = r"(the)?(cam|camera|lens|optics?|\w{0,7}scope)"
_FOOTAGE = r"(views?|frames?|footage|scenes?|shots?|phase|time|segments?|camera|video)"
_OUTSIDE = re.compile(
    rf".*((?<!wash)out|outside|exterior|external|not(in|inside|within))(of|from|to)?{_BODY}.*"
    rf"|.*{_SCOPE}(is|was)?(out|outside|removed|removal|withdrawn|(pulled|taken)out|extracted|exits?)(for.*)?"
    rf"|{_SCOPE}(clean|cleaning|cleaned|wipe|wiping|wiped)"
    rf"|(remov(e|ed|al|ing)|clean(ing)?|wip(e|ing))(of)?{_SCOPE}"
    rf"|(.?oob|outside|offbody|notinside|exvivo|extra[ck]orpore?(al|el|eo)|extraabdominal){_FOOTAGE}?"
    r"|(external|exterior|room|operatingroom|theatre|theater|or)(views?|shots?|scenes?)"
    r"|privacy|redact(ed)?|anonymi[sz]e|blackout"
    r"|.*(ausserhalb|hors|fuera|fuori|fora|buiten)(des|du|del|dal|do|het|de)?"
    r"(korper|koerper|corp[so]|cuerpo|lichaam|pa[tcz]ient).*|ausserhalb|体外"
)
_ABBREVIATION = re.compile(r"(?<![a-zA-Z])(?i:oob)(?![a-z])|(?<=[a-z])(OOB|Oob)(?![a-z])")
_NEGATIVE = re.compile(r"no?|nein|non|none|off|false")
_INSIDE = re.compile(rf"in|inside|(is)?(in|inside){_BODY}|ib|invivo|intracorpore?al")
_NEGATED_OUTSIDE = re.compile(r"(not?|non|.*without)(oob|out.*)")


def _extract_letters(name: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", fold_name(name))))


def _is_negative(label: str) -> bool:
    return label in ("0", "0.0") or bool(_NEGATIVE.fullmatch(_extract_letters(label)))


def means_inside(label: str) -> bool:
    """Return whether `label`, on a level that is named out-of-body, says that the view is inside."""
    letters = _extract_letters(label)
    return _is_negative(label) or bool(_INSIDE.fullmatch(letters) or _NEGATED_OUTSIDE.fullmatch(letters))


@lru_cache(maxsize=4096)
def means_out_of_body(name: str) -> bool:
    """Return whether the name of a label, level, sheet or file denotes out-of-body footage."""
    letters = _extract_letters(name[:200])
    return bool(_OUTSIDE.fullmatch(letters) or _ABBREVIATION.search(name)) and not means_inside(name)


@lru_cache(maxsize=4096)
def is_out_of_body_label(level: str, label: str) -> bool:
    """Return whether a segment is out-of-body by its label, or by its level with a yes or no label."""
    return (
        means_out_of_body(label)
        or fold_name(label) == "out"  # As a file's or directory's name, it means output.
        or (means_out_of_body(level) and not means_inside(label))
        or (bool(_INSIDE.fullmatch(_extract_letters(level))) and _is_negative(label))
    )

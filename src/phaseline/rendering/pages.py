"""Renders the Jinja templates. Each page inlines its styles and script, and loads nothing else."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from phaseline.core.progress import escape_unprintable, format_duration
from phaseline.core.version import __version__
from phaseline.rendering import formatting as words
from phaseline.rendering import ribbons
from phaseline.rendering.palette import build_swatch_css

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_WORD_BOUNDARY = re.compile(r"(?<=[_/,:])(?=[^\W\d_])|(?<=_)(?=\d)|(?<=[a-zß-ÿ])(?=[A-ZÀ-Þ])")


def _wrap_words(text: str) -> Markup:
    """Escape `text`, and allow a line break between the words of snake_case, camelCase and paths."""
    return Markup("<wbr>").join(_WORD_BOUNDARY.split(text))


@cache
def _get_environment() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    script = (_TEMPLATE_DIRECTORY / "page.js").read_text(encoding="utf-8")
    environment.globals.update(
        styles=Markup((_TEMPLATE_DIRECTORY / "page.css").read_text(encoding="utf-8") + build_swatch_css()),
        script=Markup(script),
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),
        version=__version__,
        ribbons=ribbons,
        low_confidence=ribbons.LOW_CONFIDENCE,
    )
    environment.filters["wrap_words"] = _wrap_words
    environment.filters.update(
        format_clock=format_duration,
        format_count=words.format_count,
        format_number=words.format_number,
        escape_controls=escape_unprintable,
    )
    return environment


def render_template(template: str, **values: Any) -> str:
    """Render `template` with autoescaping. Surrogates from non-Unicode file names are backslash-escaped."""
    return _get_environment().get_template(template).render(values).encode(errors="backslashreplace").decode()

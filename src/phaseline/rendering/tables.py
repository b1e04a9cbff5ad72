"""A table of results, with text, CSV and LaTeX output. Pages use the `render_table` macro."""

from dataclasses import dataclass
from typing import NamedTuple

from phaseline.core.progress import escape_unprintable
from phaseline.formats import format_csv
from phaseline.rendering.formatting import format_number

_MAX_ROWS_PER_PAGE = 36
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"{{{character}}}" for character in "[]*"
    }  # At a row start, `\\` would take these as options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


class Statistic(NamedTuple):
    """A value with an optional standard deviation. `is_best` renders it in bold."""

    value: float | None
    sd: float | None = None
    is_best: bool = False
    digits: int = 1

    def __str__(self) -> str:
        return format_number(self.value, self.digits) + (
            "" if self.sd is None else f" ± {format_number(self.sd)}"
        )


Cell = str | Statistic


def _format_cell(cell: Cell) -> str:
    return escape_unprintable(" ".join(str(cell).split()))


def _format_latex_cell(cell: Cell) -> str:
    text = _format_cell(cell).translate(_LATEX_ESCAPES)
    return rf"\textbf{{{text}}}" if isinstance(cell, Statistic) and cell.is_best else text


@dataclass(frozen=True)
class Table:
    """The first `key_column_count` columns identify a row, and are left-aligned."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    key_column_count: int = 1
    note: str = ""

    def _list_rows(self) -> list[list[Cell]]:
        return [[*self.header], *self.rows]

    def to_text(self) -> str:
        rows = [[_format_cell(cell) for cell in row] for row in self._list_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                (c.ljust if n < self.key_column_count else c.rjust)(widths[n]) for n, c in enumerate(row)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([_format_cell(self.title), *lines])

    def to_csv(self) -> str:
        """Return CSV text. Standard deviations get separate columns, so that all values are numeric."""
        columns: list[list[object]] = []
        for index, name in enumerate(self.header):
            cells = [row[index] for row in self.rows]
            columns.append([name, *(_round_value(c.value) if isinstance(c, Statistic) else c for c in cells)])
            deviations = [_round_value(cell.sd) if isinstance(cell, Statistic) else "" for cell in cells]
            if any(deviation != "" for deviation in deviations):
                columns.append([f"{name} SD", *deviations])
        return format_csv(zip(*columns, strict=True))

    def to_latex(self) -> str:
        """Return a booktabs table, or a `longtable` if the rows exceed one page."""
        header, *rows = (" & ".join(map(_format_latex_cell, row)) + r" \\" for row in self._list_rows())
        caption = rf"\caption{{{_format_latex_cell(f'{self.title}. {self.note}')}}}"
        columns = "{" + "l" * self.key_column_count + "r" * (len(self.header) - self.key_column_count) + "}"
        head, body = [r"\toprule", header, r"\midrule"], [*rows, r"\bottomrule"]
        if len(rows) > _MAX_ROWS_PER_PAGE:
            lines = [r"\begin{longtable}" + columns, caption + r" \\", *head, r"\endfirsthead"]
            lines += [*head, r"\endhead", *body, r"\end{longtable}"]
        else:
            lines = [r"\begin{table}\centering", caption, r"\begin{tabular}" + columns]
            lines += [*head, *body, r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"


def _round_value(value: float | None) -> float | str:
    return "" if value is None else round(value, 5)

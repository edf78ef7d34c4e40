"""Tables rendered as terminal text, Markdown or LaTeX. Cells are escaped, as they may contain corpus text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from curate.report.renderer import escape_markdown
from harvest.common.console import align_columns, sanitize_line

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, [ and * would be parsed as arguments of the preceding \\.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # Only this font has a straight quote in every encoding, and babel makes the character active.
        '"': r"{\ttfamily\char34}",
        "±": r"$\pm$",
        "\ufffd": "?",
    }
)


class Table(NamedTuple):
    """The first `label_column_count` columns are left-aligned labels, and the rest right-aligned numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 1

    def to_text(self) -> str:
        is_numeric = [index >= self.label_column_count for index in range(len(self.header))]
        return "\n".join([sanitize_line(self.title), *align_columns(self.header, self.rows, is_numeric)])

    def to_markdown(self) -> str:
        delimiter_row = ["---"] * self.label_column_count + ["---:"] * (
            len(self.header) - self.label_column_count
        )
        header, *rows = ([escape_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        lines = (f"| {' | '.join(row)} |" for row in (header, delimiter_row, *rows))
        return "\n".join([f"**{escape_markdown(self.title)}**", "", *lines])

    def to_latex(self) -> str:
        header, *rows = (rf"{' & '.join(map(_escape_latex, row))} \\" for row in (self.header, *self.rows))
        column_spec = "l" * self.label_column_count + "r" * (len(self.header) - self.label_column_count)
        prefix_lines = [r"\begin{table*}", r"\centering\small", rf"\begin{{tabular}}{{{column_spec}}}"]
        suffix_lines = [r"\end{tabular}", rf"\caption{{{_escape_latex(self.title)}}}", r"\end{table*}"]
        return "\n".join(
            [*prefix_lines, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", *suffix_lines]
        )


class TabularResult(ABC):
    """The base class of results that are displayed as tables."""

    @abstractmethod
    def build_tables(self) -> list[Table]: ...

    def __str__(self) -> str:
        return "\n\n".join(table.to_text() for table in self.build_tables())

    def to_markdown(self) -> str:
        return "\n\n".join(table.to_markdown() for table in self.build_tables())

    def to_latex(self) -> str:
        """Return LaTeX source that requires the booktabs package."""
        return "\n\n".join(table.to_latex() for table in self.build_tables())

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def format_number(value: float | None, format_spec: str = ",.1f") -> str:
    return "n/a" if value is None else format(value, format_spec)


def _escape_latex(text: str) -> str:
    # The {} prevents ligatures, which turn a doubled hyphen, apostrophe or comma into a dash or a quote.
    return re.sub(r"([-',])(?=\1)", r"\1{}", " ".join(sanitize_line(text).split()).translate(_LATEX_ESCAPES))

"""Terminal output: sanitisation of untrusted text, and plain-text tables."""

import re
from collections.abc import Iterable, Iterator, Sequence

lazy from rich.cells import cell_len

# Every line break except "\n".
_LINE_BREAKS = re.compile(r"[\x0b-\x0d\x85\u2028\u2029]")
# C0 and C1 control codes, and the bidirectional controls that reorder the text after them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The surrogates that the "surrogateescape" error handler cannot encode.
_NON_ESCAPE_SURROGATES = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")


def replace_surrogates(text: str) -> str:
    """Return `text` without surrogates, so that it can be encoded as UTF-8.

    Python represents the undecodable bytes of a file name as surrogates. These are decoded as UTF-8 where
    possible. All others become U+FFFD.
    """
    return (
        _NON_ESCAPE_SURROGATES.sub("\ufffd", text).encode(errors="surrogateescape").decode(errors="replace")
    )


def sanitize_text(text: object) -> str:
    """Return `str(text)` without terminal control characters, except newlines and tabs."""
    if (text := str(text)).isprintable():
        return text
    return _CONTROL_CHARACTERS.sub("\ufffd", _LINE_BREAKS.sub(" ", replace_surrogates(text)))


def sanitize_line(text: object) -> str:
    """Return `sanitize_text(text)` with newlines and tabs replaced, so that it cannot forge a table row."""
    return sanitize_text(text).replace("\n", " ").replace("\t", " ")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns that are never wrapped or truncated. Numeric columns are right-aligned."""
    rows = list(rows)
    is_numeric = [any(isinstance(row[index], int | float) for row in rows) for index in range(len(header))]
    print("\n".join(align_columns(header, rows, is_numeric)))


def align_columns(
    header: Sequence[str], rows: Iterable[Sequence[object]], is_numeric: Sequence[bool]
) -> Iterator[str]:
    """Yield the lines of a table, header first. Column `i` is right-aligned if `is_numeric[i]`."""
    formatted_rows = [
        [f"{cell:,}" if isinstance(cell, int | float) else sanitize_line(cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(_measure_width, column)) for column in zip(*formatted_rows, strict=True)]
    for cells in formatted_rows:
        paddings = (" " * (width - _measure_width(cell)) for cell, width in zip(cells, widths, strict=True))
        columns = zip(cells, paddings, is_numeric, strict=True)
        yield "  ".join(
            padding + cell if is_right_aligned else cell + padding
            for cell, padding, is_right_aligned in columns
        ).rstrip()


def _measure_width(text: str) -> int:
    """Return the width of `text` in terminal cells. A CJK character occupies two."""
    if text.isascii():
        return len(text)
    return cell_len(text)

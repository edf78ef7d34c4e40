"""Reader for CSV and TSV files, with dialect detection and recovery from unbalanced quotes."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import islice

import msgspec

from curate.readers import grid
from curate.readers.input_files import InputFile, Table, iter_bounded_lines
from curate.readers.limits import SIZE_LIMIT_MESSAGE
from curate.readers.parts import Fields, InvalidRow
from harvest.common.limits import MAX_RECORD_BYTES

_SEPARATORS = ",\t;|"
_DIALECT_SAMPLE_CHARACTERS = 1 << 16

type _NumberedLine = tuple[int, str]
type _NumberedCells = tuple[int, list[str]]


class Dialect(msgspec.Struct, frozen=True):
    """A separator, and the properties of the header row when it is split at that separator."""

    separator: str
    column_count: int = 0
    core_field_count: int = 0
    has_space_after_separator: bool = False


def read_tables(file: InputFile, overrides: Fields) -> Iterator[Table]:
    dialect = detect_dialect(file, overrides)
    rows = grid.iter_rows(file.name, _read_cells(file, dialect), overrides)
    yield Table(file.name, "tsv" if dialect.separator == "\t" else "csv", file.inferred_split, rows)


def _read_cells(file: InputFile, dialect: Dialect) -> Iterator[_NumberedCells | InvalidRow]:
    with file.open_text(newline="") as stream:
        yield from _parse_lines(file.name, iter_bounded_lines(stream), dialect)


def detect_dialect(file: InputFile, overrides: Fields) -> Dialect:
    """Return the dialect whose header has the most core fields.

    Ties are broken by the column count, and then by the separator that the file suffix implies.
    """
    with file.open_text(newline="") as stream:
        head = stream.read(_DIALECT_SAMPLE_CHARACTERS)

    def evaluate_separator(separator: str) -> Dialect:
        rows = _parse_lines(file.name, StringIO(head, newline=""), Dialect(separator))
        first_rows = [
            [] if isinstance(row, InvalidRow) else row[1] for row in islice(rows, grid.HEADER_SEARCH_ROWS)
        ] or [[]]
        header_index, core_field_count = grid.find_header(first_rows, overrides)
        header = first_rows[header_index]
        has_spaces = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
        return Dialect(separator, len(header), core_field_count, has_spaces)

    default_separator = "," if file.suffix == ".csv" else "\t"
    return max(
        map(evaluate_separator, _SEPARATORS),
        key=lambda dialect: (
            dialect.core_field_count,
            dialect.column_count,
            dialect.separator == default_separator,
        ),
    )


def _parse_lines(
    file_name: str, lines: Iterable[str], dialect: Dialect
) -> Iterator[_NumberedCells | InvalidRow]:
    """Yield (number of the first line, cells) for each row in `lines`.

    If a quoted cell is malformed, its continuation lines are pushed back and parsed again, so an unbalanced
    quote invalidates one row and not the rest of the file.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    separator = dialect.separator
    numbered_lines = enumerate(lines, 1)
    pushback: deque[_NumberedLine] = deque()
    # The last line that a failed multi-line parse consumed. A quote left open before this line would reach
    # the same error, so such a row gets no continuation lines. This avoids quadratic time.
    last_failure_line = 0

    def read_line() -> _NumberedLine | None:
        return pushback.popleft() if pushback else next(numbered_lines, None)

    def iter_row_lines(
        line_number: int, first_line: str, continuations: list[_NumberedLine]
    ) -> Iterator[str]:
        """Yield `first_line` and, on demand, the following lines, which are appended to `continuations`."""
        yield first_line
        row_length = len(first_line)
        while line_number >= last_failure_line and (continuation := read_line()):
            continuations.append(continuation)
            if (row_length := row_length + len(continuation[1])) > MAX_RECORD_BYTES:
                raise csv.Error(SIZE_LIMIT_MESSAGE)
            yield continuation[1]

    def is_complete_tsv_row(line: str) -> bool:
        return separator == "\t" and line.count("\t") + 1 == dialect.column_count

    for line_number, line in iter(read_line, None):
        if len(line) > MAX_RECORD_BYTES:
            yield InvalidRow(file_name, line_number, SIZE_LIMIT_MESSAGE)
            continue
        if '"' in line or dialect.has_space_after_separator:
            continuations: list[_NumberedLine] = []
            row_lines = iter_row_lines(line_number, line, continuations)
            cause = None
            try:
                cells = next(
                    csv.reader(
                        row_lines,
                        delimiter=separator,
                        strict=True,
                        skipinitialspace=dialect.has_space_after_separator,
                    )
                )
                # Many TSV files do not use quoting, so a leading quote is part of the text. If the quoted
                # parse is implausible and the line is a complete row, fall back to splitting it at tabs.
                has_merged_rows = (
                    continuations
                    and "\t" in line
                    and any(is_complete_tsv_row(continuation) for _, continuation in continuations)
                )
                if not (
                    (len(cells) != dialect.column_count or has_merged_rows) and is_complete_tsv_row(line)
                ):
                    yield line_number, cells
                    continue
            except csv.Error as error:
                cause = (
                    None if is_complete_tsv_row(line) else f"a quoted cell is not closed properly ({error})"
                )
            pushback.extendleft(reversed(continuations))
            last_failure_line = continuations[-1][0] if continuations else last_failure_line
            if cause:
                yield InvalidRow(file_name, line_number, cause)
                continue
        yield line_number, line.rstrip("\r\n").split(separator)

"""Header detection and row validation for CSV files and spreadsheets.

A table may have title rows above its header, empty rows, repeated headers and summary rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from msgspec.structs import astuple

from curate.readers.cells import RecordBuilder
from curate.readers.fields import detect_fields, has_text_field, match_field_names
from curate.readers.input_files import Row
from curate.readers.parts import Fields, InvalidRow
from harvest.common.records import Record

type Cells = Sequence[object]

HEADER_SEARCH_ROWS = 30
_MAX_COLUMN_NAME_CHARACTERS = 500
_SUMMARY_ROW_LABELS = ("total", "totals", "grand total", "sum")


def find_header(first_rows: Sequence[Cells], overrides: Fields) -> tuple[int, int]:
    """Return the index of the header in `first_rows`, and the number of core fields in it.

    The header is the first row with the most core fields, including a text field. If no row qualifies, it is
    the first row with the most nonblank cells, and the count is 0.
    """
    widths = [sum(map(_is_nonblank, cells)) for cells in first_rows]
    header_index, max_field_count = widths.index(max(widths)), 0
    for index, cells in enumerate(first_rows):
        names = [name for name in _to_column_names(cells) if len(name) <= _MAX_COLUMN_NAME_CHARACTERS]
        fields = match_field_names(names, overrides)
        field_count = sum(name is not None for name in astuple(fields))
        # A single match, such as "article" or "text", below equally wide rows is a value, not a column name.
        is_table_start = index == 0 or widths[index - 1] == 0 or widths[index] > max(widths[:index])
        if has_text_field(fields) and field_count > max_field_count and (field_count > 1 or is_table_start):
            header_index, max_field_count = index, field_count
    return header_index, max_field_count


def iter_rows(
    table_name: str,
    numbered_rows: Iterable[tuple[int, Cells] | InvalidRow],
    overrides: Fields,
    *,
    has_fixed_columns: bool = False,
) -> Iterator[Row | InvalidRow]:
    """Yield a `Row` or `InvalidRow` for each row below the header, except empty rows and repeated headers.

    Args:
        numbered_rows: The (line number, cells) of every row, including the header.
        has_fixed_columns: Whether cells cannot shift into another column, as in a spreadsheet. If so, a row
            that is narrower or wider than the header is valid.
    """
    numbered_rows = iter(numbered_rows)
    first_rows = list(islice(numbered_rows, HEADER_SEARCH_ROWS))
    first_row_cells = [() if isinstance(row, InvalidRow) else row[1] for row in first_rows]
    if not any(map(_is_nonblank, chain(*first_row_cells))):
        yield from (row for row in first_rows if isinstance(row, InvalidRow))
        return
    header_index, _ = find_header(first_row_cells, overrides)
    header = _to_column_names(_trim_trailing_blanks(first_row_cells[header_index]))
    fields = detect_fields(table_name, [dict.fromkeys(header)], overrides)
    width, untrimmed_width = len(header), len(first_row_cells[header_index])
    text_keys = [key for key in (fields.abstract, fields.title) if key is not None]
    min_width = header.index(text_keys[0]) + 1
    build_record = RecordBuilder(header, overrides).build_record

    for row in chain(first_rows[header_index + 1 :], numbered_rows):
        if isinstance(row, InvalidRow):
            yield row
            continue
        line, untrimmed_cells = row
        cells = _trim_trailing_blanks(untrimmed_cells)
        # Concatenated exports repeat the header, possibly with a byte order mark.
        if not cells or (
            str(cells[0]).lstrip("\ufeff") == header[0] and _to_column_names(cells)[1:] == header[1:]
        ):
            continue
        if not has_fixed_columns and (len(untrimmed_cells) < min_width or len(cells) > untrimmed_width):
            cause = f"the header has {width} cells and this row has {len(untrimmed_cells)}"
            yield InvalidRow(
                table_name, line, f"{cause}; put quotes around a cell with a separator or line break"
            )
            continue
        record = build_record([*cells[:width], *[""] * (width - len(cells))])
        if not any(map(_is_nonblank, map(record.get, text_keys))) and _is_summary_row(cells, record, fields):
            yield InvalidRow(table_name, line, "a row of totals or units, with no text")
            continue
        if len(cells) > width:
            extra_cells = enumerate(cells[width:], width + 1)
            record.update(
                (f"column_{position}", cell) for position, cell in extra_cells if _is_nonblank(cell)
            )
        yield Row(table_name, line, record)


def _is_summary_row(cells: Cells, record: Record, fields: Fields) -> bool:
    """Return whether a row without text contains totals or units. An empty document would have an id."""
    label = str(next(filter(_is_nonblank, cells))).strip(" :").lower()
    return label in _SUMMARY_ROW_LABELS or (fields.id is not None and record[fields.id] is None)


def _is_nonblank(cell: object) -> bool:
    return not isinstance(cell, str) or not (cell == "" or cell.isspace())


def _trim_trailing_blanks(cells: Cells) -> Cells:
    end = len(cells)
    while end and not _is_nonblank(cells[end - 1]):
        end -= 1
    return cells[:end]


def _to_column_names(cells: Cells) -> list[str]:
    return [str(cell).strip() for cell in cells]

"""Reader for Excel workbooks (.xlsx, .xlsm)."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

lazy import openpyxl

from curate.readers import grid
from curate.readers.archives import ZIP_ERRORS, check_zip_expansion
from curate.readers.compression import translate_read_errors
from curate.readers.input_files import InputFile, Table
from curate.readers.parts import Fields
from curate.readers.splits import infer_split

# openpyxl has no dedicated exception for a corrupt workbook.
_WORKBOOK_ERRORS = (*ZIP_ERRORS, KeyError, TypeError, SyntaxError)
_MAX_SHEET_ROWS = 1 << 20
# Excel stores a control character as its hexadecimal code, such as _x000D_.
_CONTROL_ESCAPE_PATTERN = re.compile(r"_x(00[01][0-9A-F])_")


def read_tables(file: InputFile, overrides: Fields) -> Iterator[Table]:
    """Yield a table for each sheet. That of a hidden sheet is empty, so it is reported as ignored."""
    with file.path.open("rb") as stream:
        with translate_read_errors(file.name, *_WORKBOOK_ERRORS), warnings.catch_warnings(action="ignore"):
            check_zip_expansion(file.name, zipfile.ZipFile(stream), file.get_expansion_counter())
            sheets = openpyxl.load_workbook(
                stream, read_only=True, data_only=True, keep_links=False
            ).worksheets
        for sheet in sheets:
            table_name = f"{file.name}/{sheet.title}" if len(sheets) > 1 else file.name
            if sheet.sheet_state != "visible":
                yield Table(table_name, "xlsx", None, [])
                continue
            rows = grid.iter_rows(
                table_name, _read_cells(table_name, sheet), overrides, has_fixed_columns=True
            )
            yield Table(table_name, "xlsx", infer_split(sheet.title) or file.inferred_split, rows)


def _read_cells(table_name: str, sheet: Any) -> Iterator[tuple[int, list[object]]]:
    """Yield (row number, cell values) for each row of `sheet`."""
    # Some programs declare a smaller range than they write.
    sheet.reset_dimensions()
    with translate_read_errors(table_name, *_WORKBOOK_ERRORS):
        for row_number, cells in enumerate(sheet.iter_rows(), 1):
            # If a row declares a huge row number, openpyxl generates all the empty rows before it.
            if row_number > _MAX_SHEET_ROWS:
                raise ValueError(f"a sheet can have at most {_MAX_SHEET_ROWS:,} rows")
            yield row_number, [_get_display_value(cell) for cell in cells]


def _get_display_value(cell: Any) -> object:
    """Return the value as Excel displays it: unescaped, a date without 00:00, an integer zero-padded."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _CONTROL_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return value

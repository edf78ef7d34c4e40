"""Conversion of table cells to records. Only id, text and list columns are converted; no type is inferred."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

from curate.readers.fields import match_field_names, normalize_field_name
from curate.readers.parts import Fields
from harvest.common.records import Record

# A quoted string and its optional comma.
_STRING_ITEM_PATTERN = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\s*,?""")
# A list of single-quoted strings without escapes, which is what pandas usually writes. Splitting it at the
# quotes is twenty times faster than Python's parser.
_SIMPLE_LIST_PATTERN = re.compile(r"\[(?:'[^'\\\r\n]*+'(?:, )?)*+\]")
# Normalized names of the columns, besides the keyword field, whose list literals are parsed.
_LIST_COLUMNS = ("categories", "category", "keywordvariants", "keywordlist")


class RecordBuilder:
    """Builds records from the cells of a table whose header row is `header`.

    A column with a blank header is omitted from the records in which its cell is empty.
    """

    def __init__(self, header: Sequence[object], overrides: Fields) -> None:
        self._column_names = names = _make_unique_names(header)
        fields = match_field_names(names, overrides)
        self._converters: dict[str, Callable[[object], object]] = {
            name: parse_list_cell
            for name in names
            if name == fields.keyword or normalize_field_name(name) in _LIST_COLUMNS
        }
        self._converters |= {name: _to_text for name in (fields.title, fields.abstract) if name is not None}
        if fields.id is not None:
            self._converters[fields.id] = _to_id
        self._unnamed_columns = [
            name for name, cell in zip(names, header, strict=True) if not str(cell).strip()
        ]

    def build_record(self, cells: Sequence[object]) -> Record:
        """Return the record for one row, which must have as many `cells` as the header."""
        record: Record = dict(zip(self._column_names, cells, strict=True))
        for name, convert in self._converters.items():
            record[name] = convert(record[name])
        for name in self._unnamed_columns:
            if isinstance(record[name], str) and not record[name]:
                del record[name]
        return record

    def build_records(self, columns: Iterable[Iterable[object]]) -> list[Record]:
        """Return the records for a batch of rows in column-major order."""
        if self._unnamed_columns:
            return list(map(self.build_record, zip(*columns, strict=True)))
        converted_columns = [
            map(self._converters[name], column) if name in self._converters else column
            for name, column in zip(self._column_names, columns, strict=True)
        ]
        return list(map(dict, map(zip, repeat(self._column_names), zip(*converted_columns, strict=True))))


def _make_unique_names(header: Sequence[object]) -> list[str]:
    """Return the column names. A blank or duplicate name gets its 1-based position, so no cell is lost."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = str(cell).strip()
        while not name or name in names:
            name = f"{name or 'column'}_{position}"
        names[name] = None
    return list(names)


def _to_text(cell: object) -> object:
    """Decode a bytes `cell`, which the JSON encoder would otherwise write as Base64."""
    return cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else cell


def _to_id(cell: object) -> object:
    # pandas stores an integer column as floats if any value is missing.
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if isinstance(cell, str) and not cell.strip() else _to_text(cell)


def parse_list_cell(cell: object) -> object:
    """Parse `cell` as a JSON, Python or NumPy list of strings or lists. Return any other value unchanged."""
    if not (isinstance(cell, str) and cell.lstrip().startswith("[")):
        return cell
    if _SIMPLE_LIST_PATTERN.fullmatch(cell):
        return cell.split("'")[1::2]
    for parse in (json.loads, _parse_python_literal):
        try:
            value = parse(cell.strip())
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
        # "[18]" is a keyword that contains brackets, not a list.
        if isinstance(value, list) and all(isinstance(item, str | list) for item in value):
            return value
    return cell


def _parse_python_literal(text: str) -> object:
    # Put a comma after every string: NumPy prints ['a' 'b'], which Python would parse as ['ab'].
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(_STRING_ITEM_PATTERN.sub(r"\1,", text))

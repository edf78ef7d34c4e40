"""Reader for JSON files that are not JSON Lines.

The records may be in an array, under wrapper or split keys, keyed by id, or in a pandas column layout.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby, repeat
from typing import Any

from msgspec import Raw

from curate.readers.cells import RecordBuilder
from curate.readers.fields import NoTextFieldError, has_text_field, match_field_names
from curate.readers.input_files import InputFile, Row, RowBatch, Table
from curate.readers.json_cursor import JsonCursor, ValueLimitError
from curate.readers.limits import NESTING_LIMIT_MESSAGE
from curate.readers.parts import Fields, InvalidRow
from curate.readers.splits import infer_split, parse_split_name
from harvest.common.json_values import compute_depth
from harvest.common.limits import MAX_DEPTH
from harvest.common.records import Record

_WRAPPER_KEYS = {"data", "records", "documents", "docs", "items", "rows", "results", "articles", "papers"}
_METADATA_KEYS = {"info", "meta", "metadata", "schema"}
# A longer object is assumed to be a container of records, not a record, and is streamed.
_MAX_PEEK_CHARACTERS = 8 << 20
_MAX_KEY_PATH_LENGTH = 4

# The object keys that lead from the top-level value to a record.
type _KeyPath = tuple[str, ...]
# The content is a record, a record's JSON text, a batch of such texts, the error for a value that exceeds a
# limit, or None for an array element that is not an object.
type _Entry = tuple[_KeyPath, Record | str | list[Raw] | ValueLimitError | None]


def read_tables(file: InputFile, overrides: Fields) -> Iterator[Table]:
    """Yield a table for each key path that has records.

    The line number of a row is its 1-based index in its table, because an entire array is often on one line.
    """
    next_row_numbers: dict[str, int] = {}

    def iter_rows(table_name: str, entries: Iterable[_Entry]) -> Iterator[Row | RowBatch | InvalidRow]:
        for _, content in entries:
            row_number = next_row_numbers.get(table_name, 1)
            next_row_numbers[table_name] = row_number + (len(content) if isinstance(content, list) else 1)
            if content is None or isinstance(content, ValueLimitError):
                yield InvalidRow(table_name, row_number, str(content or "not a JSON object"))
            elif isinstance(content, list):
                yield RowBatch(table_name, row_number, content)
            else:
                yield Row(table_name, row_number, content)

    for key_path, entries in groupby(_read_entries(file, overrides), lambda entry: entry[0]):
        table_name = "/".join([file.name, *key_path])
        split = infer_split(" ".join(key_path)) or file.inferred_split
        yield Table(table_name, "json", split, iter_rows(table_name, entries))
    if not next_row_numbers:
        yield Table(file.name, "json", file.inferred_split, _read_empty_table(file))


def _read_entries(file: InputFile, overrides: Fields) -> Iterator[_Entry]:
    with file.open_text() as stream:
        cursor = JsonCursor(file.name, stream)
        try:
            yield from _RecordFinder(cursor, overrides).iter_entries()
        except ValueLimitError as error:
            raise cursor.make_syntax_error(f"cannot read the value on this line: {error}") from error


def _read_empty_table(file: InputFile) -> Iterator[Row]:
    """Yield no rows. Raise `NoTextFieldError` on iteration if `file` has content other than brackets."""
    if file.read_head().decode(file.encoding, errors="replace").strip("[]{} \t\r\n"):
        raise NoTextFieldError(
            f"{file.name}: the JSON contains no records, and therefore no text field.",
            hint='Provide an array of objects, such as [{"id": "1", "text": "..."}].',
        )
    yield from ()


class _RecordFinder:
    """Finds records by recursive descent. Each `_visit_*` method consumes one value from `cursor`."""

    def __init__(self, cursor: JsonCursor, overrides: Fields) -> None:
        self._cursor = cursor
        self._overrides = overrides

    def iter_entries(self) -> Iterator[_Entry]:
        # A file may have several top-level values, as in the output of jq.
        while self._cursor.peek_character():
            yield from self._visit_value(())

    def _visit_value(self, key_path: _KeyPath) -> Iterator[_Entry]:
        if self._cursor.peek_character() == "[":
            yield from self._visit_array(key_path)
        elif self._cursor.peek_character() == "{" and len(key_path) < _MAX_KEY_PATH_LENGTH:
            yield from self._visit_object(key_path)
        else:
            self._cursor.read_value()

    def _visit_array(self, key_path: _KeyPath) -> Iterator[_Entry]:
        """Yield the elements. Skip an array without objects, such as labels, unless a key is a split name."""
        # Non-object elements are only counted until the array is known to be a table.
        non_object_count, is_table = 0, any(map(parse_split_name, key_path))
        for _ in self._cursor.iter_elements():
            content: list[Raw] | str | ValueLimitError = self._cursor.read_object_batch()
            if not content:
                try:
                    value, content = self._cursor.read_value()
                except ValueLimitError as error:
                    self._cursor.skip_value()
                    value, content = {}, error
                if not isinstance(value, dict):
                    # The corpus scanner checks the depth of records, but never receives this value.
                    if compute_depth(value) <= MAX_DEPTH:
                        non_object_count += 1
                        continue
                    content = ValueLimitError(NESTING_LIMIT_MESSAGE)
            yield from repeat((key_path, None), non_object_count)
            yield key_path, content
            non_object_count, is_table = 0, True
        yield from repeat((key_path, None), non_object_count if is_table else 0)

    def _visit_object(self, key_path: _KeyPath) -> Iterator[_Entry]:
        """Read an object as a column layout, else as a single record, else as a container."""
        value = self._peek_small_value()
        if value and (records := self._convert_column_layout(value)):
            self._cursor.read_value()
            yield from ((key_path, record) for record in records)
        elif value and self._is_record(value):
            _, text = self._cursor.read_value()
            yield (
                key_path,
                text if compute_depth(value) <= MAX_DEPTH else ValueLimitError(NESTING_LIMIT_MESSAGE),
            )
        else:
            yield from self._visit_container(key_path)

    def _visit_container(self, key_path: _KeyPath) -> Iterator[_Entry]:
        """Yield the members that are records, with their key as default id, and descend into the others."""
        is_keyed_by_id = False
        for key in self._cursor.iter_keys():
            is_metadata = key.lower() in _METADATA_KEYS and not is_keyed_by_id
            if self._cursor.peek_character() == "[" or not (
                is_keyed_by_id or is_metadata or self._is_next_value_record(key)
            ):
                yield from self._visit_value((*key_path, key))
                continue
            value, text = self._cursor.read_value()
            if isinstance(value, dict) and value and not is_metadata:
                fields = match_field_names(value, self._overrides)
                is_keyed_by_id = is_keyed_by_id or has_text_field(fields)
                yield key_path, text if fields.id else f'{{"id":{json.dumps(key)},{text[1:]}'

    def _is_next_value_record(self, key: str) -> bool:
        value = None if _is_wrapper_key(key) else self._peek_small_value()
        return isinstance(value, dict) and self._is_record(value)

    def _peek_small_value(self) -> Any:
        """Return the next value, or None if it is too long or too deep to decode in one call."""
        try:
            value, _ = self._cursor.peek_value(_MAX_PEEK_CHARACTERS) or (None, 0)
        except ValueLimitError:
            return None
        return value

    def _is_record(self, value: Record) -> bool:
        """Return whether `value` is not a wrapper, and is flat or has a text field among its flat members."""
        flat_keys = [key for key, member in value.items() if not _is_nested(member)]
        if is_wrapper(value):
            return False
        return len(flat_keys) == len(value) or has_text_field(match_field_names(flat_keys, self._overrides))

    def _convert_column_layout(self, value: Record) -> list[Record]:
        """Return the records of pandas' "split" or "columns" orientation or of a dict of lists, else []."""
        columns: list[Any] = list(value.values())
        if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
            header, rows = value["columns"], value["data"]
        elif not has_text_field(match_field_names(value, self._overrides)):
            return []
        elif all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
            header, rows = list(value), [[column[row_key] for column in columns] for row_key in columns[0]]
        elif all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
            header, rows = list(value), [list(cells) for cells in zip(*columns, strict=True)]
        else:
            return []
        if not all(isinstance(cells, list) and len(cells) == len(header) for cells in rows):
            return []
        return list(map(RecordBuilder(header, self._overrides).build_record, rows))


def is_wrapper(value: Record) -> bool:
    """Return whether `value` has nested objects under a key such as "data" or "train"."""
    return any(_is_nested(member) and _is_wrapper_key(key) for key, member in value.items())


def _is_nested(member: object) -> bool:
    """Return whether `member` is an object, or an array that starts with one."""
    return isinstance(member[0] if isinstance(member, list) and member else member, dict)


def _is_wrapper_key(key: str) -> bool:
    return key.lower() in _WRAPPER_KEYS or parse_split_name(key) is not None

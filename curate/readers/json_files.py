"""Reader that merges many single-record JSON files into one table, to avoid the overhead of a part each."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import msgspec

from curate.readers.fields import find_aliases, has_text_field, match_field_names
from curate.readers.input_files import InputFile, Row, Table
from curate.readers.json_document import is_wrapper
from curate.readers.parts import Fields
from curate.readers.published.documents import find_common_directory
from harvest.common.records import Record, Split

_MIN_GROUP_SIZE = 100
_MAX_FILE_BYTES = 1 << 20


def group_single_record_files(files: list[InputFile], overrides: Fields) -> list[list[InputFile]]:
    """Group the `files` that unambiguously contain one record by split, core fields and aliases.

    Only groups of at least `_MIN_GROUP_SIZE` are returned. The caller reads the remaining files individually.
    """

    @cache
    def match_schema(names: tuple[str, ...], nonempty_names: tuple[str, ...]) -> tuple[Fields, object]:
        aliases = find_aliases([dict.fromkeys(names)])
        return match_field_names(names, overrides, nonempty_names), frozenset(aliases.items())

    json_files = [file for file in files if file.name.endswith(".json")]
    groups: dict[tuple[Split | None, Fields, object], list[InputFile]] = defaultdict(list)
    for file in json_files if len(json_files) >= _MIN_GROUP_SIZE else ():
        record = _read_single_record(file)
        nonempty_names = tuple(name for name, value in record.items() if value or value == 0)
        fields, aliases = match_schema(tuple(record), nonempty_names)
        if has_text_field(fields) and isinstance(record[fields.abstract or fields.title or ""], str):
            groups[file.inferred_split, fields, aliases].append(file)
    return [group for group in groups.values() if len(group) >= _MIN_GROUP_SIZE]


def read_table(files: list[InputFile]) -> Table:
    """Return the table for one group from `group_single_record_files`."""
    return Table(f"{find_common_directory(files)}/*.json", "json", files[0].inferred_split, _iter_rows(files))


def _iter_rows(files: list[InputFile]) -> Iterator[Row]:
    for file in files:
        yield Row(file.name, 1, file.path.read_bytes().replace(b"\n", b"").replace(b"\r", b"").decode())


def _read_single_record(file: InputFile) -> Record:
    """Return the object in `file`, or {} if the file is too large, invalid, a wrapper or not an object."""
    try:
        record = msgspec.json.decode(
            file.path.read_bytes() if file.path.stat().st_size <= _MAX_FILE_BYTES else b""
        )
    except ValueError, RecursionError:
        return {}
    return record if isinstance(record, dict) and not is_wrapper(record) else {}

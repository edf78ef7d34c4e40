"""Format detection for a single data file, from its first bytes and its suffix."""

from collections.abc import Iterator
from pathlib import Path

from curate.readers import delimited, json_document, json_lines, parquet, spreadsheet
from curate.readers.input_files import InputFile, Table
from curate.readers.parts import Fields
from curate.readers.published import morfitt
from harvest.common.errors import InputError

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_DELIMITED_SUFFIXES = (".tsv", ".tab", ".csv")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz")
# In order of preference, for a directory that has the same data in several formats.
SUFFIXES = (
    *json_lines.SUFFIXES,
    ".parquet",
    ".pq",
    ".json",
    *_DELIMITED_SUFFIXES,
    *_WORKBOOK_SUFFIXES,
    ".xls",
    *_ARCHIVE_SUFFIXES,
)


def is_archive(file: InputFile) -> bool:
    return file.suffix in _ARCHIVE_SUFFIXES


def is_zip(file: InputFile) -> bool:
    """Return whether `file` has the zip suffix or signature and is not a workbook, which is also a zip."""
    return file.suffix not in _WORKBOOK_SUFFIXES and (
        file.suffix == ".zip" or file.read_head(4) == b"PK\x03\x04"
    )


def contains_records(file: InputFile, overrides: Fields) -> bool:
    """Return whether a text `file` with an uninformative suffix is JSON or a delimited table."""
    if file.read_head().decode(file.encoding, errors="replace").lstrip().startswith(("{", "[")):
        return True
    # Two columns are required, or prose with the line "Abstract" would be detected as a table.
    dialect = delimited.detect_dialect(file, overrides)
    return dialect.core_field_count > 0 and dialect.column_count > 1


def read_tables(file: InputFile, temp_directory: Path, overrides: Fields) -> Iterator[Table]:
    """Return the tables of `file`, which must be decompressed and must not be an archive."""
    head = file.read_head()
    head_text = head.decode(file.encoding, errors="replace").lstrip()
    if head.startswith(b"\xd0\xcf\x11\xe0"):  # The OLE2 compound file signature.
        raise InputError(
            f"{file.name}: Excel 97 and password-protected workbooks are not supported.",
            hint="Save the workbook as unencrypted .xlsx or as CSV.",
        )
    if file.suffix in _WORKBOOK_SUFFIXES:
        return spreadsheet.read_tables(file, overrides)
    if head.startswith(b"PAR1") or file.suffix in (".parquet", ".pq"):
        return parquet.read_tables(file, overrides)
    if file.suffix in _DELIMITED_SUFFIXES:
        tables = delimited.read_tables(file, overrides)
        is_morfitt = morfitt.has_morfitt_header(head_text) and overrides == Fields()
        return map(morfitt.to_canonical_table, tables) if is_morfitt else tables
    if file.suffix in (*json_lines.SUFFIXES, ".json") or head_text.startswith(("{", "[")) or not head_text:
        if not json_lines.is_json_lines(file):
            return json_document.read_tables(file, overrides)
        path = json_lines.normalize_encoding(file, temp_directory)
        return iter([Table(file.name, "jsonl", file.inferred_split, path)])
    if contains_records(file, overrides):
        return delimited.read_tables(file, overrides)
    raise InputError(
        f"{file.name}: unknown layout: the file is neither JSON nor a table whose header has a text field.",
        hint="Specify the text column of a table with --text-field, or a directory with one .txt file per "
        "document. docs/corpora.md lists the layouts.",
    )

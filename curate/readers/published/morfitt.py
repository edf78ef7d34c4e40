"""Adapter for MORFITT's TSV files: French biomedical abstracts, with specialities separated by "|"."""

from collections.abc import Iterable

from msgspec.structs import replace

from curate.readers.input_files import Row, RowBatch, Table
from curate.readers.parts import InvalidRow
from curate.readers.published.documents import collapse_whitespace


def has_morfitt_header(head_text: str) -> bool:
    return head_text.partition("\n")[0].split() == ["identifier", "abstract", "specialities"]


def to_canonical_table(table: Table) -> Table:
    """Convert the rows of the TSV `table` to the canonical fields. Specialities become `categories`."""
    assert isinstance(table.rows, Iterable)
    return replace(table, layout="morfitt-tsv", rows=map(_to_canonical_row, table.rows))


def _to_canonical_row(row: Row | RowBatch | InvalidRow) -> Row | RowBatch | InvalidRow:
    if not isinstance(row, Row) or isinstance(row.record, str):
        return row
    cells = row.record
    categories = [name for name in cells["specialities"].strip().split("|") if name]
    record = {"id": cells["identifier"], "title": "", "abstract": collapse_whitespace(cells["abstract"])}
    return replace(row, record=record | {"keyword": [], "categories": categories})

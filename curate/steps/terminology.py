"""The `terminology` step, which tags records by dictionary matching, and the reader for its term tables.

A term table is a CSV, TSV or Excel file with a `term` column, and optional `variants` and `group` columns.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from curate.corpus import Corpus
from curate.corpus.actions import Drop, Finding, Update
from curate.readers import delimited, spreadsheet
from curate.readers.fields import normalize_field_name
from curate.readers.input_files import InputFile, Row, RowBatch
from curate.readers.parts import Fields, InvalidRow
from curate.steps.base import Step
from curate.steps.fields import check_fields, iter_strings, map_records
from curate.text.terms import Term, TermMatcher
from harvest.common.errors import InputError
from harvest.common.records import Record

_TABLE_FORMAT_HINT = "A term table needs a header with `term`, and optionally `variants` and `group`."


class Terminology(Step, frozen=True):
    """Set `terms` and `term_groups` from the term `tables`. If `required`, drop records without a term."""

    path_keys = ("tables",)

    tables: Annotated[tuple[str, ...], Meta(min_length=1)]
    fields: Annotated[tuple[str, ...], Meta(min_length=1)] = ("title", "abstract", "keyword", "full_text")
    required: bool = False

    def decide(self, corpus: Corpus) -> Iterator[Drop | Update | Finding]:
        check_fields(corpus, self.fields, "terminology")
        matcher = TermMatcher(term for table in self.tables for term in read_terms(Path(table)))
        tagged_count, group_counts = 0, Counter[str]()
        results = map_records(partial(self._match_record, matcher), corpus, "Finding terms")
        for row, (terms, groups) in enumerate(results):
            tagged_count += bool(terms)
            group_counts.update(groups)
            if terms or not self.required:
                yield Update(row, {"terms": terms, "term_groups": groups})
            else:
                yield Drop(row, "no_term")
        yield Finding({"tagged": tagged_count, "by_group": dict(sorted(group_counts.items()))})

    def _match_record(self, matcher: TermMatcher, record: Record) -> tuple[list[str], list[str]]:
        """Return the sorted names of the terms in `record`, and those of their groups."""
        terms = matcher.find_terms(" ; ".join(iter_strings([record.get(field) for field in self.fields])))
        groups = {group for term in terms for group in term.groups}
        return sorted({term.name for term in terms}), sorted(groups)


def read_terms(path: Path) -> list[Term]:
    """Read the term table at `path`. Raise `InputError` if it is missing, invalid or empty."""
    if not path.is_file():
        raise InputError(
            f"{path}: no such term table.", "Specify its path relative to the recipe's directory."
        )
    terms = [term for row in _iter_table_rows(InputFile(path.as_posix(), path)) if (term := _parse_term(row))]
    if not terms:
        raise InputError(f"{path} has no terms.", _TABLE_FORMAT_HINT)
    return terms


def _iter_table_rows(input_file: InputFile) -> Iterator[Row | RowBatch | InvalidRow]:
    """Yield the rows of every sheet that has a `term` column."""
    # An Excel file is a ZIP archive, which starts with "PK".
    read_tables = spreadsheet.read_tables if input_file.read_head(2) == b"PK" else delimited.read_tables
    for table in read_tables(input_file, Fields(abstract="term")):
        assert not isinstance(table.rows, Path)
        try:
            yield from table.rows
        except InputError as error:
            # The corpus readers report a missing `term` column as a missing text field. Skip that sheet.
            if "--text-field" not in str(error):
                raise


def _parse_term(row: Row | RowBatch | InvalidRow) -> Term | None:
    """Return the term in `row`, or None if its term, variants and groups are all empty."""
    location = f"{row.file}, line {row.line}"
    if isinstance(row, InvalidRow):
        raise InputError(f"{location}: {row.cause}.", _TABLE_FORMAT_HINT)
    assert isinstance(row, Row) and isinstance(row.record, dict)
    cells = [(normalize_field_name(column), str(cell or "")) for column, cell in row.record.items()]
    # The readers decode invalid bytes as surrogates.
    if any(re.search("[\ud800-\udfff]", cell) for _, cell in cells):
        raise InputError(f"{location} is not UTF-8.", "Save the table as CSV UTF-8, or as .xlsx.")

    def split_cells(column_pattern: str, separator_pattern: str) -> tuple[str, ...]:
        """Return the nonempty items of all matching columns, whose names may be plural or numbered."""
        texts = (cell for column, cell in cells if re.fullmatch(rf"(?:{column_pattern})s?\d*", column))
        items = (" ".join(item.split()) for text in texts for item in re.split(separator_pattern, text))
        return tuple(filter(None, items))

    name = " ".join(dict(cells)["term"].split())
    variants = split_cells("variante?|synonyme?", r"[;|\r\n]|,(?!\d)")
    groups = split_cells("groupe?", "[;|]")
    if not any(map(str.isalnum, name)) and (name or variants or groups):
        raise InputError(f"{location} has no term.", "Fill in the `term` column, or remove the row.")
    return Term(name, variants, groups) if name else None

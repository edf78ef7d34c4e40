"""Conversion of tables to parts, which separates the tables of a corpus from auxiliary ones."""

from pathlib import Path

from curate.readers import json_lines
from curate.readers.fields import NoTextFieldError, detect_fields, find_aliases
from curate.readers.input_files import InputFile, Table, escape_undecodable_bytes
from curate.readers.parts import Fields, InvalidRow, OpenedCorpus, Part
from curate.readers.splits import is_bare_split_name
from curate.readers.temp_files import write_rows
from harvest.common.errors import InputError

_MAX_NAMES_IN_MESSAGE = 5


class PartCollector:
    """Builds an `OpenedCorpus`. Call `add_table` for every table, then `build_corpus`.

    Attributes:
        ignored_names: Names of the files and tables that are not read.
        nonempty_parts: The parts that have records or invalid rows. The corpus also includes empty splits.
    """

    def __init__(self, temp_directory: Path, overrides: Fields) -> None:
        self.temp_directory = temp_directory
        self.overrides = overrides
        self.ignored_names: list[str] = []
        self.nonempty_parts: list[Part] = []
        self._parts: list[Part] = []
        self._tables_without_text: list[tuple[Table, NoTextFieldError]] = []

    def add_table(self, table: Table) -> None:
        """Add `table` as a part. Ignore it if it has no text field, or is empty and has no split."""
        try:
            part = self._build_part(table)
        except NoTextFieldError as error:
            self._tables_without_text.append((table, error))
            self.ignored_names.append(table.name)
            return
        if part.invalid_rows or part.fields != Fields():
            self.nonempty_parts.append(part)
        elif part.split is None:
            self.ignored_names.append(part.name)
            return
        self._parts.append(part)

    def build_corpus(self, corpus_name: str) -> OpenedCorpus:
        """Return the corpus. Raise `InputError` if it is empty or a required table has no text field."""
        for table, error in self._tables_without_text:
            if not self.nonempty_parts or self._is_required(table):
                raise error
        # The top-level metadata of a JSON file is ignored under the name of the file. Do not report that name
        # if the file's records were read, as the part "FILE/KEY".
        parent_names = {part.name.rpartition("/")[0] for part in self._parts}
        ignored_names = sorted(
            set(map(escape_undecodable_bytes, self.ignored_names)) - parent_names - {corpus_name}
        )
        if not self.nonempty_parts:
            name_list = ", ".join(ignored_names[:_MAX_NAMES_IN_MESSAGE]) + ", ..." * (
                len(ignored_names) > _MAX_NAMES_IN_MESSAGE
            )
            raise InputError(
                f"{corpus_name}: the corpus is empty: it has no records."
                + f" Ignored files: {name_list}." * bool(ignored_names),
                hint="Provide records that have a text field (specify it with --text-field), in a layout "
                "listed in docs/corpora.md.",
            )
        return OpenedCorpus(self._parts, ignored_names)

    def _build_part(self, table: Table) -> Part:
        origins = None
        invalid_rows: list[InvalidRow] = []
        if isinstance(table.rows, Path):
            path = table.rows
        else:
            path, origins, invalid_rows = write_rows(table.rows, self.temp_directory, table.expansion_counter)
        sample = json_lines.sample_records(table.name, path)
        fields = detect_fields(table.name, sample, self.overrides) if sample else Fields()
        return Part(
            escape_undecodable_bytes(table.name),
            path,
            table.layout,
            table.split,
            fields,
            origins,
            invalid_rows,
            find_aliases(sample),
        )

    def _is_required(self, table: Table) -> bool:
        """Return whether ignoring `table` would lose a split or a shard of one, and so hide its leaks."""
        if table.split is None:
            return False
        is_split_missing = all(part.split != table.split for part in self.nonempty_parts)
        return is_split_missing or is_bare_split_name(InputFile(table.name, Path()).stem)

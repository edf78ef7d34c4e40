"""`Corpus`, the view of selected records that steps work on, and `Table`, the storage behind it."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import batched, chain, count
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

import harvest
from curate.common.arrays import Array, split_into_batches
from curate.common.executor import parallel_map
from curate.common.spill import SpilledColumn, SpillFile
from curate.corpus.decoder import coerce_text, decode_lines, to_texts
from curate.corpus.lines import Lines
from curate.corpus.record_formats import RecordFormatter, to_canonical_record
from curate.readers import InvalidRow, Part, parse_split_name
from curate.text.dates import normalize_date
from curate.text.keyphrases import References, get_auxiliary_fields, parse_boolean
from curate.text.sketches import Sketches
from curate.text.titles import Titles, compute_titles
from curate.text.tokens import Texts
from harvest.common.errors import InputError
from harvest.common.records import Record, Split

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
UNPUBLISHED = -1


@dataclass
class Table:
    """All loaded records, shared by their `Corpus` views. Each array has one element per record."""

    lines: Lines
    ids: Array
    word_counts: Array
    sketches: Sketches
    # The fields that have been read so far, by name.
    columns: dict[str, SpilledColumn]
    invalid_rows: list[InvalidRow]
    # Whether the id was generated from a file name and a line number.
    has_generated_id: Array
    # An int8 index in `SPLITS`, or `UNPUBLISHED`.
    published_splits: Array = field(init=False)
    # Whether the split comes from a release or a published list, and not from a file name.
    has_fixed_split: Array = field(init=False)
    # Values that are derived from the records, by key. Any change of a record clears them.
    cache: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.published_splits = np.full(len(self.ids), UNPUBLISHED, np.int8)
        self.has_fixed_split = np.zeros(len(self.ids), np.bool_)

    def replace_rows(self, rows: Array, source: Corpus, changed_fields: Iterable[str]) -> None:
        """Replace `rows` by the records of `source`, which differ from them only in `changed_fields`."""
        self.lines.replace_rows(rows, source._table.lines, source.table_rows)
        sketches = source.get_sketches(np.arange(len(source)))
        for array, new_values in zip(
            (self.word_counts, *self.sketches), (source.words, *sketches), strict=True
        ):
            array[rows] = new_values
        self._invalidate_caches(changed_fields)

    def append_rows(self, source: Corpus) -> None:
        """Append the records of `source`, which is a view of another table."""
        rows = np.arange(len(source)) + len(self.ids)
        self.lines.append_empty_rows(len(source))
        self.lines.replace_rows(rows, source._table.lines, source.table_rows)
        keys, (_, *sketch_columns) = self.sketches.keys, self.sketches
        keys.file_rows = np.pad(keys.file_rows, (0, len(source)))
        self.sketches = Sketches(keys, *(np.pad(column, (0, len(source))) for column in sketch_columns))
        for array, new_values in zip(self.sketches, source.get_sketches(np.arange(len(source))), strict=True):
            array[rows] = new_values
        for name in ("ids", "word_counts", "published_splits", "has_fixed_split", "has_generated_id"):
            setattr(
                self,
                name,
                np.concatenate((getattr(self, name), getattr(source._table, name)[source.table_rows])),
            )
        for name, column in self.columns.items():
            self._extend_column(rows, name, column)
        self._invalidate_caches(())

    def _invalidate_caches(self, column_names: Iterable[str]) -> None:
        """Discard the columns `column_names` and all derived values."""
        for name in column_names:
            self.columns.pop(name, None)
        self.cache.clear()
        for property_name in ("titles", "sources"):
            self.__dict__.pop(property_name, None)

    def get_column(self, name: str) -> SpilledColumn:
        """Return the values of the field `name`. The first request for a field reads all records."""
        if name not in self.columns:
            self.columns[name] = self._extend_column(
                np.arange(len(self.ids)), name, SpilledColumn(SpillFile())
            )
        return self.columns[name]

    def _extend_column(self, rows: Array, name: str, column: SpilledColumn) -> SpilledColumn:
        """Read the field `name` of `rows`, append the values to `column`, and return `column`."""
        shards = (self.lines.take(rows[batch]) for batch in split_into_batches(self.lines.byte_lengths[rows]))
        for chunk in parallel_map(partial(Lines.read_column, name=name), shards):
            column.append_chunk(*chunk)
        return column

    @cached_property
    def titles(self) -> Titles:
        json_arrays = (json_array for _, json_array in self.get_column("title").iter_chunks())
        return Titles.concatenate(
            list(parallel_map(_compute_chunk_titles, batched(json_arrays, 16, strict=False)))
        )

    @cached_property
    def sources(self) -> Array:
        corpus = Corpus(self, np.arange(len(self.ids)))
        interned_names: dict[str, str] = {}
        names = (
            source
            if isinstance(source, str) and source
            else (isinstance(url, str) and harvest.source_of(url)) or ""
            for source, url in zip(corpus.column("source"), corpus.column("url"), strict=True)
        )
        return np.array([interned_names.setdefault(name, name) for name in names], object)


def _compute_chunk_titles(json_arrays: Sequence[bytes]) -> Titles:
    return compute_titles(
        to_texts([raw for json_array in json_arrays for raw in _RAW_ARRAY_DECODER.decode(json_array)])
    )


class Corpus:
    """A view of selected records of a `Table`. A row is the zero-based position of a record in this view.

    `table_rows` maps each row to its position in the table. Array attributes have one element per row.
    """

    def __init__(self, table: Table, table_rows: Array, workspace: Path | None = None) -> None:
        self._table, self._workspace = table, workspace
        self.table_rows = table_rows

    def __len__(self) -> int:
        return len(self.table_rows)

    @property
    def workspace(self) -> Path:
        """The build's working directory. A step may store reusable results in its `cache/` subdirectory."""
        assert self._workspace, "only a build has a workspace"
        return self._workspace

    def select(self, rows: Array | slice) -> Corpus:
        """Return a view of `rows`, which is an index array, a boolean mask or a slice."""
        return Corpus(self._table, self.table_rows[rows], self._workspace)

    def with_workspace(self, workspace: Path) -> Corpus:
        """Return the same records as a view whose `workspace` is set."""
        return Corpus(self._table, self.table_rows, workspace)

    def set_ids(self, ids: Sequence[str] | Array, *, is_generated: bool | None = None) -> None:
        """Replace the id of every record of this view. Views that were selected earlier may be stale."""
        self._table.ids[self.table_rows] = ids
        if is_generated is not None:
            self._table.has_generated_id[self.table_rows] = is_generated
        self.__dict__.pop("ids", None)

    def set_published_splits(self, splits: Array, *, has_fixed_split: Array | None = None) -> None:
        """Replace `published_splits` and optionally `has_fixed_split`. Earlier views may be stale."""
        self._table.published_splits[self.table_rows] = splits
        if has_fixed_split is not None:
            self._table.has_fixed_split[self.table_rows] = has_fixed_split
        self.__dict__.pop("published_splits", None)

    def replace_records(self, rows: Array, records: Corpus, changed_fields: Iterable[str]) -> None:
        """Replace `rows` by `records`, which differ from them only in `changed_fields`."""
        self._table.replace_rows(self.table_rows[rows], records, changed_fields)

    def append_records(self, records: Corpus) -> Corpus:
        """Add `records` to the table, and return a view of this view's records followed by them."""
        new_rows = np.arange(len(records)) + self.table_row_count
        self._table.append_rows(records)
        return Corpus(self._table, np.concatenate((self.table_rows, new_rows)), self._workspace)

    def get_cached[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `compute`, which all views of the table share until a record changes."""
        if key not in self._table.cache:
            self._table.cache[key] = compute()
        return cast(Value, self._table.cache[key])

    @property
    def table_row_count(self) -> int:
        """The number of records in the table, of which this view selects `table_rows`."""
        return len(self._table.ids)

    @property
    def invalid_rows(self) -> list[InvalidRow]:
        """The input lines that were skipped because they are invalid."""
        return self._table.invalid_rows

    @property
    def parts(self) -> list[Part]:
        return [file.part for file in self._table.lines.files]

    @property
    def part_indices(self) -> Array:
        """The index in `parts` of each record's file: (records,) int64."""
        return self._table.lines.file_indices[self.table_rows]

    @property
    def has_generated_id(self) -> Array:
        """Whether each id was generated from a file name and a line number: (records,) bool."""
        return self._table.has_generated_id[self.table_rows]

    @property
    def has_fixed_split(self) -> Array:
        """Whether each record's split comes from a release or a published list: (records,) bool."""
        return self._table.has_fixed_split[self.table_rows]

    @cached_property
    def ids(self) -> Array:
        return self._table.ids[self.table_rows]

    @cached_property
    def words(self) -> Array:
        """The number of words in each record's title and body."""
        return self._table.word_counts[self.table_rows]

    @cached_property
    def sources(self) -> Array:
        """Each record's `source`, else the source that its `url` belongs to, else an empty string."""
        return self._table.sources[self.table_rows]

    @cached_property
    def published_splits(self) -> Array:
        """The index in `SPLITS` of the split in which each record was published, or `UNPUBLISHED`: int8."""
        return self._table.published_splits[self.table_rows]

    @cached_property
    def byte_lengths(self) -> Array:
        return self._table.lines.byte_lengths[self.table_rows]

    @property
    def digests(self) -> Array:
        """A uint64 hash that is equal for records with the same normalised word sequence."""
        return self._table.sketches.digests[self.table_rows]

    def get_sketches(self, rows: Array) -> Sketches:
        """Return the sketches of `rows`. If these are all rows of the table, in order, nothing is copied."""
        is_full_table = np.array_equal(self.table_rows[rows], np.arange(len(self._table.ids)))
        return self._table.sketches if is_full_table else self._table.sketches.take(self.table_rows[rows])

    def has_id_in(self, ids: Container[str]) -> Array:
        """Return whether each record's id is in `ids`: (records,) bool."""
        return np.fromiter((record_id in ids for record_id in self.ids), np.bool_, len(self))

    def column(self, name: str) -> list[Any]:
        """Return each record's unmodified value of the field `name`, or None if it is absent."""
        is_selected = np.zeros(len(self._table.ids), np.bool_)
        is_selected[self.table_rows] = True
        values = np.empty(len(is_selected), object)
        for rows, json_array in self._table.get_column(name).iter_chunks(is_selected):
            decoded = msgspec.json.decode(json_array)
            np.copyto(values[rows], np.fromiter(decoded, object, len(decoded)), where=is_selected[rows])
        return values[self.table_rows].tolist()  # type: ignore[no-any-return]

    def factorize_column(self, name: str) -> tuple[list[Any], Array]:
        """Return the distinct values of the field `name`, and each record's index among them.

        Values are compared by their JSON encoding, so each distinct value is decoded only once.
        """
        codes_by_json: dict[bytes, int] = defaultdict(count().__next__)
        raw_values = chain.from_iterable(
            _RAW_ARRAY_DECODER.decode(json_array)
            for _, json_array in self._table.get_column(name).iter_chunks()
        )
        table_codes = np.fromiter(
            map(codes_by_json.__getitem__, map(bytes, raw_values)), np.int64, len(self._table.ids)
        )
        used_codes, indices = np.unique(table_codes[self.table_rows], return_inverse=True)
        json_values = list(codes_by_json)
        return [msgspec.json.decode(json_values[code]) for code in used_codes.tolist()], indices

    def require_field(self, name: str, setting_name: str) -> None:
        """Raise `InputError` if no record of the table has the field `name`, which is then probably a typo.

        `setting_name` is the option or recipe key that specified the field, for the error message.
        """
        # A JSON array that has only nulls consists entirely of these characters.
        if not any(
            json_array.strip(b"[]nul,") for _, json_array in self._table.get_column(name).iter_chunks()
        ):
            sample = Corpus(self._table, np.arange(min(len(self._table.ids), 100)))
            field_names = sorted({key for record in sample.records() for key in record})
            raise InputError(
                f"{setting_name} specifies the field {name!r}, which no record has.",
                f"Use one of: {', '.join(field_names)}.",
            )

    @cached_property
    def titles(self) -> Titles:
        return self._table.titles.take(self.table_rows)

    def records(self) -> Iterator[Record]:
        """Yield the complete records, in the canonical format of a release."""
        for batch in split_into_batches(self.byte_lengths):
            yield from map(msgspec.json.decode, self.select(batch).encode_records())

    def format_records(self, formatter: RecordFormatter = to_canonical_record) -> list[dict[str, Any]]:
        """Return all records, with most values as raw JSON. They are in memory, so select a batch first."""
        records: list[dict[str, Any]] = [{}] * len(self)
        for file, rows, lines in self.get_shard(slice(None)).iter_file_lines():
            canonical_names = {
                key: name for name, key in file.part.aliases.items() if formatter is to_canonical_record
            }
            for row, record in zip(
                rows.tolist(), decode_lines(_RAW_OBJECT_DECODER.decode, lines), strict=True
            ):
                if canonical_names:
                    record = {canonical_names.get(key, key): value for key, value in record.items()}
                records[row] = formatter(record, self.ids[row], file.part.fields)
        return records

    def encode_records(self, formatter: RecordFormatter = to_canonical_record) -> list[bytes]:
        """Like `format_records`, with each record encoded as JSON."""
        return list(map(_ENCODER.encode, self.format_records(formatter)))

    def read_titles_and_bodies(self) -> list[tuple[str, str]]:
        """Return each record's title and body. They are all in memory, so select a batch first."""
        titles_and_bodies = [("", "")] * len(self)
        for file, rows, lines in self.get_shard(slice(None)).iter_file_lines():
            decoder = file.get_decoder()
            records = decoder.parse_lines(lines)
            columns = (
                map(msgspec.json.decode, decoder.get_column(records, name)) for name in ("title", "abstract")
            )
            for row, title, body in zip(rows.tolist(), *columns, strict=True):
                titles_and_bodies[row] = coerce_text(title), coerce_text(body)
        return titles_and_bodies

    def get_shard(self, rows: Array | slice) -> Lines:
        """Return the file locations of `rows`, from which any worker can read them."""
        return self._table.lines.take(self.table_rows[rows])

    def detach(self, rows: Array | slice) -> Corpus:
        """Return `rows` as a corpus with a separate table, which is small enough to send to a worker."""
        table, table_rows = self._table, self.table_rows[rows]
        columns = table.ids[table_rows], table.word_counts[table_rows], table.sketches.take(table_rows)
        return Corpus(
            Table(self.get_shard(rows), *columns, {}, [], table.has_generated_id[table_rows]),
            np.arange(len(table_rows)),
        )

    def read_texts(self, rows: Array) -> Texts:
        """Return the title and body of each of `rows` as one text, for the tokeniser."""
        return self.get_shard(rows).read_texts()

    def read_texts_and_references(self, rows: Array) -> tuple[Texts, References]:
        """Return `read_texts(rows)` and the reference keyphrases of `rows`, reading each line once."""
        # `field_values` has one row for the keyword field, and one for each of its auxiliary fields.
        text_groups, field_values = [], np.empty((4, len(rows)), object)
        for file, indices, lines in self.get_shard(rows).iter_file_lines():
            names = "keyword", *get_auxiliary_fields(file.part.fields.keyword)
            decoder = file.get_decoder(*names)
            records = decoder.parse_lines(lines)
            text_groups.append((indices, decoder.get_texts(records)))
            for column, name in zip(field_values, names, strict=True):
                values = msgspec.json.decode(msgspec.json.encode(decoder.get_column(records, name)))
                column[indices] = np.fromiter(values, object, len(values))
        references = References()
        for record_id, keywords, variants, phrase_list, stemmed_flag in zip(
            self.ids[rows].tolist(), *field_values.tolist(), strict=True
        ):
            references.add_document(
                keywords,
                record_id,
                variants or phrase_list,
                stemmed_flag is not None and parse_boolean(stemmed_flag),
            )
        return Texts.merge(text_groups), references

    def get_origin(self, row: int) -> tuple[str, int]:
        """Return the input file name and line number of `row`."""
        return self._table.lines.get_origin(self.table_rows[row])

    def sort_rows_by_id(self) -> Array:
        """Return the rows in an order that is independent of the input order.

        The sort key is the id's length (so 9 precedes 10), then the id, then the digest.
        """
        ids = self.ids.tolist()
        initial_order = range(len(ids)) if len(set(ids)) == len(ids) else np.argsort(self.digests).tolist()
        rows = np.array(sorted(initial_order, key=ids.__getitem__), np.int64)
        return rows[np.argsort(np.fromiter(map(len, ids), np.int64, len(ids))[rows], kind="stable")]

    def sort_rows_by_priority(self) -> Array:
        """Return the rows in the order in which they are preferred as the original among duplicates.

        The sort key is `has_fixed_split` (true first), the published split (test, dev, train, unpublished),
        the date (earliest first, missing last), and finally the id.
        """
        rows = self.sort_rows_by_id()
        dates = self.dates.tolist()
        ranks_by_date = {date: rank for rank, date in enumerate(sorted(set(dates)))} | {"": len(dates)}
        date_ranks = np.fromiter(map(ranks_by_date.__getitem__, dates), np.int64, len(dates))
        return rows[
            np.lexsort(
                (
                    date_ranks[rows],
                    -self.published_splits[rows],
                    ~self._table.has_fixed_split[self.table_rows[rows]],
                )
            )
        ]

    @cached_property
    def dates(self) -> Array:
        """Each record's `date` as a sortable string (see `normalize_date`), which is empty if it has none."""
        values = [value if isinstance(value, str | None) else str(value) for value in self.column("date")]
        dates_by_value = {value: normalize_date(value) for value in set(values)}
        return np.fromiter(map(dates_by_value.__getitem__, values), object, len(values))

    def keep_input_splits(self) -> None:
        """Set `published_splits` to the input's splits. Raise `InputError` if it has none."""
        self.set_published_splits(self.get_input_splits())
        if (self._table.published_splits == UNPUBLISHED).all():
            hint = "Name its files train, dev and test, or add a `split` field to its records."
            raise InputError("The input has no splits to keep.", hint)

    def get_file_splits(self) -> Array:
        """Return the split of each record's input file, encoded like `published_splits`."""
        splits = (file.part.split for file in self._table.lines.files)
        split_indices = np.array([SPLITS.index(split) if split else UNPUBLISHED for split in splits], np.int8)
        return split_indices[self._table.lines.file_indices[self.table_rows]]

    def get_input_splits(self) -> Array:
        """Like `get_file_splits`, but fall back on each record's `split` field."""
        splits = self.get_file_splits()
        for row, value in enumerate(self.column("split")):
            if isinstance(value, str) and splits[row] == UNPUBLISHED and (split := parse_split_name(value)):
                splits[row] = SPLITS.index(split)
        return splits


def parse_labels(value: Any) -> Sequence[str]:
    """Parse a field's value as class labels. It may be null, a scalar, a list or semicolon-separated."""
    if isinstance(value, list):
        return [
            label for item in value for label in ([item] if isinstance(item, str) else parse_labels(item))
        ]
    if isinstance(value, str):
        return [label for label in map(str.strip, value.split(";")) if label]
    return [] if value is None else [str(value)]


_RAW_OBJECT_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_RAW_ARRAY_DECODER = msgspec.json.Decoder(list[msgspec.Raw])
_ENCODER = msgspec.json.Encoder()

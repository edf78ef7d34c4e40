"""Writing and reading the data files of a release.

Each split has a file of records. A table is a list field of the records that is stored in a separate file
per split, with one row per list item. The table name "" stands for the records themselves.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from curate.common.arrays import split_into_batches
from curate.common.executor import parallel_map
from curate.common.files import open_checksummed, read_json_lines
from curate.corpus import Corpus, load_corpus
from curate.corpus.record_formats import CANONICAL_FIELDS
from curate.readers import Part, parse_split_name
from curate.release.columns import ColumnProfile, merge_profiles
from curate.release.formats import unpack_to_jsonl
from curate.release.manifest import Data, Manifest, get_file_stem
from harvest.common.errors import InputError
from harvest.common.progress import track_progress

_RAW_FIELDS_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])


def write_data_files(
    output_directory: Path, manifest: Manifest, splits: dict[str, Corpus], tables: Sequence[str]
) -> None:
    """Write the records and `tables` of each split in id order, and add the files to `manifest`."""
    sorted_splits = {split: records.select(records.sort_rows_by_id()) for split, records in splits.items()}
    jobs = (
        (split, records.detach(batch))
        for split, records in sorted_splits.items()
        for batch in split_into_batches(records.byte_lengths)
    )
    file_keys = [(table, split) for table in ("", *tables) for split in splits]
    row_counts, profiles = dict.fromkeys(file_keys, 0), {key: ColumnProfile() for key in file_keys}
    with ExitStack() as stack:
        writers = {
            key: stack.enter_context(open_checksummed(output_directory / f"{get_file_stem(*key)}.jsonl"))
            for key in file_keys
        }
        progress = stack.enter_context(track_progress("Writing", manifest.counts.released))
        for encoded_batch in parallel_map(partial(_encode_batch, tables), jobs):
            for (table, split), (row_count, chunk, profile) in encoded_batch.items():
                writers[table, split].write(chunk)
                row_counts[table, split] += row_count
                profiles[table, split].merge(profile)
                progress.advance(0 if table else row_count)
    for (table, split), writer in writers.items():
        file_name = f"{get_file_stem(table, split)}.jsonl"
        manifest.files[file_name] = writer.get_checksum()
        # A column has the same type in all splits, but a split lists only the columns that occur in it.
        shared_types = merge_profiles(profiles[table, name] for name in splits).infer_field_types()
        column_types = {column: shared_types[column] for column in profiles[table, split].fields}
        manifest.get_table_splits(table)[split] = Data(row_counts[table, split], [file_name], column_types)


def _encode_batch(
    tables: Sequence[str], job: tuple[str, Corpus]
) -> dict[tuple[str, str], tuple[int, bytes, ColumnProfile]]:
    """Encode a (split, records) batch. Return (row count, JSON Lines, profile) by (table, split)."""
    split, batch = job
    records = batch.format_records()
    rows_by_table = {
        table: [row for record in records for row in _pop_table_rows(record, table, split)]
        for table in tables
    }
    return {
        (table, split): (
            len(rows),
            b"\n".join([*map(msgspec.json.encode, rows), b""]),
            ColumnProfile.from_records(rows),
        )
        for table, rows in ({"": records} | rows_by_table).items()
    }


def _pop_table_rows(record: dict[str, Any], table: str, split: str) -> list[dict[str, Any]]:
    """Remove the field `table` from `record`, and return its items with `record_id` and `split`."""
    try:
        items = msgspec.json.decode(record.pop(table, b"[]"), type=list[dict[str, msgspec.Raw]] | None) or []
    except msgspec.ValidationError:
        message = f"The field {table!r} of record {record['id']} is not a list of objects."
        raise InputError(message, "Remove it from the recipe's `tables`.") from None
    foreign_key = {"record_id": record["id"], "split": split}
    # The first operand puts these columns first, and the last overrides item fields with the same names.
    return [foreign_key | item | foreign_key for item in items]


def _open_data_file(path: Path, temp_directory: Path) -> Part:
    """Return `path` as an uncompressed JSON Lines part, unpacked into `temp_directory` if necessary."""
    if path.suffix == ".jsonl":
        return Part(str(path), path, "release", None, CANONICAL_FIELDS)
    return Part(str(path), unpack_to_jsonl(path, temp_directory), "release", None, CANONICAL_FIELDS)


def iter_data_lines(release_directory: Path, data: Data, temp_directory: Path) -> Iterator[bytes]:
    """Yield the JSON lines of all shards of `data`, in any export format."""
    for file_name in data.files:
        with _open_data_file(release_directory / file_name, temp_directory).path.open("rb") as lines:
            yield from lines


def iter_sidecar_rows[Row](path: Path, row_type: type[Row]) -> Iterator[Row]:
    """Yield the rows of a sidecar file such as `captures.jsonl`. A missing file has no rows."""
    if path.exists():
        yield from read_json_lines(path, msgspec.json.Decoder(row_type).decode)


def load_release_records(
    release_directory: Path,
    manifest: Manifest,
    temp_directory: Path,
    *,
    splits: Sequence[str] = ("train", "dev", "test"),
    columns: Sequence[str] = (),
    with_sketches: bool = True,
) -> Corpus:
    """Load the records of `splits`, joined with their table rows and with `published_splits` set."""
    if manifest.links_only:
        raise InputError(
            f"{release_directory} is a links-only release and contains no texts.",
            "Fetch the texts with `curate rehydrate`.",
        )
    parts = []
    for split, data in manifest.splits.items():
        if split in splits and manifest.tables:
            # A random name, because one job can load two releases with the same version.
            joined_path = temp_directory / f"joined-{os.urandom(8).hex()}.jsonl"
            _join_tables(release_directory, manifest, split, joined_path, temp_directory)
            parts.append(
                Part(
                    str(release_directory / data.files[0]) if data.files else split,
                    joined_path,
                    "release",
                    parse_split_name(split),
                    CANONICAL_FIELDS,
                )
            )
        elif split in splits:
            parts += [
                msgspec.structs.replace(
                    _open_data_file(release_directory / name, temp_directory), split=parse_split_name(split)
                )
                for name in data.files
            ]
    corpus = load_corpus(parts, columns=columns, with_sketches=with_sketches)
    corpus.set_published_splits(corpus.get_file_splits())
    return corpus


def _join_tables(
    release_directory: Path, manifest: Manifest, split: str, output_path: Path, temp_directory: Path
) -> None:
    """Write the records of `split` to `output_path`, with their table rows restored as list fields.

    Table rows are stored in the order of their records, so this is a single-pass merge join.
    """

    def group_by_record(data: Data) -> Iterator[tuple[bytes, list[dict[str, msgspec.Raw]]]]:
        """Return (JSON-encoded record id, rows without `record_id` and `split`) pairs."""
        lines = iter_data_lines(release_directory, data, temp_directory)
        rows = (row for row in map(_RAW_FIELDS_DECODER.decode, lines) if row.pop("split"))
        groups = groupby(rows, lambda row: bytes(row.pop("record_id")))
        return ((record_id, list(group)) for record_id, group in groups)

    groups_by_table = {table: group_by_record(splits[split]) for table, splits in manifest.tables.items()}
    next_groups = {table: next(groups, None) for table, groups in groups_by_table.items()}
    with output_path.open("wb") as stream:
        for line in iter_data_lines(release_directory, manifest.splits[split], temp_directory):
            record: dict[str, Any] = _RAW_FIELDS_DECODER.decode(line)
            for table, groups in groups_by_table.items():
                if (group := next_groups[table]) and group[0] == bytes(record["id"]):
                    record[table], next_groups[table] = group[1], next(groups, None)
            stream.write(msgspec.json.encode(record) + b"\n")

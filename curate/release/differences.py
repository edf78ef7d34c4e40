"""The record-level diff of two versions of a corpus, and the semantic version increment that it implies."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from operator import ne
from typing import Any, Literal

import msgspec
import numpy as np

from curate.common.arrays import Array, split_into_batches
from curate.common.executor import map_in_threads
from curate.corpus import Corpus
from curate.corpus.corpus import SPLITS
from curate.release.manifest import Changes, Level, sort_by_key
from harvest.common.progress import track_progress


class Change(msgspec.Struct, omit_defaults=True):
    """A line of `changes.jsonl`. If the record moved to another split, `fields` includes "split"."""

    id: str
    change: Literal["added", "removed", "changed"]
    split: str
    fields: list[str] = []
    # The reason code of a removed record, if the newer version lists one.
    reason: str = ""


def iter_changed_fields(old: Corpus, new: Corpus, tables: Collection[str] = ()) -> Iterator[list[str]]:
    """Yield, for each row of the equally long `old` and `new`, the fields other than `id` that differ.

    For the fields in `tables`, an empty list equals a missing field.
    """

    def compare_records(old_record: dict[str, Any], new_record: dict[str, Any]) -> list[str]:
        if old_record == new_record:
            return []
        # Equal values can have different JSON encodings, so fields whose bytes differ are decoded.
        candidates = [
            name
            for name in old_record | new_record
            if old_record.get(name) != new_record.get(name) and name != "id"
        ]
        decoded_fields = (
            (name, _decode_raw(old_record.get(name)), _decode_raw(new_record.get(name)))
            for name in candidates
        )
        return [
            name
            for name, old_value, new_value in decoded_fields
            if old_value != new_value and (name not in tables or old_value or new_value)
        ]

    def compare_batch(batch: slice) -> list[list[str]]:
        old_batch, new_batch = old.select(batch), new.select(batch)
        rows = np.flatnonzero(
            list(map(ne, _read_raw_lines(old_batch), _read_raw_lines(new_batch), strict=True))
        )
        old_records = old_batch.select(rows).format_records()
        new_records = new_batch.select(rows).format_records()
        field_lists = map(compare_records, old_records, new_records, strict=True)
        fields_by_row = dict(zip(rows.tolist(), field_lists, strict=True))
        return [fields_by_row.get(row, []) for row in range(len(new_batch))]

    with track_progress("Comparing", len(new)) as progress:
        for batch_result in map_in_threads(compare_batch, split_into_batches(new.byte_lengths)):
            progress.advance(len(batch_result))
            yield from batch_result


def _read_raw_lines(corpus: Corpus) -> list[object]:
    """Return (field mapping, line bytes) per row. Rows with equal pairs are equal without parsing."""
    raw_lines: list[object] = [None] * len(corpus)
    for file, rows, lines in corpus.get_shard(slice(None)).iter_file_lines():
        field_mapping = file.part.fields, file.part.aliases
        for row, line in zip(rows.tolist(), map(bytes, lines), strict=True):
            raw_lines[row] = field_mapping, line
    return raw_lines


def _decode_raw(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value


def compute_changes(
    old: Corpus, old_splits: Array, new: Corpus, new_splits: Array, tables: Collection[str] = ()
) -> list[Change]:
    """Match the records of `old` and `new` by id, and return the added, removed and changed ones.

    `old_splits` and `new_splits` contain each row's index in `SPLITS`, or -1 for no split. `tables` is
    passed to `iter_changed_fields`.
    """
    split_names = (*SPLITS, "")
    unmatched_old_rows = {record_id: row for row, record_id in enumerate(old.ids)}
    new_rows = new.sort_rows_by_id()
    # The row of the same id in `old`, or -1.
    old_rows = np.fromiter(
        (unmatched_old_rows.pop(record_id, -1) for record_id in new.ids[new_rows]), np.int64, len(new_rows)
    )
    changes = [Change(new.ids[row], "added", split_names[new_splits[row]]) for row in new_rows[old_rows < 0]]
    changes += [
        Change(record_id, "removed", split_names[old_splits[row]])
        for record_id, row in unmatched_old_rows.items()
    ]
    matched_old_rows, matched_new_rows = old_rows[old_rows >= 0], new_rows[old_rows >= 0]
    moved_flags = (old_splits[matched_old_rows] != new_splits[matched_new_rows]).tolist()
    field_lists = iter_changed_fields(old.select(matched_old_rows), new.select(matched_new_rows), tables)
    for row, has_moved, fields in zip(matched_new_rows.tolist(), moved_flags, field_lists, strict=True):
        if fields or has_moved:
            changes.append(
                Change(new.ids[row], "changed", split_names[new_splits[row]], fields + ["split"] * has_moved)
            )
    return changes


def determine_version_level(changes: Sequence[Change], content_fields: Collection[str]) -> Level:
    """Return "major" if the content of dev or test changed, "minor" if only that of train, else "patch".

    A split's content changes when a record is added or removed, or one of its `content_fields` changes.
    """
    changed_splits = {
        change.split
        for change in changes
        if change.change != "changed" or set(change.fields).intersection(content_fields)
    }
    return "major" if changed_splits - {"train"} else "minor" if changed_splits else "patch"


def summarize_changes(
    changes: Sequence[Change], previous_version: str, level: Level, carried_count: int
) -> Changes:
    """Return the manifest's history entry for the version that increments `previous_version` at `level`."""
    major, minor, patch = map(int, previous_version.split("."))
    next_versions = {
        "major": (major + 1, 0, 0),
        "minor": (major, minor + 1, 0),
        "patch": (major, minor, patch + 1),
    }
    counts = Counter((change.change, change.split) for change in changes)
    added, removed, changed = (
        {str(split): counts[change_type, split] for split in SPLITS}
        for change_type in ("added", "removed", "changed")
    )
    field_counts = sort_by_key(Counter(name for change in changes for name in change.fields))
    version = ".".join(map(str, next_versions[level]))
    return Changes(version, previous_version, level, added, removed, changed, field_counts, carried_count)

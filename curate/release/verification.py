"""The public `verify` and `diff` functions and their results."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
lazy import pandas as pd

from curate.common.arrays import Array
from curate.common.executor import start_job
from curate.common.results import to_dataframe
from curate.corpus import Corpus, load_nonempty_corpus, open_inputs
from curate.corpus.corpus import SPLITS
from curate.leakage.compare import find_leaks_between_splits
from curate.readers import CorpusInput, Fields
from curate.release.commit import find_integrity_errors
from curate.release.data import iter_data_lines, iter_sidecar_rows, load_release_records
from curate.release.differences import compute_changes
from curate.release.manifest import CHECKSUM_FILE_NAME, Data, Manifest, read_manifest
from curate.release.rows import Link, Record, Removed, TableRow
from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.common.progress import track_progress

logger = get_logger(__name__)

_MAX_ERRORS_PER_CHECK = 5


@dataclass(frozen=True)
class VerificationResult:
    """`checks` maps each check's name to its error messages. A check that could not run is absent."""

    path: Path
    checks: dict[str, list[str]]

    @property
    def ok(self) -> bool:
        return not any(self.checks.values())

    def to_pandas(self) -> pd.DataFrame:
        return to_dataframe(
            [{"check": name, "ok": not errors, "problems": errors} for name, errors in self.checks.items()]
        )


@dataclass(frozen=True)
class DiffResult:
    """Each change has the keys `id`, `change` (added, removed or changed), `split`, `fields` and `reason`."""

    changes: list[dict[str, Any]] = field(repr=False)
    counts: dict[str, int]

    def to_pandas(self) -> pd.DataFrame:
        return to_dataframe(self.changes).reindex(columns=["id", "change", "split", "fields", "reason"])


def verify(release: str | os.PathLike[str]) -> VerificationResult:
    """Check the checksums, schema, ids and record counts of `release`, and audit its splits for leakage."""
    path = Path(release).expanduser()
    try:
        manifest = read_manifest(path)
    except InputError as error:
        if not any((path / name).exists() for name in ("manifest.json", CHECKSUM_FILE_NAME)):
            raise
        return VerificationResult(path, {"manifest": [str(error)]})
    expected_names = {*manifest.files, "manifest.json", CHECKSUM_FILE_NAME}
    unexpected_names = [
        entry.name
        for entry in sorted(path.iterdir())
        if entry.name not in expected_names and entry.name[0] != "."
    ]
    with track_progress("Checking files"):
        integrity_errors = find_integrity_errors(path, manifest)
    checks = {
        "checksums": integrity_errors + [f"{name} is not part of the release" for name in unexpected_names]
    }
    # The remaining checks read the files, and a corrupt compressed or Parquet file may be unreadable.
    if not all((path / name).is_file() for name in expected_names) or (
        checks["checksums"] and not _is_uncompressed_jsonl(manifest)
    ):
        return VerificationResult(path, checks)
    with start_job() as temp_directory:
        schema_errors: list[str] = []

        def iter_valid_rows(stem: str, data: Data, row_type: type) -> Iterator[Any]:
            """Yield the lines of `data` as `row_type`, and add the invalid ones to `schema_errors`."""
            decode: Callable[[bytes], Any] = msgspec.json.Decoder(row_type).decode
            for line_number, line in enumerate(iter_data_lines(path, data, temp_directory), 1):
                try:
                    yield decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    schema_errors.append(f"{stem}, line {line_number}: {error}")

        with track_progress("Checking records"):
            record_type = Link if manifest.links_only else Record
            ids_by_split = {
                str(split): [row.id for row in iter_valid_rows(split, data, record_type)]
                for split, data in manifest.splits.items()
            }
            foreign_keys = {
                stem: [(row.record_id, row.split) for row in iter_valid_rows(stem, data, TableRow)]
                for stem, data in manifest.get_data_by_stem().items()
                if stem not in manifest.splits
            }
            removal_steps = [
                row.step for row in iter_valid_rows("removed", Data(0, ["removed.jsonl"], {}), Removed)
            ]
        checks["schema"] = _truncate_errors(schema_errors)
        checks["unique ids"] = _truncate_errors(_find_id_errors(ids_by_split, foreign_keys))
        row_counts = {stem: len(rows) for stem, rows in {**ids_by_split, **foreign_keys}.items()}
        checks["accounting"] = _find_accounting_errors(manifest, row_counts, removal_steps)
        if not schema_errors and not manifest.links_only:
            records = load_release_records(path, manifest, temp_directory, columns=["title", "date"])
            leaks = find_leaks_between_splits(records, records.published_splits)
            checks["leakage"] = _truncate_errors(
                [
                    f"{SPLITS[records.published_splits[held_out_row]]} {records.ids[held_out_row]} "
                    f"leaks from {records.ids[row]}"
                    for row, held_out_row, _ in leaks
                ]
            )
    return VerificationResult(path, checks)


def _is_uncompressed_jsonl(manifest: Manifest) -> bool:
    return all(name.endswith(".jsonl") for data in manifest.splits.values() for name in data.files)


def _truncate_errors(errors: list[str]) -> list[str]:
    omitted_count = len(errors) - _MAX_ERRORS_PER_CHECK
    return errors[:_MAX_ERRORS_PER_CHECK] + [f"and {omitted_count:,} more"] * (omitted_count > 0)


def _find_id_errors(
    ids_by_split: dict[str, list[str]], foreign_keys: dict[str, list[tuple[str, str]]]
) -> list[str]:
    """Return a message per duplicate id, and per table row whose record is not in the row's split.

    `foreign_keys` maps the file stem of a table to the (record id, split) of its rows.
    """
    id_counts = Counter(record_id for ids in ids_by_split.values() for record_id in ids)
    errors = [
        f"the id {record_id} occurs {count} times" for record_id, count in id_counts.items() if count > 1
    ]
    split_by_id = {record_id: split for split, ids in ids_by_split.items() for record_id in ids}
    return errors + [
        f"{stem} references the record {record_id}, which is not in {split}"
        for stem, keys in foreign_keys.items()
        for record_id, split in keys
        if split_by_id.get(record_id) != split
    ]


def _find_accounting_errors(
    manifest: Manifest, row_counts: dict[str, int], removal_steps: list[str]
) -> list[str]:
    """Return a message per count in `manifest` that differs from the files.

    `row_counts` has the number of rows by file stem, and `removal_steps` the step of each removed input.
    """
    counts, released_count = manifest.counts, sum(row_counts[split] for split in manifest.splits)
    removed_by_step = Counter[str]()
    for step in manifest.steps:
        removed_by_step[step.step] += step.removed
    expected_and_actual = {
        **{stem: (data.rows, row_counts[stem]) for stem, data in manifest.get_data_by_stem().items()},
        "released": (counts.released, released_count),
        "removed": (counts.removed, len(removal_steps)),
        "read": (counts.read, released_count + len(removal_steps)),
        "read from the sources": (
            sum(source.counts.read for source in manifest.sources.values()),
            released_count + len(removal_steps),
        ),
        **{
            f"removed by {step}": (removed_by_step[step], removal_steps.count(step))
            for step in sorted({*removed_by_step, *removal_steps})
        },
    }
    return [
        f"{label}: the manifest declares {expected:,}, but the files contain {actual:,}"
        for label, (expected, actual) in expected_and_actual.items()
        if expected != actual
    ]


def diff(
    old: CorpusInput, new: CorpusInput, *, fields: Fields | None = None, skip_bad: bool = False
) -> DiffResult:
    """Return the records that were added, removed or changed from `old` to `new`, matched by id.

    Each argument is a release or any other corpus.
    """
    with start_job() as temp_directory:
        old_records, old_splits, _ = _load_version(old, temp_directory, fields, skip_bad)
        new_records, new_splits, removal_reasons = _load_version(new, temp_directory, fields, skip_bad)
        changes = compute_changes(old_records, old_splits, new_records, new_splits)
    rows = [
        msgspec.structs.asdict(change)
        | {"reason": removal_reasons.get(change.id, "") * (change.change == "removed")}
        for change in changes
    ]
    counts = Counter(change.change for change in changes)
    return DiffResult(
        rows, {change_type: counts[change_type] for change_type in ("added", "removed", "changed")}
    )


def _load_version(
    corpus: CorpusInput, temp_directory: Path, fields: Fields | None, skip_invalid: bool
) -> tuple[Corpus, Array, dict[str, str]]:
    """Return the records of `corpus`, their split indices and, for a release, its removal reasons by id."""
    if isinstance(corpus, str | os.PathLike) and (Path(corpus).expanduser() / CHECKSUM_FILE_NAME).exists():
        path = Path(corpus).expanduser()
        if (path / "manifest.json").exists():
            records = load_release_records(path, read_manifest(path), temp_directory, with_sketches=False)
            return (
                records,
                records.published_splits,
                {row.id: row.reason for row in iter_sidecar_rows(path / "removed.jsonl", Removed)},
            )
    records = load_nonempty_corpus(
        open_inputs(corpus, temp_directory, fields),
        columns=["split"],
        skip_invalid=skip_invalid,
        with_sketches=False,
    )
    if records.invalid_rows:
        logger.warning(f"Skipped {len(records.invalid_rows):,} invalid lines.")
    if duplicate_ids := [record_id for record_id, count in Counter(records.ids).items() if count > 1]:
        raise InputError(
            f"The id {duplicate_ids[0]!r} occurs more than once in one of the corpora.",
            "Records are matched by id, so make the ids unique.",
        )
    return records, records.get_input_splits(), {}

"""The public `export` function, which copies a release as shards, compressed, as Parquet or as links."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec

from curate.common.executor import start_job
from curate.common.files import write_json_lines
from curate.common.validation import validate_choice
from curate.corpus import Corpus
from curate.leakage.fingerprint import write_fingerprint
from curate.release.commit import commit_release
from curate.release.data import iter_data_lines, iter_sidecar_rows, load_release_records
from curate.release.formats import ExportFormat, batch_lines, to_parquet_types, write_shard
from curate.release.manifest import Data, get_file_stem, merge_column_types
from curate.release.previous import read_verified_manifest
from curate.release.result import Release
from curate.release.rows import Capture, Link, Removed
from harvest.common.atomic import create_hidden_directory
from harvest.common.errors import InputError
from harvest.common.files import check_outside_release
from harvest.common.progress import track_progress
from harvest.common.records import Record

FINGERPRINT_FILE_NAME = "corpus.fingerprint"
_ROWS_PER_PROGRESS_UPDATE = 100


def export(
    release: str | os.PathLike[str],
    out: str | Path,
    *,
    format: ExportFormat = "jsonl",
    shard_mb: float | None = None,
    links_only: bool = False,
) -> Release:
    """Copy `release` to the new or empty directory `out`, with its data files in `format`.

    `shard_mb` splits each data file into shards of about that many megabytes of uncompressed JSON.
    `links_only` replaces the texts with URLs, hashes and a fingerprint.
    """
    validate_choice(format, get_args(ExportFormat), "export, `format`")
    if shard_mb is not None and not shard_mb > 0:
        raise InputError(
            f"`shard_mb` must be greater than 0, got {shard_mb}.", "Omit --shard-mb to disable sharding."
        )
    release_directory, output_directory = Path(release).expanduser(), Path(out).expanduser()
    check_outside_release(output_directory)
    if output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir())):
        raise InputError(
            f"{output_directory} is a file or a non-empty directory.",
            "Specify a new directory with --out.",
        )
    original = read_verified_manifest(release_directory)
    manifest = msgspec.structs.replace(
        original, links_only=links_only or original.links_only, splits={}, tables={}, files={}
    )
    with start_job() as temp_directory, create_hidden_directory(output_directory) as staging_directory:

        def write_shards(stem: str, lines: Iterable[bytes], data: Data, column_types: dict[str, Any]) -> Data:
            """Write `lines`, which `data` describes, and return the description of the written files."""
            file_names: list[str] = []
            shard_bytes = shard_mb * 1e6 if shard_mb else float("inf")
            for shard in batch_lines(_iter_with_progress(lines, stem, data.rows), shard_bytes):
                file_name = f"{stem}-{len(file_names):05}.{format}" if shard_mb else f"{stem}.{format}"
                file_names.append(file_name)
                manifest.files[file_name] = write_shard(shard, staging_directory / file_name, column_types)
            return Data(
                data.rows,
                file_names,
                to_parquet_types(column_types) if format == "parquet" and data.rows else data.columns,
            )

        data_file_names = {name for data in original.get_data_by_stem().values() for name in data.files}
        sidecar_names = [
            name
            for name in original.files
            if name.endswith((".jsonl", ".html", FINGERPRINT_FILE_NAME)) and name not in data_file_names
        ]
        if links_only and not original.links_only:
            records = load_release_records(
                release_directory, original, temp_directory, columns=["title", "date", "source", "url"]
            )
            captures = {
                capture.id: capture
                for capture in iter_sidecar_rows(release_directory / "captures.jsonl", Capture)
            }
            column_types = dict.fromkeys(Link.__struct_fields__, "string")
            for split_index, (split, data) in enumerate(original.splits.items()):
                lines = _encode_links(records.select(records.published_splits == split_index), captures)
                link_data = Data(data.rows, [], column_types)
                manifest.splits[split] = write_shards(split, lines, link_data, column_types)
            manifest.files[FINGERPRINT_FILE_NAME] = write_fingerprint(
                records, records.published_splits, staging_directory / FINGERPRINT_FILE_NAME
            )
            # Evidence and the report can quote texts. Decoding as `Removed` discards the evidence.
            removals = iter_sidecar_rows(release_directory / "removed.jsonl", Removed)
            manifest.files["removed.jsonl"] = write_json_lines(staging_directory / "removed.jsonl", removals)
            sidecar_names = [name for name in sidecar_names if name in ("changes.jsonl", "retired.jsonl")]
        else:
            for table in ("", *original.tables):
                column_types = merge_column_types(original.get_table_splits(table))
                for split, data in original.get_table_splits(table).items():
                    lines = iter_data_lines(release_directory, data, temp_directory)
                    manifest.get_table_splits(table)[split] = write_shards(
                        get_file_stem(table, split), lines, data, column_types
                    )
        for name in sidecar_names:
            shutil.copyfile(release_directory / name, staging_directory / name)
            manifest.files[name] = original.files[name]
        commit_release(staging_directory, manifest, output_directory)
    return Release.from_manifest(output_directory, manifest, is_new=True)


def _iter_with_progress(lines: Iterable[bytes], stem: str, line_count: int) -> Iterator[bytes]:
    with track_progress(f"Writing {stem}", line_count) as progress:
        for line_number, line in enumerate(lines, 1):
            if line_number % _ROWS_PER_PROGRESS_UPDATE == 0:
                progress.advance(_ROWS_PER_PROGRESS_UPDATE)
            yield line


def compute_link_hashes(record: Record) -> tuple[str, str]:
    """Return `Link.text_sha256` and `Link.keyword_sha256` for `record`."""
    text, keywords = (
        f"{record['title']}\n{record['abstract']}".encode(),
        msgspec.json.encode(record["keyword"]),
    )
    return hashlib.sha256(text).hexdigest(), hashlib.sha256(keywords).hexdigest()


def _encode_links(records: Corpus, captures_by_id: dict[str, Capture]) -> Iterator[bytes]:
    """Yield a JSON line with the `Link` of each record."""
    for record, source in zip(records.records(), records.sources, strict=True):
        capture = captures_by_id.get(record["id"], Capture(record["id"], "", ""))
        url = record["url"] if isinstance(record.get("url"), str) else ""
        link = Link(record["id"], url, source, capture.route, capture.captured, *compute_link_hashes(record))
        yield msgspec.json.encode(link) + b"\n"

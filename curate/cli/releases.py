"""The `diff`, `verify`, `export` and `rehydrate` commands, which read an existing release."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import curate
from curate.cli.options import (
    AssignmentsOption,
    FieldOptions,
    OutputDirectoryOption,
    RoutesOption,
    SavedPagesOption,
    SkipInvalidOption,
    parse_source_settings,
)
from harvest.common.cli import DEFAULT_DATA_DIRECTORY, DataOption, JsonOption
from harvest.common.console import print_table, sanitize_text
from harvest.common.errors import CheckFailed

ReleaseArgument = Annotated[
    Path, typer.Argument(metavar="RELEASE", help="Release directory, such as data/releases/NAME/1.0.0.")
]
_MAX_PRINTED_CHANGES = 50


def run_diff(
    *,
    old_path: Annotated[Path, typer.Argument(metavar="OLD", help="Earlier release or corpus.")],
    new_path: Annotated[Path, typer.Argument(metavar="NEW", help="Later release or corpus.")],
    as_json: JsonOption = False,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
) -> None:
    """List the records that were added, removed or changed."""
    result = curate.diff(old_path, new_path, fields=fields, skip_bad=skip_invalid)
    if as_json:
        print(json.dumps({"counts": result.counts, "changes": result.changes}, indent=1))
        return
    # The table is truncated, so dev and test come first, and additions last within each part.
    changes = sorted(
        result.changes,
        key=lambda change: (change["split"] not in ("dev", "test"), change["change"] == "added"),
    )
    rows = [
        (change["change"], change["split"], change["id"], ", ".join(change["fields"]) or change["reason"])
        for change in changes
    ]
    if rows:
        print_table(("change", "split", "id", "fields or reason"), rows[:_MAX_PRINTED_CHANGES])
    if len(rows) > _MAX_PRINTED_CHANGES:
        print(f"... and {len(rows) - _MAX_PRINTED_CHANGES:,} more. Use --json to list all changes.")
    print(", ".join(f"{count:,} {change_type}" for change_type, count in result.counts.items()))


def run_verify(release: ReleaseArgument) -> None:
    """Verify the files, record counts and splits of a release."""
    result = curate.verify(release)
    print_table(
        ("check", "result"),
        [(name, problem) for name, problems in result.checks.items() for problem in problems or ["ok"]],
    )
    if not result.ok:
        raise CheckFailed(f"{release} fails verification.", "Restore it from a backup, or download it again.")


def run_export(
    release: ReleaseArgument,
    output_directory: OutputDirectoryOption,
    format: Annotated[
        Literal["jsonl", "jsonl.gz", "jsonl.zst", "parquet"], typer.Option(help="Format of the data files.")
    ] = "jsonl",
    shard_mb: Annotated[
        float | None,
        typer.Option(metavar="MB", help="Split the data files into shards of this size, measured as JSON."),
    ] = None,
    links_only: Annotated[
        bool, typer.Option("--links-only", help="Export ids, URLs, hashes and a fingerprint, but no text.")
    ] = False,
) -> None:
    """Export a release as shards, as Parquet or as links only."""
    result = curate.export(release, output_directory, format=format, shard_mb=shard_mb, links_only=links_only)
    total_bytes = sum(file["size"] for file in result.manifest["files"].values())
    record_count = result.manifest["counts"]["released"]
    print(sanitize_text(f"{result.path}: {record_count:,} records in {total_bytes:,} bytes"))


def run_rehydrate(
    release: ReleaseArgument,
    output_directory: OutputDirectoryOption,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    saved_paths: SavedPagesOption = None,
    routes: RoutesOption = None,
    assignments: AssignmentsOption = None,
) -> None:
    """Fetch and verify the texts of a links-only release."""
    result = curate.rehydrate(
        release,
        output_directory,
        data,
        source_settings=parse_source_settings(assignments, saved=saved_paths, routes=routes),
    )
    print_table(("status", "records"), result.statuses.items())
    print(sanitize_text(f"Each record's status is in {result.get_part_path('status')}"))

"""Publication of the final splits and their ledger as the first or the next version of a corpus."""

from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

import harvest
from curate.common.files import write_file, write_json_lines
from curate.corpus import Corpus
from curate.pipeline.ledger import Ledger
from curate.pipeline.recipe import Recipe
from curate.pipeline.report import render_release_report
from curate.pipeline.takedowns import add_takedown_urls
from curate.release.commit import commit_release
from curate.release.data import iter_sidecar_rows, write_data_files
from curate.release.differences import Change, compute_changes, determine_version_level, summarize_changes
from curate.release.manifest import Counts, Manifest, Options, SourceFacts, read_manifest
from curate.release.previous import PreviousRelease, find_latest_release
from curate.release.result import Release
from curate.release.rows import Capture, Removed, Retired
from curate.statistics.summary import compute_statistics
from harvest.common.atomic import create_work_directory
from harvest.common.errors import CheckFailed, InputError
from harvest.common.logs import get_logger
from harvest.common.records import Split

logger = get_logger(__name__)

FIRST_VERSION = "1.0.0"
_MAX_INVALID_LINE_WARNINGS = 20


class Publisher:
    """Writes a release to `releases_directory`/VERSION. The caller must hold the lock on the corpus name."""

    def __init__(
        self,
        releases_directory: Path,
        recipe: Recipe,
        options: Options,
        ledger: Ledger,
        splits: dict[str, Corpus],
    ) -> None:
        self.releases_directory, self.recipe = releases_directory, recipe
        self.ledger, self.splits = ledger, splits
        self.manifest = _build_manifest(recipe, options, ledger, splits)

    def publish_first_version(self) -> Release:
        """Publish version 1.0.0, or return it if it exists with the same data and recipe."""
        return self._write_release([], [])

    def publish_next_version(self, previous: PreviousRelease, *, accept_loss: bool) -> Release:
        """Publish the version after `previous`, or return `previous` if there is nothing new to record.

        Raise `CheckFailed` if too many published records would be removed, unless `accept_loss` is set.
        """
        new_records = self.ledger.select_remaining()
        new_splits = self.ledger.compute_split_indices(self.splits)[new_records.table_rows]
        old_records, settings = previous.records, self.recipe.release
        changes = compute_changes(
            old_records, old_records.published_splits, new_records, new_splits, settings.tables
        )
        reason_by_id = {removal.id: removal.reason for removal in self.ledger.removals}
        removals = [change for change in changes if change.change == "removed"]
        for change in removals:
            change.reason = reason_by_id[change.id]
        if not accept_loss:
            _check_loss_limits(removals, previous.manifest.counts)
        if not changes and not self._has_metadata_changes(previous):
            # No `removed.jsonl` is written, so the invalid lines are logged.
            for row in self.ledger.corpus.invalid_rows[:_MAX_INVALID_LINE_WARNINGS]:
                logger.warning(f"Skipped {row.file}, line {row.line}: {row.cause}")
            return Release.from_manifest(previous.path, previous.manifest, is_new=False)
        level = determine_version_level(changes, settings.get_content_fields())
        carried_count = int(self.ledger.is_carried_over.sum())
        summary = summarize_changes(changes, previous.manifest.version, level, carried_count)
        self.manifest.version, self.manifest.history = summary.version, [*previous.manifest.history, summary]
        retired_rows = _build_retired_rows(previous, changes)
        if self.recipe.takedown:
            retired_rows = add_takedown_urls(retired_rows, self.ledger.corpus, self.recipe.takedown, previous)
        return self._write_release(changes, retired_rows)

    def _has_metadata_changes(self, previous: PreviousRelease) -> bool:
        """Return whether the recipe changed, or an input that is unknown to `previous` was removed."""
        old_removed_ids = [
            row.id
            for row in iter_sidecar_rows(previous.path / "removed.jsonl", Removed)
            if row.step != "refresh"
        ]
        known_ids, has_generated_id = (
            {*old_removed_ids, *previous.split_by_id},
            self.ledger.corpus.has_generated_id,
        )
        removals = [removal for removal in self.ledger.removals if removal.reason != "damaged"]
        has_new_removals = any(
            removal.id not in known_ids and (removal.row is None or not has_generated_id[removal.row])
            for removal in removals
        )
        # Generated ids are not stable between runs, so only the number of removals can be compared.
        has_new_removals |= bool(has_generated_id.any()) and len(removals) > len(old_removed_ids)
        return has_new_removals or previous.manifest.recipe != self.manifest.recipe

    def _write_release(self, changes: list[Change], retired_rows: list[Retired]) -> Release:
        """Write all files to a hidden staging directory, and commit it."""
        manifest, ledger = self.manifest, self.ledger
        release_directory = self.releases_directory / manifest.version
        with create_work_directory(
            self.releases_directory.parent / f".{self.releases_directory.name}.partial"
        ) as staging_directory:
            write_data_files(staging_directory, manifest, self.splits, self.recipe.release.tables)
            manifest.files["removed.jsonl"] = write_json_lines(
                staging_directory / "removed.jsonl", ledger.iter_removal_rows()
            )
            # A repeated build is compared with the existing release by the checksums of these files.
            if not manifest.history and find_latest_release(self.releases_directory):
                return self._require_identical_release(release_directory)
            released_ids = (
                (
                    record_id
                    for records in self.splits.values()
                    for record_id in records.ids[records.sort_rows_by_id()]
                )
                if ledger.captures
                else ()
            )
            captures = [
                Capture(record_id, *ledger.captures[record_id])
                for record_id in released_ids
                if record_id in ledger.captures
            ]
            sidecar_rows: dict[str, Iterable[Any]] = {
                "captures": captures,
                "changes": changes,
                "retired": retired_rows,
            }
            for stem, rows in sidecar_rows.items():
                if rows:
                    manifest.files[f"{stem}.jsonl"] = write_json_lines(
                        staging_directory / f"{stem}.jsonl", rows
                    )
            language = self.recipe.split.language
            manifest.statistics = {
                split: compute_statistics(records, language)
                for split, records in self.splits.items()
                if len(records)
            }
            report = render_release_report(manifest, self.recipe.charts, ledger, self.splits, changes)
            manifest.files["report.html"] = write_file(staging_directory / "report.html", [report.encode()])
            commit_release(staging_directory, manifest, release_directory)
        return Release.from_manifest(release_directory, manifest, is_new=True)

    def _require_identical_release(self, release_directory: Path) -> Release:
        """Return the existing release if it has this build's data and recipe, else raise `InputError`."""
        if release_directory.exists():
            existing = read_manifest(release_directory)
            has_same_data = all(
                existing.files.get(name) == checksum for name, checksum in self.manifest.files.items()
            )
            if has_same_data and existing.recipe == self.manifest.recipe:
                return Release.from_manifest(release_directory, existing, is_new=False)
        raise InputError(
            f"{find_latest_release(self.releases_directory)} exists with different data or a different "
            "recipe, and a release is immutable.",
            "Create the next version with `curate refresh`, or build with a different --name.",
        )


def _build_retired_rows(previous: PreviousRelease, changes: list[Change]) -> list[Retired]:
    """Return the rows of `retired.jsonl`: the removed documents, and the former texts of dev and test."""
    added_ids = {change.id for change in changes if change.change == "added"}
    # If a document reappears, its row is dropped for train, and marked `replaced` for dev and test.
    inherited_rows = [
        msgspec.structs.replace(entry, replaced=entry.replaced or entry.id in added_ids)
        for entry in previous.retired_texts
        if entry.id not in added_ids or entry.split != "train"
    ]
    retiring_changes = [
        change
        for change in changes
        if change.change == "removed"
        or (change.split != "train" and {"title", "abstract"}.intersection(change.fields))
    ]
    old_rows = np.array([previous.row_by_id[change.id] for change in retiring_changes], np.int64)
    urls = previous.records.select(old_rows).column("url")
    return inherited_rows + [
        Retired(
            change.id,
            cast(Split, change.split),
            url if isinstance(url, str) else "",
            previous.manifest.version,
            change.change != "removed",
        )
        for change, url in zip(retiring_changes, urls, strict=True)
    ]


def _check_loss_limits(removals: list[Change], previous_counts: Counts) -> None:
    """Raise `CheckFailed` if a split or the corpus loses too many records. Takedowns are not counted."""
    removals = [change for change in removals if change.reason != "takedown"]
    removed_by_split = Counter(change.split for change in removals)
    # (split prefix for the message, removed count, previous size). The prefix "" is the whole corpus.
    scopes = [
        ("", len(removals), previous_counts.released),
        *((f"{split} ", removed_by_split[split], size) for split, size in previous_counts.splits.items()),
    ]
    for prefix, removed_count, size in scopes:
        if (
            (removed_count >= 10 and removed_count > 0.1 * size)
            or (removed_count >= 5 and removed_count > 0.25 * size)
            or (not prefix and removed_count > size / 2)
        ):
            top_reasons = Counter(change.reason for change in removals).most_common(3)
            reason_summary = ", ".join(f"{count:,} {reason}" for reason, count in top_reasons)
            raise CheckFailed(
                f"The next version would remove {removed_count:,} of the {size:,} published "
                f"{prefix}documents ({reason_summary}). Nothing was written.",
                "Check the input and the recipe. If the removals are intended, rerun with --accept-loss.",
            )


def _build_manifest(recipe: Recipe, options: Options, ledger: Ledger, splits: dict[str, Corpus]) -> Manifest:
    """Return a manifest for `FIRST_VERSION`, without its files, statistics and history."""
    counts = Counts.from_split_sizes(
        {split: len(records) for split, records in splits.items()}, len(ledger.removals)
    )
    assert counts.read == ledger.input_count, "a record was neither released nor removed"
    source_counts_by_split = {split: Counter(records.sources) for split, records in splits.items()}
    removed_by_source = Counter(removal.source for removal in ledger.removals)
    permissions = {source.name: source.permission for source in recipe.sources}
    sources = {
        name: SourceFacts(
            Counts.from_split_sizes(
                {split: source_counts[name] for split, source_counts in source_counts_by_split.items()},
                removed_by_source[name],
            ),
            harvest.SOURCES[name].terms if name in harvest.SOURCES else "",
            permissions.get(name, ""),
        )
        for name in sorted(set(removed_by_source).union(*source_counts_by_split.values()))
    }
    return Manifest(
        name=recipe.name,
        version=FIRST_VERSION,
        made_with=f"harvest-curate {version('harvest-curate')}",
        recipe=recipe.to_dict(),
        options=options,
        counts=counts,
        sources=sources,
        steps=ledger.step_counts,
    )

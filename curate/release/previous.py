"""Finding and loading the latest release of a corpus, on which a refresh is based."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from curate.corpus import Corpus
from curate.corpus.corpus import SPLITS
from curate.release.commit import find_integrity_errors
from curate.release.data import iter_sidecar_rows, load_release_records
from curate.release.manifest import Manifest, read_manifest
from curate.release.rows import Retired
from harvest.common.errors import CheckFailed
from harvest.common.logs import get_logger

logger = get_logger(__name__)


def find_latest_release(releases_directory: Path) -> Path | None:
    """Return the directory of the highest version in `releases_directory`, which is DATA/releases/NAME."""
    paths = [path for path in releases_directory.glob("*.*.*") if re.fullmatch(r"\d+\.\d+\.\d+", path.name)]
    return max(paths, key=lambda path: tuple(map(int, path.name.split("."))), default=None)


def read_verified_manifest(release_directory: Path) -> Manifest:
    """Read the manifest, and raise `CheckFailed` if a file of the release is missing or modified."""
    manifest = read_manifest(release_directory)
    if errors := find_integrity_errors(release_directory, manifest):
        raise CheckFailed(
            f"{release_directory} is corrupt: {'; '.join(errors)}.", "Restore the release from a backup."
        )
    return manifest


class PreviousRelease:
    """A release with verified checksums, whose records are loaded on first use.

    Attributes:
        retired_texts: All rows of `retired.jsonl`, one per URL of a text that only earlier versions contain.
        retired_documents: The rows among them whose document is absent from this release.
    """

    def __init__(self, path: Path, temp_directory: Path) -> None:
        self.path, self._temp_directory = path, temp_directory
        self.manifest = read_verified_manifest(path)
        self.retired_texts = list(iter_sidecar_rows(path / "retired.jsonl", Retired))
        self.retired_documents = [entry for entry in self.retired_texts if not entry.replaced]

    @cached_property
    def records(self) -> Corpus:
        return load_release_records(
            self.path, self.manifest, self._temp_directory, columns=["url", "title", "date"]
        )

    @cached_property
    def row_by_id(self) -> dict[str, int]:
        return {record_id: row for row, record_id in enumerate(self.records.ids)}

    @cached_property
    def split_by_id(self) -> dict[str, int]:
        """The index in `SPLITS` of every id that this or an earlier version published."""
        retired_splits = {entry.id: SPLITS.index(entry.split) for entry in self.retired_documents}
        return retired_splits | dict(
            zip(self.records.ids, self.records.published_splits.tolist(), strict=True)
        )

    def iter_retired_records(
        self, entries: Sequence[Retired], splits: Sequence[str]
    ) -> Iterator[tuple[str, Corpus]]:
        """Yield (version, records) for the `entries` in `splits`, loaded from their `last_version`.

        A version that is no longer on disk is skipped with a warning.
        """
        entries = [entry for entry in entries if entry.split in splits]
        for version in sorted({entry.last_version for entry in entries}):
            path = self.path.with_name(version)
            if not path.exists():
                logger.warning(f"{path} does not exist, so its retired documents cannot be matched by text.")
                continue
            records = load_release_records(
                path, read_manifest(path), self._temp_directory, splits=splits, columns=["title", "date"]
            )
            retired_ids = {entry.id for entry in entries if entry.last_version == version}
            yield version, records.select(records.has_id_in(retired_ids))

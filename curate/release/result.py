"""The result of `build`, `refresh` and `export`."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from curate.common.results import OutputDirectory, SplitResult
from harvest.common.records import Record
lazy from curate.release.data import iter_data_lines
lazy from curate.release.manifest import Data, Manifest


@dataclass(frozen=True)
class Release(SplitResult):
    """A release directory. `manifest` is the content of its `manifest.json`."""

    manifest: dict[str, Any] = field(repr=False)
    # False if an identical release already existed, so that nothing was written.
    is_new: bool

    @classmethod
    def from_manifest(cls, path: Path, manifest: Manifest, *, is_new: bool) -> Release:
        counts = manifest.counts.splits | {"removed": manifest.counts.removed}
        return cls(OutputDirectory(path), counts, msgspec.to_builtins(manifest), is_new)

    @property
    def version(self) -> str:
        return str(self.manifest["version"])

    def records(self, part: str) -> Iterator[Record]:
        """Yield the rows of `part`, which is a split name, a table name or "removed"."""
        splits = self.manifest["splits"]
        data_entries = (
            [splits[part]] if part in splits else list(self.manifest["tables"].get(part, {}).values())
        )
        if not data_entries:
            yield from super().records(part)
        with tempfile.TemporaryDirectory() as temp_directory:
            for data in data_entries:
                yield from map(
                    json.loads, iter_data_lines(self.path, msgspec.convert(data, Data), Path(temp_directory))
                )

    @property
    def report(self) -> Path:
        return self.path / "report.html"

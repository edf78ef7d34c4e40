"""The structs of `manifest.json`, and its reader. Class and field names are part of the release format."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from curate.common.files import Written
from curate.statistics.schema import Figures
from harvest.common.errors import InputError

FORMAT_VERSION = 1
CHECKSUM_FILE_NAME = "SHA256SUMS"
Level = Literal["major", "minor", "patch"]
# File names are joined to the release directory, so the pattern excludes path traversal.
FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*\Z")]
SplitName = Annotated[str, msgspec.Meta(pattern=r"\A(train|dev|test)\Z")]
Version = Annotated[str, msgspec.Meta(pattern=r"\A\d+\.\d+\.\d+\Z")]


class Counts(msgspec.Struct):
    """Record counts. `read` always equals `released` plus `removed`."""

    read: int
    released: int
    removed: int
    splits: dict[str, int]

    @classmethod
    def from_split_sizes(cls, split_sizes: dict[str, int], removed_count: int) -> Counts:
        released_count = sum(split_sizes.values())
        return cls(released_count + removed_count, released_count, removed_count, split_sizes)


class SourceFacts(msgspec.Struct):
    """The record counts and terms of use of one source, and the permission stated in the recipe."""

    counts: Counts
    terms: str
    permission: str


class StepCounts(msgspec.Struct):
    """The number of records that one step received and removed."""

    step: str
    received: int
    removed: int
    reasons: dict[str, int]
    removed_by_source: dict[str, int]
    # The step's metadata by source name, or under "" if the step ran on all sources together.
    findings: dict[str, dict[str, Any]]


class Options(msgspec.Struct, kw_only=True):
    """The build options that are not part of the recipe. A refresh reuses them."""

    limit: int | None = None
    # Overrides of source keys. Paths are reduced to their file names.
    source_settings: dict[str, Any] = {}
    keep_splits: bool = False
    adopted: bool = False
    # The names of the --input files that replaced the sources, and the field mapping specified for them.
    input: list[str] = []
    fields: dict[str, str] = {}


class Data(msgspec.Struct):
    """The files of one split of the records or of a table.

    A column type is a type name, a list that contains the item type, or an object of field types.
    """

    rows: int
    files: list[FileName]
    columns: dict[str, Any]


class Changes(msgspec.Struct):
    """The changes since the previous version. `added`, `removed` and `changed` count records by split."""

    version: Version
    previous: Version
    level: Level
    added: dict[str, int]
    removed: dict[str, int]
    changed: dict[str, int]
    # The number of changed records per field.
    fields: dict[str, int]
    # The number of records carried over from the previous version because their source did not return them.
    carried: int


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    name: str
    version: Version
    links_only: bool = False
    made_with: str
    recipe: dict[str, Any]
    options: Options
    counts: Counts
    sources: dict[str, SourceFacts]
    steps: list[StepCounts]
    # One entry per non-empty split.
    statistics: dict[str, Figures] = {}
    # One entry per version after the first, in chronological order.
    history: list[Changes] = []
    splits: dict[SplitName, Data] = {}
    tables: dict[FileName, dict[SplitName, Data]] = {}
    files: dict[FileName, Written] = {}

    def get_table_splits(self, table: str) -> dict[str, Data]:
        """Return the mutable data-by-split mapping of `table`, or of the records if `table` is "".

        An unknown table is added to `tables`.
        """
        return self.tables.setdefault(table, {}) if table else self.splits

    def get_data_by_stem(self) -> dict[str, Data]:
        """Return the data of every split of the records and of the tables, by file stem."""
        return {
            get_file_stem(table, split): data
            for table in ("", *self.tables)
            for split, data in self.get_table_splits(table).items()
        }


def get_file_stem(table: str, split: str) -> str:
    return f"{table}-{split}" if table else split


def merge_column_types(data_by_split: dict[str, Data]) -> dict[str, Any]:
    """Return the type of every column that occurs in any split."""
    return {
        name: column_type for data in data_by_split.values() for name, column_type in data.columns.items()
    }


def sort_by_key(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items()))


def read_manifest(release_directory: Path) -> Manifest:
    path = release_directory / "manifest.json"
    if not path.is_file():
        nested_release = min(
            (match.parent for match in release_directory.glob("*/manifest.json")), default=None
        )
        hint = f"A release is a directory such as {nested_release or 'data/releases/NAME/1.0.0'}."
        raise InputError(f"{release_directory} is not a release: it has no manifest.json.", hint)
    try:
        data = msgspec.json.decode(path.read_bytes(), type=dict)
        if isinstance(data.get("format"), int) and data["format"] > FORMAT_VERSION:
            raise InputError(
                f"{release_directory} has the newer release format {data['format']}; "
                f"the latest supported format is {FORMAT_VERSION}.",
                "Upgrade harvest-curate.",
            )
        return msgspec.convert(data, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a valid manifest: {error}.", "Restore the release from a backup."
        ) from None

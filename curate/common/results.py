"""The result objects that the Python API returns."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

lazy import pandas as pd

from curate.common.files import read_json_lines
from harvest.common.errors import InputError
from harvest.common.records import Record


class OutputDirectory:
    """The directory of a result. If `path` is None, it is temporary, and is deleted with this object."""

    def __init__(self, path: str | Path | None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="curate-")) if path is None else Path(path).expanduser()
        if path is None:
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class Result:
    """A directory of JSON Lines files, called parts. It is path-like, so it is accepted as an input corpus.

    `counts` maps each part's name to its line count.
    """

    _directory: OutputDirectory = field(repr=False)
    counts: dict[str, int]

    @property
    def path(self) -> Path:
        return self._directory.path

    def __fspath__(self) -> str:
        return str(self.path)

    def get_part_path(self, part: str) -> Path:
        return self.path / f"{part}.jsonl"

    def records(self, part: str) -> Iterator[Record]:
        """Yield the records of `part`, which is a key of `counts`."""
        if part not in self.counts:
            raise InputError(f"The result has no part {part!r}.", f"Choose from: {', '.join(self.counts)}.")
        yield from read_json_lines(self.get_part_path(part), json.loads)

    def to_pandas(self, part: str | None = None) -> pd.DataFrame:
        """Return `part`, by default the first, as a DataFrame whose values are exactly as written."""
        return to_dataframe(list(self.records(part or next(iter(self.counts)))))


@dataclass(frozen=True)
class ConversionResult(Result):
    """A result whose `records` part is the file `output_path`. Other parts are `STEM.PART.jsonl`."""

    output_path: Path

    def __fspath__(self) -> str:
        return str(self.output_path)

    def get_part_path(self, part: str) -> Path:
        return (
            self.output_path
            if part == "records"
            else self.output_path.with_name(f"{self.output_path.stem}.{part}.jsonl")
        )


@dataclass(frozen=True)
class SplitResult(Result):
    """A result whose parts include the train, dev and test splits."""

    def to_pandas(self, part: str | None = None) -> pd.DataFrame:
        """Return `part` as a DataFrame or, by default, all splits with a `split` column."""
        if part:
            return super().to_pandas(part)
        splits = [name for name in self.counts if name in ("train", "dev", "test")]
        return to_dataframe([record | {"split": split} for split in splits for record in self.records(split)])


def to_dataframe(records: list[Record]) -> pd.DataFrame:
    """Return `records` as a DataFrame. An integer column with missing values has the dtype `object`."""
    # pandas would convert such a column to floats, which rounds large integers.
    object_frame = pd.DataFrame(records, dtype=object)
    typed_frame = object_frame.infer_objects()
    for column in object_frame:
        if pd.api.types.infer_dtype(object_frame[column]) == "integer" and object_frame[column].isna().any():
            typed_frame[column] = object_frame[column]
    return typed_frame

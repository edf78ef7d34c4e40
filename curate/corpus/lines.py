"""An index of each record's byte range in its JSON Lines file, with batched random-access reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.corpus.decoder import NULL, LineDecoder
from curate.readers import Part
from curate.text.tokens import Texts
from harvest.common.errors import InputError


def _read_size_and_mtime(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class File:
    """The JSON Lines file of one part. It is read several times, so each read checks that it is unchanged."""

    def __init__(self, part: Part) -> None:
        self.part, self._size_and_mtime = part, _read_size_and_mtime(part.path)
        self._decoders: dict[tuple[str, ...], LineDecoder] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only what a worker needs to read lines, independently of its working directory."""
        part = msgspec.structs.replace(
            self.part, path=self.part.path.absolute(), origins=None, invalid_rows=[]
        )
        return {"part": part, "_size_and_mtime": self._size_and_mtime, "_decoders": {}}

    @property
    def size_bytes(self) -> int:
        return self._size_and_mtime[0]

    def get_decoder(self, *columns: str) -> LineDecoder:
        """Return a cached decoder of the title, the body and the fields `columns`."""
        if columns not in self._decoders:
            self._decoders[columns] = LineDecoder(self.part, columns)
        return self._decoders[columns]

    def get_origin(self, line_number: int) -> tuple[str, int]:
        """Return the input file and line from which the one-based `line_number` was converted."""
        return self.part.origins[line_number - 1] if self.part.origins else (self.part.name, line_number)

    def read_lines(self, byte_offsets: Array, byte_lengths: Array) -> list[memoryview]:
        """Return the given byte ranges, in order. Both arguments are (lines,) int64 and not empty."""
        end_offsets = byte_offsets + byte_lengths
        gaps = byte_offsets[1:] - end_offsets[:-1]
        # A run of lines that are at most 64 bytes apart is read in one call.
        run_offsets = [0, *(np.flatnonzero((gaps < 0) | (gaps > 64)) + 1).tolist(), len(byte_offsets)]
        starts, ends = byte_offsets.tolist(), end_offsets.tolist()
        lines: list[memoryview] = []
        with self.part.path.open("rb", buffering=0) as stream:
            for first_line, end_line in pairwise(run_offsets):
                base = stream.seek(starts[first_line])
                run = memoryview(stream.read(ends[end_line - 1] - base))
                lines += [
                    run[starts[line] - base : ends[line] - base] for line in range(first_line, end_line)
                ]
        self._check_unchanged()
        return lines

    def read_into(self, buffer: memoryview, byte_offset: int) -> memoryview:
        """Fill `buffer` from `byte_offset`, and return it."""
        with self.part.path.open("rb") as stream:
            stream.seek(byte_offset)
            stream.readinto(buffer)
        self._check_unchanged()
        return buffer

    def _check_unchanged(self) -> None:
        if _read_size_and_mtime(self.part.path) != self._size_and_mtime:
            raise InputError(
                f"{self.part.name} changed while it was being read.",
                "Run the command again when the file is complete.",
            )


@dataclass
class Lines:
    """The location of each record. All arrays are (records,) int64, and `line_numbers` are one-based."""

    files: list[File]
    file_indices: Array
    byte_offsets: Array
    byte_lengths: Array
    line_numbers: Array

    def get_origin(self, row: int) -> tuple[str, int]:
        return self.files[int(self.file_indices[row])].get_origin(int(self.line_numbers[row]))

    def append_empty_rows(self, row_count: int) -> None:
        for name in ("file_indices", "byte_offsets", "byte_lengths", "line_numbers"):
            setattr(self, name, np.pad(getattr(self, name), (0, row_count)))

    def replace_rows(self, rows: Array, source: Lines, source_rows: Array) -> None:
        """Make `rows` refer to the lines `source_rows` of `source`."""
        self.file_indices[rows] = source.file_indices[source_rows] + len(self.files)
        for name in ("byte_offsets", "byte_lengths", "line_numbers"):
            getattr(self, name)[rows] = getattr(source, name)[source_rows]
        self.files += source.files

    def take(self, rows: Array) -> Lines:
        """Return `rows` with only the files that contain them, so that the result is cheap to pickle."""
        file_indices = self.file_indices[rows]
        rows_per_file = np.bincount(file_indices)
        files = [self.files[file_index] for file_index in np.flatnonzero(rows_per_file).tolist()]
        new_file_indices = (np.cumsum(rows_per_file > 0) - 1)[file_indices]
        return Lines(
            files, new_file_indices, self.byte_offsets[rows], self.byte_lengths[rows], self.line_numbers[rows]
        )

    def iter_file_lines(self) -> Iterator[tuple[File, Array, list[memoryview]]]:
        """Yield each file, its rows and their lines. The lines are all in memory, so `take` a batch first."""
        for file_index, file in enumerate(self.files):
            rows = np.flatnonzero(self.file_indices == file_index)
            yield file, rows, file.read_lines(self.byte_offsets[rows], self.byte_lengths[rows])

    def read_texts(self) -> Texts:
        """Return each record's title and body as one text, for the tokeniser."""
        return Texts.merge(
            [
                (rows, file.get_decoder().get_texts(file.get_decoder().parse_lines(lines)))
                for file, rows, lines in self.iter_file_lines()
            ]
        )

    def read_column(self, name: str) -> tuple[bytes, int]:
        """Return the values of the field `name` as a JSON array, and the row count."""
        values = [NULL] * len(self.byte_offsets)
        for file, rows, lines in self.iter_file_lines():
            decoder = file.get_decoder(name)
            for row, value in zip(
                rows.tolist(), decoder.get_column(decoder.parse_lines(lines), name), strict=True
            ):
                values[row] = value
        return msgspec.json.encode(values), len(values)

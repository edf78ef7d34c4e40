"""Spill files: temporary on-disk storage for data that grows with the corpus and is rarely needed at once.

A pickled copy of any of these objects reads the same file, so it can be sent to a worker.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from curate.common.arrays import BATCH_BYTES, Array, split_into_batches
from curate.common.executor import get_job_directory

# Mapped pages count towards memory usage, so a file is mapped one window at a time.
_WINDOW_BYTES = 1 << 24
_flush_lock = Lock()


class SpillFile:
    """An append-only temporary file. Writes are buffered up to `BATCH_BYTES`, or until a read or a pickle."""

    def __init__(self) -> None:
        self._directory, self._buffer, self._flushed_bytes = SpillDirectory(), bytearray(), 0

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        return vars(self)

    @property
    def path(self) -> Path:
        self._flush()
        return self._directory.path / "spill"

    def append(self, data: Any) -> int:
        """Append bytes or a contiguous array, and return its byte offset in the file."""
        byte_offset = self._flushed_bytes + len(self._buffer)
        self._buffer += memoryview(data)
        if len(self._buffer) > BATCH_BYTES:
            self._flush()
        return byte_offset

    def _flush(self) -> None:
        with _flush_lock:
            if self._buffer:
                # A network file system makes writes visible to other machines only when the file is closed.
                with (self._directory.path / "spill").open("ab") as file:
                    self._flushed_bytes += file.write(self._buffer)
                self._buffer = bytearray()

    def read(self, byte_offset: int, count: int, dtype: Any = np.uint8) -> Array:
        """Return `count` values of `dtype`, starting at `byte_offset`."""
        return np.fromfile(self.path, dtype, count, offset=byte_offset) if count else np.zeros(0, dtype)


class SpilledMatrix:
    """A lazy (rows, `width`) matrix in a spill file. Indexing selects rows, and `np.asarray` reads them.

    `file_rows` is (rows,) int64: the position of each row in `file`, in units of one row.
    """

    def __init__(self, file: SpillFile, width: int, dtype: Any, file_rows: Array) -> None:
        self.file, self.width, self.dtype, self.file_rows = file, width, dtype, file_rows
        self._row_bytes = width * np.dtype(dtype).itemsize

    def __getitem__(self, rows: Array | slice) -> SpilledMatrix:
        return SpilledMatrix(self.file, self.width, self.dtype, self.file_rows[rows])

    def __setitem__(self, rows: Array, source: SpilledMatrix) -> None:
        """Append the rows of `source` to the file, and make `rows` refer to them."""
        for batch in split_into_batches(np.full(len(rows), self._row_bytes), _WINDOW_BYTES):
            first_file_row = self.file.append(np.asarray(source[batch])) // self._row_bytes
            self.file_rows[rows[batch]] = first_file_row + np.arange(batch.stop - batch.start)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read the rows, grouped by the window of the file that contains them."""
        matrix = np.empty((len(self.file_rows), self.width), self.dtype)
        windows = self.file_rows // (_WINDOW_BYTES // self._row_bytes)
        order = np.argsort(windows, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(windows[order])) + 1) if len(order) else ():
            start, end = int(self.file_rows[rows].min()), int(self.file_rows[rows].max()) + 1
            shape = end - start, self.width
            window = np.asarray(np.memmap(self.file.path, self.dtype, "r", start * self._row_bytes, shape))
            if len(rows) == len(matrix):
                return window.take(self.file_rows - start, axis=0, out=matrix, mode="clip")
            matrix[rows] = window.take(self.file_rows[rows] - start, axis=0)
        return matrix


class SpilledColumn:
    """The values of one record field, stored in a spill file as one JSON array per chunk of rows."""

    def __init__(self, file: SpillFile) -> None:
        self._file = file
        # The byte offset, byte length and row count of each chunk.
        self._chunks: list[tuple[int, int, int]] = []

    def append_chunk(self, json_array: bytes, row_count: int) -> None:
        self._chunks.append((self._file.append(json_array), len(json_array), row_count))

    def iter_chunks(self, row_mask: Array | None = None) -> Iterator[tuple[slice, bytes]]:
        """Yield each chunk's rows and JSON array. Skip chunks with no row in `row_mask`: (rows,) bool."""
        next_row = 0
        for byte_offset, byte_length, row_count in self._chunks:
            rows = slice(next_row, next_row := next_row + row_count)
            if row_mask is None or row_mask[rows].any():
                yield rows, self._file.read(byte_offset, byte_length).tobytes()


class SpillDirectory:
    """A temporary directory that is deleted when this object is garbage-collected or its job ends.

    A pickled copy refers to the directory, but does not delete it.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="curate-", dir=get_job_directory()))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

"""A run-length encoded map from the lines of a converted part to their input files and line numbers."""

from array import array
from bisect import bisect


class Origins:
    """A sequence of (file name, line number). Consecutive lines of one file are stored as a single run."""

    def __init__(self) -> None:
        self._line_count = 0
        # One element per run. Within a run, line number = index + line offset.
        self._start_indices = array("q")
        self._file_names: list[str] = []
        self._line_offsets = array("q")

    def add_lines(self, file_name: str, first_line: int, line_count: int = 1) -> None:
        offset = first_line - self._line_count
        if not (self._file_names and self._line_offsets[-1] == offset and self._file_names[-1] == file_name):
            self._start_indices.append(self._line_count)
            self._file_names.append(file_name)
            self._line_offsets.append(offset)
        self._line_count += line_count

    def __len__(self) -> int:
        return self._line_count

    def __getitem__(self, index: int) -> tuple[str, int]:
        index = range(self._line_count)[index]  # Resolves a negative index, or raises IndexError.
        run_index = bisect(self._start_indices, index) - 1
        return self._file_names[run_index], index + self._line_offsets[run_index]

"""`FileSet`, which tracks the files of a corpus that readers have claimed."""

import posixpath
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from curate.readers.compression import decompress_file
from curate.readers.input_files import COMPRESSION_SUFFIXES, InputFile
from harvest.common.processes import get_worker_count

# With more threads, decompression is limited by disk throughput.
_MAX_THREADS = 8


def _normalize_suffix(name: str) -> str:
    """Return `name` with a lowercase suffix, so that 7.key matches 7.KEY."""
    stem, dot, suffix = name.rpartition(".")
    return name if "/" in suffix else stem + dot + suffix.lower()


def _index_directory(directory: str) -> dict[str, str]:
    """Map the suffix-normalized name of each entry in `directory` to its actual name."""
    return {_normalize_suffix(path.name): path.name for path in Path(directory).glob("*")}


class FileSet:
    """The files of a directory or archive. A reader claims a file to hide it from subsequent readers."""

    def __init__(self, files: Iterable[InputFile], temp_directory: Path) -> None:
        self._files = {file.name: file for file in files}
        self._claimed_names: set[str] = set()
        self._temp_directory = temp_directory
        self._index_directory = cache(_index_directory)
        # Maps a suffix-normalized name to the actual name, if they differ.
        self._actual_names = {
            normalized_name: name
            for name in self._files
            if (normalized_name := _normalize_suffix(name)) != name
        }

    def list_unclaimed(self, *suffixes: str) -> list[InputFile]:
        """Return the unclaimed files that have one of `suffixes`."""
        return [
            file
            for file in self._files.values()
            if file.name not in self._claimed_names and file.suffix in suffixes
        ]

    def claim_file(self, file: InputFile) -> InputFile:
        """Mark `file` as claimed, and return it decompressed."""
        self._claimed_names.add(file.name)
        return decompress_file(file, self._temp_directory)

    @contextmanager
    def claim_files(self, files: list[InputFile]) -> Iterator[Iterator[InputFile]]:
        """Yield an iterator that claims `files` in order, while threads decompress them in advance."""
        thread_count = get_worker_count(_MAX_THREADS)
        executor = ThreadPoolExecutor(thread_count)
        try:
            decompressed_files = executor.map(
                self.claim_file,
                [file for file in files if file.name.endswith(COMPRESSION_SUFFIXES)],
                buffersize=2 * thread_count,
            )
            yield (
                next(decompressed_files)
                if file.name.endswith(COMPRESSION_SUFFIXES)
                else self.claim_file(file)
                for file in files
            )
        finally:
            executor.shutdown(cancel_futures=True)

    def claim_sidecar(self, document: InputFile, relative_path: str) -> InputFile | None:
        """Claim the file at `relative_path` from the directory of `document`. Return None if there is none.

        The suffix is case-insensitive. The file may be on disk outside the input path: with
        `--test corpus/test`, the keyphrases may be in `corpus`.
        """
        name = posixpath.normpath(posixpath.join(document.directory, relative_path))
        if sidecar := self._files.get(name) or self._files.get(
            self._actual_names.get(_normalize_suffix(name), "")
        ):
            return self.claim_file(sidecar)
        directory, base_name = posixpath.split(name)
        disk_name = (
            self._index_directory(directory).get(_normalize_suffix(base_name))
            if document.is_original
            else None
        )
        if disk_name and (path := Path(directory, disk_name)).is_file():
            return self.claim_file(InputFile(path.as_posix(), path))
        return None

    def list_unclaimed_names(self) -> list[str]:
        return [name for name in self._files if name not in self._claimed_names]

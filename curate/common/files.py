"""JSON encoding, checksummed file output, JSON Lines I/O and validation of output paths.

Files are fsynced but written in place. For atomic output, write them into a staging directory.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import msgspec
lazy import jsonlines

from harvest.common.atomic import open_synced
from harvest.common.console import replace_surrogates
from harvest.common.errors import InputError
from harvest.common.files import check_outside_release


def _to_builtin(value: Any) -> Any:
    """Convert a value that msgspec cannot encode, such as a NumPy scalar in a step's evidence."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_to_builtin)


def to_json(value: Any) -> bytes:
    """Encode `value` as compact UTF-8 JSON."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:  # A file name that is not in the locale's encoding contains surrogates.
        builtin_value = msgspec.to_builtins(value, enc_hook=_to_builtin)
        return replace_surrogates(
            json.dumps(builtin_value, ensure_ascii=False, separators=(",", ":"))
        ).encode()


class Written(msgspec.Struct, frozen=True):
    """A file's size in bytes and its checksum."""

    size: int
    sha256: str


class ChecksumWriter:
    """Wraps a binary stream, and computes the size and SHA-256 of the data written to it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._digest, self._size = stream, hashlib.sha256(), 0

    def write(self, chunk: bytes) -> None:
        self._digest.update(chunk)
        self._size += self._stream.write(chunk)

    def get_checksum(self) -> Written:
        return Written(self._size, self._digest.hexdigest())


@contextmanager
def open_checksummed(path: Path) -> Iterator[ChecksumWriter]:
    with open_synced(path) as stream:
        yield ChecksumWriter(stream)


def write_file(path: Path, chunks: Iterable[bytes]) -> Written:
    with open_checksummed(path) as file:
        for chunk in chunks:
            file.write(chunk)
    return file.get_checksum()


def compute_checksum(path: Path) -> Written:
    with path.open("rb") as stream:
        return Written(path.stat().st_size, hashlib.file_digest(stream, "sha256").hexdigest())


def write_json(path: Path, value: Any) -> Written:
    return write_file(path, [msgspec.json.format(to_json(value)), b"\n"])


def open_json_lines(file: ChecksumWriter) -> jsonlines.Writer:
    """Return a row writer for `file` that uses the same encoding as `to_json`."""
    return jsonlines.Writer(cast(IO[bytes], file), dumps=to_json)


def write_json_lines(path: Path, rows: Iterable[Any]) -> Written:
    with open_checksummed(path) as file:
        open_json_lines(file).write_all(rows)
    return file.get_checksum()


def read_json_lines[Row](path: Path, decode: Callable[[str | bytes], Row]) -> Iterator[Row]:
    """Yield the rows of an auxiliary file that this package wrote. Corpus files use the scanner instead."""
    with path.open("rb") as stream:
        try:
            yield from jsonlines.Reader(stream, loads=decode)
        except jsonlines.InvalidLineError as error:
            raise InputError(
                f"{path}: {error}.", "Restore the file from a backup, or create it again."
            ) from error


def check_outputs(outputs: Iterable[Path], inputs: Sequence[Any]) -> None:
    """Raise `InputError` if an output file would overwrite an input, is in a release, or cannot be a file.

    Call this before any work starts. Inputs that are not paths, such as DataFrames, are ignored.
    """
    input_paths = [
        Path(source).expanduser().resolve() for source in inputs if isinstance(source, str | os.PathLike)
    ]
    for output in outputs:
        resolved_path = output.resolve()
        if resolved_path in input_paths or (resolved_path.exists() and resolved_path.parent in input_paths):
            raise InputError(
                f"{output} is part of the input and would be overwritten.", "Specify a different --out."
            )
        check_outside_release(output)
        if resolved_path.parent.is_file():
            raise InputError(f"{output.parent} is a file, not a directory.", "Specify a different --out.")
        if resolved_path.is_dir():
            raise InputError(f"{output} is a directory.", "Specify a different --out.")

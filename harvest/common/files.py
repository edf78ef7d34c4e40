"""Helpers for reading possibly compressed input files, listing directories and checking output paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from harvest.common.compression import DecompressingReader, DecompressionError
from harvest.common.errors import InputError
from harvest.common.limits import MAX_PAGE_BYTES

# The start of a release manifest's `made_with` value. Other programs write a `manifest.json` too.
_RELEASE_MARKER = b'"harvest-curate '


@contextmanager
def open_input(path: Path) -> Iterator[DecompressingReader]:
    """Open `path` with transparent decompression.

    Raise `InputError` if it cannot be opened, or if the block raises `DecompressionError`.
    """
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.", "Check the path and its permissions.") from None
    try:
        with file:
            yield DecompressingReader(file)
    except DecompressionError as error:
        raise InputError(f"{path} {error}.", "Save or download the file again, or omit it.") from error


def is_warc(path: Path) -> bool:
    return path.name.lower().endswith((".warc", ".warc.gz"))


def list_visible_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, recursively and sorted, except hidden files and directories."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def read_page(path: Path) -> bytes | None:
    """Return the decompressed content of `path`, or None if it exceeds `MAX_PAGE_BYTES`."""
    with open_input(path) as stream:
        body = BufferedReader(stream).read(MAX_PAGE_BYTES + 1)
    return body if len(body) <= MAX_PAGE_BYTES else None


def check_outside_release(path: Path) -> None:
    """Raise `InputError` if the output `path` is inside a release directory, at any depth."""
    for directory in path.resolve().parents:
        manifest_path = directory / "manifest.json"
        if (
            (directory / "removed.jsonl").exists()
            and manifest_path.is_file()
            and _RELEASE_MARKER in manifest_path.read_bytes()
        ):
            raise InputError(
                f"{directory} is a release, which is immutable.", "Specify a different --out path."
            )

"""A best-effort SQLite cache of JSON values under DIR/cache, keyed by the SHA-256 of their inputs.

A cache error is never raised: the value is recomputed instead.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from harvest.common.compression import compress

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS results (key BLOB NOT NULL UNIQUE, zstd BLOB NOT NULL);
"""


def compute_code_version(source_paths: Iterable[Path], libraries: Iterable[str]) -> str:
    """Return a hash of source files and library versions, which replaces a manual cache version number."""
    parts = [
        *(path.read_bytes() for path in sorted([*source_paths, Path(__file__)])),
        *map(version, libraries),
    ]
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:16]


class CacheEntry(NamedTuple):
    """The result of a cache lookup. It is picklable, so a worker can decode it without the database.

    Attributes:
        key: SHA-256 digest of the inputs.
        compressed: Zstandard frame of `key` followed by the JSON value, or None if the key is not cached.
    """

    key: bytes
    compressed: bytes | None

    def get_or_compute(self, compute: Callable[[], Any]) -> tuple[Any, list[CacheEntry]]:
        """Return the value and the entries for `Cache.add`: one if `compute` was called, else none."""
        with suppress(zstd.ZstdError, TypeError):
            # The frame's checksum also covers the key, because a corrupt index could return the wrong row.
            if self.compressed and (payload := zstd.decompress(self.compressed)).startswith(self.key):
                return msgspec.json.decode(payload[len(self.key) :]), []
        value = compute()
        return value, [CacheEntry(self.key, compress(self.key + msgspec.json.encode(value)))]


class Cache:
    """One cache database. New entries are buffered until `save` or `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._pending_entries: list[CacheEntry] = []
        with self._disable_on_error():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path)
            self._connection.executescript(_SCHEMA)

    def get_or_compute(self, inputs: object, compute: Callable[[], Any]) -> Any:
        """Return the cached JSON value for `inputs`, or else call `compute` and cache its result."""
        value, new_entries = self.find_entry(inputs).get_or_compute(compute)
        self.add(new_entries)
        return value

    def find_entry(self, inputs: object) -> CacheEntry:
        """Look up `inputs`, which must be serialisable as MessagePack."""
        key = hashlib.sha256(msgspec.msgpack.encode(inputs)).digest()
        if self._connection:
            with self._disable_on_error():
                for (compressed,) in self._connection.execute(
                    "SELECT zstd FROM results WHERE key = ?", (key,)
                ).fetchall():
                    return CacheEntry(key, compressed)
        return CacheEntry(key, None)

    def add(self, entries: Iterable[CacheEntry]) -> None:
        self._pending_entries += entries

    def save(self) -> None:
        """Write the buffered entries in one transaction."""
        entries, self._pending_entries = self._pending_entries, []
        if connection := self._connection:
            with self._disable_on_error(), connection:
                connection.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", entries)

    def close(self) -> None:
        if connection := self._connection:
            self.save()
            connection.close()

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        """On a database or I/O error, disable this cache, and delete its files if they may be corrupt."""
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self._connection = None
            # A locked database or a full disk does not imply corruption.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL):
                _delete_files(self._path.parent.glob(f"{self._path.name}*"))


@contextmanager
def open_cache(data_directory: Path, name: str, code_version: str) -> Iterator[Cache]:
    """Open the cache `name`, and save it on exit. Its databases for other code versions are deleted."""
    path = data_directory / "cache" / f"{name}-{code_version}.sqlite"
    _delete_files(
        file for file in path.parent.glob(f"{name}-*.sqlite*") if not file.name.startswith(path.name)
    )
    cache = Cache(path)
    try:
        yield cache
    finally:
        cache.close()


def _delete_files(paths: Iterable[Path]) -> None:
    with suppress(OSError):
        for path in list(paths):
            path.unlink()

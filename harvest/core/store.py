"""The raw store: an append-only log of responses and their bodies, and JSON metadata, under DIR/raw/.

The tables of DIR/raw/store.sqlite are:

- `responses`: one row per `Response`. `saved_as` is the key of an imported page, or NULL for a fetched one.
- `bodies`: Zstandard-compressed bodies by SHA-256. `zstd` is NULL if the body is a file in DIR/raw/bodies/.
- `imports`: the responses that the last import of each path contained.
- `notes`: metadata, as compressed JSON values keyed by (topic, name).
"""

import hashlib
import sqlite3
import sys
from collections.abc import Iterator
from compression import zstd
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harvest.common.atomic import acquire_lock, write_atomically
from harvest.common.compression import compress
from harvest.common.errors import InputError
from harvest.core.responses import DELETED, FetchFailure, Response

FORMAT_VERSION = 1
# A body whose compressed size exceeds this is stored uncompressed, in a file named after its digest.
MAX_INLINE_BODY_BYTES = 2**19

_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE bodies (digest TEXT NOT NULL UNIQUE, zstd BLOB);
CREATE TABLE responses (
    id INTEGER PRIMARY KEY, url TEXT NOT NULL, status INTEGER, content_type TEXT, location TEXT, etag TEXT,
    last_modified TEXT, captured TEXT, fetched REAL, digest TEXT, next_url TEXT, changed TEXT, round INTEGER,
    cause TEXT, detail TEXT, kind TEXT, saved_as TEXT
);
CREATE INDEX responses_by_url ON responses (url) WHERE saved_as IS NULL;
CREATE INDEX responses_by_saved_as ON responses (saved_as) WHERE saved_as IS NOT NULL;
CREATE TABLE imports (response INTEGER, path BLOB, PRIMARY KEY (response, path)) WITHOUT ROWID;
CREATE TABLE notes (id INTEGER PRIMARY KEY, topic TEXT, name TEXT, zstd BLOB NOT NULL, UNIQUE (topic, name));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# The columns of format 1, in the field order of `Response` and then of its `FetchFailure`. Four are named
# differently: captured (capture_time), fetched (fetch_time), changed (version) and kind (category).
_COLUMNS = (
    "url, status, content_type, location, etag, last_modified, captured, fetched, digest, next_url, changed, "
    "round, cause, detail, kind"
)
_INSERT_RESPONSE = (
    f"INSERT INTO responses ({_COLUMNS}, saved_as) VALUES ({'?, ' * (_COLUMNS.count(',') + 1)}?)"
)


class _CorruptBodyError(Exception):
    """A body is missing or does not match its digest. `open_store` converts this to an `InputError`."""


class Store:
    """An open raw store. Responses are never updated or deleted, so a URL can have many.

    Fetched responses are looked up by URL, and imported pages by key. Neither lookup returns the other type.

    Attributes:
        data_directory: The parent of raw/.
        latest_round: The highest round number of any job. Fetched responses are tagged with it.
    """

    def __init__(self, connection: sqlite3.Connection, data_directory: Path) -> None:
        self._connection, self.data_directory = connection, data_directory
        self.latest_round: int = self.get_metadata("round", "", int) or 0

    def allocate_round(self) -> int:
        """Increment, store and return `latest_round`."""
        self.latest_round += 1
        self.put_metadata("round", "", self.latest_round)
        return self.latest_round

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit the writes in the block atomically, or roll them back on an exception. Not re-entrant."""
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def add_responses(self, items: list[tuple[Response, bytes]]) -> list[Response]:
        """Store (response, body) pairs atomically. Return the responses with `round` and `digest` set.

        The body is ignored for a failure, a redirect, or a response that already has a digest.
        """
        with self.begin_transaction():
            responses = [
                self._store_body(replace(response, round=self.latest_round), body) for response, body in items
            ]
            for response in responses:
                self._insert_response(response, import_key=None)
        return responses

    def get_latest(self, url: str, before_round: int = sys.maxsize) -> Response | None:
        """Return the latest response for `url`, failures included, from a round before `before_round`."""
        return self._find_latest("round < ?", url, before_round)

    def get_last_good(self, url: str) -> Response | None:
        """Return the latest page or deletion notice for `url`, ignoring any later failures."""
        return self._find_latest("(digest != '' OR cause = ?)", url, DELETED.cause)

    def get_first_fetch_time(self, response: Response) -> float:
        """Return the `fetch_time` of the earliest response with the URL and body of the stored `response`."""
        query = "SELECT fetched FROM responses WHERE url = ? AND saved_as IS NULL AND digest = ? ORDER BY id"
        return float(self._connection.execute(query, (response.url, response.digest)).fetchone()[0])

    def read_body(self, response: Response) -> bytes:
        """Return the body of a stored page, after verifying its checksum."""
        query = "SELECT zstd FROM bodies WHERE digest = ?"
        row = self._connection.execute(query, (response.digest,)).fetchone()
        if row and row[0] is not None:
            return zstd.decompress(row[0])
        path = self._get_external_path(response.digest)
        if not (row and path.exists()):
            raise _CorruptBodyError(f"the body of {response.url} is missing")
        body = path.read_bytes()
        if hashlib.sha256(body).hexdigest() != response.digest:
            raise _CorruptBodyError(f"{path} does not match the digest of {response.url}")
        return body

    def get_body_path(self, response: Response) -> Path:
        """Return the path of a file with the body, for readers that need one. Write the file if necessary."""
        path = self._get_external_path(response.digest)
        if not path.exists():
            body = self.read_body(response)
            with write_atomically(path) as file:
                file.write(body)
        return path

    def clear_import(self, path: Path) -> None:
        """Delete the association between `path` and its imported pages. The pages remain stored."""
        self._connection.execute("DELETE FROM imports WHERE path = ?", (bytes(path),))

    def add_imported_page(self, response: Response, body: bytes, key: str, path: Path) -> bool:
        """Store a page imported from `path` under `key`, and return whether it is new.

        Call this inside `begin_transaction`.
        """
        response = self._store_body(response, body)
        existing_row = self._connection.execute(
            "SELECT id FROM responses WHERE saved_as = ? AND url = ? AND captured = ? AND digest = ?"
            " AND next_url = ? AND cause IS ?",
            (
                *(key, response.url, response.capture_time, response.digest, response.next_url),
                response.failure and response.failure.cause,
            ),
        ).fetchone()
        row_id = existing_row[0] if existing_row else self._insert_response(response, import_key=key)
        self._connection.execute("INSERT OR IGNORE INTO imports VALUES (?, ?)", (row_id, bytes(path)))
        return not existing_row

    def get_imported_copies(self, key: str) -> list[Response]:
        """Return the pages imported under `key`: those with an import path first, then by capture time."""
        is_orphaned = "NOT EXISTS (SELECT 1 FROM imports WHERE response = id)"
        order = f"{is_orphaned}, captured = '', captured, digest, url, cause"
        return list(self._select_responses(f"WHERE saved_as = ? ORDER BY {order}", key))

    def list_imported_keys(self, prefix: str) -> list[str]:
        query = "SELECT DISTINCT saved_as FROM responses WHERE saved_as BETWEEN ? AND ?"
        return [key for (key,) in self._connection.execute(query, (prefix, f"{prefix}\U0010ffff"))]

    def list_imported_urls(self, path: Path | None = None) -> list[str]:
        """Return the URLs in the last import of `path`, or all imported URLs if `path` is None."""
        if path is None:
            rows = self._connection.execute("SELECT url FROM responses WHERE saved_as IS NOT NULL")
        else:
            query = "SELECT url FROM imports JOIN responses ON response = id WHERE path = ?"
            rows = self._connection.execute(query, (bytes(path),))
        return [url for (url,) in rows]

    def put_metadata(self, topic: str, name: str, value: object) -> None:
        """Store `value` as JSON under (`topic`, `name`), replacing any previous value."""
        query = "INSERT OR REPLACE INTO notes (topic, name, zstd) VALUES (?, ?, ?)"
        self._connection.execute(query, (topic, name, compress(msgspec.json.encode(value))))

    def get_metadata(self, topic: str, name: str, value_type: Any) -> Any:
        """Return the value under (`topic`, `name`) decoded as `value_type`, or None if there is none."""
        query = "SELECT zstd FROM notes WHERE topic = ? AND name = ?"
        row = self._connection.execute(query, (topic, name)).fetchone()
        return row and msgspec.json.decode(zstd.decompress(row[0]), type=value_type)

    def delete_metadata(self, topic: str, name: str) -> None:
        self._connection.execute("DELETE FROM notes WHERE topic = ? AND name = ?", (topic, name))

    def list_metadata_names(self, topic: str) -> list[str]:
        """Return the names under `topic`, most recently written first."""
        rows = self._connection.execute("SELECT name FROM notes WHERE topic = ? ORDER BY id DESC", (topic,))
        return [name for (name,) in rows]

    def _store_body(self, response: Response, body: bytes) -> Response:
        """Store the body of a page, once per digest, and return `response` with its digest."""
        if response.failure or response.is_redirect or response.digest:
            return response
        digest = hashlib.sha256(body).hexdigest()
        if not self._connection.execute("SELECT 1 FROM bodies WHERE digest = ?", (digest,)).fetchone():
            compressed = compress(body)
            if is_external := len(compressed) > MAX_INLINE_BODY_BYTES:
                with write_atomically(self._get_external_path(digest)) as file:
                    file.write(body)
            self._connection.execute(
                "INSERT INTO bodies VALUES (?, ?)", (digest, None if is_external else compressed)
            )
        return replace(response, digest=digest)

    def _get_external_path(self, digest: str) -> Path:
        return _get_database_path(self.data_directory).parent / "bodies" / digest[:2] / digest

    def _find_latest(self, condition: str, url: str, parameter: object) -> Response | None:
        """Return the latest fetched response for `url` that satisfies the one-parameter SQL `condition`."""
        clause = f"WHERE url = ? AND saved_as IS NULL AND {condition} ORDER BY id DESC LIMIT 1"
        return next(self._select_responses(clause, url, parameter), None)

    def _insert_response(self, response: Response, import_key: str | None) -> int | None:
        """Insert a row and return its id."""
        *fields, failure = msgspec.structs.astuple(response)
        failure_fields = msgspec.structs.astuple(failure) if failure else (None, None, None)
        return self._connection.execute(_INSERT_RESPONSE, (*fields, *failure_fields, import_key)).lastrowid

    def _select_responses(self, clause: str, *parameters: object) -> Iterator[Response]:
        for *fields, cause, detail, category in self._connection.execute(
            f"SELECT {_COLUMNS} FROM responses {clause}", parameters
        ).fetchall():
            fields.append(cause and FetchFailure(cause, detail, category))
            yield Response(*fields)


def _get_database_path(data_directory: Path) -> Path:
    return data_directory / "raw" / "store.sqlite"


@contextmanager
def open_store(data_directory: Path, *, create: bool = False) -> Iterator[Store]:
    """Open the store without locking it: to read, or to write on behalf of the process that has the lock.

    Raise `InputError` if the store does not exist and `create` is false, if it has a newer format, or if a
    database error or corruption is detected in the block.
    """
    path = _get_database_path(data_directory)
    no_store_error = InputError(
        f"{data_directory} contains no raw store.",
        "Harvest or import documents first, or specify a different directory with --data.",
    )
    if not (create or path.exists()):
        raise no_store_error
    try:
        with closing(
            sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False)
        ) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has store format {version}, but this version supports up to {FORMAT_VERSION}.",
                    "Upgrade harvest-curate, or specify a different directory with --data.",
                )
            if version == 0:
                if not create:
                    raise no_store_error
                connection.executescript(_SCHEMA)
            # In WAL mode, a power failure can then lose the last commits but cannot corrupt the database.
            connection.execute("PRAGMA synchronous = NORMAL")
            yield Store(connection, data_directory)
    except sqlite3.OperationalError as error:
        raise InputError(
            f"{path} cannot be accessed: {error}.",
            "Check the free space and the permissions, then run the same command again.",
        ) from error
    except (sqlite3.DatabaseError, zstd.ZstdError, _CorruptBodyError) as error:
        raise InputError(
            f"{path} is corrupt: {error}.",
            f"Restore it from a backup, or rename {path.parent} and harvest again.",
        ) from error


@contextmanager
def lock_store(data_directory: Path) -> Iterator[Store]:
    """Wait for the exclusive write lock, then open or create the store.

    The lock also prevents two concurrent crawls, which would double the request rate.
    """
    with (
        acquire_lock(_get_database_path(data_directory).parent / "lock"),
        open_store(data_directory, create=True) as store,
    ):
        yield store

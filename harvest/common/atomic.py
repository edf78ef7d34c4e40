"""Atomic file output and inter-process locks. A killed process leaves no partial file at a target path."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedWriter
from pathlib import Path

from filelock import FileLock, Timeout

from harvest.common.errors import InputError
from harvest.common.logs import get_logger

logger = get_logger(__name__)


@contextmanager
def open_synced(path: Path) -> Iterator[BufferedWriter]:
    """Open `path` for writing and fsync it on exit, so that a rename after it survives a power failure."""
    with path.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def write_atomically(path: Path, temp_directory: Path | None = None) -> Iterator[BufferedWriter]:
    """Write a temporary file, and rename it to `path` on success.

    `temp_directory` must be on the file system of `path`, and defaults to its parent.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory.", "Specify a file path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    # A random name, because process ids are not unique across machines that share the directory.
    temp_path = (temp_directory or path.parent) / f".{os.urandom(8).hex()}.partial"
    try:
        with open_synced(temp_path) as stream:
            yield stream
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


@contextmanager
def stage_files(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory. On success, rename each of its files into `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with create_hidden_directory(output_directory / "files") as staging_directory:
        yield staging_directory
        for path in sorted(staging_directory.iterdir()):
            path.replace(output_directory / path.name)


@contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Hold the file lock at `path`, waiting for it if necessary. It is released if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            logger.warning(f"Waiting for another process that has locked {path.parent}.")
            stack.enter_context(lock.acquire())
        yield


@contextmanager
def create_work_directory(directory: Path) -> Iterator[Path]:
    """Create `directory` empty, and delete it on exit. The caller must have a lock that protects it."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def create_hidden_directory(sibling_path: Path) -> Iterator[Path]:
    """Create a hidden temporary directory next to `sibling_path`, and so on the same file system.

    Each has a lock file. Those whose lock is free belong to killed processes, and are deleted first.
    """
    sibling_path = sibling_path.absolute()
    prefix = f".{sibling_path.name}.partial-"
    for lock_path in sibling_path.parent.glob(f"{glob.escape(prefix)}*.lock"):
        with suppress(OSError), FileLock(lock_path, timeout=0):  # It may be locked, or another user's.
            shutil.rmtree(lock_path.with_suffix(""), ignore_errors=True)
            lock_path.unlink(missing_ok=True)
    lock_path = sibling_path.with_name(f"{prefix}{os.urandom(4).hex()}.lock")
    sibling_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock_path), create_work_directory(lock_path.with_suffix("")) as directory:
            yield directory
    finally:
        lock_path.unlink(missing_ok=True)

"""Parallel PDF-to-TEI conversion in child processes, cached by PDF hash and converter version."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import tee
from pathlib import Path
from threading import Lock
from weakref import WeakValueDictionary

import msgspec

from curate.common.executor import MAX_PROCESSES, get_job_cluster
from curate.papers import embedded, worker
from curate.papers.errors import ConversionError
from harvest.common.atomic import write_atomically
from harvest.common.errors import InputError
from harvest.common.limits import MAX_FILE_BYTES
from harvest.common.processes import ProcessPool, WorkerCrashError, get_worker_count
lazy from curate.papers.grobid import MAX_CONCURRENT_REQUESTS, GrobidServer, connect_to_grobid

# PDFium's timeout per file. GROBID has the same timeout for its own parser.
PARSE_TIMEOUT_SECONDS = 120.0
MAX_WORKER_MEMORY_BYTES = 2 << 30
# PDFs in progress or completed but not yet yielded. This keeps the workers busy while one PDF is slow.
_MAX_BUFFERED_PDFS = 256
_PDFS_PER_TASK = 4

type _WorkerPool = ProcessPool[worker.ConversionTask, bytes | ConversionError]
# The pool of a Dask worker. Its child processes are reused across tasks, and exit with the Dask worker.
_dask_worker_pool: _WorkerPool = ProcessPool(worker.run_conversion)
_cache_entry_locks: WeakValueDictionary[Path, Lock] = WeakValueDictionary()
_lock_table_mutex = Lock()

# A type alias is evaluated lazily, so a field of this type does not import the GROBID client.
type _Server = GrobidServer | None


class Conversion(msgspec.Struct, frozen=True):
    """The result for one PDF. `tei` is a path in the cache, or None with a `reason` code and a `detail`."""

    pdf: Path
    tei: Path | None
    converter: str
    reason: str = ""
    detail: str = ""


def convert_pdfs(pdfs: Iterable[Path], cache: Path, grobid: str | None = None) -> Iterator[Conversion]:
    """Convert `pdfs` to TEI files in the directory `cache`, and yield the results in input order.

    `grobid` is the URL of a GROBID server. Without it, the embedded converter is used, on the job's cluster
    if there is one. GROBID requests are always sent from this machine: the server is the bottleneck, and a
    single process can enforce its concurrency limit.

    Raise `CheckFailed` if the server is unavailable. Failures are not cached, so the next run retries them.
    """
    if grobid is None:
        server, worker_count = None, get_worker_count(MAX_PROCESSES)
        name = f"embedded-{embedded.VERSION}-pypdfium2-{version('pypdfium2')}"
    else:
        server, worker_count = connect_to_grobid(grobid), MAX_CONCURRENT_REQUESTS
        name = f"grobid-{server.version}"
    converter = _CachingConverter(
        name, cache.absolute() / "tei" / name, server, PARSE_TIMEOUT_SECONDS, MAX_WORKER_MEMORY_BYTES
    )
    original_paths, task_paths = tee(map(Path, pdfs))
    absolute_paths = map(Path.absolute, task_paths)
    conversions: Iterator[Conversion]
    if not server and (cluster := get_job_cluster()):
        conversions = map(
            _check_shared_storage,
            cluster.map(
                converter.convert_pdf, absolute_paths, _PDFS_PER_TASK, _MAX_BUFFERED_PDFS // _PDFS_PER_TASK
            ),
        )
    else:
        pool = ProcessPool(worker.run_conversion)
        conversions = pool.map(
            partial(converter.convert_pdf, pool=pool), absolute_paths, worker_count, _MAX_BUFFERED_PDFS
        )
    for conversion, pdf in zip(conversions, original_paths, strict=True):
        yield msgspec.structs.replace(conversion, pdf=pdf)


def _check_shared_storage(conversion: Conversion) -> Conversion:
    """Return `conversion`, or raise `InputError` if its PDF is readable here but not on the Dask worker.

    A missing mount must not be reported as a failure of each PDF.
    """
    pdf = conversion.pdf
    if conversion.reason == "unreadable" and os.access(pdf, os.R_OK) and pdf.is_file():
        raise InputError(
            f"A Dask worker cannot read {pdf}: {conversion.detail}.",
            "Keep the PDFs on storage that every worker mounts at the same path.",
        )
    return conversion


@dataclass(frozen=True)
class _CachingConverter:
    name: str
    cache_directory: Path
    server: _Server
    timeout_seconds: float
    max_memory_bytes: int

    def convert_pdf(self, pdf: Path, pool: _WorkerPool = _dask_worker_pool) -> Conversion:
        """Return the result for `pdf`, which is converted in `pool` unless its TEI is cached."""
        try:
            digest = _hash_pdf(pdf)
            tei_path = self.cache_directory / digest[:2] / f"{digest}.xml"
            # Threads with identical PDFs share a lock, so that only the first one converts.
            with _lock_table_mutex:
                entry_lock = _cache_entry_locks.setdefault(tei_path, Lock())
            with entry_lock:
                if not tei_path.exists():
                    tei = self._convert_in_child(pdf, pool)
                    with write_atomically(tei_path) as stream:
                        stream.write(tei)
        except ConversionError as error:
            return Conversion(pdf, None, self.name, error.reason, error.detail)
        return Conversion(pdf, tei_path, self.name)

    def _convert_in_child(self, pdf: Path, pool: _WorkerPool, *, may_retry: bool = True) -> bytes:
        """Return the TEI of `pdf`, or raise `ConversionError`. A crash is retried once, a timeout is not."""
        try:
            result = pool.run(
                worker.ConversionTask(pdf, self.server, self.timeout_seconds, self.max_memory_bytes)
            )
        except WorkerCrashError as error:
            if worker.TIMEOUT_MESSAGE_PREFIX in error.message:
                raise ConversionError(
                    "timeout", f"it was still being read after {self.timeout_seconds:g} s"
                ) from error
            if may_retry:
                # The PDF may not be the cause: child processes, even idle ones, can be killed externally.
                pool.stop_idle_children()
                return self._convert_in_child(pdf, pool, may_retry=False)
            lines = error.message.splitlines()
            raise ConversionError("crashed", " ".join(dict.fromkeys([lines[0], lines[-1]]))) from error
        if isinstance(result, ConversionError):
            raise result
        return result


def _hash_pdf(pdf: Path) -> str:
    """Return the SHA-256 hex digest of `pdf`. Raise `ConversionError` if it is unreadable or too large."""
    try:
        if not pdf.is_file():
            raise ConversionError("unreadable", "there is no such file")
        if (byte_count := pdf.stat().st_size) > MAX_FILE_BYTES:
            raise ConversionError(
                "too_large", f"{byte_count >> 20:,} MB, where the limit is {MAX_FILE_BYTES >> 20} MB"
            )
        with pdf.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise ConversionError("unreadable", error.strerror or str(error)) from error

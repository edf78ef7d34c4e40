"""Ordered parallel maps on threads, child processes or a Dask cluster, and the job scope that selects one."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

from curate.common.buffers import reuse_buffers
from harvest.common.atomic import create_hidden_directory
from harvest.common.processes import ProcessPool, get_worker_count
lazy from curate.common.dask import Cluster, connect_to_cluster

# JSON parsing holds the GIL, so additional threads would only wait for it.
MAX_THREADS = 8
MAX_PROCESSES = 16
# The approximate time that a child process needs to start and to load a model.
PROCESS_STARTUP_SECONDS = 1.0
# A batch takes a few milliseconds, about as long as Dask needs to schedule a task.
_BATCHES_PER_TASK = 8
# Items in progress per worker. It bounds memory, and keeps workers busy while one item is slow.
_BUFFER_PER_WORKER = 3

_job_directory: ContextVar[Path | None] = ContextVar("job_directory", default=None)
_job_cluster: ContextVar[Cluster | None] = ContextVar("job_cluster", default=None)


@contextmanager
def start_job_in(directory: Path, scheduler: str | None) -> Iterator[Path]:
    """Spill into `directory`, and run parallel maps on the Dask cluster at `scheduler`, if given.

    The workers must mount `directory` at the same path. A nested job inherits the cluster.
    """
    with ExitStack() as stack:
        if scheduler is not None:
            cluster = stack.enter_context(connect_to_cluster(scheduler, directory.absolute()))
            stack.enter_context(_job_cluster.set(cluster))
        stack.enter_context(_job_directory.set(directory.absolute()))
        yield directory


@contextmanager
def start_job(scheduler: str | None = None, shared_directory: Path | None = None) -> Iterator[Path]:
    """Like `start_job_in`, with a temporary directory, which is yielded.

    It is created in `shared_directory` if there is a `scheduler`, else in the enclosing job's
    directory, else in TMPDIR.
    """
    parent = (shared_directory if scheduler else None) or get_job_directory()
    with create_hidden_directory((parent or Path(tempfile.gettempdir())) / "curate") as directory:
        if not parent:
            directory.chmod(0o700)
        with start_job_in(directory, scheduler):
            yield directory


def get_job_cluster() -> Cluster | None:
    return _job_cluster.get()


def get_job_directory() -> Path | None:
    return _job_directory.get()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, items_per_task: int = _BATCHES_PER_TASK
) -> Iterator[Result]:
    """Map a function that releases the GIL, in order, on the job's cluster or else on threads.

    On a cluster, `function` is pickled once and each item separately, so large shared arguments belong in
    `function`. It may run twice for one item, and its side effects stay on the worker.
    """
    cluster = get_job_cluster()
    return cluster.map(function, items, items_per_task) if cluster else map_in_threads(function, items)


def parallel_map_python[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, items_per_task: int = 1
) -> Iterator[Result]:
    """Like `parallel_map`, for a function that holds the GIL: without a cluster, use child processes."""
    cluster = get_job_cluster()
    return cluster.map(function, items, items_per_task) if cluster else map_in_processes(function, items)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map in order on a thread pool, with a bounded number of items in progress."""
    thread_count = get_worker_count(MAX_THREADS)
    with reuse_buffers() as initializer:
        executor = ThreadPoolExecutor(thread_count, initializer=initializer)
        try:
            yield from executor.map(function, items, buffersize=_BUFFER_PER_WORKER * thread_count)
        finally:
            executor.shutdown(cancel_futures=True)


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map in order: in this process until the work outweighs `PROCESS_STARTUP_SECONDS`, then in children."""
    remaining_items, process_count, cpu_seconds = iter(items), get_worker_count(MAX_PROCESSES), 0.0
    for index, item in enumerate(remaining_items):
        if process_count > 1 and cpu_seconds >= PROCESS_STARTUP_SECONDS:
            pool = ProcessPool(function)
            buffer_size = _BUFFER_PER_WORKER * process_count
            yield from pool.map(pool.run, chain([item], remaining_items), process_count, buffer_size)
            return
        start_time = time.thread_time()
        result = function(item)
        # The first item is not counted, because it includes imports and model loading.
        cpu_seconds += time.thread_time() - start_time if index else 0
        yield result

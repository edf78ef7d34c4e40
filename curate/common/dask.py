"""An ordered parallel map on a Dask cluster whose workers share a directory with this process.

The mapped function is pickled to a file in that directory instead of being stored on a worker, so Dask can
retry any task when a worker dies.
"""

import gc
import os
import pickle
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from socket import gethostname
from threading import Lock
from typing import Any

from harvest.common.errors import CheckFailed, Failure, InputError
from harvest.common.logs import get_logger

logger = get_logger(__name__)

try:
    import distributed
except ImportError as import_error:
    raise InputError(
        "--scheduler requires Dask, which is not installed.",
        "Install harvest-curate with its extra `dask`, on this machine and on the cluster.",
    ) from import_error

# This warning's advice applies to Dask collections, and a user cannot act on it.
warnings.filterwarnings("ignore", "Sending large graph", module="distributed")

CONNECT_TIMEOUT_SECONDS = 10
# Long enough for a batch system to replace the workers.
NO_WORKER_TIMEOUT_SECONDS = 600
_POLL_INTERVAL_SECONDS = 5
# The versions of these packages affect results or cache keys, so they must be equal on all machines.
_VERSIONED_PACKAGES = ("harvest-curate", "py3langid", "pypdfium2", "pystemmer", "rapidfuzz", "sentencex")
_SHARED_STORAGE_HINT = "Keep the input and the output on storage that every worker mounts at the same path."


def _create_client(scheduler: str) -> Any:
    cause = "the address is empty"
    if scheduler.strip():
        try:
            return distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error)
    # Dask deadlocks if a failed client is garbage-collected while the next client starts.
    gc.collect()
    hint = "Run `dask scheduler`, and specify the address that it prints, such as tcp://host:8786."
    raise InputError(f"Cannot connect to a Dask scheduler at {scheduler!r}: {cause}.", hint)


@contextmanager
def connect_to_cluster(scheduler: str, shared_directory: Path) -> Iterator[Cluster]:
    """Connect to the address `scheduler`. Every worker must mount `shared_directory` at the same path."""
    client = _create_client(scheduler)
    try:
        yield Cluster(client, shared_directory)
    finally:
        with suppress(OSError):
            client.close(timeout=CONNECT_TIMEOUT_SECONDS)


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, client: Any, shared_directory: Path) -> None:
        self._client, self._shared_directory = client, shared_directory

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        items_per_task: int,
        tasks_per_thread: int = 3,
    ) -> Iterator[Result]:
        """Yield `function(item)` for each of `items`, in order.

        `tasks_per_thread` limits the pending tasks per worker thread. A higher value keeps the workers busy
        while one task is slow, but more results must be buffered.
        """
        batches = batched(items, items_per_task, strict=False)
        function_path = self._shared_directory / f"function-{os.urandom(8).hex()}.pickle"
        futures: deque[Any] = deque()
        try:
            for task_index, batch in enumerate(batches):
                if not task_index:
                    with function_path.open("wb") as file:
                        pickle.dump(function, file, pickle.HIGHEST_PROTOCOL)
                with self._translate_errors():
                    # The limit is refreshed periodically, because workers may join during the map.
                    if not task_index % 64:
                        max_pending_tasks = tasks_per_thread * max(sum(self._client.nthreads().values()), 1)
                    # Sent as bytes, because Dask would convert lists to tuples and make arrays read-only.
                    pickled_items = pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
                    futures.append(
                        self._client.submit(
                            run_task, _format_versions(), str(function_path), pickled_items, pure=False
                        )
                    )
                while len(futures) > max_pending_tasks:
                    yield from self._wait_for_results(futures.popleft())
            while futures:
                yield from self._wait_for_results(futures.popleft())
        finally:
            futures.clear()  # Dask releases a task when no future refers to it.
            function_path.unlink(missing_ok=True)

    def _wait_for_results(self, future: Any) -> list[Any]:
        """Return a task's results or raise its `Failure`. Time out only while there are no workers."""
        no_worker_start_time = None
        with self._translate_errors():
            while True:
                with suppress(TimeoutError):
                    outcome = pickle.loads(future.result(timeout=_POLL_INTERVAL_SECONDS))
                    break
                if self._client.nthreads():
                    no_worker_start_time = None
                elif no_worker_start_time is None:
                    no_worker_start_time = time.monotonic()
                    logger.warning("Waiting for a Dask worker.")
                elif time.monotonic() - no_worker_start_time > NO_WORKER_TIMEOUT_SECONDS:
                    hint = "Start workers with `dask worker ADDRESS`, and run the command again."
                    raise CheckFailed("The Dask scheduler has no workers.", hint)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert worker crashes and connection errors to `CheckFailed`."""
        try:
            yield
        except distributed.KilledWorker as error:
            hint = "Configure each worker with more memory or fewer threads, and run the command again."
            raise CheckFailed("Several Dask workers crashed on the same task.", hint) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise CheckFailed(
                "The connection to the Dask scheduler was lost.",
                "Restart the scheduler, and run the command again.",
            ) from error


@cache
def _format_versions() -> str:
    """Return the package versions and the Python version, whose Unicode tables affect tokenisation."""
    packages = ", ".join(f"{name} {version(name)}" for name in _VERSIONED_PACKAGES)
    return f"{packages} on Python {sys.version_info[0]}.{sys.version_info[1]}"


_load_lock = Lock()


@lru_cache(maxsize=2)
def _load_function(path: str) -> Callable[[Any], Any]:
    with Path(path).open("rb") as file:
        return pickle.load(file)  # type: ignore[no-any-return]


def run_task(client_versions: str, function_path: str, pickled_items: bytes) -> bytes:
    """Apply the function at `function_path` to each item, on a worker.

    Return the pickled list of results, or a pickled `Failure` if there is an error that the user must fix.
    """
    outcome: list[Any] | Failure
    try:
        if client_versions != _format_versions():
            message = (
                f"The worker on {gethostname()} has {_format_versions()}, "
                f"but this machine has {client_versions}."
            )
            raise InputError(message, "Install the same versions on all machines.")
        with _load_lock:
            function = _load_function(function_path)
        outcome = list(map(function, pickle.loads(pickled_items)))
    except Failure as failure:
        outcome = failure
    except OSError as error:
        message = (
            f"The worker on {gethostname()} cannot access {error.filename or 'a file'}: {error.strerror}."
        )
        outcome = InputError(message, _SHARED_STORAGE_HINT)
    return pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL)

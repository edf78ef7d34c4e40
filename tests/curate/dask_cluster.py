"""A real Dask cluster for tests: a scheduler and its workers, each a subprocess on the loopback interface."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import distributed

_LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Starts a scheduler without workers. The `ExitStack` `stack` kills all processes when it closes."""

    def __init__(self, stack, directory):
        self._stack, self._directory, self.workers = stack, directory, []
        scheduler_file = directory / "scheduler.json"
        self.scheduler = self._start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_bytes().endswith(b"}"))
        self.address = json.loads(scheduler_file.read_bytes())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def _start_process(self, role, *options):
        # The working directory differs from the client's, so that a relative path in a task fails.
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", role, *_LOOPBACK_OPTIONS, *map(str, options)],
            cwd=self._directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def scale(self, worker_count):
        """Start workers until `worker_count` are running. They have no Dask nanny, so none is restarted."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = self.address, "--nthreads", "1", "--no-nanny", "--local-directory", self._directory
        self.workers += [
            self._start_process("worker", *options) for _ in range(worker_count - len(self.workers))
        ]
        wait_until(lambda: len(self.client.nthreads()) == worker_count)

    def get_task_counts(self):
        """Return the number of executed tasks by worker address, for the running workers."""
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def kill_busy_worker(self):
        """Send SIGKILL to a worker while it executes a task. Call this on a thread, while the job runs."""
        initial_counts = self.get_task_counts()

        def kill_if_busy(dask_worker):
            import os

            state = dask_worker.state
            if state.executed_count > initial_counts[dask_worker.address] and state.executing:
                os.kill(os.getpid(), 9)

        def try_kill_worker():
            self.client.run(kill_if_busy, workers=[min(initial_counts)], on_error="ignore")
            time.sleep(0.002)
            return any(worker.poll() is not None for worker in self.workers)

        wait_until(try_kill_worker, interval_seconds=0)


def wait_until(condition, timeout_seconds=120, interval_seconds=0.05):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the cluster condition timed out after {timeout_seconds} seconds"
        time.sleep(interval_seconds)


@contextmanager
def start_cluster(worker_count):
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        cluster = Cluster(stack, Path(directory))
        cluster.scale(worker_count)
        yield cluster


def read_all_files(directory):
    """Return the bytes of each file under `directory` by relative path, for comparing two runs."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}

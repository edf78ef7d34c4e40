"""Child processes that run pickled function calls and exit with their parent, and a pool of them.

The parent writes (function, arguments) to the child's stdin, and reads (reply type, value) from its stdout.
`multiprocessing` is unsuitable: "spawn" re-executes a script that has no `__main__` guard, and "fork" is
unsafe after a notebook or Arrow has started threads.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import IO, Any, NoReturn

from harvest.common.errors import CheckFailed, Failure

# Sends an intermediate message from a child to its parent.
type MessageSender = Callable[[object], None]


class WorkerCrashError(CheckFailed):
    """A child process exited before it returned a result."""


def get_worker_count(max_workers: int) -> int:
    """Return the number of CPUs that this process may use, at most `max_workers`."""
    return min(os.process_cpu_count() or 1, max_workers)


class ChildProcess:
    """The parent's handle to a child process, which runs the submitted calls sequentially."""

    def __init__(self, process: subprocess.Popen[bytes], stderr_file: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._stderr_file = process, stderr_file
        self._call_pipe, self._reply_pipe = process.stdin, process.stdout

    def submit(self, function: Callable[..., object], *arguments: object) -> None:
        """Start `function(send, *arguments)` in the child, where `send` is a `MessageSender`."""
        try:
            _write_message(self._call_pipe, (function, arguments))
        except BrokenPipeError:
            self._raise_crash_error()

    def wait_for_result(self, on_message: Callable[[Any], None] = lambda _: None) -> Any:
        """Return the result of the submitted call, passing each message that it sends to `on_message`.

        A `Failure` in the child is re-raised. Any other exception terminates the child, and raises
        `WorkerCrashError`.
        """
        while True:
            try:
                reply_type, value = pickle.load(self._reply_pipe)
            except EOFError, pickle.UnpicklingError:
                self._raise_crash_error()
            if reply_type == "result":
                return value
            if reply_type == "failure":
                raise value
            on_message(value)

    def _raise_crash_error(self) -> NoReturn:
        exit_code = self._process.wait()
        self._stderr_file.seek(0)
        stderr_tail = self._stderr_file.read()[-4000:].decode(errors="replace")
        # This message is written to data files, as the detail of a failed PDF conversion.
        raise WorkerCrashError(
            f"A worker process ended unexpectedly, with code {exit_code}.\n{stderr_tail}".rstrip(),
            "Fetched documents remain stored. Run the same command again to resume.",
        )


@contextmanager
def start_child_process() -> Iterator[ChildProcess]:
    """Start a Python process with this process's import path, and kill it on exit."""
    search_path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), *sys.path])
    with tempfile.TemporaryFile() as stderr_file:
        process = subprocess.Popen(
            # The UTF-8 mode is inherited so that both processes use the same file system encoding.
            [
                sys.executable,
                "-P",
                f"-Xutf8={sys.flags.utf8_mode}",
                "-c",
                f"from {__name__} import _serve_calls; _serve_calls()",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr_file,
            env=os.environ | {"PYTHONPATH": search_path},
        )
        with suppress(BrokenPipeError), process:
            try:
                yield ChildProcess(process, stderr_file)
            finally:
                process.kill()


class ProcessPool[Item, Result]:
    """Run `function` in reusable child processes. A crash fails only the item that caused it.

    A child is started whenever a thread calls `run` and none is idle. `function` is pickled once per child.
    """

    def __init__(self, function: Callable[[Item], Result]) -> None:
        self._function, self._lock, self._is_closed = function, Lock(), False
        self._exit_stacks: dict[ChildProcess, ExitStack] = {}
        self._idle_children: list[ChildProcess] = []

    def run(self, item: Item) -> Result:
        """Return `function(item)`, computed in a child. Raise `WorkerCrashError` if the child dies."""
        with self._lock:
            if self._is_closed:
                raise CheckFailed("The process pool is closed.")
            is_new = not self._idle_children
            if is_new:
                exit_stack = ExitStack()
                child = exit_stack.enter_context(start_child_process())
                self._exit_stacks[child] = exit_stack
            else:
                child = self._idle_children.pop()
        try:
            if is_new:
                child.submit(_set_pool_function, self._function)
                child.wait_for_result()
            child.submit(_call_pool_function, item)
            result: Result = child.wait_for_result()
        except BaseException:
            with self._lock:
                self._exit_stacks.pop(child).close()
            raise
        self._idle_children.append(child)
        return result

    def stop_idle_children(self) -> None:
        with self._lock:
            while self._idle_children:
                self._exit_stacks.pop(self._idle_children.pop()).close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for exit_stack in self._exit_stacks.values():
                exit_stack.close()

    def map[Input, Output](
        self, task: Callable[[Input], Output], items: Iterable[Input], worker_count: int, buffer_size: int
    ) -> Iterator[Output]:
        """Map `task`, which calls `run`, over `items` in order, then close the pool.

        `task` runs on `worker_count` threads, at most `buffer_size` items before the consumer.
        """
        executor = ThreadPoolExecutor(worker_count)
        try:
            with closing(self):
                yield from executor.map(task, items, buffersize=buffer_size)
        finally:
            # The children are already killed, so that Ctrl-C does not wait for their items.
            executor.shutdown(cancel_futures=True)


# In a pool's child process: the function that the pool runs.
_pool_function: Callable[[Any], Any]


def _set_pool_function(_: MessageSender, function: Callable[[Any], Any]) -> None:
    global _pool_function
    _pool_function = function


def _call_pool_function(_: MessageSender, item: Any) -> Any:
    return _pool_function(item)


def _write_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve_calls() -> None:
    """Run the main loop of a child process."""
    # The parent handles Ctrl-C, and kills this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Replies use the original stdout. Anything that the called functions print goes to stderr.
    reply_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    calls: SimpleQueue[tuple[Callable[..., object], tuple[object, ...]]] = SimpleQueue()

    def read_calls() -> None:
        # The pipe closes whenever the parent exits, even on SIGKILL.
        try:
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    Thread(target=read_calls, daemon=True).start()
    while True:
        function, arguments = calls.get()
        try:
            result = function(lambda message: _write_message(reply_pipe, ("message", message)), *arguments)
        except Failure as error:
            _write_message(reply_pipe, ("failure", error))
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        else:
            _write_message(reply_pipe, ("result", result))

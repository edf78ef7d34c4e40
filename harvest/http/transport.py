"""Execution of one HTTP request with a total deadline and a size limit.

A socket timeout restarts with each received byte, so it never expires if a server sends its headers or body
slowly enough. The request therefore runs on a daemon thread, which the caller abandons at the deadline.
"""

import io
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

import requests

from harvest.core.responses import FetchFailure, make_size_failure

# Each time this many body bytes are received, the deadline is extended by one second.
MIN_BYTES_PER_SECOND = 10_000


def execute_request(
    send: Callable[[], requests.Response], timeout: float, max_bytes: int
) -> tuple[requests.Response, bytes] | FetchFailure:
    """Return the response and its decompressed body, or the failure.

    Args:
        send: Sends the request, and returns a streaming response.
        timeout: Seconds until the deadline, before any extension for received bytes.
        max_bytes: The limit on both the declared and the decompressed size of the body.
    """
    body, cancel_event = io.BytesIO(), Event()
    # The thread appends at most one item to each list.
    open_responses: list[requests.Response] = []
    results: list[requests.Response | FetchFailure] = []

    def receive_response() -> requests.Response | FetchFailure:
        with send() as response:
            open_responses.append(response)
            content_length = response.headers.get("Content-Length", "")
            is_too_large = content_length.isdecimal() and int(content_length) > max_bytes
            while not (is_too_large or cancel_event.is_set()) and (chunk := response.raw.read1(2**16, True)):
                body.write(chunk)
                is_too_large = body.tell() > max_bytes
            return make_size_failure(max_bytes) if is_too_large else response

    def run_thread() -> None:
        try:
            results.append(receive_response())
        except Exception as error:
            # Only the type name is recorded, because the message may contain a credential.
            results.append(FetchFailure("network_error", type(error).__name__, "transient"))

    thread, deadline = Thread(target=run_thread, daemon=True), time.monotonic() + timeout
    thread.start()
    while thread.is_alive():
        remaining_seconds = deadline + body.tell() / MIN_BYTES_PER_SECOND - time.monotonic()
        if remaining_seconds <= 0:
            cancel_event.set()
            # Interrupt the current read, which never returns if the server sends endless trailers or
            # compressed blocks without output.
            for response in open_responses:
                with suppress(ValueError, RuntimeError, OSError):
                    response.raw.shutdown()
            return FetchFailure("network_error", "too slow", "transient")
        thread.join(remaining_seconds)
    return results[0] if isinstance(results[0], FetchFailure) else (results[0], body.getvalue())

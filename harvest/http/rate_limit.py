"""`RateLimiter`, which enforces minimum intervals between requests and service-wide pauses."""

import time
from collections.abc import Callable

from harvest.common.errors import CheckFailed
from harvest.core.store import Store

# A longer wait would look like a hang, so the run stops with an error instead.
MAX_PAUSE_SECONDS = 15 * 60.0


class RateLimiter:
    """The non-blocking rate limiter of one service. Each bucket has its own interval; a pause blocks all.

    Args:
        service: The host name, for messages and as the key of the stored pause.
        store: Persists the end of a pause, so that restarting the command does not shorten it. Optional.
        warn: Called with a message for each pause of at least 10 seconds.
        max_pause_seconds: The longest interval or remaining pause that `try_acquire` accepts.
    """

    def __init__(
        self,
        service: str,
        store: Store | None,
        warn: Callable[[str], None],
        max_pause_seconds: float = MAX_PAUSE_SECONDS,
    ) -> None:
        self._service, self._store, self._warn, self._max_pause_seconds = (
            service,
            store,
            warn,
            max_pause_seconds,
        )
        # By bucket, on the monotonic clock.
        self._last_request_times: dict[str, float] = {}
        # In seconds since the epoch.
        self._paused_until: float = (store and store.get_metadata("pause", service, float)) or 0.0

    def pause(self, seconds: float) -> None:
        """Block all buckets for at least `seconds` from now."""
        self._paused_until = max(self._paused_until, time.time() + seconds)
        if self._store:
            self._store.put_metadata("pause", self._service, self._paused_until)
        if seconds >= 10:
            self._warn(f"{self._service} is rate limiting requests: pausing for {seconds:.0f} s.")

    def try_acquire(self, bucket: str, interval: float) -> float:
        """Acquire a request slot in `bucket` and return 0, or return the seconds to wait before retrying.

        Raise `CheckFailed` if `interval`, in seconds, or the remaining pause exceeds `max_pause_seconds`.
        """
        if interval > self._max_pause_seconds:
            raise CheckFailed(
                f"{self._service} requires {interval:.0f} seconds between requests, "
                f"which exceeds the limit of {self._max_pause_seconds:.0f} seconds.",
                "Specify a different route.",
            )
        remaining_pause = self._paused_until - time.time()
        if remaining_pause > self._max_pause_seconds:
            raise CheckFailed(
                f"{self._service} requires a pause of {remaining_pause / 60:.0f} minutes.",
                "Fetched documents remain stored. Run the same command again after the pause.",
            )
        delay = max(
            0.0,
            remaining_pause,
            self._last_request_times.get(bucket, -interval) + interval - time.monotonic(),
        )
        if not delay:
            self._last_request_times[bucket] = time.monotonic()
        return delay

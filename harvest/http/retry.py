"""The retry policy and the circuit breaker that the API session and the crawler share."""

import time
from collections import Counter

from harvest.common.errors import OutageError
from harvest.core.responses import FetchFailure, Response, parse_http_date
from harvest.http.rate_limit import RateLimiter

# The delay before each retry of a transient failure.
BACKOFF_SECONDS = (2.0, 8.0)
MAX_PAUSES_PER_URL = 6
# The pause after a 429 that specifies no delay.
DEFAULT_PAUSE_SECONDS = 60.0
# This many consecutive failed URLs are attributed to the host, not to the URLs.
MAX_CONSECUTIVE_FAILURES = 16


def parse_retry_after(header: str) -> float | None:
    """Return the delay in seconds of a Retry-After header (a number or a date), or None if invalid."""
    if header.isascii() and header.strip().isdigit():
        return float(header.strip()[:9])
    retry_time = parse_http_date(header)
    return None if retry_time is None else max(0.0, retry_time.timestamp() - time.time())


def classify_service_error(response: Response) -> Response:
    """Mark HTTP 408, 429 and 5xx as transient failures. A challenge page keeps its own failure."""
    if response.failure and response.failure.cause == "challenge":
        return response
    if response.status == 429:
        return response.with_failure("rate_limited", "HTTP 429", "transient")
    if response.status >= 500 or response.status == 408:
        return response.with_failure("server_error", f"HTTP {response.status}", "transient")
    return response


class RetryPolicy:
    """The retries of one request. On loopback, only the delays that the server requests are kept in full."""

    def __init__(self, rate_limiter: RateLimiter, is_loopback: bool) -> None:
        self._rate_limiter, self._is_loopback = rate_limiter, is_loopback
        self._backoff_seconds, self._remaining_pauses = list(BACKOFF_SECONDS), MAX_PAUSES_PER_URL

    def schedule_retry(self, response: Response, requested_delay: float | None) -> float | None:
        """Return the seconds to sleep before the next attempt, or None if `response` is the result.

        A transient failure with status 429 or a `requested_delay` in seconds pauses the whole service.
        """
        # A 501 (not implemented) would recur in this run.
        if not response.failure or response.failure.category != "transient" or response.status == 501:
            return None
        if requested_delay is not None or response.status == 429:
            default_delay = 0.0 if self._is_loopback else DEFAULT_PAUSE_SECONDS
            self._rate_limiter.pause(default_delay if requested_delay is None else requested_delay)
            self._remaining_pauses -= 1
            return 0.0 if self._remaining_pauses else None
        if not self._backoff_seconds:
            return None
        return self._backoff_seconds.pop(0) * (0.01 if self._is_loopback else 1.0)


class CircuitBreaker:
    """Counts each host's consecutive transient failures and consecutive access denials."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()

    def record_result(
        self, host: str, failure: FetchFailure | None, *, has_failed_before: bool = False
    ) -> None:
        """Record the result for one URL. Raise `OutageError` at the limit of consecutive transient failures.

        A transient failure is ignored if the URL `has_failed_before`, so that such URLs cannot block others.
        """
        if has_failed_before and failure and failure.category == "transient":
            return
        for category in ("transient", "refused"):
            is_repeated = failure is not None and failure.category == category
            self._counts[host, category] = self._counts[host, category] + 1 if is_repeated else 0
        if self._counts[host, "transient"] >= MAX_CONSECUTIVE_FAILURES:
            raise OutageError(
                f"{host} failed for {MAX_CONSECUTIVE_FAILURES} consecutive URLs, the last with {failure}."
            )

    def is_denying_access(self, host: str) -> bool:
        return self._counts[host, "refused"] >= MAX_CONSECUTIVE_FAILURES

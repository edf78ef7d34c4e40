"""`Response` and `FetchFailure`, the stored result of a request, and the classification of HTTP statuses."""

from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal, Self

import msgspec

from harvest.common.limits import MAX_PAGE_BYTES

TIMESTAMP_FORMAT = "%Y%m%d%H%M%S"

# "final": a retry would have the same result.
# "transient": the service or the network failed.
# "refused": the service currently denies access.
# "pending": no request has been sent yet.
# The next run retries every category except "final".
FailureCategory = Literal["final", "transient", "refused", "pending"]


class FetchFailure(msgspec.Struct, frozen=True):
    """The reason why a request produced no document. The field order matches the store's columns.

    Attributes:
        cause: A short snake_case code.
        detail: Free text. Releases contain it, so it must not include a clock time or a local address.
        category: Determines whether the request is retried.
    """

    cause: str
    detail: str = ""
    category: FailureCategory = "final"

    def __str__(self) -> str:
        return f"{self.cause} ({self.detail})" if self.detail else self.cause


def make_size_failure(max_bytes: int) -> FetchFailure:
    return FetchFailure("too_large", f"over {max_bytes / 2**20:g} MB")


NOT_FETCHED = FetchFailure("not_fetched", category="pending")
DELETED = FetchFailure("deleted")
TOO_LARGE = make_size_failure(MAX_PAGE_BYTES)


class Response(msgspec.Struct, frozen=True):
    """The result of a request: a page, a redirect or a failure. Only a page has a stored body.

    The field order matches the store's columns.

    Attributes:
        url: The requested URL.
        status: The HTTP status code, or 0 if there is none.
        content_type, location, etag, last_modified: The HTTP headers of these names, or empty.
        capture_time: The capture time that an archive or a WARC file reports, as YYYYMMDDhhmmss in UTC.
        fetch_time: The time of the request, in seconds since the epoch.
        digest: The hexadecimal SHA-256 of the body, after content decoding. The store sets it.
        next_url: The next page of a paginated article, stored so that resuming need not parse the page.
        version: The listing's version token at the time of the request.
        round: The store's latest round number at the time of the request. The store sets it.
        failure: The reason why there is no page. None for a page or a redirect.
    """

    url: str
    status: int = 0
    content_type: str = ""
    location: str = ""
    etag: str = ""
    last_modified: str = ""
    capture_time: str = ""
    fetch_time: float = 0.0
    digest: str = ""
    next_url: str = ""
    version: str = ""
    round: int = 0
    failure: FetchFailure | None = None

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and bool(self.location) and not self.failure

    def with_failure(self, cause: str, detail: str = "", category: FailureCategory = "final") -> Self:
        return msgspec.structs.replace(self, failure=FetchFailure(cause, detail, category))


def validate_status(response: Response) -> Response:
    """Return `response` with a failure unless its status is 200. Only 410 counts as a deletion notice."""
    status = response.status
    if status == 200:
        return response
    if status in (401, 403):
        return response.with_failure("forbidden", f"HTTP {status}", "refused")
    return response.with_failure(
        {404: "not_found", 410: DELETED.cause}.get(status, "http_error"), f"HTTP {status}"
    )


def parse_http_date(header: str) -> datetime | None:
    """Return an HTTP date in UTC, or None if `header` is invalid."""
    try:
        parsed = parsedate_to_datetime(header)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    except ValueError, OverflowError:
        return None


# Checks a new response and its body before they are stored.
# It returns the response unchanged to accept it, or with a failure to reject it.
type Validator = Callable[[Response, bytes], Response]

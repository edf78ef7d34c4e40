"""URL builders and response validators for the Wayback Machine's replay and CDX APIs."""

from urllib.parse import urlencode

from harvest.core.responses import Response
from harvest.news import listings

HOST = "web.archive.org"
CDX_URL = f"https://{HOST}/cdx/search/cdx"

_HTML_PAGE_FILTERS = [("filter", "statuscode:200"), ("filter", "mimetype:text/html")]
_ROWS_PER_PAGE = 10_000


def build_replay_url(url: str, timestamp: str) -> str:
    """Return the URL of the capture of `url` nearest to `timestamp`.

    The `id_` flag requests the page as captured, without the archive's toolbar and rewritten links.
    """
    return f"https://{HOST}/web/{timestamp}id_/{url}"


def build_prefix_query(prefix: str) -> str:
    """Return the CDX query for the first successful HTML capture of each URL that starts with `prefix`."""
    parameters = [("url", prefix), ("matchType", "prefix"), ("collapse", "urlkey")]
    pagination = [("limit", _ROWS_PER_PAGE), ("showResumeKey", "true")]
    return f"{CDX_URL}?{urlencode([*parameters, *_HTML_PAGE_FILTERS, *pagination])}"


def build_resume_query(query_url: str, resume_key: str) -> str:
    return f"{query_url.partition('&resumeKey=')[0]}&{urlencode({'resumeKey': resume_key})}"


def build_captures_query(url: str) -> str:
    """Return the CDX query for the earliest successful HTML captures of `url`, at most one per month.

    If one capture is a block page, the captures close to it in time usually are too.
    """
    parameters = [("url", url), ("matchType", "exact"), ("collapse", "timestamp:6")]
    return f"{CDX_URL}?{urlencode([*parameters, *_HTML_PAGE_FILTERS, ('limit', 12)])}"


def validate_cdx_response(response: Response, body: bytes) -> Response:
    """Return `response` with a failure, unless it is a redirect or `body` is a valid CDX result."""
    if response.is_redirect:
        return response
    if response.status == 403:
        is_excluded = b"AccessControlException" in body
        return response.with_failure("excluded" if is_excluded else "forbidden", "HTTP 403", "refused")
    if response.status != 200:
        return response.with_failure("http_error", f"HTTP {response.status}", "transient")
    try:
        listings.parse_cdx(body)
    except listings.InvalidListingError:
        return response.with_failure("not_a_listing", category="transient")
    return response


def validate_non_capture(response: Response) -> Response:
    """Classify a replay response without Memento-Datetime: the archive's own page, not a capture."""
    if response.is_redirect:
        return response
    if response.status == 404:
        return response.with_failure("not_archived")
    if response.status in (200, 403, 451):
        # An exclusion is indistinguishable from a maintenance page, so the failure is not final.
        return response.with_failure("not_a_capture", f"HTTP {response.status}, perhaps excluded", "refused")
    return response.with_failure("http_error", f"HTTP {response.status}")

"""The routes, which fetch all pages of an article from saved pages, the Wayback Machine or the live site.

`fetch_article` tries a source's routes in order. The `validate_*` functions classify responses before they
are stored.
"""

import re
from collections.abc import Awaitable, Callable, Iterator
from datetime import date
from functools import partial
from typing import NamedTuple

import msgspec

from harvest.common.records import Target
from harvest.core.responses import DELETED, FetchFailure, Response, validate_status
from harvest.core.store import Store
from harvest.http.urls import get_authority, get_standard_host
from harvest.news import listings, wayback
from harvest.news.extract.article import find_next_page_url
from harvest.news.extract.blocking import detect_block_page
from harvest.news.extract.page import Page
from harvest.news.fetcher import Fetcher, follow_redirects, run_offline
from harvest.news.settings import NewsSettings, Route
from harvest.news.urls import (
    canonical_url,
    get_page_key,
    get_page_number,
    may_be_article,
    parse_article_path,
    source_of,
)

MAX_ARTICLE_PAGES = 50
MAX_FALLBACK_CAPTURES = 3

_REPLAY_URL = re.compile(rf"https?://{re.escape(wayback.HOST)}/web/\d{{1,14}}id_/(.+)")


class StoredPage(NamedTuple):
    """A page of an article. `url` is its original URL, even if `response` is from a replay or a redirect."""

    url: str
    response: Response


type StoredPages = list[StoredPage]


class ArticleResult(NamedTuple):
    """The result of trying an article's routes.

    Attributes:
        pages: The pages of the article; empty if no route has them.
        route_failures: The failure of each route that failed. If `route` is among them, its latest fetch
            failed and `pages` is its last good version.
        route: The route that `pages` came from.
    """

    pages: StoredPages
    route_failures: dict[Route, FetchFailure]
    route: Route | None = None

    @property
    def current_failures(self) -> list[FetchFailure]:
        """The failures that prevent having the current version of the article."""
        return (
            list(self.route_failures.values()) if not self.pages or self.route in self.route_failures else []
        )

    @property
    def cause(self) -> str:
        """The reason code to report: "not_fetched" or "deleted", else the first other than "not_saved"."""
        causes = [failure.cause for failure in self.route_failures.values() if failure.cause != "not_saved"]
        priority_causes = [cause for cause in causes if cause in ("not_fetched", DELETED.cause)]
        return (*priority_causes, *causes, "not_saved")[0]


async def fetch_article(fetcher: Fetcher, source: NewsSettings, target: Target) -> ArticleResult:
    """Try the routes of `source` in order, and return the pages of `target` from the first that has them.

    A route that fails falls back to its last good version in the store, unless the article was deleted.
    """
    route_failures: dict[Route, FetchFailure] = {}
    for route in source.routes:
        # Captures are immutable, so a refresh sends no request for an article that has one.
        last_good_version = (
            _find_last_good_version(fetcher.store, source, target, route)
            if fetcher.is_refreshing and route == "wayback"
            else None
        )
        result = last_good_version or await _ROUTES[route](fetcher, source, target)
        if (
            not isinstance(result, FetchFailure)
            and route == "live"
            and _get_final_url(result) != canonical_url(target.url)
        ):
            result = _find_last_good_version(fetcher.store, source, target, route) or result
        if not isinstance(result, FetchFailure):
            return ArticleResult(result, route_failures, route)
        route_failures[route] = result
        last_good_version = (
            _find_last_good_version(fetcher.store, source, target, route)
            if fetcher.store.latest_round
            else None
        )
        if isinstance(last_good_version, list):
            return ArticleResult(last_good_version, route_failures, route)
        if last_good_version and result.category != "pending":
            route_failures[route] = last_good_version
        # Stop at a deletion, and at a pending route: the result must not depend on other jobs' responses.
        if result.category == "pending" or route_failures[route].cause == DELETED.cause:
            break
    return ArticleResult([], route_failures)


def load_article(store: Store, source: NewsSettings, target: Target) -> ArticleResult:
    """Return the result of `fetch_article` from the store alone."""
    return run_offline(fetch_article(Fetcher(store), source, target))


def iter_versions(
    store: Store, source: NewsSettings, target: Target, route: Route
) -> Iterator[StoredPages | FetchFailure]:
    """Yield the complete versions of `target` that `route` fetched in each round, newest first.

    A deletion notice is yielded as a `FetchFailure`, and ends the iteration.
    """
    fetcher = Fetcher(store)
    while True:
        result = run_offline(_ROUTES[route](fetcher, source, target))
        is_deleted = isinstance(result, FetchFailure) and result.cause == DELETED.cause
        if is_deleted or not isinstance(result, FetchFailure):
            yield result
        if is_deleted or not fetcher.newest_round:
            return
        fetcher = Fetcher(store, before_round=fetcher.newest_round)


def _find_last_good_version(
    store: Store, source: NewsSettings, target: Target, route: Route
) -> StoredPages | FetchFailure | None:
    """Return the newest complete version of `target` or its deletion notice, or None.

    A live URL may later redirect to a different article, so versions whose final URL differs from that of the
    oldest version are ignored.
    """
    all_versions = list(iter_versions(store, source, target, route))
    complete_versions = [version for version in all_versions if not isinstance(version, FetchFailure)]
    redirected_versions = [
        version
        for version in complete_versions
        if route == "live" and _get_final_url(version) != _get_final_url(complete_versions[-1])
    ]
    return next((version for version in all_versions if version not in redirected_versions), None)


def _get_final_url(pages: StoredPages) -> str:
    """Return the canonical URL of the first page after redirects."""
    return canonical_url(pages[0].response.url)


def is_on_site(source: NewsSettings, url: str) -> bool:
    """Return whether `url` is on the site of `source`. A non-standard port must be that of `source.host`."""
    host = get_authority(url)
    return host is not None and (
        host == source.host or (":" not in host and source.matches_url(f"https://{host}/"))
    )


def validate_page(url: str, response: Response, body: bytes) -> Response:
    """Mark block pages and HTTP errors as failures, so that they are never stored as pages.

    For a valid page, set `next_url` if the article continues. `url` is the page's original URL.
    """
    if response.is_redirect:
        return response
    page = Page(body, response.content_type)
    if block_type := detect_block_page(page):
        return response.with_failure(block_type)
    if response.status != 200:
        cause = {401: "forbidden", 403: "forbidden", 404: "not_found", 410: "not_found"}.get(response.status)
        return response.with_failure(cause or "http_error", f"HTTP {response.status}")
    next_url = find_next_page_url(url, page)
    return msgspec.structs.replace(response, next_url=next_url) if next_url else response


def validate_live_page(response: Response, body: bytes) -> Response:
    """Validate a page of the live site, where 401, 403 and challenges deny access and 410 is a deletion."""
    response = validate_page(response.url, response, body)
    if response.failure and response.failure.cause == "challenge":
        return response.with_failure("challenge", category="refused")
    if response.failure and response.failure.cause in ("forbidden", "not_found"):
        return validate_status(response)
    return response


def _validate_replay(response: Response, body: bytes) -> Response:
    if not response.capture_time:
        return wayback.validate_non_capture(response)
    return validate_page(_get_replayed_url(response.url), response, body)


def _get_replayed_url(url: str) -> str:
    """Return the original URL in the replay URL `url`, or "" if it is not one."""
    match = _REPLAY_URL.fullmatch(url)
    return match[1] if match else ""


async def _fetch_remaining_pages(
    url: str, first_response: Response, fetch_page: Callable[[str], Awaitable[Response]]
) -> StoredPages | FetchFailure:
    """Follow the next-page links from `first_response`. Return all pages, or a failure if any is missing."""
    if first_response.failure:
        return first_response.failure
    pages = [StoredPage(url, first_response)]
    while next_url := pages[-1].response.next_url:
        page_number = len(pages) + 1
        if page_number > MAX_ARTICLE_PAGES:
            return FetchFailure("incomplete", f"over {MAX_ARTICLE_PAGES} pages")
        response = await fetch_page(next_url)
        if response.failure:
            return FetchFailure(
                "incomplete", f"page {page_number}: {response.failure}", response.failure.category
            )
        if any(response.digest == page.response.digest for page in pages):
            return FetchFailure("incomplete", f"page {page_number} repeats an earlier page")
        pages.append(StoredPage(next_url, response))
    return pages


def _validate_redirect_target(requested_url: str, final_url: str, response: Response) -> Response:
    """Mark `response` as a failure if `final_url` is not the requested page of an article.

    Sites redirect a withdrawn article to a front page, and a restricted one to a login form.
    """
    if response.failure or final_url == requested_url:
        return response
    is_article = (
        (parse_article_path(final_url) or not parse_article_path(requested_url))
        if source_of(requested_url)
        else may_be_article(final_url)
    )
    if get_page_number(final_url) == get_page_number(requested_url) and is_article:
        return response
    return response.with_failure("redirected_away", f"to {final_url[:200]}")


async def _fetch_from_saved(
    fetcher: Fetcher, source: NewsSettings, target: Target
) -> StoredPages | FetchFailure:
    async def fetch_page(url: str) -> Response:
        copies = fetcher.store.get_imported_copies(get_page_key(url)) if is_on_site(source, url) else []
        return next((copy for copy in copies if not copy.failure), Response(url).with_failure("not_saved"))

    key_prefix = f"{canonical_url(target.url)} "
    page_numbers = sorted(int(key.rpartition(" ")[2]) for key in fetcher.store.list_imported_keys(key_prefix))
    if not page_numbers:
        return FetchFailure("not_saved")
    failures = []
    for copy in fetcher.store.get_imported_copies(get_page_key(target.url)):
        result = await _fetch_remaining_pages(target.url, copy, fetch_page)
        if not isinstance(result, FetchFailure):
            return result
        failures.append(result)
    return (
        failures[0]
        if failures
        else FetchFailure("incomplete", f"page {page_numbers[0]} is saved, but not page 1")
    )


async def _fetch_from_live(
    fetcher: Fetcher, source: NewsSettings, target: Target
) -> StoredPages | FetchFailure:
    async def fetch_page(url: str) -> Response:
        # URL lists contain http:// URLs, each of which would cost a redirect.
        url = re.sub(r"^http://([^/:]+)(:80)?/", rf"{source.scheme}://\1/", url)
        response = await follow_redirects(
            partial(fetcher.fetch, version=target.version),
            url,
            validate_live_page,
            partial(is_on_site, source),
        )
        return _validate_redirect_target(url, response.url, response)

    return await _fetch_remaining_pages(target.url, await fetch_page(target.url), fetch_page)


async def _fetch_from_wayback(
    fetcher: Fetcher, source: NewsSettings, target: Target
) -> StoredPages | FetchFailure:
    """Fetch the listed capture, or the one nearest to publication. If it is unusable, try other captures."""

    async def fetch_page(timestamp: str, url: str) -> Response:
        replay_url = wayback.build_replay_url(url, timestamp)
        response = await follow_redirects(
            fetcher.fetch,
            replay_url,
            _validate_replay,
            lambda redirect_url: is_on_site(source, _get_replayed_url(redirect_url)),
        )
        return _validate_redirect_target(url, _get_replayed_url(response.url), response)

    tried_timestamps: set[str] = set()

    async def fetch_capture(timestamp: str, url: str) -> StoredPages | FetchFailure:
        first_response = await fetch_page(timestamp, url)
        tried_timestamps.update((timestamp, first_response.capture_time))
        return await _fetch_remaining_pages(
            target.url, first_response, partial(fetch_page, first_response.capture_time)
        )

    result = await fetch_capture(
        target.timestamp or _get_publication_timestamp(target), target.captured_url or target.url
    )
    if not isinstance(result, FetchFailure) or result.category != "final" or result.cause == "not_archived":
        return result

    # The CDX rate limit is 1/20 of the replay rate limit, so query only after an unusable capture.
    query_url = wayback.build_captures_query(target.url)
    cdx_response = await follow_redirects(
        fetcher.fetch,
        query_url,
        wayback.validate_cdx_response,
        lambda redirect_url: get_standard_host(redirect_url) == wayback.HOST,
    )
    if cdx_response.failure:
        return FetchFailure(
            result.cause, f"no list of other captures: {cdx_response.failure}", cdx_response.failure.category
        )
    captures, _ = listings.parse_cdx(fetcher.store.read_body(cdx_response))
    fallback_timestamps = [
        capture.timestamp
        for capture in captures
        if capture.timestamp and capture.timestamp not in tried_timestamps
    ]
    for timestamp in fallback_timestamps[:MAX_FALLBACK_CAPTURES]:
        fallback_result = await fetch_capture(timestamp, target.url)
        if not isinstance(fallback_result, FetchFailure) or fallback_result.category != "final":
            return fallback_result
    return result


def _get_publication_timestamp(target: Target) -> str:
    """Return the Wayback timestamp of the end of the day in `target.url`, or of 1996-01-01 if it has none.

    The archive redirects to the nearest capture, and an early capture has the original markup and keywords.
    """
    path = parse_article_path(target.url)
    return f"{path.date if path else date(1996, 1, 1):%Y%m%d}235959"


_ROUTES = {"saved": _fetch_from_saved, "wayback": _fetch_from_wayback, "live": _fetch_from_live}

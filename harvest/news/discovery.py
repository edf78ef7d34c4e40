"""Article discovery: a depth-first traversal of a source's listings.

A listing is a page that links to articles or to further listings: a CDX query result, a sitemap or a feed.
The frontier contains the listings that are still to be read. The discovered targets are stored as metadata.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

import msgspec

from harvest.common.errors import CheckFailed, OutageError
from harvest.common.records import Target
from harvest.core.responses import TOO_LARGE, Response
from harvest.core.source import UNLISTED_VERSION, Round
from harvest.core.store import Store
from harvest.http.urls import get_standard_host
from harvest.news import listings, wayback
from harvest.news.errors import make_access_denied_error
from harvest.news.fetcher import Fetcher, follow_redirects
from harvest.news.listings import ArticleLink, Listing
from harvest.news.routes import is_on_site, validate_live_page
from harvest.news.settings import DiscoveryMethod, NewsSettings
from harvest.news.urls import canonical_url, get_article_url, get_page_number, may_be_article, sample_targets

# A run with a limit stops only between two batches, so response timing cannot change its sample.
LISTING_BATCH_SIZE = 24
# A longer chain of listings is assumed to be a cycle that generates new URLs.
MAX_LISTING_DEPTH = 1_000

_UNAVAILABLE_LISTING_CAUSES = ("not_found", "deleted", "robots_disallowed")
_PARSERS = {
    "sitemap": listings.parse_sitemap,
    "html_sitemap": listings.parse_html_sitemap,
    "rss": listings.parse_feed,
}


class _FrontierEntry(NamedTuple):
    method: DiscoveryMethod
    url: str
    depth: int = 0


def uses_discovery(source: NewsSettings) -> bool:
    return bool(source.online_routes and source.discover and not source.urls)


def load_discovered_targets(store: Store, source: NewsSettings, limit: int | None) -> list[Target] | None:
    """Return the targets that `discover` stored for `source` and `limit`, or None if it has not finished."""
    targets: list[Target] | None = store.get_metadata(
        "discovery", _build_metadata_key(source, limit), list[Target]
    )
    return targets


def needs_discovery(run: Round, source: NewsSettings) -> bool:
    """Return whether the listings of `source` still have to be read in the round `run`."""
    discovery_round: int | None = run.store.get_metadata(
        "discovery round", _build_metadata_key(source, run.limit), int
    )
    return uses_discovery(source) and (discovery_round is None or discovery_round < run.number)


async def discover(
    fetcher: Fetcher, run: Round, source: NewsSettings, report_progress: Callable[[int, int], None]
) -> None:
    """Read listings until the frontier is empty or `run.limit` articles are known, and store the targets.

    `report_progress` is called with the number of listings read and the number of listings known.
    """
    limit = run.limit
    start, end = source.start or source.earliest_date, source.end or date.today()
    if (seed_urls := await source.discover_seed_urls(fetcher)) is None:
        frontier = _interleave(
            [_build_seed_entries(source, method, start, end, limit) for method in source.discover]
        )
    else:
        frontier = _interleave(
            [[_FrontierEntry(method, url) for url in urls] for method, urls in seed_urls.items()]
        )
    seen_urls = {entry.url for entry in frontier}
    targets_by_url: dict[str, Target] = {}
    version_by_url: dict[str, str] = {}
    read_count = 0

    async def visit_listing(entry: _FrontierEntry) -> list[_FrontierEntry]:
        """Record the articles of the listing `entry`, and return the entries of its child listings."""
        nonlocal read_count
        listing = await _read_listing(fetcher, source, entry)
        for article in listing.articles:
            _add_article(targets_by_url, source, article)
        for url, version in listing.version_by_url.items():
            key = canonical_url(url)
            version_by_url[key] = max(version, version_by_url.get(key, ""))
        read_count += 1
        report_progress(read_count, len(seen_urls))
        if entry.method == "cdx":
            child_urls = listing.listing_urls
        else:
            may_cover_dates = partial(listings.may_cover_range, start=source.start, end=source.end)
            child_urls = [
                url
                for url in listing.listing_urls
                if check_listing_host(fetcher, source, url) and may_cover_dates(url)
            ]
        if child_urls and entry.depth >= MAX_LISTING_DEPTH:
            raise CheckFailed(
                f"The links of the listing {entry.url} exceed the maximum depth of {MAX_LISTING_DEPTH}.",
                "Specify another `discover` method.",
            )
        return [_FrontierEntry(entry.method, url, entry.depth + 1) for url in _order_evenly(child_urls)]

    while frontier and (limit is None or len(targets_by_url) < limit):
        child_entries = _interleave(
            await fetcher.gather([visit_listing(entry) for entry in frontier[:LISTING_BATCH_SIZE]])
        )
        new_entries = {entry.url: entry for entry in child_entries if entry.url not in seen_urls}
        seen_urls.update(new_entries)
        # Depth first, so that a run with a limit reaches articles after a few batches.
        frontier = [*new_entries.values(), *frontier[LISTING_BATCH_SIZE:]]
    # A previously selected article stays selected, with the same capture, even if it is no longer listed.
    selected_targets = _load_previous_targets(run.store, source, limit) if run.number else {}
    remaining_count = None if limit is None else limit - len(selected_targets)
    for target in sample_targets(
        (targets_by_url[key] for key in sorted(targets_by_url) if key not in selected_targets),
        remaining_count,
    ):
        selected_targets[canonical_url(target.url)] = target
    if limit is None:
        version_by_url |= dict.fromkeys(selected_targets.keys() - targets_by_url.keys(), UNLISTED_VERSION)
    versioned_targets = [
        msgspec.structs.replace(selected_targets[key], version=version_by_url.get(key, ""))
        for key in sorted(selected_targets)
    ]
    with run.store.begin_transaction():
        run.store.put_metadata("discovery", _build_metadata_key(source, limit), versioned_targets)
        run.store.put_metadata("discovery round", _build_metadata_key(source, limit), run.store.latest_round)


def check_listing_host(fetcher: Fetcher, source: NewsSettings, listing_url: str) -> bool:
    """Return whether `listing_url` is on the site of `source`, and log a warning if it is not."""
    if not (is_allowed := is_on_site(source, listing_url)):
        fetcher.warn(f"The listing {listing_url[:200]} is skipped: it is not on {source.host}.")
    return is_allowed


def _load_previous_targets(store: Store, source: NewsSettings, limit: int | None) -> dict[str, Target]:
    """Return the previously discovered targets that are still in scope, by canonical URL.

    They come from every stored discovery with the same `discovery_key` and `limit`, whatever its dates and
    sections. The discovery with the current settings has priority.
    """
    previous_targets: dict[str, Target] = {}
    for key in sorted(
        store.list_metadata_names("discovery"), key=lambda key: key != _build_metadata_key(source, limit)
    ):
        discovery_key, *_, stored_limit = msgspec.json.decode(key)
        if (discovery_key, stored_limit) == (source.discovery_key, limit):
            for target in store.get_metadata("discovery", key, list[Target]):
                if (
                    len(previous_targets) != limit
                    and is_on_site(source, target.url)
                    and source.is_in_scope(target.url)
                ):
                    previous_targets.setdefault(canonical_url(target.url), target)
    return previous_targets


def _build_metadata_key(source: NewsSettings, limit: int | None) -> str:
    settings = (
        source.discovery_key,
        source.start,
        source.end,
        sorted(source.sections),
        source.discover,
        limit,
    )
    return msgspec.json.encode(settings).decode()


def _build_seed_entries(
    source: NewsSettings, method: DiscoveryMethod, start: date, end: date, limit: int | None
) -> list[_FrontierEntry]:
    if method == "cdx":
        urls = list(_iter_cdx_queries(source, start, end, has_limit=limit is not None))
    else:
        years = _order_evenly(range(start.year, end.year + 1))
        urls = list(
            dict.fromkeys(url.format(year=year) for url in source.seed_urls[method] for year in years)
        )
    return [_FrontierEntry(method, url) for url in urls]


def _iter_cdx_queries(source: NewsSettings, start: date, end: date, has_limit: bool) -> Iterator[str]:
    """Yield CDX prefix queries for the articles from `start` to `end`, whose URLs contain their date.

    There is one query per month and path prefix, so eleven years need 132 queries plus their continuation
    pages. A short range is queried by day. With `has_limit`, queries for single days across the range come
    first: they are fast and usually sufficient.
    """
    days = [start + timedelta(offset) for offset in range((end - start).days + 1)]
    if len(days) <= LISTING_BATCH_SIZE:
        periods = [f"{day:%Y/%m/%d}/" for day in days]
    else:
        periods = [f"{day:%Y/%m/%d}/" for day in _order_evenly(days)[: 2 * LISTING_BATCH_SIZE] if has_limit]
        periods += _order_evenly(list(dict.fromkeys(f"{day:%Y/%m}/" for day in days)))
    for period in periods:
        for prefix in source.get_path_prefixes(int(period.partition("/")[0])):
            yield wayback.build_prefix_query(f"{source.host}{prefix}{period}")


async def _read_listing(fetcher: Fetcher, source: NewsSettings, entry: _FrontierEntry) -> Listing:
    """Fetch and parse the listing `entry`. Raise on failure, unless unavailable listings are skipped."""
    if entry.method == "cdx":
        response = await follow_redirects(
            fetcher.fetch,
            entry.url,
            wayback.validate_cdx_response,
            lambda url: get_standard_host(url) == wayback.HOST,
        )
    else:
        validate = partial(
            validate_listing, entry.method, allow_unavailable=source.should_skip_unavailable_listings
        )
        response = await follow_redirects(fetcher.fetch, entry.url, validate, partial(is_on_site, source))
        if (
            source.should_skip_unavailable_listings
            and response.failure
            and response.failure.cause in _UNAVAILABLE_LISTING_CAUSES
        ):
            fetcher.warn(f"The listing {entry.url} is skipped: {response.failure}.")
            return Listing([], [])
    if response.failure and response.failure.category == "refused":
        raise make_access_denied_error(get_standard_host(entry.url) or source.host, response.failure)
    if response.failure:
        raise record_listing_failure(fetcher, entry.url, response)
    body = fetcher.store.read_body(response)
    if entry.method != "cdx":
        return _PARSERS[entry.method](body, response.url)
    captures, resume_key = listings.parse_cdx(body)
    return Listing(captures, [wayback.build_resume_query(entry.url, resume_key)] if resume_key else [])


def record_listing_failure(fetcher: Fetcher, listing_url: str, response: Response) -> OutageError:
    """Store the failure of `response` as transient, and return the error to raise.

    No corpus can be built without the listing, so the next run must request it again whatever the cause.
    """
    assert response.failure
    failure = msgspec.structs.replace(response.failure, category="transient")
    fetcher.store.add_responses(
        [(Response(url, failure=failure), b"") for url in {listing_url, response.url}]
    )
    return OutageError(
        f"The listing {listing_url} cannot be read: {failure}. Articles would be missing without it.",
        "Run the same command later to resume, specify other dates or another `discover` method, "
        "or list the articles with --urls.",
    )


def validate_listing(
    method: DiscoveryMethod, response: Response, body: bytes, *, allow_unavailable: bool
) -> Response:
    """Return `response` with a failure, unless it is a redirect or `body` is a valid listing for `method`.

    With `allow_unavailable`, a missing or deleted listing is a final failure instead of a transient one.
    """
    if response.is_redirect:
        return response
    if response.status == 200:
        try:
            _PARSERS[method](body, response.url)
        except listings.ListingSizeError:
            return msgspec.structs.replace(response, failure=TOO_LARGE)
        except listings.InvalidListingError:
            pass
        else:
            return response
    failure = validate_live_page(response, body).failure
    if failure and (
        failure.category == "refused" or (allow_unavailable and failure.cause in _UNAVAILABLE_LISTING_CAUSES)
    ):
        return msgspec.structs.replace(response, failure=failure)
    # Transient, because no corpus can be built until this listing is read.
    return response.with_failure(
        *((failure.cause, failure.detail) if failure else ("not_a_listing", "")), "transient"
    )


def _add_article(targets_by_url: dict[str, Target], source: NewsSettings, article: ArticleLink) -> None:
    """Add `article` to `targets_by_url` if it is in scope. Among duplicates, keep the preferred target."""
    url = get_article_url(article.url)
    if not (
        is_on_site(source, article.url) and source.is_in_scope(url, article.date) and may_be_article(url)
    ):
        return
    # A capture of a later page proves that the article exists, but cannot be replayed as its first page.
    timestamp = article.timestamp if get_page_number(article.url) == 1 else None
    target = Target(url, timestamp, article.url if timestamp and "?" in article.url else None)
    key = canonical_url(url)
    targets_by_url[key] = min(targets_by_url.get(key, target), target, key=_get_preference_key)


def _get_preference_key(target: Target) -> tuple[object, ...]:
    """Return a sort key that prefers a capture, then a URL without a query, then the earliest timestamp."""
    return (
        not target.timestamp,
        bool(target.captured_url),
        target.timestamp or "",
        target.url,
        target.captured_url or "",
    )


def _order_evenly[T](items: Sequence[T]) -> list[T]:
    """Reorder `items` by the golden-ratio sequence, so that every prefix samples them evenly."""
    return [
        items[index]
        for index in sorted(range(len(items)), key=lambda index: (index * 0.6180339887498949) % 1)
    ]


def _interleave(groups: Sequence[Sequence[_FrontierEntry]]) -> list[_FrontierEntry]:
    """Merge `groups` in round-robin order."""
    return [entry for entry in chain.from_iterable(zip_longest(*groups)) if entry]

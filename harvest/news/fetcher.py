"""The fetcher interface of discovery and the routes, and its two offline implementations.

Discovery and the routes are coroutines that call `Fetcher.fetch`. A crawl runs them with a `CrawlFetcher`,
which downloads what the store lacks. Reading the store runs the same code with an offline fetcher. Resuming
therefore needs no separate state, and records do not depend on the order in which responses arrived.
"""

import sys
from collections.abc import Callable, Coroutine, Sequence
from typing import Any
from urllib.parse import urldefrag, urljoin

from harvest.common.logs import get_logger
from harvest.core.responses import NOT_FETCHED, Response, Validator
from harvest.core.source import Round
from harvest.core.store import Store
from harvest.http.urls import MAX_REDIRECTS

logger = get_logger(__name__)


class Fetcher:
    """A fetcher that reads only the store. It ignores responses from round `before_round` and later."""

    is_refreshing = False

    def __init__(self, store: Store, before_round: int = sys.maxsize) -> None:
        self.store, self._before_round = store, before_round
        # The highest round among the responses returned so far.
        self.newest_round = 0

    async def fetch(self, url: str, validate: Validator, version: str = "") -> Response:
        """Return the latest response for `url`, or one with the failure `NOT_FETCHED`.

        Subclasses use `validate` to classify a downloaded response, and the listing's version token `version`
        to decide whether a stored response is stale.
        """
        response = self.store.get_latest(url, self._before_round) or Response(url, failure=NOT_FETCHED)
        self.newest_round = max(self.newest_round, response.round)
        return response

    def warn(self, message: str) -> None:
        logger.warning(message)

    async def gather[T](self, coroutines: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
        """Return the results of `coroutines` in order. Offline, they run sequentially."""
        return [await coroutine for coroutine in coroutines]


class RoundFetcher(Fetcher):
    """An offline fetcher that treats a response as not fetched if it is stale in the round `run`."""

    def __init__(self, run: Round) -> None:
        super().__init__(run.store)
        self.run, self.is_refreshing = run, bool(run.number)

    async def fetch(self, url: str, validate: Validator, version: str = "") -> Response:
        stored_response = self.store.get_latest(url)
        return (
            stored_response
            if stored_response and not self.run.is_stale(stored_response, version)
            else Response(url, failure=NOT_FETCHED)
        )


def run_offline[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends. `asyncio.run` would fail in a notebook's running event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("an offline coroutine suspended to wait for I/O")


async def follow_redirects(
    fetch: Callable[[str, Validator], Coroutine[Any, Any, Response]],
    url: str,
    validate: Validator,
    is_allowed: Callable[[str], bool],
) -> Response:
    """Fetch `url` and follow its redirects. Return a page or a failure, never a redirect.

    A URL that `is_allowed` rejects is not requested, and results in the failure "off_site".
    """
    visited_urls: list[str] = []
    while True:
        if not is_allowed(url):
            return Response(url).with_failure(
                "off_site", f"{'redirect' if visited_urls else 'link'} to {url[:200]}"
            )
        if url in visited_urls or len(visited_urls) > MAX_REDIRECTS:
            return Response(url).with_failure("redirect_loop")
        visited_urls.append(url)
        response = await fetch(url, validate)
        if not response.is_redirect:
            return response
        try:
            url = urldefrag(urljoin(url, response.location)).url
        except ValueError:
            url = response.location

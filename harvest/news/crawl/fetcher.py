"""The online fetcher, which downloads what the store lacks and commits each response immediately."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from msgspec.structs import replace

from harvest.common.errors import OutageError
from harvest.core.responses import FetchFailure, Response, Validator
from harvest.core.source import Round
from harvest.http.rate_limit import RateLimiter
from harvest.http.retry import (
    CircuitBreaker,
    RetryPolicy,
    classify_service_error,
    parse_retry_after,
)
from harvest.http.urls import get_authority
from harvest.news import robots, wayback
from harvest.news.crawl.downloader import Downloader
from harvest.news.crawl.writer import BatchWriter
from harvest.news.errors import make_access_denied_error
from harvest.news.fetcher import RoundFetcher, follow_redirects
from harvest.news.routes import is_on_site
from harvest.news.settings import NewsSettings

# By rate-limit bucket. The Internet Archive asks clients to stay at 80% of its limits, which are 30 CDX
# queries and 600 replays per minute.
REQUEST_INTERVAL_SECONDS = {"cdx": 60 / 24, "replay": 60 / 480, "site": 1.0}
TIMEOUT_SECONDS = {"robots": 20.0, "cdx": 90.0, "replay": 60.0, "site": 60.0}


class CrawlFetcher(RoundFetcher):
    """A fetcher that obeys robots.txt and rate limits, and retries transient failures."""

    def __init__(
        self, run: Round, source: NewsSettings, downloader: Downloader, warn: Callable[[str], None]
    ) -> None:
        super().__init__(run)
        self._source, self._downloader, self._warn = source, downloader, warn
        self._writer = BatchWriter(run.store)
        self._rate_limiters = {
            service: RateLimiter(service, run.store, warn) for service in (wayback.HOST, source.host)
        }
        self._bucket_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_flight: dict[str, asyncio.Event] = {}
        # Per host: (fetch time, rules or the failure to load them).
        self._robots_cache: dict[str, tuple[float, robots.RobotsRules | FetchFailure]] = {}
        self._robots_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._circuit_breaker = CircuitBreaker()
        self._denied_hosts: dict[str, FetchFailure] = {}

    def warn(self, message: str) -> None:
        self._warn(message)

    async def gather[T](self, coroutines: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
        """Run `coroutines` concurrently. If one raises, cancel the others."""
        tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def fetch(self, url: str, validate: Validator, version: str = "") -> Response:
        """Return the stored response for `url` if it is fresh, and otherwise download and store it."""
        # Two articles can redirect to the same URL, which must be downloaded only once.
        while completion_event := self._in_flight.get(url):
            await completion_event.wait()
        stored_response = self.store.get_latest(url)
        if stored_response and self.run.is_fresh(stored_response, version):
            return stored_response
        self._in_flight[url] = asyncio.Event()
        try:
            return await self._download_and_store(
                url, validate, version, self.run.get_conditional_headers(url) if stored_response else {}
            )
        finally:
            self._in_flight.pop(url).set()

    async def _download_and_store(
        self, url: str, validate: Validator, version: str, conditional_headers: dict[str, str]
    ) -> Response:
        host = get_authority(url) or ""
        rules = self._denied_hosts.get(host) or await self._get_robots_rules(host)
        if isinstance(rules, FetchFailure):
            failure = rules
        elif rules.can_fetch(url):
            response, body = await self._download_with_retries(
                url, validate, rules.crawl_delay_seconds, conditional_headers
            )
            response = await self._writer.write(replace(response, version=version), body)
            self._circuit_breaker.record_result(host, response.failure)
            if response.failure and self._circuit_breaker.is_denying_access(host):
                self._mark_host_denied(host, response.failure)
            return response
        elif rules.banned_agents:
            failure = FetchFailure(
                "robots_refused", f"robots.txt bans {' and '.join(rules.banned_agents)}", "refused"
            )
            self._mark_host_denied(host, failure)
        else:
            failure = FetchFailure("robots_disallowed", "robots.txt excludes this URL", "refused")
        return await self._writer.write(Response(url, fetch_time=time.time(), failure=failure))

    async def _download_with_retries(
        self, url: str, validate: Validator, crawl_delay_seconds: float, conditional_headers: dict[str, str]
    ) -> tuple[Response, bytes]:
        """Download `url` within the rate limit, waiting during pauses and retrying transient failures."""
        host = get_authority(url) or ""
        rate_limiter = self._rate_limiters[wayback.HOST if host == wayback.HOST else self._source.host]
        bucket = "site" if host != wayback.HOST else "cdx" if url.startswith(wayback.CDX_URL) else "replay"
        is_loopback = self._downloader.is_loopback_host(host)
        interval = max(crawl_delay_seconds, 0.0 if is_loopback else REQUEST_INTERVAL_SECONDS[bucket])
        timeout = TIMEOUT_SECONDS["robots" if url.endswith("/robots.txt") else bucket]
        retry_policy = RetryPolicy(rate_limiter, is_loopback)
        while True:
            async with self._bucket_locks[bucket]:
                while wait_seconds := rate_limiter.try_acquire(bucket, interval):
                    await asyncio.sleep(wait_seconds)
            response, body, retry_after = await self._downloader.download(url, timeout, conditional_headers)
            if unmodified_response := self.run.resolve_not_modified(response):
                return unmodified_response, b""
            if not response.failure:
                response = validate(response, body)
            # The status of a capture is that of the archived site, not of the archive.
            if response.capture_time:
                return response, body
            response = classify_service_error(response)
            requested_delay = parse_retry_after(retry_after) if retry_after else None
            if (retry_delay := retry_policy.schedule_retry(response, requested_delay)) is None:
                return response, body
            await asyncio.sleep(retry_delay)

    async def _get_robots_rules(self, host: str) -> robots.RobotsRules | FetchFailure:
        async with self._robots_locks[host]:
            if (
                host not in self._robots_cache
                or time.time() - self._robots_cache[host][0] > robots.MAX_AGE_SECONDS
            ):
                self._robots_cache[host] = await self._load_robots_rules(host)
            return self._robots_cache[host][1]

    async def _load_robots_rules(self, host: str) -> tuple[float, robots.RobotsRules | FetchFailure]:
        """Return (fetch time, rules or failure) for the robots.txt of `host`.

        Raise `OutageError` if it is unreachable on the archive or on the source's main host.
        """

        def is_allowed(url: str) -> bool:
            return get_authority(url) == host or is_on_site(self._source, url)

        scheme = "https" if host == wayback.HOST else self._source.scheme
        response = await follow_redirects(
            self._fetch_robots_file, f"{scheme}://{host}/robots.txt", robots.validate_response, is_allowed
        )
        if not response.failure:
            text = (
                self.store.read_body(response).decode("utf-8-sig", "replace")
                if response.status == 200
                else ""
            )
            has_permission = bool(self._source.permission.strip()) and host != wayback.HOST
            return response.fetch_time, robots.RobotsRules(text, host, has_permission)
        if response.failure.category == "refused":
            failure = FetchFailure("robots_refused", f"robots.txt is withheld: {response.failure}", "refused")
            self._mark_host_denied(host, failure)
        elif host in (wayback.HOST, self._source.host):
            raise OutageError(
                f"{host} cannot be crawled, because its robots.txt cannot be read: {response.failure}."
            )
        else:
            failure = FetchFailure("robots_unreachable", str(response.failure), "transient")
        return time.time(), failure

    async def _fetch_robots_file(self, url: str, validate: Validator) -> Response:
        stored_response = self.store.get_latest(url)
        if (
            stored_response
            and not stored_response.failure
            and time.time() - stored_response.fetch_time < robots.MAX_AGE_SECONDS
        ):
            return stored_response
        return await self._writer.write(
            *await self._download_with_retries(url, validate, 0.0, self.run.get_conditional_headers(url))
        )

    def _mark_host_denied(self, host: str, failure: FetchFailure) -> None:
        """Send no further requests to `host` in this run. Raise if the run cannot continue without it."""
        error = make_access_denied_error(host, failure)
        if host == wayback.HOST or (host == self._source.host and "wayback" not in self._source.routes):
            raise error
        if host not in self._denied_hosts:
            self._warn(f"{error}")
        self._denied_hosts[host] = failure

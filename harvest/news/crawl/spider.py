"""The Scrapy spider, which discovers a source's articles and then fetches those that the store lacks."""

import gc
import logging
import os
import random
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import scrapy
from scrapy.crawler import AsyncCrawlerProcess

from harvest.common.errors import ServiceUnavailableError
from harvest.common.processes import MessageSender
from harvest.common.records import Target
from harvest.core.source import Round
from harvest.core.store import Store, open_store
from harvest.news import robots
from harvest.news.crawl.downloader import Downloader, install_header_limit
from harvest.news.crawl.fetcher import CrawlFetcher
from harvest.news.discovery import discover, needs_discovery
from harvest.news.extract.page import MAX_PAGE_BYTES
from harvest.news.routes import fetch_article
from harvest.news.selection import find_unfinished_targets, save_selection
from harvest.news.settings import NewsSettings

WORKER_COUNT = 16
PROGRESS_INTERVAL_SECONDS = 0.1

SCRAPY_SETTINGS = {
    "USER_AGENT": f"{robots.PRODUCT_TOKEN}/{version('harvest-curate')} Scrapy/{scrapy.__version__}",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "EXTENSIONS_BASE": {},
    "LOG_LEVEL": "ERROR",
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOAD_MAXSIZE": MAX_PAGE_BYTES,
    "DOWNLOAD_WARNSIZE": 0,
    "DOWNLOAD_HANDLERS": dict.fromkeys(("data", "file", "ftp", "s3")),
    # These determine the size of the connection pool.
    "CONCURRENT_REQUESTS": 4 * WORKER_COUNT,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 2 * WORKER_COUNT,
    "RESPONSE_MAX_ACTIVE_SIZE": 0,
    # No cookie middleware. `CrawlFetcher` handles redirects, retries and robots.txt, because it stores every
    # step and because Scrapy treats an unreachable robots.txt as allowing everything.
    "DOWNLOADER_MIDDLEWARES_BASE": {
        "scrapy.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware": 400,
        "scrapy.downloadermiddlewares.useragent.UserAgentMiddleware": 500,
        "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 590,
        "scrapy.downloadermiddlewares.httpproxy.HttpProxyMiddleware": 750,
    },
}


class NewsSpider(scrapy.Spider):
    """Runs the entire crawl inside `start`, bypassing Scrapy's scheduler. `error` is None after success."""

    name = "news"

    send: MessageSender
    store: Store
    source: NewsSettings
    limit: int | None
    mirrors: dict[str, str]
    error: Exception | None = RuntimeError("the spider did not finish")
    _last_report_time = 0.0

    async def start(self) -> AsyncIterator[Any]:
        try:
            await self._fetch_articles()
            self.error = None
        except Exception as error:
            # Scrapy would only log it.
            self.error = error
        # Scrapy requires `start` to be an asynchronous generator.
        no_requests: tuple[Any, ...] = ()
        for item in no_requests:
            yield item

    async def _fetch_articles(self) -> None:
        assert self.crawler.engine
        run = Round(self.store, self.source, self.limit)
        fetcher = CrawlFetcher(run, self.source, Downloader(self.crawler.engine, self.mirrors), self.send)
        if needs_discovery(run, self.source):
            await discover(fetcher, run, self.source, partial(self._report_progress, "listings"))
            save_selection(run, self.source)
        selection = run.load_selection()
        assert selection
        pending_targets, retryable_targets = find_unfinished_targets(run, self.source, selection.targets)
        # Shuffle, so that a few URLs that always fail cannot starve the others.
        random.shuffle(retryable_targets)
        completed_count, total_count = 0, len(pending_targets) + len(retryable_targets)

        async def run_worker(queue: Iterator[Target]) -> None:
            nonlocal completed_count
            for target in queue:
                await fetch_article(fetcher, self.source, target)
                completed_count += 1
                self._report_progress("articles", completed_count, total_count)

        queue = iter(pending_targets)
        await fetcher.gather([run_worker(queue) for _ in range(WORKER_COUNT)])
        queue = iter(retryable_targets)
        try:
            await fetcher.gather([run_worker(queue) for _ in range(WORKER_COUNT)])
        except ServiceUnavailableError as error:
            # Consecutive failures are expected among URLs that failed before. The overall failure ratio
            # decides whether the run fails.
            self.send(error.message)

    def _report_progress(self, unit: str, completed_count: int, total_count: int) -> None:
        if time.monotonic() - self._last_report_time >= PROGRESS_INTERVAL_SECONDS:
            self._last_report_time = time.monotonic()
            self.send((completed_count, total_count, unit))


def crawl(
    send: MessageSender,
    data_directory: Path,
    source: NewsSettings,
    limit: int | None,
    mirrors: dict[str, str],
) -> None:
    """Crawl `source` into the store in `data_directory`, reporting warnings and progress through `send`.

    Call this in a child process: Twisted's reactor can neither restart nor share a notebook's event loop.
    """
    # pyOpenSSL finds the system's root certificates only on Linux, so pass it the file that Python uses.
    if ca_file := ssl.get_default_verify_paths().cafile:
        os.environ.setdefault("SSL_CERT_FILE", ca_file)
    install_header_limit()
    with open_store(data_directory) as store:
        process = AsyncCrawlerProcess(SCRAPY_SETTINGS)
        crawler = process.create_crawler(NewsSpider)
        process.crawl(crawler, send=send, store=store, source=source, limit=limit, mirrors=mirrors)
        # Scrapy's modules are never garbage, and requests create many cycles: scan fewer objects, less often.
        gc.freeze()
        gc.set_threshold(10_000)
        # LOG_LEVEL only filters the output: a log record would still be created for each response.
        logging.disable(logging.WARNING)
        process.start(install_signal_handlers=False)
        assert isinstance(crawler.spider, NewsSpider)
        if crawler.spider.error:
            raise crawler.spider.error

"""Single requests through Scrapy's downloader, sent to the host's mirror if it has one."""

import re
import time
from functools import partial
from typing import Any

import scrapy
from scrapy.core.engine import ExecutionEngine
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from twisted.web._newclient import HTTPClientParser

from harvest.common.limits import MAX_HEADER_BYTES
from harvest.core.responses import TIMESTAMP_FORMAT, TOO_LARGE, FetchFailure, Response, parse_http_date
from harvest.http.mirrors import find_mirror, from_mirror_url, is_loopback, to_mirror_url
from harvest.http.urls import get_authority
from harvest.news import wayback

_NEEDS_NO_ESCAPE = re.compile(r"https?://[a-z0-9.-]+/[\w./:-]*", re.ASCII)


def install_header_limit() -> None:
    """Patch Twisted's HTTP parser to enforce `MAX_HEADER_BYTES`. Twisted and Scrapy have no such setting."""
    original_data_received: Any = HTTPClientParser.dataReceived

    def receive_with_limit(parser: Any, data: bytes) -> None:
        original_data_received(parser, data)
        if parser.line_mode:
            parser.header_bytes = getattr(parser, "header_bytes", 0) + len(data)
            if parser.header_bytes > MAX_HEADER_BYTES:
                raise ValueError(f"the response headers exceed {MAX_HEADER_BYTES} bytes")

    HTTPClientParser.dataReceived = receive_with_limit  # type: ignore[method-assign]


class Downloader:
    """Sends requests without retries or redirects. `mirrors` maps a host to the base URL that replaces it."""

    def __init__(self, engine: ExecutionEngine, mirrors: dict[str, str]) -> None:
        # Bypass the engine's queues and slots, which only add overhead: `CrawlFetcher` limits the rate.
        self._send = partial(
            engine.downloader.middleware.download_async, engine.downloader.handlers.download_request_async
        )
        self._mirrors = mirrors
        self._loopback_mirrors = {mirror for mirror in mirrors.values() if is_loopback(mirror)}

    def is_loopback_host(self, host: str) -> bool:
        """Return whether requests for `host` go to a loopback mirror."""
        return find_mirror(host, self._mirrors) in self._loopback_mirrors

    async def download(
        self, url: str, timeout: float, headers: dict[str, str]
    ) -> tuple[Response, bytes, str]:
        """Return (response, body, Retry-After header) for `url`. `timeout` is in seconds.

        Errors are returned in `response.failure`, not raised.
        """
        host = get_authority(url) or ""
        mirror = find_mirror(host, self._mirrors)
        meta: dict[str, Any] = {
            "download_timeout": timeout,
            "verbatim_url": bool(_NEEDS_NO_ESCAPE.fullmatch(url)),
        }
        if mirror in self._loopback_mirrors:
            meta["proxy"] = None
        try:
            request = scrapy.Request(
                to_mirror_url(url, mirror) if mirror else url,
                headers=headers | {"X-Forwarded-Host": host} if mirror else headers,
                meta=meta,
            )
        except ValueError:
            return Response(url, fetch_time=time.time()).with_failure("bad_url"), b"", ""
        try:
            scrapy_response = await self._send(request)
        except DownloadCancelledError, IgnoreRequest:
            # Scrapy raises these for DOWNLOAD_MAXSIZE, during the transfer and during decompression.
            return Response(url, fetch_time=time.time(), failure=TOO_LARGE), b"", ""
        except Exception as error:
            # Only the type name, because the message would leak a mirror's port into the release.
            failure = FetchFailure("network_error", type(error).__name__, "transient")
            return Response(url, fetch_time=time.time(), failure=failure), b"", ""
        assert not isinstance(scrapy_response, scrapy.Request)

        def get_header(name: str) -> str:
            return (scrapy_response.headers.get(name) or b"").decode(errors="replace")

        capture_time = (
            parse_http_date(memento_datetime)
            if host == wayback.HOST and (memento_datetime := get_header("Memento-Datetime"))
            else None
        )
        response = Response(
            url,
            status=scrapy_response.status,
            content_type=get_header("Content-Type"),
            location=from_mirror_url(get_header("Location"), mirror, url)
            if mirror
            else get_header("Location"),
            etag=get_header("ETag"),
            last_modified=get_header("Last-Modified"),
            capture_time=capture_time.strftime(TIMESTAMP_FORMAT) if capture_time else "",
            fetch_time=time.time(),
        )
        return response, scrapy_response.body, get_header("Retry-After")

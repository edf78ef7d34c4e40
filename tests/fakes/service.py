"""`FakeService`, the base class of the fake HTTP servers, with request logging and error injection."""

import hashlib
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from harvest.news.example.server import QuietHandler, serve_on_loopback

HTML = {"Content-Type": "text/html"}


class Request(NamedTuple):
    url: str
    headers: dict
    time: float
    body: bytes = b""


@dataclass
class _Injection:
    url_substring: str
    remaining_count: float
    response: tuple


def get_url_key(url):
    """Return a Wayback-style key: `url` in lower case, without scheme, `www.`, port or trailing slash."""
    parts = urlsplit(unquote(url if "://" in url else f"http://{url}").lower())
    query = f"?{parts.query}" if parts.query else ""
    return f"{parts.hostname.removeprefix('www.')}{parts.path.rstrip('/')}{query}"


def parse_url_date(url):
    """Return the (year, month, day) strings in the path of `url`, or None."""
    match = re.search(r"/(\d{4})/(\d\d)/(\d\d)/", url)
    return match and match.groups()


class _StreamingHandler(QuietHandler):
    def send_full_response(self, status, headers, body):
        """Send a response. A callable `body` returns the raw chunks to send, including the status line."""
        if not callable(body):
            return super().send_full_response(status, headers, body)
        self.close_connection = True
        for chunk in body():
            self.wfile.write(chunk)
        return None


class FakeService:
    """A fake of the service at `host`. A subclass implements `respond`.

    Attributes:
        requests: Every received `Request`.
        sent: The URLs for which a 200 from `respond` was sent with its body, and not replaced by a 304.
        etags: Whether to add an ETag to each 200.
        address: The origin of the loopback server, set by `serve`.
    """

    def __init__(self, host):
        self.host = host
        self.requests = []
        self.sent_urls = []
        self.etags = False
        self._injections = []
        self._stalls = []
        self._lock = threading.Lock()

    def respond(self, url):
        """Return (status, headers, body) for a URL of the real service."""
        raise NotImplementedError

    def inject(self, url_substring, status, *, times=float("inf"), headers=None, body=b""):
        """Send this response to the next `times` requests whose URL contains `url_substring`.

        A `status` of None closes the connection without a response.
        """
        self._injections.append(_Injection(url_substring, times, (status, HTML | (headers or {}), body)))

    def inject_outage(self):
        """Respond to every request with a 503, until `clear_injected_errors`."""
        self.inject("", 503)

    def clear_logs(self):
        self.requests.clear()
        self.sent_urls.clear()

    def clear_injected_errors(self):
        self._injections.clear()

    @contextmanager
    def stall(self, url_substring):
        """Delay the responses for URLs that contain `url_substring` until the block exits.

        Yield an event that is set when the first such request arrives.
        """
        arrived, released = threading.Event(), threading.Event()
        stall = (url_substring, arrived, released)
        self._stalls.append(stall)
        try:
            yield arrived
        finally:
            self._stalls.remove(stall)
            released.set()

    def find_requests(self, url_substring=""):
        return [request for request in self.requests if url_substring in unquote(request.url)]

    def _handle(self, url, headers, request_body=b""):
        """Log a request with `request_body`, and return its (status, headers, body)."""
        self.requests.append(Request(url, headers, time.time(), request_body))
        for url_substring, arrived, released in list(self._stalls):
            if url_substring in unquote(url):
                arrived.set()
                released.wait()
        with self._lock:
            for injection in self._injections:
                if injection.remaining_count > 0 and injection.url_substring in unquote(url):
                    injection.remaining_count -= 1
                    return injection.response
        return self._apply_conditional_headers(url, headers, *self.respond(url))

    def _apply_conditional_headers(self, url, request_headers, status, headers, body):
        """Return the response, or a 304 if the request is conditional and a validator matches."""
        if status != 200:
            return status, headers, body
        if self.etags:
            headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:16]}"'} | headers
        request_headers = {name.lower(): value for name, value in request_headers.items()}
        for condition, validator in (("if-none-match", "ETag"), ("if-modified-since", "Last-Modified")):
            if validator in headers and request_headers.get(condition) == headers[validator]:
                return 304, {}, b""
        self.sent_urls.append(url)
        return status, headers, body

    @contextmanager
    def serve(self, tls=None):
        """Serve on a loopback port, with HTTPS if `tls` is an `ssl.SSLContext`, and yield this service."""
        service = self

        class Handler(_StreamingHandler):
            def setup(self):
                if tls:
                    self.request = tls.wrap_socket(self.request, server_side=True)
                super().setup()

            def do_GET(self):
                url = f"https://{self.headers.get('X-Forwarded-Host', service.host)}{self.path}"
                request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, body = service._handle(url, dict(self.headers), request_body)
                self.close_connection = status is None or "Content-Length" in headers
                if status is not None:
                    self.send_full_response(status, headers, body)

            do_POST = do_GET

        with serve_on_loopback(Handler) as origin:
            self.base_url = origin.replace("http:", "https:") if tls else origin
            yield self

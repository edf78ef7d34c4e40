"""A threaded loopback HTTP server, and its use to serve the example newspaper to the real spider."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from threading import Thread

from harvest.news.example.articles import generate_site


class LoopbackServer(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def server_bind(self) -> None:
        # HTTPServer.server_bind resolves the host name, which can take many seconds offline.
        TCPServer.server_bind(self)

    def handle_error(self, request: object, client_address: object) -> None:
        """Ignore the error: an interrupted crawl drops its connections."""


class QuietHandler(BaseHTTPRequestHandler):
    """An HTTP/1.1 request handler that logs nothing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_full_response(self, status: int, headers: dict[str, str], body: bytes) -> None:
        """Send the status line, `headers` and `body`. Content-Length defaults to the length of `body`."""
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve_on_loopback(handler_class: type[QuietHandler]) -> Iterator[str]:
    """Serve `handler_class` on a free loopback port in a background thread, and yield the base URL."""
    with LoopbackServer(("127.0.0.1", 0), handler_class) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def serve_example_site() -> Iterator[str]:
    """Serve the example newspaper on loopback, and yield its base URL."""
    site = generate_site()

    class ExampleSiteHandler(QuietHandler):
        def do_GET(self) -> None:
            content_type, body = site.get(self.path, ("text/plain", b"Not found"))
            self.send_full_response(200 if self.path in site else 404, {"Content-Type": content_type}, body)

    with serve_on_loopback(ExampleSiteHandler) as base_url:
        yield base_url

"""A fake GROBID server on loopback, which returns the TEI or the error registered for a PDF's content.

with FakeGrobid().serve() as server:
    server.replay(pdf, tei)
    server.inject_response(pdf, 503, times=2)
    curate.pdf(pdf, grobid=server.base_url)
"""

import threading
from contextlib import contextmanager
from email.parser import BytesParser
from email.policy import HTTP

from harvest.news.example.server import QuietHandler, serve_on_loopback

ERROR_CODES = (
    "BAD_INPUT_DATA",
    "NO_BLOCKS",
    "TOO_MANY_BLOCKS",
    "TOO_MANY_TOKENS",
    "TIMEOUT",
    "TAGGING_ERROR",
    "PARSING_ERROR",
    "PDFALTO_CONVERSION_FAILURE",
    "GENERAL",
)
TEXT_HEADERS = {"Content-Type": "text/plain"}
XML_HEADERS = {"Content-Type": "application/xml; charset=UTF-8"}


class FakeGrobid:
    def __init__(self):
        self.alive = True
        self.version = b'{"version":"0.9.1","revision":"abc"}'
        # The form fields and the Accept header of each conversion request.
        self.requests = []
        # Called with the bytes of each PDF before the response is sent.
        self.on_request = lambda pdf_bytes: None
        self.max_concurrent_requests = 0
        self._active_request_count, self._lock = 0, threading.Lock()
        self._tei_by_pdf, self._injected_responses = {}, {}

    def replay(self, pdf, tei):
        """Respond with `tei` to every request with the content of the file `pdf`."""
        self._tei_by_pdf[pdf.read_bytes()] = tei

    def inject_response(self, pdf, status, body="", times=1000):
        """Override the next `times` responses for `pdf`. A `status` of None closes the connection."""
        self._injected_responses[pdf.read_bytes()] = [(status, TEXT_HEADERS, body.encode())] * times

    def _handle_conversion(self, form, accept):
        with self._lock:
            self.requests.append(form | {"accept": accept})
            self._active_request_count += 1
            self.max_concurrent_requests = max(self.max_concurrent_requests, self._active_request_count)
        pdf_bytes = form["input"]
        self.on_request(pdf_bytes)
        with self._lock:
            self._active_request_count -= 1
        if self._injected_responses.get(pdf_bytes):
            return self._injected_responses[pdf_bytes].pop()
        if pdf_bytes in self._tei_by_pdf:
            return 200, XML_HEADERS, self._tei_by_pdf[pdf_bytes]
        return 500, TEXT_HEADERS, b"[BAD_INPUT_DATA] PDF to XML conversion failed with error code: 1"

    @contextmanager
    def serve(self):
        server = self

        class Handler(QuietHandler):
            def do_GET(self):
                if self.path == "/api/isalive":
                    self.send_full_response(
                        *((200, TEXT_HEADERS, b"true") if server.alive else (503, TEXT_HEADERS, b"false"))
                    )
                elif self.path == "/api/version":
                    self.send_full_response(200, TEXT_HEADERS, server.version)
                else:
                    self.send_full_response(404, TEXT_HEADERS, b"")

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path != "/api/processFulltextDocument":
                    self.send_full_response(404, TEXT_HEADERS, b"")
                    return
                mime_header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
                form = {
                    part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
                    for part in BytesParser(policy=HTTP).parsebytes(mime_header + body).iter_parts()
                }
                status, headers, response_body = server._handle_conversion(form, self.headers["Accept"])
                self.close_connection = True
                if status is not None:
                    self.send_full_response(status, headers, response_body)

        with serve_on_loopback(Handler) as self.base_url:
            yield self

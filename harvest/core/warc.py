"""Reading and writing of WARC files with warcio, with size limits and integrity checks."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from io import BufferedIOBase, BytesIO
from itertools import count
from pathlib import Path
from typing import Any

from urllib3 import HTTPResponse
from urllib3.exceptions import DecodeError
from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from harvest.common.errors import InputError
from harvest.common.files import open_input
from harvest.common.limits import MAX_HEADER_BYTES, MAX_PAGE_BYTES
from harvest.core.responses import TIMESTAMP_FORMAT, TOO_LARGE, FetchFailure, Response

_MARKUP_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")


def read_warc(path: Path) -> Iterator[tuple[Response, bytes]]:
    """Yield (response, decoded body) for each resource record and each HTTP 200 response record.

    A body that is too large, truncated or undecodable yields a response with a failure. Raise `InputError`
    if the file itself is truncated or malformed, or fails a digest check.
    """
    # `open_input` decompresses, because warcio treats a truncated gzip member as the end of the file.
    with open_input(path) as stream:
        records = WARCIterator(stream, check_digests=True)
        # Otherwise warcio would decompress a doubly compressed file, bypassing the size limits.
        records.reader.set_decomp(None)
        previous_record_end = 0
        for record_number in count(1):
            try:
                stream.set_read_limit(MAX_HEADER_BYTES, "a header")
                record = next(records, None)
                if record is None:
                    # warcio also stops silently at a record that ends with its headers.
                    if stream.tell() > previous_record_end + len(b"\r\n\r\n"):
                        raise _make_record_error(path, record_number, "is truncated")
                    return
                if not (record.rec_headers.get_header("Content-Length") or "").isdecimal():
                    raise _make_record_error(path, record_number, "has no valid Content-Length")
                stream.set_read_limit(record.length + MAX_HEADER_BYTES, "a record")
                page = _read_page(record)
                while record.raw_stream.read(2**20):
                    pass
                stream.set_read_limit(MAX_HEADER_BYTES, "a header")
                previous_record_end = records.get_record_offset() + records.get_record_length()
            except (ArchiveLoadFailed, AttributeError) as error:
                # warcio raises AttributeError for a response record without a target URI.
                raise _make_record_error(path, record_number, "is not a valid WARC record") from error
            if record.raw_stream.limit:
                raise _make_record_error(path, record_number, "is truncated")
            if record.digest_checker.passed is False or records.err_count:
                raise _make_record_error(path, record_number, "does not match its digest or its length")
            if page:
                yield page


def _make_record_error(path: Path, record_number: int, problem: str) -> InputError:
    return InputError(
        f"{path}: record {record_number} {problem}.", "Copy or download the file again, or omit it."
    )


def _read_page(record: Any) -> tuple[Response, bytes] | None:
    """Return (response, decoded body), or None if `record` is not a resource or an HTTP 200 response."""
    http_headers = record.http_headers
    if record.rec_type != "resource" and not (
        record.rec_type == "response" and http_headers and http_headers.get_statuscode() == "200"
    ):
        return None
    headers = http_headers or record.rec_headers
    body = _decode_body(record.raw_stream.read(MAX_PAGE_BYTES + 1), headers)
    response = Response(
        record.rec_headers.get_header("WARC-Target-URI", ""),
        status=200,
        content_type=headers.get_header("Content-Type", ""),
        etag=headers.get_header("ETag", ""),
        last_modified=headers.get_header("Last-Modified", ""),
        capture_time=re.sub(r"\D", "", record.rec_headers.get_header("WARC-Date", ""))[:14],
        failure=body if isinstance(body, FetchFailure) else None,
    )
    if reason := record.rec_headers.get_header("WARC-Truncated"):
        response = response.with_failure("truncated", f"the crawler cut it short: {reason}")
    return response, b"" if isinstance(body, FetchFailure) else body


def _decode_body(body: bytes, headers: Any) -> bytes | FetchFailure:
    """Remove the transfer and content encodings of `body`, up to `MAX_PAGE_BYTES`.

    This uses urllib3, because warcio lacks Brotli and Zstandard, and does not bound the output of a chunk.
    """
    if len(body) > MAX_PAGE_BYTES:
        return TOO_LARGE
    if headers.get_header("Transfer-Encoding", "").lower() == "chunked":
        body = ChunkedDataReader(BytesIO(body)).read()
    # Some crawlers store the decoded body but retain the Content-Encoding header.
    if (encoding := headers.get_header("Content-Encoding")) and not _MARKUP_START.match(body):
        try:
            decoder = HTTPResponse(BytesIO(body), {"Content-Encoding": encoding}, preload_content=False)
            body = decoder.read(MAX_PAGE_BYTES + 1)
        except DecodeError:
            return FetchFailure("truncated", "its content encoding is damaged")
    return TOO_LARGE if len(body) > MAX_PAGE_BYTES else body


def write_warc(
    stream: BufferedIOBase, pages: Iterable[tuple[str, Response, bytes]], should_compress: bool
) -> None:
    """Write each (URL, response, body) of `pages` as an HTTP 200 response record."""
    writer = WARCWriter(stream, gzip=should_compress)
    for url, response, body in pages:
        timestamp = response.capture_time or datetime.fromtimestamp(response.fetch_time, UTC).strftime(
            TIMESTAMP_FORMAT
        )
        warc_date = re.sub(r"(....)(..)(..)(..)(..)(..)", r"\1-\2-\3T\4:\5:\6Z", timestamp.ljust(14, "0"))
        headers = {
            "Content-Type": response.content_type or "text/html",
            "Content-Length": str(len(body)),
            "ETag": response.etag,
            "Last-Modified": response.last_modified,
        }
        header_fields = [(name, " ".join(value.split())) for name, value in headers.items() if value]
        record = writer.create_warc_record(
            re.sub(r"[\x00-\x20]", lambda match: f"%{ord(match[0]):02X}", url),
            "response",
            payload=BytesIO(body),
            length=len(body),
            http_headers=StatusAndHeaders("200 OK", header_fields, protocol="HTTP/1.1"),
            warc_headers_dict={"WARC-Date": warc_date},
        )
        writer.write_record(record)

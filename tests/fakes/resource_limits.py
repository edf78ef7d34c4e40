"""Cheaply built responses and files that exceed the size and time limits, and a memory-limited `harvest`."""

import gzip
import itertools
import struct
import subprocess
import sys
import time
import zlib
from compression import zstd

import brotli

MB = 2**20
MAX_MEMORY_BYTES = 700 * MB
# The entity declarations of a "billion laughs" document: &l9; would expand to 3 GB.
BILLION_LAUGHS = '<!ENTITY l0 "lol">' + "".join(
    f'<!ENTITY l{level} "{f"&l{level - 1};" * 10}">' for level in range(1, 10)
)
STATUS_LINE = b"HTTP/1.1 200 OK\r\n"
CHUNKED_HEADERS = STATUS_LINE + b"Transfer-Encoding: chunked\r\n\r\n"


def make_deflate_stream(megabytes, filler=b" ", prefix=b""):
    """Return a raw deflate stream of `prefix` followed by `megabytes` of `filler`.

    Only one megabyte is compressed: after a full flush, a block is independent and can be repeated.
    """
    compressor = zlib.compressobj(wbits=-15)
    prefix_block, filler_block = (
        compressor.compress(part) + compressor.flush(zlib.Z_FULL_FLUSH)
        for part in (prefix, _fill_megabyte(filler))
    )
    return prefix_block + filler_block * megabytes + compressor.flush()


def make_bomb(encoding, megabytes=2048):
    """Return a body in the `encoding` "br", "zstd" or "gzip" that expands to about `megabytes` of spaces."""
    if encoding == "br":
        compressor = brotli.Compressor(quality=4, lgwin=16)
        first_block, _, repeated_block = (
            compressor.process(_fill_megabyte(b" ")) + compressor.flush() for _ in range(3)
        )
        return first_block + repeated_block * megabytes + compressor.finish()
    if encoding == "zstd":
        return zstd.compress(_fill_megabyte(b" ")) * megabytes
    return gzip.compress(b"")[:10] + make_deflate_stream(megabytes)


def make_gzip_file(prefix, filler, megabytes=2048, suffix=b""):
    """Return a multi-member gzip file of `prefix`, `megabytes` of `filler`, and `suffix`."""
    return gzip.compress(prefix) + gzip.compress(_fill_megabyte(filler)) * megabytes + gzip.compress(suffix)


def _fill_megabyte(filler):
    return filler * (MB // len(filler))


def make_zip_file(name, compressed, method, declared_size):
    """Return a zip archive with one member, whose uncompressed size is declared as `declared_size`."""
    name = name.encode()
    # The fields that the local header and the central directory entry share. The CRC is 0.
    fields = struct.pack("<5H3I2H", 20, 0, method, 0, 33, 0, len(compressed), declared_size, len(name), 0)
    member = b"PK\3\4" + fields + name + compressed
    entry = b"PK\1\2\x14\0" + fields + bytes(14) + name
    return member + entry + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(entry), len(member), 0)


def make_endless_response(prefix, chunk, delay_seconds=0.0):
    """Return a `body` for `FakeService.inject` that sends `prefix`, and then `chunk` indefinitely."""

    def iter_chunks():
        yield prefix
        for repeated_chunk in itertools.repeat(chunk):
            time.sleep(delay_seconds)
            yield repeated_chunk

    return iter_chunks


def make_over_limit_responses():
    """Return {case name: (keyword arguments for `FakeService.inject`, expected failure cause)}."""
    bombs = {
        f"{encoding}-bomb": (
            {"body": make_bomb(encoding), "headers": {"Content-Encoding": encoding}},
            "too_large",
        )
        for encoding in ("gzip", "br", "zstd")
    }
    long_header = b"X-More: " + b"x" * 8000 + b"\r\n"
    streams = {
        "huge-length": (
            make_endless_response(STATUS_LINE + b"Content-Length: 99999999999\r\n\r\n", b"x", 0.02),
            "too_large",
        ),
        "endless-body": (make_endless_response(STATUS_LINE + b"\r\n", bytes(MB)), "too_large"),
        "endless-chunks": (
            make_endless_response(CHUNKED_HEADERS, b"100000\r\n" + bytes(MB) + b"\r\n"),
            "too_large",
        ),
        "endless-headers": (make_endless_response(STATUS_LINE, long_header * 100), "network_error"),
        "long-headers": (lambda: [STATUS_LINE, long_header * 500, b"\r\n"], "network_error"),
        "endless-header": (make_endless_response(STATUS_LINE + b"X-More: ", b"x" * MB), "network_error"),
        "slow-headers": (make_endless_response(STATUS_LINE + b"X-Slow: ", b"x", 0.02), "network_error"),
        "slow-body": (make_endless_response(STATUS_LINE + b"\r\n", b"x", 0.02), "network_error"),
        "slow-trailers": (
            make_endless_response(CHUNKED_HEADERS + b"0\r\n", b"X-More: x\r\n", 0.02),
            "network_error",
        ),
    }
    return bombs | {name: ({"body": body}, cause) for name, (body, cause) in streams.items()}


def run_harvest_with_limits(*arguments):
    """Run `harvest` within `MAX_MEMORY_BYTES`, with a short timeout for URLs that contain "slow"."""
    code = "from tests.fakes.resource_limits import _main; _main()"
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=120
    )
    assert "Traceback" not in result.stderr and "MemoryError" not in result.stderr, result.stderr[-2000:]
    return result


def _main():
    import resource

    from harvest.cli.main import main
    from harvest.http import session
    from harvest.news.crawl import process

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    original_send = session._PolicyAdapter.send

    def send_with_short_timeout(adapter, request, **options):
        adapter._timeout = 0.15 if "slow" in request.url else 60
        return original_send(adapter, request, **options)

    session._PolicyAdapter.send, process._run_crawl = send_with_short_timeout, _crawl_with_short_timeout
    main()


def _crawl_with_short_timeout(*arguments):
    """Patch the downloader's timeout and crawl. This runs in the crawler's child process."""
    from harvest.news.crawl import downloader, spider

    original_download = downloader.Downloader.download
    downloader.Downloader.download = lambda self, url, timeout, headers: original_download(
        self, url, 0.3 if "slow" in url else timeout, headers
    )
    spider.crawl(*arguments)

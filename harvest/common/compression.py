"""Bounded decompression of files and zip members, and Zstandard compression for the store and the cache.

The limits apply to the bytes actually decompressed, because a declared size can be false.
"""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from typing import IO, Any, Self

# A compressed file is rejected when it exceeds both limits.
MAX_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO = 2**30, 200
EXPANSION_LIMIT_MESSAGE = f"expands to over 1 GB and over {MAX_COMPRESSION_RATIO} times its compressed size"
# Keyed by magic number, not by extension: browsers decompress a download but keep its .gz extension.
OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # A skippable frame.
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_CORRUPT_DATA_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


def is_decompression_bomb(compressed_bytes: int, decompressed_bytes: int) -> bool:
    return decompressed_bytes > max(MAX_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)


class DecompressionError(Exception):
    """A file is corrupt or exceeds a limit. The message has no subject: the caller prepends the file name."""


class DecompressingReader(io.RawIOBase):
    """A stream of a file's content, decompressed if the file starts with a magic number in `OPENERS`.

    Reading raises `DecompressionError` for corrupt data, for a decompression bomb, and past the read limit.
    """

    def __init__(self, file: io.BufferedReader[Any]) -> None:
        header = file.peek(8)
        self._file, self._position, self._max_position, self._limit_message = file, 0, sys.maxsize, ""
        self._content = next(
            (opener(file) for magic, opener in OPENERS.items() if header.startswith(magic)), file
        )

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        return cls(io.BufferedReader(io.BytesIO(body)))

    def set_read_limit(self, max_bytes: int, item_name: str) -> None:
        """Allow `max_bytes` more bytes, to bound a parser that would buffer an item of any size.

        This replaces the previous limit. `item_name`, such as "a line", appears in the error message.
        """
        self._max_position, self._limit_message = (
            self._position + max_bytes,
            f"contains {item_name} of over {max_bytes >> 20:,} MB",
        )

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            byte_count: int = self._content.readinto(buffer)
        except _CORRUPT_DATA_ERRORS as error:
            # gzip and bz2 report corrupt data as an OSError without errno. With one, it is a real I/O error.
            if getattr(error, "errno", None):
                raise
            raise DecompressionError(f"is corrupt or truncated ({error})") from error
        self._position += byte_count
        if self._position > self._max_position:
            raise DecompressionError(self._limit_message)
        # `tell` fails on a pipe, so it is called only after the size limit is exceeded.
        if self._position > MAX_DECOMPRESSED_BYTES and is_decompression_bomb(
            self._file.tell(), self._position
        ):
            raise DecompressionError(EXPANSION_LIMIT_MESSAGE)
        return byte_count


def read_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, max_bytes: int) -> bytes | None:
    """Return the content of `member`, or None if its declared size exceeds `max_bytes`.

    Raise `DecompressionError` if it is corrupt, or is neither stored nor deflated.
    """
    if member.file_size > max_bytes:
        return None
    # For the other methods, zipfile does not bound the output of one read, and a few KB can expand to GBs.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DecompressionError("uses a compression method other than deflate")
    try:
        with archive.open(member) as stream:
            # Without a size, `read` decompresses everything before it truncates to the declared size.
            return stream.read(member.file_size + 1)
    except (zipfile.BadZipFile, RuntimeError, ValueError, *_CORRUPT_DATA_ERRORS) as error:
        raise DecompressionError(f"is corrupt or truncated ({error})") from error


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip archive for reading. Raise `DecompressionError` if it is corrupt."""
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise DecompressionError(f"is corrupt or truncated ({error})") from error


# Shared, because creating a compressor is a fifth of the cost of a call. It has an internal lock.
_COMPRESSOR = zstd.ZstdCompressor(
    options={zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
)


def compress(data: bytes) -> bytes:
    """Return `data` as one Zstandard frame with a checksum."""
    return _COMPRESSOR.compress(data, _COMPRESSOR.FLUSH_FRAME)

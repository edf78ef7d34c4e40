"""Limits on record size and nesting depth, and the guard against decompression bombs."""

from functools import cached_property
from threading import Lock

from harvest.common.compression import EXPANSION_LIMIT_MESSAGE, is_decompression_bomb
from harvest.common.errors import InputError
from harvest.common.limits import MAX_DEPTH, MAX_RECORD_BYTES

SIZE_LIMIT_MESSAGE = f"it is longer than the limit of {MAX_RECORD_BYTES >> 20} MB"
NESTING_LIMIT_MESSAGE = f"it is nested deeper than the limit of {MAX_DEPTH}"


def check_expansion(file_name: str, compressed_bytes: int, expanded_bytes: int) -> None:
    """Raise `InputError` if the two sizes indicate a decompression bomb."""
    if is_decompression_bomb(compressed_bytes, expanded_bytes):
        raise InputError(
            f"{file_name}: {EXPANSION_LIMIT_MESSAGE}.",
            hint="If you trust the file, extract it manually or convert it to JSON Lines, and specify the "
            "result as the input.",
        )


class ExpansionCounter:
    """Thread-safe count of the bytes that an outermost input file expands to at one nesting level.

    The members of an archive share one counter, so the limit applies to their total size.
    """

    def __init__(self, file_name: str, compressed_bytes: int) -> None:
        self._file_name, self._compressed_bytes, self._expanded_bytes = file_name, compressed_bytes, 0
        self._lock = Lock()

    @cached_property
    def next_level(self) -> ExpansionCounter:
        """The counter shared by all files that are produced at this level."""
        return ExpansionCounter(self._file_name, self._compressed_bytes)

    def check_bytes(self, byte_count: int) -> None:
        """Raise `InputError` if `byte_count` more bytes would exceed the limit, without counting them."""
        check_expansion(self._file_name, self._compressed_bytes, self._expanded_bytes + byte_count)

    def add_bytes(self, byte_count: int) -> None:
        with self._lock:
            self.check_bytes(byte_count)
            self._expanded_bytes += byte_count

"""Decompression of gzip, Zstandard, bzip2 and xz files, which are detected by their signatures."""

import errno
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isal import igzip, igzip_lib
from msgspec.structs import replace

from curate.readers.input_files import InputFile
from curate.readers.temp_files import iter_blocks, write_temp_file
from harvest.common.compression import OPENERS
from harvest.common.errors import InputError


def _open_zstd(path: Path) -> Any:
    """Open `path`, allowing the window of `zstd --long=31`. Large dumps use it; the default rejects it."""
    return zstd.open(path, options={zstd.DecompressionParameter.window_log_max: 31})


_OPENER_OVERRIDES: dict[Any, Callable[[Path], Any]] = {gzip.open: igzip.open, zstd.open: _open_zstd}
_OPENERS_BY_SIGNATURE: dict[bytes, Callable[[Path], Any]] = {
    signature: _OPENER_OVERRIDES.get(opener, opener) for signature, opener in OPENERS.items()
}


@contextmanager
def translate_read_errors(file_name: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert decompression errors, `MemoryError` and `error_types` to an `InputError` for `file_name`."""
    # ISA-L's type stubs declare its exception class as an instance.
    isal_error_type: Any = igzip_lib.IsalError
    error_types += (EOFError, OSError, zlib.error, isal_error_type, lzma.LZMAError, zstd.ZstdError)
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"{file_name}: out of memory while reading the file.",
            hint="The file may be corrupt. If not, convert it to JSON Lines on a machine with more memory.",
        ) from error
    except error_types as error:
        # A system error, such as a full disk or a denied permission, does not indicate a corrupt file.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise InputError(
            f"{file_name}: the file is corrupt or truncated ({error}).",
            hint="Download or save the file again.",
        ) from error


def decompress_file(file: InputFile, temp_directory: Path) -> InputFile:
    """Return a decompressed copy of `file` with the same `name`, or `file` if it is not compressed."""
    head = file.read_head()
    if head.startswith(b"version https://git-lfs"):
        raise InputError(
            f"{file.name}: the file is a Git LFS pointer, not the data.", hint="Run `git lfs pull`."
        )
    for signature, opener in _OPENERS_BY_SIGNATURE.items():
        if head.startswith(signature):
            expansion_counter = file.get_expansion_counter()
            with translate_read_errors(file.name), opener(file.path) as stream:
                path = write_temp_file(iter_blocks(stream), temp_directory, expansion_counter)
            return replace(file, path=path, shared_expansion_counter=expansion_counter.next_level)
    return file

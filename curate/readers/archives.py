"""Extraction of zip and tar archives.

Members are written under random names, which rules out path traversal from the temporary directory.
"""

import bz2
import copy
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from isal import igzip_lib, isal_zlib

from curate.readers.compression import translate_read_errors
from curate.readers.input_files import InputFile
from curate.readers.limits import ExpansionCounter, check_expansion
from curate.readers.temp_files import BLOCK_BYTES, iter_blocks, write_temp_file
from harvest.common.errors import InputError

# For some corrupt archives, zipfile and tarfile raise built-in exceptions instead of their own.
ZIP_ERRORS = (zipfile.BadZipFile, ValueError, IndexError, NotImplementedError, OverflowError)
_TAR_ERRORS = (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError)
# zipfile decompresses all the LZMA input that it has read, without an output limit, so reads must be small.
_LZMA_BLOCK_BYTES = 4096
_CENTRAL_DIRECTORY_SIGNATURE = b"PK\x01\x02"

# (Name relative to the archive or directory, path of the content). The path is None for a member that is not
# read, such as a link in an archive or a device.
type Member = tuple[str, Path | None]


def extract_zip(
    file: InputFile, temp_directory: Path, expansion_counter: ExpansionCounter
) -> Iterator[Member]:
    """Extract the members of the zip archive `file` into `temp_directory`, and yield them."""
    with translate_read_errors(file.name, *ZIP_ERRORS), zipfile.ZipFile(file.path) as archive:
        check_zip_expansion(file.name, archive, expansion_counter)
        for member in archive.infolist():
            # If a comment length is corrupt, zipfile reads the following directory entries as the comment.
            if _CENTRAL_DIRECTORY_SIGNATURE in member.comment:
                raise zipfile.BadZipFile("invalid central directory")
            if member.is_dir() and not member.file_size:
                continue
            try:
                blocks = _iter_zip_member_blocks(archive, member)
                yield member.filename, write_temp_file(blocks, temp_directory, expansion_counter)
            except RuntimeError as error:
                raise InputError(
                    f"{file.name}/{member.filename}: the member is encrypted, or uses a compression method "
                    "that Python does not support.",
                    hint="Extract the archive manually and specify the directory.",
                ) from error


def check_zip_expansion(
    file_name: str, archive: zipfile.ZipFile, expansion_counter: ExpansionCounter
) -> None:
    """Reject a zip bomb before extraction. Declared sizes suffice, because extraction stops at them."""
    for member in archive.infolist():
        check_expansion(f"{file_name}/{member.filename}", member.compress_size, member.file_size)
    expansion_counter.check_bytes(sum(member.file_size for member in archive.infolist()))


def _iter_zip_member_blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the decompressed content of `member`, and verify its size and CRC-32.

    Deflate and bzip2 bypass zipfile, which is three times slower than ISA-L at deflate and decompresses bzip2
    without a memory limit.
    """
    if member.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2):
        with archive.open(member) as stream:
            yield from iter_blocks(
                stream, _LZMA_BLOCK_BYTES if member.compress_type == zipfile.ZIP_LZMA else BLOCK_BYTES
            )
        return
    is_deflated = member.compress_type == zipfile.ZIP_DEFLATED
    decompressor: Any = igzip_lib.IgzipDecompressor() if is_deflated else bz2.BZ2Decompressor()
    byte_count = checksum = 0
    with _open_raw_member(archive, member) as raw_stream:
        while not decompressor.eof and byte_count <= member.file_size:
            compressed_block = raw_stream.read(BLOCK_BYTES) if decompressor.needs_input else b""
            is_input_exhausted = decompressor.needs_input and not compressed_block
            block = decompressor.decompress(compressed_block, BLOCK_BYTES)
            if is_input_exhausted and not block:
                break
            byte_count, checksum = byte_count + len(block), isal_zlib.crc32(block, checksum)
            yield block
    if (byte_count, checksum) != (member.file_size, member.CRC):
        raise zipfile.BadZipFile(f"{member.filename} does not match its declared size and checksum")


def _open_raw_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Open the compressed bytes of `member`, by presenting it to zipfile as stored and without a CRC."""
    stored_member = copy.copy(member)
    stored_member.compress_type, stored_member.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored_member.CRC
    return archive.open(stored_member)


def extract_tar(
    file: InputFile, temp_directory: Path, expansion_counter: ExpansionCounter
) -> Iterator[Member]:
    """Extract the members of the uncompressed tar archive `file` into `temp_directory`, and yield them."""
    with translate_read_errors(file.name, *_TAR_ERRORS), tarfile.open(file.path, "r:") as archive:
        members = []
        for member in archive:
            # A negative size makes tarfile seek back to an earlier header, in an infinite loop.
            if member.size < 0 or archive.offset <= member.offset:
                raise tarfile.ReadError("negative member size")
            if not member.isdir():
                members.append(member)
        # tarfile treats truncation between two members, or a corrupt header, as the end of the archive.
        with file.path.open("rb") as archive_stream:
            archive_stream.seek(archive.offset)
            if archive_stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("missing end-of-archive marker")
        # Sparse members expand even in an uncompressed archive.
        expansion_counter.check_bytes(sum(member.size for member in members))
        for member in members:
            stream = archive.extractfile(member) if member.isfile() else None
            path = write_temp_file(iter_blocks(stream), temp_directory, expansion_counter) if stream else None
            yield member.name, path

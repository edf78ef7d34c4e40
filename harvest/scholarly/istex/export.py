"""Reader for Istex Search and Istex-DL exports, which have one directory per document, named by its id."""

import os
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from harvest.common.compression import DecompressingReader, DecompressionError, open_zip, read_zip_member
from harvest.common.errors import InputError
from harvest.common.files import list_visible_files, open_input
from harvest.common.limits import MAX_HEADER_BYTES
from harvest.core.responses import FetchFailure, make_size_failure
from harvest.scholarly.istex.corpus_file import DOCUMENT_ID_PATTERN
from harvest.scholarly.istex.parts import ENRICHMENTS, METADATA, get_max_bytes

_PART_BY_SUFFIX = {
    ".json": METADATA,
    ".tei": "tei",
    ".tei.xml": "tei",
    ".pdf": "pdf",
    ".txt": "txt",
    ".ocr": "txt",
}

# (document id, part name, content or a size failure)
type _ExportedPart = tuple[str, str, bytes | FetchFailure]


def is_unpacked_export(path_or_query: str) -> bool:
    """Return whether `path_or_query` is a directory that has an entry named like a document id."""
    # `os.path.isdir` also accepts a query that exceeds the maximum length of a file name.
    return os.path.isdir(path_or_query) and any(  # noqa: PTH112
        DOCUMENT_ID_PATTERN.fullmatch(child.name) for child in Path(path_or_query).iterdir()
    )


def parse_istex_file_name(member_path: str) -> tuple[str, str] | None:
    """Return (document id, part name) for `member_path`, or None if records do not use that file."""
    *directories, file_name = member_path.replace("\\", "/").split("/")
    id_index = max(
        (index for index, directory in enumerate(directories) if DOCUMENT_ID_PATTERN.fullmatch(directory)),
        default=None,
    )
    if id_index is None or file_name.startswith("."):
        return None
    document_id = directories[id_index].upper()
    words = re.split(r"[\W_]", "/".join([*directories[id_index + 1 :], file_name]))
    part = next((word for word in words if word in ENRICHMENTS), None)
    if not part and file_name.upper().startswith(document_id):
        part = _PART_BY_SUFFIX.get(file_name[len(document_id) :].lower())
    return (document_id, part) if part else None


def read_export(path: Path) -> Iterator[_ExportedPart]:
    """Yield the document parts in the zip file, tar file or unpacked directory at `path`."""
    has_parts = False
    for exported_part in _iter_parts(path):
        has_parts = True
        yield exported_part
    if not has_parts:
        raise InputError(
            f"{path} contains no Istex document.",
            "Specify an export that has a directory ID with a file ID.json for each document.",
        )


def _iter_parts(path: Path) -> Iterator[_ExportedPart]:
    if path.is_dir():
        for file in list_visible_files(path):
            if id_and_part := parse_istex_file_name(file.absolute().as_posix()):
                max_bytes = get_max_bytes(id_and_part[1])
                content = (
                    file.read_bytes() if file.stat().st_size <= max_bytes else make_size_failure(max_bytes)
                )
                yield *id_and_part, content
        return
    with open_input(path) as decompressed_stream, path.open("rb") as raw_file:
        yield from (
            _iter_zip_parts(raw_file) if raw_file.read(2) == b"PK" else _iter_tar_parts(decompressed_stream)
        )


def _iter_zip_parts(file: IO[bytes]) -> Iterator[_ExportedPart]:
    with open_zip(file) as archive:
        for member in archive.infolist():
            if id_and_part := parse_istex_file_name(member.filename):
                content = read_zip_member(archive, member, max_bytes := get_max_bytes(id_and_part[1]))
                yield *id_and_part, make_size_failure(max_bytes) if content is None else content


def _iter_tar_parts(stream: DecompressingReader) -> Iterator[_ExportedPart]:
    try:
        stream.set_read_limit(MAX_HEADER_BYTES, "a header")
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                stream.set_read_limit(member.size + MAX_HEADER_BYTES, "a member")
                id_and_part = (
                    parse_istex_file_name(member.name) if member.isfile() and not member.issparse() else None
                )
                if id_and_part and (member_file := archive.extractfile(member)):
                    max_bytes = get_max_bytes(id_and_part[1])
                    content = member_file.read() if member.size <= max_bytes else make_size_failure(max_bytes)
                    yield *id_and_part, content
                # Skip the unread data here: tarfile would loop up to the declared size, even past EOF.
                while (remaining_bytes := archive.offset - archive.fileobj.tell()) > 0:
                    if not archive.fileobj.read(min(remaining_bytes, 2**20)):
                        raise tarfile.ReadError("unexpected end of data")
                stream.set_read_limit(2 * MAX_HEADER_BYTES, "a header")
            # tarfile treats a truncated or corrupt header as the end, and stops before the gzip checksum.
            if not archive.fileobj.read(MAX_HEADER_BYTES).startswith(bytes(tarfile.BLOCKSIZE)):
                raise tarfile.ReadError("no end-of-archive marker")
    except (tarfile.TarError, RecursionError, ValueError) as error:
        raise DecompressionError(f"is not a complete zip or tar archive ({error})") from error

"""Helpers shared by the readers of published layouts, mainly those with one file per document."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

lazy from lxml import etree

from curate.readers.input_files import InputFile, Row, Table, escape_undecodable_bytes
from curate.readers.limits import NESTING_LIMIT_MESSAGE, SIZE_LIMIT_MESSAGE
from curate.readers.parts import InvalidRow
from curate.readers.published.file_set import FileSet
from harvest.common.limits import MAX_DEPTH, MAX_RECORD_BYTES
from harvest.common.records import Record, Split
from harvest.common.safe_xml import parse_safe_xml


class MalformedDocumentError(Exception):
    """A single document cannot be parsed. Readers convert this to an `InvalidRow` and continue."""

    def __init__(self, cause: str, line: int = 1) -> None:
        self.cause = cause
        self.line = line


def collapse_whitespace(text: str) -> str:
    """Strip `text` and collapse runs of whitespace, which in these layouts are only file formatting."""
    return " ".join(text.split())


def to_keyphrases(phrases: Iterable[str]) -> list[list[str]]:
    """Return the nonblank `phrases` in the format of the `keyword` field, with one variant each."""
    return [[phrase] for phrase in map(collapse_whitespace, phrases) if phrase]


def read_document_tables(
    layout: str, file_set: FileSet, files: Iterable[InputFile], parse_document: Callable[[InputFile], Record]
) -> Iterator[Table]:
    """Yield one table per split of `files`, each of which is one document.

    A file is claimed from `file_set` when its row is read. Unless `parse_document` returns an id, the id is
    the file's stem, preceded by its relative directory if the stems of the split are not unique.
    """
    files_by_split: dict[Split | None, list[InputFile]] = defaultdict(list)
    for file in files:
        files_by_split[file.directory_split].append(file)

    def iter_rows(split_files: list[InputFile], root_directory: str) -> Iterator[Row | InvalidRow]:
        has_unique_stems = len({file.stem for file in split_files}) == len(split_files)
        for file in split_files:
            try:
                decompressed_file = file_set.claim_file(file)
                if decompressed_file.path.stat().st_size > MAX_RECORD_BYTES:
                    raise MalformedDocumentError(SIZE_LIMIT_MESSAGE)
                default_id = (
                    file.stem
                    if has_unique_stems
                    else posixpath.relpath(posixpath.join(file.directory, file.stem), root_directory)
                )
                record = {"id": default_id, **parse_document(decompressed_file)}
                yield Row(file.name, 1, record | {"id": escape_undecodable_bytes(record["id"])})
            except MalformedDocumentError as error:
                yield InvalidRow(file.name, error.line, error.cause)

    for split, split_files in files_by_split.items():
        root_directory = find_common_directory(split_files)
        yield Table(root_directory, layout, split, iter_rows(split_files, root_directory))


def find_common_directory(files: list[InputFile]) -> str:
    return posixpath.commonpath({file.directory for file in files}) or "."


def find_xml_files(file_set: FileSet, signature: bytes) -> list[InputFile]:
    """Return all unclaimed XML files of each directory in which one has `signature` in its first bytes.

    Selecting by directory includes corrupt files, so that they are reported as invalid and not ignored.
    """
    files = file_set.list_unclaimed(".xml", ".tei")
    directories = {file.directory for file in files if signature in file.read_head()}
    return [file for file in files if file.directory in directories]


def parse_xml(data: bytes) -> Any:
    """Return the root element. Raise `MalformedDocumentError` if `data` is malformed or nested too deeply."""
    try:
        # Without `huge_tree`, a text node is limited to 10 MB. libxml2 still limits entity expansion.
        root = parse_safe_xml(data, huge_tree=True)
    except etree.XMLSyntaxError as error:
        cause = (
            NESTING_LIMIT_MESSAGE if "Excessive depth" in error.msg else f"not well-formed XML ({error.msg})"
        )
        raise MalformedDocumentError(cause, error.lineno or 1) from error
    if elements_over_limit := root.xpath("/*" * (MAX_DEPTH + 1)):
        raise MalformedDocumentError(NESTING_LIMIT_MESSAGE, elements_over_limit[0].sourceline)
    return root

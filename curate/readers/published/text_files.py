"""Readers for one untitled text file per document, with optional keyphrases in a key file such as ID.key."""

import re
from collections.abc import Iterator

from curate.readers.input_files import InputFile, Table
from curate.readers.published.documents import collapse_whitespace, read_document_tables, to_keyphrases
from curate.readers.published.file_set import FileSet
from harvest.common.records import Record

# Paths relative to the text file, with "{}" for its stem.
_KEY_FILE_TEMPLATES = ("{}.key", "../keys/{}.key", "{}.kwd")
# Stems of the files that describe a corpus and are not documents.
_METADATA_STEM_PATTERN = re.compile(
    r"(read_?me|licen[cs]e|copying|citation|changelog|requirements|lan|language)\b", re.I
)


def read_tables_with_keys(file_set: FileSet) -> Iterator[Table]:
    """Read the text files of each directory in which at least one has a key file.

    A key file has one keyphrase per line, or a single line of keyphrases separated by semicolons.
    """
    text_files = file_set.list_unclaimed(".txt")
    key_files = {file.name: key_file for file in text_files if (key_file := _claim_key_file(file_set, file))}
    directories = {file.directory for file in text_files if file.name in key_files}

    def parse_document(file: InputFile) -> Record:
        lines = key_files[file.name].read_text().strip().split("\n") if file.name in key_files else []
        return {
            **_read_text_fields(file),
            "keyword": to_keyphrases(lines[0].split(";") if len(lines) == 1 else lines),
        }

    document_files = [
        file
        for file in text_files
        if file.name in key_files
        or (file.directory in directories and not _METADATA_STEM_PATTERN.match(file.stem))
    ]
    return read_document_tables("txt-key", file_set, document_files, parse_document)


def read_tables_without_keys(file_set: FileSet) -> Iterator[Table]:
    files = [file for file in file_set.list_unclaimed(".txt") if not _METADATA_STEM_PATTERN.match(file.stem)]
    return read_document_tables("txt", file_set, files, _read_text_fields)


def _claim_key_file(file_set: FileSet, file: InputFile) -> InputFile | None:
    candidates = (
        file_set.claim_sidecar(file, template.format(file.stem)) for template in _KEY_FILE_TEMPLATES
    )
    return next(filter(None, candidates), None)


def _read_text_fields(file: InputFile) -> Record:
    return {"title": "", "abstract": collapse_whitespace(file.read_text())}

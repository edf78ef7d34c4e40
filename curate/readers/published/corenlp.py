"""Reader for Stanford CoreNLP XML, with keyphrases in references/SPLIT.TYPE[.stem].json, as used by pke."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from curate.readers.input_files import InputFile, Table
from curate.readers.published.documents import (
    MalformedDocumentError,
    collapse_whitespace,
    find_xml_files,
    parse_xml,
    read_document_tables,
)
from curate.readers.published.file_set import FileSet
from harvest.common.errors import InputError
from harvest.common.records import Record

_REFERENCE_DIRECTORY = "references"
# In order of preference: the annotation type on which papers report their results comes first.
_ANNOTATION_TYPES = ("combined", "uncontr", "reader", "author")
# SemEval-2010 is published at four preprocessing levels. Level 2 is the full text without PDF artifacts.
_LEVEL_PATTERN = re.compile(r"lvl-\d$")
_PREFERRED_LEVEL = "lvl-2"


def is_reference_file(file: InputFile) -> bool:
    return file.suffix == ".json" and posixpath.basename(file.directory) == _REFERENCE_DIRECTORY


def read_tables(file_set: FileSet) -> Iterator[Table]:
    files = find_xml_files(file_set, b"<sentences")
    directories = {file.directory for file in files}
    files = [
        file
        for file in files
        if (preferred_directory := _LEVEL_PATTERN.sub(_PREFERRED_LEVEL, file.directory)) == file.directory
        or preferred_directory not in directories
    ]
    document_keys = {(file.directory, file.stem) for file in files}
    reference_files = list(filter(is_reference_file, file_set.list_unclaimed(".json")))
    can_search_disk = all(file.is_original for file in files)

    @cache
    def find_references(directory: str, split: str | None) -> tuple[dict[str, list[list[str]]], bool]:
        """Return the keyphrases by id for the documents in `directory`, and whether they are stemmed.

        The reference directory is searched in `directory` and up to two levels above, which may be outside
        the input path. The most preferred file that has the id of one of the documents is used.
        """
        for ancestor in ("", "..", "../.."):
            search_directory = posixpath.normpath(posixpath.join(directory, ancestor, _REFERENCE_DIRECTORY))
            disk_files = [
                InputFile(path.as_posix(), path)
                for path in sorted(Path(search_directory).glob("*.json"))
                if can_search_disk
            ]
            candidates = [
                file for file in reference_files if file.directory == search_directory
            ] or disk_files
            for candidate in sorted(
                candidates, key=lambda file: (file.inferred_split != split, _rank_reference_file(file))
            ):
                references = _load_references(candidate)
                if any((directory, document_id) in document_keys for document_id in references):
                    file_set.claim_file(candidate)
                    return references, "stem" in candidate.stem.split(".")
        return {}, False

    def parse_document(file: InputFile) -> Record:
        references, is_stemmed = find_references(file.directory, file.directory_split)
        record = {**_read_text_fields(file), "keyword": references.get(file.stem, [])}
        return record | {"keyword_stemmed": True} if is_stemmed else record

    return read_document_tables("corenlp-xml", file_set, files, parse_document)


def _rank_reference_file(file: InputFile) -> tuple[int, bool]:
    """Return a sort key that orders by `_ANNOTATION_TYPES`, then unstemmed before stemmed."""
    words = file.stem.split(".")
    type_ranks = (rank for rank, annotation_type in enumerate(_ANNOTATION_TYPES) if annotation_type in words)
    return next(type_ranks, len(_ANNOTATION_TYPES)), "stem" in words


def _load_references(file: InputFile) -> dict[str, list[list[str]]]:
    try:
        return msgspec.json.decode(file.read_text(), type=dict[str, list[list[str]]])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(
            f"{file.name}: invalid reference file ({error}).",
            hint='The file must map each id to lists of variants: {"7": [["a phrase", "its variant"]]}.',
        ) from error


def _read_text_fields(file: InputFile) -> Record:
    """Return the title and abstract. Without `section` attributes, the title is the first sentence."""
    root = parse_xml(file.path.read_bytes())
    if root.find("document") is None:
        raise MalformedDocumentError("not a CoreNLP document")
    sentences = root.findall("document/sentences/sentence")
    has_sections = any(sentence.get("section") for sentence in sentences)
    title_words: list[str] = []
    body_words: list[str] = []
    for index, sentence in enumerate(sentences):
        is_title = sentence.get("section") == "title" if has_sections else index == 0
        (title_words if is_title else body_words).extend(word.text or "" for word in sentence.iter("word"))
    return {
        "title": collapse_whitespace(" ".join(title_words)),
        "abstract": collapse_whitespace(" ".join(body_words)),
    }

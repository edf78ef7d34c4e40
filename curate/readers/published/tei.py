"""Reader for TEI XML with one document per file, as written by TermITH and GROBID.

The main title determines the language. Translations of the abstract and keywords are omitted.
"""

import posixpath
from collections.abc import Iterator
from typing import Any

from curate.readers.input_files import InputFile, Table
from curate.readers.published.documents import (
    MalformedDocumentError,
    collapse_whitespace,
    find_xml_files,
    parse_xml,
    read_document_tables,
    to_keyphrases,
)
from curate.readers.published.file_set import FileSet
from harvest.common.records import Record

_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
_BLOCK_TAGS = (
    "{*}p",
    "{*}head",
    "{*}s",
    "{*}l",
    "{*}lb",
    "{*}item",
    "{*}cell",
    "{*}note",
    "{*}figDesc",
    "{*}div",
)
# INIST stores its classification codes as keywords with this `scheme` attribute.
_CLASSIFICATION_SCHEME = "cc"


def read_tables(file_set: FileSet) -> Iterator[Table]:
    return read_document_tables("tei", file_set, find_xml_files(file_set, b"<TEI"), _parse_document)


def _parse_document(file: InputFile) -> Record:
    root = parse_xml(file.path.read_bytes())
    header = root.find("{*}teiHeader")
    if header is None or root.find("{*}TEI") is not None:
        raise MalformedDocumentError("not a single TEI document with a teiHeader")
    titles = header.findall("{*}fileDesc/{*}titleStmt/{*}title")
    title = min(titles, key=lambda element: element.get("type") != "main", default=None)
    language = None if title is None else title.get(_LANGUAGE_ATTRIBUTE)

    def find_untranslated(element_path: str) -> list[Any]:
        """Return the header elements in `language` or without a language, or all if there are none."""
        elements = header.findall(element_path)
        return [
            element for element in elements if element.get(_LANGUAGE_ATTRIBUTE) in (language, None)
        ] or elements

    text_elements = [*find_untranslated("{*}profileDesc/{*}abstract"), *root.findall("{*}text/{*}body")]
    keyword_elements = [
        element
        for element in find_untranslated("{*}profileDesc/{*}textClass/{*}keywords")
        if element.get("scheme") != _CLASSIFICATION_SCHEME
    ]
    record: Record = {
        "title": "" if title is None else _extract_text(title),
        "abstract": collapse_whitespace(" ".join(map(_extract_text, text_elements))),
        "keyword": to_keyphrases(
            _extract_text(term)
            for element in keyword_elements
            for term in element.findall(".//{*}term") or [element]
        ),
    }
    if file.stem.endswith(".tei"):
        record["id"] = file.stem.removesuffix(".tei")
    date = header.find("{*}fileDesc/{*}sourceDesc//{*}imprint/{*}date")
    if date is not None:
        record["date"] = date.get("when") or _extract_text(date)
    # TermITH has one directory per discipline.
    directory_name = posixpath.basename(file.directory)
    if directory_name.startswith("corpus_"):
        record["categories"] = [directory_name.removeprefix("corpus_")]
    return record


def _extract_text(element: Any) -> str:
    """Return the text of `element`, after inserting spaces around its block elements in place.

    Inline markup, as in NCl<hi>3</hi>, does not split a word.
    """
    for block in element.iter(*_BLOCK_TAGS):
        block.text, block.tail = f" {block.text or ''}", f" {block.tail or ''}"
    return collapse_whitespace("".join(element.itertext()))

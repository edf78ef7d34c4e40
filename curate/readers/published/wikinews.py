"""Reader for the French Wikinews corpus: HTML pages, and a file `ref` with "PAGE<tab>a;b" lines."""

from collections.abc import Iterator

lazy from bs4 import BeautifulSoup, ParserRejectedMarkup

from curate.readers.input_files import InputFile, Table
from curate.readers.published.documents import (
    MalformedDocumentError,
    collapse_whitespace,
    read_document_tables,
    to_keyphrases,
)
from curate.readers.published.file_set import FileSet
from curate.readers.temp_files import NOT_UTF8_MESSAGE
from harvest.common.records import Record


def read_tables(file_set: FileSet) -> Iterator[Table]:
    """Read the pages of each directory that has a `ref` file in it or in its parent."""
    pages = file_set.list_unclaimed(".html", ".htm")
    # Semicolon-separated keyphrases by directory, then by page file name.
    references: dict[str, dict[str, str]] = {}
    for directory, page in {page.directory: page for page in pages}.items():
        if reference_file := file_set.claim_sidecar(page, "ref") or file_set.claim_sidecar(page, "../ref"):
            references[directory] = dict(
                line.partition("\t")[::2] for line in reference_file.read_text().split("\n")
            )

    def parse_document(file: InputFile) -> Record:
        page_references = references[file.directory]
        # The second lookup uses the lowercase suffix.
        phrases = page_references.get(file.base_name) or page_references.get(file.stem + file.suffix, "")
        return {**_read_text_fields(file), "keyword": to_keyphrases(phrases.split(";"))}

    document_files = [page for page in pages if page.directory in references]
    return read_document_tables("wikinews-html", file_set, document_files, parse_document)


def _read_text_fields(file: InputFile) -> Record:
    try:
        soup = BeautifulSoup(file.read_text(), "html.parser")
    except UnicodeEncodeError as error:
        raise MalformedDocumentError(NOT_UTF8_MESSAGE) from error
    except (ParserRejectedMarkup, ValueError) as error:
        raise MalformedDocumentError("the page is not HTML") from error
    if soup.body is None:
        raise MalformedDocumentError("an HTML page without a body")
    heading = soup.h1 or soup.title
    title = heading.extract().get_text() if heading else ""
    for block in soup.body.find_all(["p", "br", "li", "div", "td", "h2", "h3"]):
        block.insert_before(" ")
        block.insert_after(" ")
    return {"title": collapse_whitespace(title), "abstract": collapse_whitespace(soup.body.get_text())}

"""Format detection and reading of the files to align: PDF, TEI or plain text."""

import re
from pathlib import Path

from curate.papers.alignment.text import Version
from curate.papers.tei import read_tei
from harvest.common.errors import InputError
from harvest.common.limits import MAX_RECORD_BYTES
lazy from curate.papers.conversion import convert_pdfs

MAX_TEXT_BYTES = 16 << 20
# A file with a longer line is assumed not to be hard-wrapped.
_MAX_WRAPPED_LINE_CHARACTERS = 160
_TEI_SIGNATURE = re.compile(rb"<\?xml|<TEI")


def read_version(
    path: Path, is_sentence_per_line: bool, language: str, grobid_url: str | None, temp_directory: Path
) -> tuple[Version, bool]:
    """Return the sentences of the file at `path`, and whether they are converter output (PDF or TEI)."""
    if not path.is_file():
        cause = "is a directory" if path.is_dir() else "does not exist or is not a regular file"
        raise InputError(f"{path} {cause}.", "Specify a PDF, TEI or text file for each version.")
    with path.open("rb") as stream:
        content = stream.read(MAX_RECORD_BYTES + 1)
    head, suffix = content[:1024].removeprefix(b"\xef\xbb\xbf").lstrip(), path.suffix.lower()
    is_pdf = suffix == ".pdf" or head.startswith(b"%PDF-")
    if not (is_pdf or suffix in (".xml", ".tei") or _TEI_SIGNATURE.match(head)):
        paragraphs = _split_paragraphs(_decode_text(content, path), is_sentence_per_line)
        return (
            Version.from_sentences(paragraphs)
            if is_sentence_per_line
            else Version.from_paragraphs(map(" ".join, paragraphs), language)
        ), False
    if is_sentence_per_line:
        raise InputError(f"--lines requires plain text, but {path} is PDF or TEI.", "Omit --lines.")
    if is_pdf:
        content = _convert_pdf(path, grobid_url, temp_directory)
    _check_size(content, MAX_RECORD_BYTES, path)
    version = Version.from_paragraphs(read_tei(content, str(path)).paragraphs(), language)
    if not version.sentences:
        raise InputError(
            f"{path} has no abstract and no body text.", "Check that the file contains the complete paper."
        )
    return version, True


def _convert_pdf(pdf: Path, grobid_url: str | None, temp_directory: Path) -> bytes:
    (conversion,) = convert_pdfs([pdf], temp_directory, grobid_url)
    if conversion.tei is None:
        raise InputError(
            f"{pdf} cannot be converted ({conversion.reason}): {conversion.detail}.",
            "Specify another copy of the PDF, or this version as TEI or text.",
        )
    return conversion.tei.read_bytes()


def _check_size(content: bytes, max_bytes: int, path: Path) -> None:
    if len(content) > max_bytes:
        raise InputError(
            f"{path} exceeds the size limit of {max_bytes >> 20} MB.", "Align each chapter separately."
        )


def _decode_text(content: bytes, path: Path) -> str:
    """Decode `content` as UTF-8. NUL bytes are rejected, because they indicate UTF-16 or binary data."""
    _check_size(content, MAX_TEXT_BYTES, path)
    try:
        text = content.decode("utf-8-sig")
        if "\0" not in text:
            return text
        error_offset = content.index(0)
    except UnicodeDecodeError as error:
        # `error.object` is the content without its byte order mark.
        content, error_offset = error.object, error.start
    line_number = content.count(b"\n", 0, error_offset) + 1
    raise InputError(
        f"{path}, line {line_number}: not UTF-8 text.", "Save the file as plain text in UTF-8, or as PDF."
    )


def _split_paragraphs(text: str, is_sentence_per_line: bool) -> list[list[str]]:
    """Return the lines of each paragraph of `text`. Blank lines separate paragraphs.

    In unwrapped text without blank lines, each line is a paragraph, unless `is_sentence_per_line`.
    """
    stripped_text = "\n".join(line.strip() for line in re.split(r"\r\n?|\n", text)).strip()
    blocks = [block.split("\n") for block in re.split(r"\n\n+", stripped_text) if block]
    if (
        not is_sentence_per_line
        and len(blocks) == 1
        and max(map(len, blocks[0])) > _MAX_WRAPPED_LINE_CHARACTERS
    ):
        return [[line] for line in blocks[0]]
    return blocks

"""The embedded PDF-to-TEI converter: rule-based layout analysis of word positions and fonts.

It needs no server and no model. Words are grouped into lines and blocks, blocks are classified into regions,
and regions are assembled into an outline, which is written as TEI.
"""

from pathlib import Path

from curate.papers.embedded.accents import compose_accents
from curate.papers.embedded.blocks import build_blocks, measure_body_style
from curate.papers.embedded.dehyphenation import LineJoiner
from curate.papers.embedded.floats import remove_floats
from curate.papers.embedded.line_numbers import remove_line_numbers
from curate.papers.embedded.lines import build_lines
from curate.papers.embedded.outline import build_outline
from curate.papers.embedded.running_heads import remove_running_heads
from curate.papers.embedded.tei_writer import write_tei
from curate.papers.embedded.words import read_pages
from curate.papers.errors import ConversionError

# Increment this with any change to the output: it is part of the conversion cache's key.
VERSION = "1"
_MIN_WORDS_PER_PAGE = 10


def convert_to_tei(pdf: Path) -> bytes:
    """Return the TEI of the file `pdf`, or raise `ConversionError`.

    PDFium runs in this process. Use `convert_pdfs` for files that may hang or crash it.
    """
    pages = list(read_pages(pdf))
    # A scan often has a cover sheet or a stamp with extractable text, so the minimum is not zero.
    if sum(len(page.words) for page in pages) < _MIN_WORDS_PER_PAGE * max(len(pages), 1):
        raise ConversionError(
            "scanned", "its pages hold no text, or hardly any; if it is a scan, run OCR on it first"
        )
    words_by_page = remove_line_numbers([compose_accents(page.words) for page in pages])
    lines_by_page = remove_running_heads(build_lines(words_by_page))
    lines = [line for page_lines in lines_by_page for line in page_lines]
    prose_character_count = sum(line.prose_fraction * len(line.text) for line in lines)
    if prose_character_count <= 0.15 * sum(len(line.text) for line in lines):
        raise ConversionError(
            "no_text", "it holds hardly any words, or its fonts hide their letters; try OCR"
        )
    body = measure_body_style(lines_by_page)
    blocks = remove_floats(build_blocks(lines_by_page, body), [page.rules for page in pages], body)
    return write_tei(build_outline(blocks, body), LineJoiner(lines), VERSION)

"""Benchmark of the embedded converter: word 4-gram agreement with GROBID's TEI, and pages per CPU second.

Run `python -m tests.benchmarks.pdf`. Append `tuning` to exclude the held-out split.
"""

import re
import sys
import time
import unicodedata
from collections import Counter

import pypdfium2
from lxml import etree

from curate.papers.embedded import convert_to_tei
from harvest.common.console import print_table
from tests.shared import SHARED_DIRECTORY

PARAGRAPH_XPATH = etree.XPath(
    "t:text/t:body/t:div/t:p | t:text/t:back/t:div[@type='annex']//t:div/t:p",
    namespaces={"t": "http://www.tei-c.org/ns/1.0"},
)


def split_pdfs(directory):
    """Assign the PDFs in `directory` alternately to two splits. The converter was tuned only on the first."""
    pdfs = sorted(directory.glob("*.pdf"), key=lambda path: path.name)
    return {"tuning": pdfs[::2], "held-out": pdfs[1::2]}


def extract_paragraphs(tei):
    root = etree.fromstring(tei)
    for sentence in root.iter("{*}s"):
        sentence.tail = " "
    return ["".join(paragraph.itertext()) for paragraph in PARAGRAPH_XPATH(root)]


def split_words(text):
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).lower())


def count_ngrams(paragraphs):
    """Count the word 4-grams within each of `paragraphs`."""
    return Counter(
        tuple(words[start : start + 4])
        for words in map(split_words, paragraphs)
        for start in range(len(words) - 3)
    )


def measure_overlap(pdf, paragraphs):
    """Return the 4-gram counts (shared, in GROBID's TEI for `pdf`, in `paragraphs`)."""
    expected = count_ngrams(extract_paragraphs(pdf.with_suffix(".tei.xml").read_bytes()))
    actual = count_ngrams(paragraphs)
    return (expected & actual).total(), expected.total(), actual.total()


def compute_recall_and_precision(overlaps):
    """Return the micro-averaged recall and precision in percent, from results of `measure_overlap`."""
    shared_count, expected_count, actual_count = map(sum, zip(*overlaps, strict=True))
    return round(100 * shared_count / expected_count, 1), round(100 * shared_count / max(actual_count, 1), 1)


def main(selected_splits=()):
    rows = []
    for split, pdfs in split_pdfs(SHARED_DIRECTORY / "papers/pairs").items():
        if selected_splits and split not in selected_splits:
            continue
        tei_overlaps, raw_overlaps, page_count, total_seconds = [], [], 0, 0.0
        for pdf in pdfs:
            start_time = time.process_time()
            tei = convert_to_tei(pdf)
            seconds = time.process_time() - start_time
            page_texts = [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(pdf)]
            tei_overlaps.append(measure_overlap(pdf, extract_paragraphs(tei)))
            raw_overlaps.append(measure_overlap(pdf, [" ".join(page_texts).replace("\ufffe", "")]))
            page_count, total_seconds = page_count + len(page_texts), total_seconds + seconds
            rows.append(
                (pdf.stem, *compute_recall_and_precision(tei_overlaps[-1:]), round(len(page_texts) / seconds))
            )
        rows += [
            (f"{split}: all", *compute_recall_and_precision(tei_overlaps), round(page_count / total_seconds)),
            (f"{split}: raw text", *compute_recall_and_precision(raw_overlaps), ""),
        ]
    print_table(("paper", "recall", "precision", "pages per CPU second"), rows)


if __name__ == "__main__":
    main(sys.argv[1:])

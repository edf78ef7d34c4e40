"""F1 of generic body extraction on human-labelled pages, compared with trafilatura alone.

Run `python -m tests.benchmarks.any_site`. Texts are compared by word 4-grams, as in
scrapinghub/article-extraction-benchmark.
"""

import gzip
import json
import re
from collections import Counter
from statistics import mean

import trafilatura

from harvest.news.extract.article import extract
from harvest.news.extract.page import Page, Skip
from tests.shared import SHARED_DIRECTORY

PAGES_DIRECTORY = SHARED_DIRECTORY / "news/pages"


def count_shingles(text):
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[start : start + 4]) for start in range(max(1, len(words) - 3)))


def compute_f1(extracted_text, expected_text):
    """Return the F1 score, from 0 to 100, of the two texts' multisets of word 4-grams."""
    extracted_counts, expected_counts = count_shingles(extracted_text), count_shingles(expected_text)
    shared_count = (extracted_counts & expected_counts).total()
    return 200 * shared_count / (extracted_counts.total() + expected_counts.total())


def iter_body_scores():
    """Yield (file name, harvest's F1, trafilatura's F1) per page. Like the labels, both omit comments."""
    for row in map(json.loads, (PAGES_DIRECTORY / "expected.jsonl").read_text(encoding="utf-8").splitlines()):
        if row["file"].startswith("other_"):
            body = gzip.decompress((PAGES_DIRECTORY / row["file"]).read_bytes())
            record = extract(row["url"], [Page(body)])
            harvest_text = "" if isinstance(record, Skip) else record["abstract"]
            peer_text = trafilatura.extract(body, url=row["url"], include_comments=False) or ""
            yield row["file"], compute_f1(harvest_text, row["text"]), compute_f1(peer_text, row["text"])


def main():
    if not PAGES_DIRECTORY.exists():
        raise SystemExit(f"This benchmark requires the saved pages in {PAGES_DIRECTORY}.")
    rows = list(iter_body_scores())
    mean_row = "mean", mean(row[1] for row in rows), mean(row[2] for row in rows)
    print(f"{'page':48}harvest  trafilatura")
    for name, harvest_f1, peer_f1 in [*rows, mean_row]:
        print(f"{name:48}{harvest_f1:7.1f}{peer_f1:13.1f}")


if __name__ == "__main__":
    main()

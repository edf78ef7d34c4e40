"""Pages extracted per CPU second from the saved New York Times articles, compared with trafilatura.

Run `python -m tests.benchmarks.extraction`.
"""

import gzip
import json
import time

import trafilatura

from harvest.news.extract.article import extract
from harvest.news.extract.page import Page, Skip
from tests.shared import SHARED_DIRECTORY

PAGES_DIRECTORY = SHARED_DIRECTORY / "news/pages"
RUN_COUNT = 5


def load_nytimes_pages():
    """Return (URL, HTML bytes) for each saved New York Times article."""
    rows = map(json.loads, (PAGES_DIRECTORY / "expected.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        (row["url"], gzip.decompress((PAGES_DIRECTORY / row["file"]).read_bytes()))
        for row in rows
        if row["era"].startswith("nyt-")
    ]


def measure_throughput(extractor, pages):
    """Return the pages per CPU second of `extractor(url, body)`. Exit if any extraction fails."""
    start_time = time.process_time()
    for url, body in pages:
        result = extractor(url, body)
        if result is None or isinstance(result, Skip):
            raise SystemExit(f"Extraction failed for {url}: {result}")
    return len(pages) / (time.process_time() - start_time)


def main():
    if not PAGES_DIRECTORY.exists():
        raise SystemExit(f"This benchmark requires the saved pages in {PAGES_DIRECTORY}.")

    def extract_with_harvest(url, body):
        return extract(url, [Page(body)])

    def extract_with_trafilatura(url, body):
        return trafilatura.bare_extraction(body, url=url, with_metadata=True, include_comments=False)

    def extract_text_with_trafilatura(url, body):
        return trafilatura.extract(body, url=url, include_comments=False)

    pages = load_nytimes_pages()
    extractors = {
        "harvest": extract_with_harvest,
        "trafilatura": extract_with_trafilatura,
        "trafilatura, text only": extract_text_with_trafilatura,
    }
    # The runs are interleaved, so that background load affects all extractors equally.
    runs = [
        [measure_throughput(extractor, pages) for extractor in extractors.values()] for _ in range(RUN_COUNT)
    ]
    max_rates = dict(zip(extractors, map(max, zip(*runs, strict=True)), strict=True))
    print(f"{len(pages)} pages, {sum(len(body) for _, body in pages) / 1e6:.1f} MB")
    for name, rate in max_rates.items():
        comment = "" if name == "harvest" else f"  (harvest is {max_rates['harvest'] / rate:.1f}x)"
        print(f"{name:24}{rate:7,.0f} pages per CPU second{comment}")


if __name__ == "__main__":
    main()

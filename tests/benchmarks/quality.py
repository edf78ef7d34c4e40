"""Decisions of the `quality` step on real OCR texts, and its false positive rate on clean corpora.

Run `python -m tests.benchmarks.quality`.
"""

import gzip
import json
import time
from collections import Counter

from curate.steps.quality import Quality
from curate.text.noise import measure_noise
from harvest.scholarly.istex.export import read_export
from harvest.scholarly.istex.record import build_istex_record
from tests.shared import SHARED_DIRECTORY

ISTEX_DIRECTORY = SHARED_DIRECTORY / "apis/istex"
CLEAN_CORPORA = {
    "French": ["morfitt", "termith-fr", "wikinews-fr"],
    "English abstracts": ["inspec", "kp20k", "kdd", "www", "krapivin", "acm-cr"],
    "English news": ["duc2001", "reuters21578"],
    "English papers": ["semeval2010", "semeval2010-raw", "nus"],
}


def find_drop_reason(text):
    """Return the first noise metric of `text` that exceeds its default threshold, or None."""
    fractions = measure_noise(text)
    return next((metric for metric in fractions if fractions[metric] > getattr(Quality(), metric)), None)


def main():
    # Each member is (document id, part name, content).
    members = [member for member in read_export(ISTEX_DIRECTORY / "export-2019.zip") if member[1] == "txt"]
    members += [(path.stem, "tei", path.read_bytes()) for path in sorted(ISTEX_DIRECTORY.glob("tei-*.xml"))]
    for document_id, part, content in members:
        text = build_istex_record(document_id, {"metadata": b"{}", part: content}, {})["full_text"]
        split_word_fraction = measure_noise(text)["split_words"]
        print(f"{document_id:42} split words {split_word_fraction:.2%}  {find_drop_reason(text) or 'kept'}")
    for category, corpus_names in CLEAN_CORPORA.items():
        for name in corpus_names:
            paths = (SHARED_DIRECTORY / "corpora" / name).glob("*.jsonl.gz")
            lines = [line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]
            texts = [json.loads(line)["abstract"] for line in lines]
            start_time = time.process_time()
            reason_counts = Counter(filter(None, map(find_drop_reason, texts)))
            throughput = sum(map(len, texts)) / 1e6 / (time.process_time() - start_time)
            drop_count = reason_counts.total()
            drop_rate = f"{drop_count} of {len(texts):,} ({drop_count / len(texts):.2%})"
            print(
                f"{category:18} {name:16} {drop_rate:22} {throughput:.1f} MB per CPU second "
                f"{dict(reason_counts)}"
            )


if __name__ == "__main__":
    main()

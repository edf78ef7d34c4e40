"""Near-duplicate removal at a word 5-gram Jaccard threshold of 0.8, compared with text-dedup and datasketch.

`python -m tests.benchmarks.dedup [DOCUMENT_COUNT]` sets the corpus size.
"""

import sys

from tests.benchmarks.support import (
    create_peer_environment,
    generate_corpus,
    measure_fastest_run,
    print_measurement,
)
from tests.curate.helpers import CURATE

# The size of the train split of the default generated corpus.
DEFAULT_DOCUMENT_COUNT = 260_000
DATASKETCH_SCRIPT = r"""
import json, re, sys
from multiprocessing import get_context
from datasketch import LeanMinHash, MinHash, MinHashLSH

EMPTY_MINHASH = MinHash(num_perm=128)

def compute_minhash(line):
    record = json.loads(line)
    words = re.findall(r"[^\W_]+", f"{record['title']} {record['abstract']}".lower())
    shingles = zip(*(words[offset:] for offset in range(5)))
    minhash = EMPTY_MINHASH.copy()
    minhash.update_batch([" ".join(shingle).encode() for shingle in shingles])
    return line, LeanMinHash(minhash)

index = MinHashLSH(threshold=0.8, num_perm=128)
# Only forked workers inherit compute_minhash, because a `python -c` script cannot be imported.
pool = get_context("fork").Pool(2)
with pool, open(sys.argv[1], "rb") as input_file, open(sys.argv[2], "wb") as output_file:
    for row, (line, minhash) in enumerate(pool.imap(compute_minhash, input_file, 200)):
        if not index.query(minhash):
            index.insert(row, minhash)
            output_file.write(line)
"""


def main(document_count=DEFAULT_DOCUMENT_COUNT):
    corpus_directory = (
        generate_corpus()
        if document_count == DEFAULT_DOCUMENT_COUNT
        else generate_corpus(f"train-{document_count}", "--train", document_count, "--test", 1)
    )
    path = corpus_directory / "train.jsonl"
    curate_run = measure_fastest_run(3, lambda directory: [CURATE, "dedup", path, "--out", directory])
    throughput = document_count / curate_run.elapsed_seconds
    print_measurement(f"dedup, {document_count:,} documents", curate_run, f"{throughput:,.0f} documents/s")

    peer_interpreter = create_peer_environment("text-dedup", "text-dedup==0.4.0")
    command_builders = {
        "text-dedup": lambda directory: [
            *(peer_interpreter, "-m", "text_dedup.minhash"),
            *("--path", "json", "--data_files", path, "--split", "train", "--column", "abstract"),
            *("--threshold", 0.8, "--ngram", 5),
            *("--cache_dir", directory / "cache", "--output", directory / "out"),
        ],
        "datasketch": lambda directory: [
            *(sys.executable, "-c", DATASKETCH_SCRIPT),
            *(path, directory / "kept.jsonl"),
        ],
    }
    for peer_name, build_command in command_builders.items():
        peer_run = measure_fastest_run(1, build_command)
        throughput = document_count / peer_run.elapsed_seconds
        speedup = peer_run.elapsed_seconds / curate_run.elapsed_seconds
        print_measurement(peer_name, peer_run, f"{throughput:,.0f} documents/s; curate is {speedup:.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

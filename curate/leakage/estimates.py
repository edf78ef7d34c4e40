"""Overlap between a corpus and a fingerprint, estimated from the sketch keys that each full text contains."""

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.leakage.corpus_pair import CorpusPair
from curate.overlap.cross_join import TOP_K_PER_TEST, TOP_K_PER_TRAIN
from curate.overlap.index import SketchIndex
from curate.overlap.self_join import probe_texts
from curate.overlap.thresholds import Overlap
from curate.overlap.top_k import rank_within_groups
from curate.overlap.verification import Pairs, iter_row_shingles
from curate.text.sketches import MAX_HASH, Sketches

# Fewer hits in a sketch that is a sample could be due to common phrases.
_MIN_SKETCH_HITS = 6


def find_estimated_pairs(corpora: CorpusPair, thresholds: Overlap) -> Pairs:
    """Return the top-k pairs of each document by hit count whose estimated overlap meets `thresholds`."""
    text_corpus, sketches, has_test_texts = _get_texts_and_sketches(corpora)
    # The required hits are capped, because a text inside a longer document contains few of its sketch keys.
    index = SketchIndex(sketches, thresholds.min_containment, None, max_required_hits=_MIN_SKETCH_HITS)
    # Each column is (test row, train row, hit count).
    candidates = np.zeros((3, 0), np.int64)
    for query_rows, indexed_rows, hit_counts, *_ in probe_texts(index, text_corpus):
        test_rows, train_rows = (query_rows, indexed_rows) if has_test_texts else (indexed_rows, query_rows)
        candidates = np.concatenate(
            (candidates, np.stack((test_rows, train_rows + corpora.test_size, hit_counts))), axis=1
        )
        candidates = candidates[:, np.argsort(-candidates[2], kind="stable")]
        candidates = candidates[
            :,
            (rank_within_groups(candidates[0]) < TOP_K_PER_TEST)
            | (rank_within_groups(candidates[1]) < TOP_K_PER_TRAIN),
        ]
    pairs = estimate_overlap(corpora, candidates[0], candidates[1])
    return pairs.take(thresholds.is_match(pairs))


def estimate_overlap(corpora: CorpusPair, test_rows: Array, train_rows: Array) -> Pairs:
    """Estimate the shared shingle count of each pair. The rows are those of `corpora`: (pairs,) int64."""
    text_corpus, sketches, has_test_texts = _get_texts_and_sketches(corpora)
    local_rows = test_rows, train_rows - corpora.test_size
    text_rows, sketch_rows = local_rows if has_test_texts else local_rows[::-1]
    shingle_counts = corpora.shingle_counts[train_rows if has_test_texts else test_rows]
    # The shingle count of each fingerprinted document. It is exact if the sketch contains all shingles.
    fingerprint_sizes = np.where(
        sketches.max_hashes[sketch_rows] == MAX_HASH, sketches.sizes[sketch_rows], shingle_counts
    )
    shared_counts, text_sizes = np.zeros((2, len(text_rows)), np.int64)
    order = np.argsort(text_rows, kind="stable")
    distinct_rows, group_starts = np.unique(text_rows[order], return_index=True)
    for (_, hashes), pair_indices in zip(
        iter_row_shingles(text_corpus, distinct_rows), np.split(order, group_starts[1:]), strict=False
    ):
        hashes = np.unique(hashes)
        text_sizes[pair_indices] = len(hashes)
        for pair_index in pair_indices.tolist():
            row = sketch_rows[pair_index]
            text_keys = hashes[hashes >> np.uint64(32) <= sketches.max_hashes[row]].astype(np.uint32)
            sketch_keys = sketches.keys[row, : sketches.sizes[row]]
            hit_count = len(set(sketch_keys.tolist()).intersection(text_keys.tolist()))
            if hit_count >= _MIN_SKETCH_HITS or sketches.max_hashes[row] == MAX_HASH:
                # Both samples have the same hash threshold, so the hit rate in the smaller document's sample
                # estimates the fraction of that document that is shared.
                smaller_size, sample_size = min(
                    (len(hashes), len(text_keys)), (int(fingerprint_sizes[pair_index]), len(sketch_keys))
                )
                shared_counts[pair_index] = round(smaller_size * hit_count / max(sample_size, 1))
    sizes = (text_sizes, fingerprint_sizes) if has_test_texts else (fingerprint_sizes, text_sizes)
    return Pairs(test_rows, train_rows, shared_counts, *sizes)


def _get_texts_and_sketches(corpora: CorpusPair) -> tuple[Corpus, Sketches, bool]:
    """Return the corpus that has texts, the fingerprint's sketches, and whether that corpus is test."""
    if isinstance(corpora.test, Corpus):
        return corpora.test, corpora.sketches[1], True
    assert isinstance(corpora.train, Corpus)
    return corpora.train, corpora.sketches[0], False

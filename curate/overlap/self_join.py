"""Greedy near-duplicate detection by a Jaccard self-join of scaled MinHash sketches in an inverted index.

Documents are processed in priority order. Each document that is not yet a duplicate becomes an original, and
all later documents that match it become its duplicates. Every duplicate is verified against its own original,
so similarity is not applied transitively. A duplicate generates no further candidates, so n copies of a text
cost about n comparisons instead of n**2.

A near-duplicate can be missed for the reasons given in `index`. Of several exact duplicates, at most one
remains, unless their text is empty.

This module also has the helpers that probe an index with the full texts of a corpus.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from curate.common.arrays import BATCH_BYTES, Array, dedup_sorted, kernel, split_into_batches
from curate.overlap import shuffle
from curate.overlap.index import Candidates, QueryBatch, SketchIndex
from curate.overlap.top_k import find_representatives
from curate.overlap.verification import Documents, Pairs, Shard, SketchedDocuments, verify_pairs
from curate.text.shingles import compute_shingles

# An average, for estimating a shingle count from a size in bytes.
BYTES_PER_WORD = 6

# A picklable function that reads a batch of documents, and returns their uint64 shingles and the offsets.
type ShingleLoader = Callable[[], tuple[Array, Array]]


def find_duplicates(
    documents: SketchedDocuments,
    min_jaccard: float,
    *,
    priority_order: Array | None = None,
    get_pair_thresholds: Callable[[Array, Array], Array] | None = None,
) -> Pairs:
    """Return verified pairs of an original (left) and its duplicate (right). Each duplicate occurs once.

    Args:
        min_jaccard: The Jaccard similarity from which two documents match.
        priority_order: All rows, starting with the most preferred original. The default is row order.
        get_pair_thresholds: Maps arrays of left rows and right rows to a Jaccard threshold per pair, which
            must be at least `min_jaccard`.
    """
    # The index is in priority order. A position is a row of the index, and `rows` maps it to a corpus row.
    rows = np.arange(len(documents.byte_lengths)) if priority_order is None else priority_order
    sketches = documents.get_sketches(rows)
    index = SketchIndex(sketches, min_jaccard, (documents, rows), is_jaccard_self_join=True)
    pair_batches: list[Pairs] = []

    def verify_and_assign(left_positions: Array, right_positions: Array, thresholds: Array) -> None:
        pairs = verify_pairs([documents], rows[left_positions], rows[right_positions])
        is_accepted = _assign_duplicates(
            index.is_active, left_positions, right_positions, pairs.jaccard >= thresholds
        )
        pair_batches.append(pairs.take(is_accepted))

    # Each document is paired only with later positions.
    for left_positions, right_positions, hit_counts, prefix_jaccard, _ in index.probe_with_sketches(
        sketches, np.arange(len(rows)) + 1
    ):
        thresholds = (
            np.full(len(left_positions), min_jaccard)
            if get_pair_thresholds is None
            else get_pair_thresholds(rows[left_positions], rows[right_positions])
        )
        # Skip the verification of candidates that cannot reach a stricter threshold. Those from the prefix
        # index have a known similarity. The others (`prefix_jaccard == 0`) are tested by their hit count.
        may_match = (prefix_jaccard == 0) | (prefix_jaccard >= thresholds - 1e-9)
        for threshold in dedup_sorted(np.sort(thresholds[thresholds > min_jaccard])).tolist():
            selected = np.flatnonzero((thresholds == threshold) & (prefix_jaccard == 0))
            required_hits = (
                sketches.take(positions[selected]).compute_required_jaccard_hits(threshold)
                for positions in (left_positions, right_positions)
            )
            may_match[selected] = hit_counts[selected] >= np.minimum(*required_hits)
        verify_and_assign(left_positions[may_match], right_positions[may_match], thresholds[may_match])
    # The scan budget of the prefix index can skip even exact duplicates, so those are also paired by digest.
    remaining = np.flatnonzero(index.is_active)
    representatives = remaining[find_representatives(sketches.digests[remaining])]
    is_duplicate = representatives != remaining
    verify_and_assign(
        representatives[is_duplicate], remaining[is_duplicate], np.ones(np.count_nonzero(is_duplicate))
    )
    return Pairs.concatenate(pair_batches)


def probe_texts(
    index: SketchIndex,
    documents: Documents,
    max_hashes: Array | None = None,
    excluded_ranges: Array | None = None,
) -> Iterator[Candidates]:
    """Probe `index` with all shingles of each of `documents`, and yield batches of candidates in row order.

    `max_hashes` and `excluded_ranges` have one element per document, and are described in `QueryBatch`.
    """

    def iter_batches() -> Iterator[QueryBatch]:
        for rows, load_shingles in iter_shingle_loaders(documents, is_for_shuffle=index.is_partitioned):
            batch_max_hashes, batch_ranges = (
                None if column is None else column[rows] for column in (max_hashes, excluded_ranges)
            )
            yield QueryBatch(rows, load_shingles, batch_max_hashes, batch_ranges)

    return index.iter_candidates(iter_batches, len(documents.byte_lengths))


def iter_shingle_loaders(
    documents: Documents, *, is_for_shuffle: bool
) -> Iterator[tuple[slice, ShingleLoader]]:
    """Yield consecutive ranges of rows, each with its loader.

    A range has about `shuffle.KEYS_PER_QUERY_SHARD` shingles if `is_for_shuffle`, else about `BATCH_BYTES`.
    """
    byte_lengths = documents.byte_lengths
    for row_range in split_into_batches(
        byte_lengths, BYTES_PER_WORD * shuffle.KEYS_PER_QUERY_SHARD if is_for_shuffle else BATCH_BYTES
    ):
        rows = np.arange(row_range.start, row_range.stop)
        shards = [documents.get_shard(rows[batch]) for batch in split_into_batches(byte_lengths[row_range])]
        yield row_range, partial(_load_shingles, shards)


def _load_shingles(shards: list[Shard]) -> tuple[Array, Array]:
    batches = [compute_shingles(shard.read_texts()) for shard in shards]
    if len(batches) == 1:
        return batches[0].hashes, batches[0].offsets
    sizes = np.concatenate([[0], *(np.diff(batch.offsets) for batch in batches)])
    return np.concatenate([batch.hashes for batch in batches]), np.cumsum(sizes)


@kernel
def _assign_duplicates(is_active: Array, left_rows: Array, right_rows: Array, is_match: Array) -> Array:
    """Accept, in order, each matching pair of two active documents, and deactivate its right document.

    Args:
        is_active: (documents,) bool, updated in place: whether a document is not a duplicate.
        left_rows, right_rows: (pairs,) int64 indices in `is_active`.
        is_match: (pairs,) bool.

    Returns:
        (pairs,) bool, whether each pair was accepted.
    """
    is_accepted = np.zeros(len(left_rows), np.bool_)
    for pair in range(len(left_rows)):
        if is_match[pair] and is_active[left_rows[pair]] and is_active[right_rows[pair]]:
            is_active[right_rows[pair]], is_accepted[pair] = False, True
    return is_accepted

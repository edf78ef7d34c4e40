"""Verification: the exact intersection and set sizes of candidate pairs, from their full texts.

Pairs are grouped by their left document and processed in parallel batches. A batch reads and shingles each of
its documents once, builds a hash table of each left document, and looks up the right documents' shingles (a
hash join). The counts are exact except for collisions of 64-bit hashes. Memory is proportional to the batch
size, or to the largest document if that is larger.

This module also defines the protocols through which the engine reads a corpus.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from curate.common.arrays import BATCH_BYTES, Array, compute_offsets, find_slot, kernel, split_into_batches
from curate.common.columns import ColumnBatch
from curate.common.executor import map_in_threads, parallel_map
from curate.text.shingles import compute_shingles
from curate.text.sketches import Sketches
from curate.text.tokens import Texts


class Shard(Protocol):
    """A picklable reference to a batch of documents, which any worker can read."""

    def read_texts(self) -> Texts: ...


class Documents(Protocol):
    """A corpus whose texts can be read."""

    @property
    def byte_lengths(self) -> Array:
        """The stored size of each document: (documents,) int64."""

    def get_shard(self, rows: Array) -> Shard: ...


class SketchedDocuments(Documents, Protocol):
    """A corpus that also has precomputed sketches."""

    def get_sketches(self, rows: Array) -> Sketches: ...


# For each corpus, the indices of its documents within the task, and their shard. Then the (pairs,) int64
# indices of the left documents and of the right documents.
type _VerificationTask = tuple[list[tuple[Array, Shard]], Array, Array]


class Pairs(ColumnBatch, frozen=True):
    """Verified pairs. `shared_counts` and the sizes count distinct shingles."""

    DTYPES = (np.int64,) * 5

    left_rows: Array
    right_rows: Array
    shared_counts: Array
    left_sizes: Array
    right_sizes: Array

    @property
    def rows(self) -> Array:
        """Both rows of each pair: (2, pairs) int64."""
        return np.stack((self.left_rows, self.right_rows))

    @property
    def sizes(self) -> Array:
        """The distinct shingle counts of both documents of each pair: (2, pairs) int64."""
        return np.stack((self.left_sizes, self.right_sizes))

    @property
    def jaccard(self) -> Array:
        return self.shared_counts / np.maximum(self.left_sizes + self.right_sizes - self.shared_counts, 1)  # type: ignore[no-any-return]

    @property
    def containment(self) -> Array:
        """The fraction of the smaller document's shingles that the larger document contains."""
        return self.shared_counts / np.maximum(self.min_sizes, 1)

    @property
    def min_sizes(self) -> Array:
        return np.minimum(self.left_sizes, self.right_sizes)

    def format_scores(self) -> list[dict[str, Any]]:
        """Return each pair's rounded scores, as they are written to `removed.jsonl`."""
        scores = zip(self.jaccard.round(4).tolist(), self.containment.round(4).tolist(), strict=True)
        return [{"jaccard": jaccard, "containment": containment} for jaccard, containment in scores]


def iter_row_shingles(documents: Documents, rows: Array) -> Iterator[tuple[int, Array]]:
    """Yield each of `rows` with its uint64 shingles, in text order and including repetitions."""
    batches = split_into_batches(documents.byte_lengths[rows])
    for batch, shingles in zip(
        batches,
        map_in_threads(
            lambda batch: compute_shingles(documents.get_shard(rows[batch]).read_texts()), batches
        ),
        strict=True,
    ):
        yield from zip(rows[batch].tolist(), np.split(shingles.hashes, shingles.offsets[1:-1]), strict=True)


def verify_pairs(corpora: Sequence[Documents], left_rows: Array, right_rows: Array) -> Pairs:
    """Count the shared shingles of each pair, and return all pairs in their input order.

    `left_rows` and `right_rows` are (pairs,) integers. Rows are numbered consecutively across `corpora`.
    """
    corpus_lengths = [corpus.byte_lengths for corpus in corpora]
    byte_lengths = corpus_lengths[0] if len(corpora) == 1 else np.concatenate(corpus_lengths)
    corpus_offsets = compute_offsets(map(len, corpus_lengths))
    left_rows, right_rows = left_rows.astype(np.int64), right_rows.astype(np.int64)
    input_rows = left_rows, right_rows
    # A very large document is moved to the left of its pairs, so that it is not read again for each pair.
    is_swapped = byte_lengths[right_rows] > np.maximum(byte_lengths[left_rows], BATCH_BYTES // 8)
    left_rows, right_rows = (
        np.where(is_swapped, right_rows, left_rows),
        np.where(is_swapped, left_rows, right_rows),
    )
    order = np.argsort(left_rows, kind="stable")
    left_rows, right_rows = left_rows[order], right_rows[order]

    def create_task(batch: slice) -> _VerificationTask:
        rows, indices = np.unique(np.concatenate((left_rows[batch], right_rows[batch])), return_inverse=True)
        corpus_ranges = pairwise(np.searchsorted(rows, corpus_offsets).tolist())
        shards = [
            (np.arange(start, end), corpus.get_shard(rows[start:end] - offset))
            for corpus, offset, (start, end) in zip(corpora, corpus_offsets[:-1], corpus_ranges, strict=True)
            if start < end
        ]
        return shards, indices[: len(indices) // 2], indices[len(indices) // 2 :]

    batches = batch_pairs_by_left_row(left_rows, byte_lengths[left_rows], byte_lengths[right_rows])
    batch_counts = parallel_map(_run_verification_task, map(create_task, batches))
    pairs = Pairs(left_rows, right_rows, *np.concatenate([np.zeros((3, 0), np.int64), *batch_counts], axis=1))
    # Undo the sort and the swap.
    pairs = pairs.take(np.argsort(order))
    sizes = np.where(is_swapped, (pairs.right_sizes, pairs.left_sizes), (pairs.left_sizes, pairs.right_sizes))
    return Pairs(*input_rows, pairs.shared_counts, *sizes)


def _run_verification_task(task: _VerificationTask) -> Array:
    """Return (3, pairs) int64: the shared counts, the left sizes and the right sizes."""
    shards, left_indices, right_indices = task
    shingles = compute_shingles(Texts.merge([(indices, shard.read_texts()) for indices, shard in shards]))
    shared_counts, sizes = _count_shared_shingles(
        shingles.hashes, shingles.offsets, left_indices, right_indices
    )
    return np.stack((shared_counts, sizes[left_indices], sizes[right_indices]))


def batch_pairs_by_left_row(left_rows: Array, left_bytes: Array, right_bytes: Array) -> list[slice]:
    """Split pairs into batches of about `BATCH_BYTES`, counting a run of equal `left_rows` as one read.

    All arguments are (pairs,) integers. `left_bytes` and `right_bytes` are the sizes of the documents.
    """
    is_run_start = np.diff(left_rows, prepend=-1) != 0
    # If a left document is larger than a batch, its right documents may together be as large as it is.
    right_weights = right_bytes / np.maximum(left_bytes / BATCH_BYTES, 1)
    is_run_end = np.append(is_run_start[1:], True)[: len(left_rows)]
    return split_into_batches(right_weights.astype(np.int64) + is_run_end * left_bytes)


@kernel
def _compute_table_size(shingle_count: int) -> int:
    # A sparse table is faster, but a very large document gets a dense table to limit memory.
    table_size = 16
    while table_size < shingle_count * (6 if shingle_count < 1 << 16 else 1.5):
        table_size *= 2
    return table_size


@kernel
def _build_table(buffer: Array, shingles: Array) -> tuple[Array, int]:
    """Return a hash table of `shingles`, which is a view of `buffer`, and the number of distinct shingles.

    Both arrays are 1-D uint64. The distinct shingles are moved to the start of `shingles`.
    """
    table = buffer[: _compute_table_size(len(shingles))]
    table[:] = 0
    distinct_count = 0
    for shingle in shingles:
        slot = find_slot(table, shingle)
        shingles[distinct_count] = shingle
        distinct_count += table[slot] == 0
        table[slot] = shingle
    return table, distinct_count


@kernel
def _count_shared_shingles(
    hashes: Array, offsets: Array, left_rows: Array, right_rows: Array
) -> tuple[Array, Array]:
    """Return the (pairs,) int64 intersection sizes and the (documents,) int64 distinct shingle counts.

    Args:
        hashes, offsets: The uint64 shingles and their offsets per document. `hashes` is modified.
        left_rows, right_rows: (pairs,) int64. Consecutive pairs with the same left row share a hash table.
    """
    sizes = np.empty(len(offsets) - 1, np.int64)
    max_table_size = 0
    for row in range(len(sizes)):
        max_table_size = max(max_table_size, _compute_table_size(offsets[row + 1] - offsets[row]))
    # Deduplication can shrink a document to a size that gets a sparse, and therefore larger, table.
    table = buffer = np.empty(max(max_table_size, _compute_table_size((1 << 16) - 1)), np.uint64)
    for row in range(len(sizes)):
        sizes[row] = _build_table(buffer, hashes[offsets[row] : offsets[row + 1]])[1]
    shared_counts = np.zeros(len(left_rows), np.int64)
    for pair in range(len(left_rows)):
        left_row, right_row = left_rows[pair], right_rows[pair]
        if pair == 0 or left_row != left_rows[pair - 1]:
            table = _build_table(buffer, hashes[offsets[left_row] : offsets[left_row] + sizes[left_row]])[0]
        for shingle in hashes[offsets[right_row] : offsets[right_row] + sizes[right_row]]:
            shared_counts[pair] += table[find_slot(table, shingle)] != 0
    return shared_counts, sizes

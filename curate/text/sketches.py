"""Scaled MinHash (FracMinHash) sketches with a hash threshold per document.

A shingle is sampled if its high 32 bits are at most the document's `max_hash`. Its low 32 bits are stored as
its key. `max_hash` is chosen so that the sketch is a uniform sample of 32 to 64 distinct shingles. A document
with at most 64 shingles has `max_hash == MAX_HASH`, so its sketch is complete.

If another text contains a fraction p of a document's shingles, the number of sketch keys that it contains
(its hits) is approximately binomial(sketch size, p). The required hit counts are quantiles of that
distribution.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from curate.common.arrays import Array, find_slot, kernel
from curate.common.columns import ColumnBatch
from curate.common.simd import VECTOR_WIDTH, count_trailing_zeros, match_uint64_up_to
from curate.text.shingles import Shingles

MIN_SKETCH_SIZE, TARGET_SKETCH_SIZE, MAX_SKETCH_SIZE = 32, 48, 64
MAX_HASH = 2**32 - 1
# The accepted probability that a pair exactly at a similarity threshold has too few hits to be a candidate.
# It decreases quickly above the threshold.
MAX_FALSE_NEGATIVE_RATE = 1e-5
u64 = np.uint64


class Sketches(ColumnBatch, frozen=True):
    """The sketches of a batch of documents, one per row."""

    DTYPES = np.uint32, np.uint8, np.uint32, np.uint64

    # An array or a `SpilledMatrix` of shape (documents, MAX_SKETCH_SIZE). Each row has `sizes[row]` keys in
    # text order, followed by zeros.
    keys: Any
    sizes: Array
    max_hashes: Array
    # The sum of all shingles modulo 2**64, which is equal for documents with the same word sequence.
    digests: Array

    def flatten(self) -> tuple[Array, Array]:
        """Return the concatenated keys, as uint64 with zero high bits, and their offsets per document."""
        offsets = np.concatenate(([0], np.cumsum(self.sizes, dtype=np.int64)))
        return _flatten_keys(np.asarray(self.keys), offsets), offsets

    def estimate_min_shingle_counts(self) -> Array:
        """Return a probabilistic lower bound of each distinct shingle count: (documents,) float32.

        It is half of the estimate `size / sampling rate`, but at least the sketch size.
        """
        return np.maximum(self.sizes, self.sizes * (0.5 * MAX_HASH / np.maximum(self.max_hashes, 1))).astype(
            np.float32
        )

    def count_keys(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))

    def compute_required_hits(self, containment: float) -> Array:
        """Return the hits to require of a text that has the fraction `containment` of a document's shingles.

        The result is (documents,) int32, at least 1. For a complete sketch, it causes no false negatives.
        """
        exact_hits = np.ceil(containment * self.sizes - 1e-9)
        return np.maximum(
            np.where(self.max_hashes == MAX_HASH, exact_hits, compute_hit_quantiles(containment)[self.sizes]),
            1,
        ).astype(np.int32)

    def compute_required_jaccard_hits(self, jaccard: float) -> Array:
        """Return the hits to require between two sketches: (documents,) int32.

        For a pair with similarity `jaccard`, require the lower of the two documents' values.
        """
        return np.minimum(
            self.compute_required_hits(jaccard),
            compute_hit_quantiles(jaccard)[np.maximum(self.sizes, MIN_SKETCH_SIZE)],
        )


@cache
def compute_hit_quantiles(hit_probability: float) -> Array:
    """Return the `MAX_FALSE_NEGATIVE_RATE` quantile of binomial(size, `hit_probability`), but at least 1.

    The result is (MAX_SKETCH_SIZE + 1,) int32, indexed by sketch size.
    """

    def compute_quantile(size: int) -> int:
        probabilities = [
            math.comb(size, hits) * hit_probability**hits * (1 - hit_probability) ** (size - hits)
            for hits in range(size + 1)
        ]
        return int(np.searchsorted(np.cumsum(probabilities), MAX_FALSE_NEGATIVE_RATE))

    return np.array([max(compute_quantile(size), 1) for size in range(MAX_SKETCH_SIZE + 1)], np.int32)


def compute_sketches(shingles: Shingles) -> Sketches:
    document_count = len(shingles.word_counts)
    columns = (np.zeros(document_count, dtype) for dtype in (np.uint8, np.uint32, np.uint64))
    sketches = Sketches(np.zeros((document_count, MAX_SKETCH_SIZE), np.uint32), *columns)
    _fill_sketches(shingles.hashes, shingles.offsets, *sketches)
    return sketches


@kernel
def _flatten_keys(keys: Array, offsets: Array) -> Array:
    """Copy row `i` of the uint32 matrix `keys` to `offsets[i]:offsets[i + 1]` of a new uint64 array."""
    flat_keys = np.empty(offsets[-1] + MAX_SKETCH_SIZE, np.uint64)
    for row in range(len(keys)):
        # A fixed-length copy is faster, and the next row overwrites the excess.
        for index in range(MAX_SKETCH_SIZE):
            flat_keys[u64(offsets[row] + index)] = keys[row, index]
    return flat_keys[: offsets[-1]]


@kernel
def _sample_keys(shingles: Array, max_hash: int, sample: Array, table: Array, keys: Array) -> int:
    """Write the keys of the distinct shingles up to `max_hash`, and return their count.

    If there are more than `MAX_SKETCH_SIZE`, return `MAX_SKETCH_SIZE + 1`.

    Args:
        shingles: (shingles,) uint64, of one document.
        sample: Scratch, uint64, longer than `shingles`.
        table: Scratch, a uint64 hash table for `find_slot`.
        keys: Output, (MAX_SKETCH_SIZE,) uint32.
    """
    max_shingle = u64(max_hash) << u64(32) | u64(MAX_HASH)
    sample_size = u64(0)
    vector_end = len(shingles) - len(shingles) % VECTOR_WIDTH
    for start in range(0, vector_end, VECTOR_WIDTH):
        mask = match_uint64_up_to(shingles, start, max_shingle)
        while mask:
            sample[sample_size] = shingles[u64(start + count_trailing_zeros(mask))]
            sample_size, mask = sample_size + u64(1), mask & (mask - u64(1))
    for shingle in shingles[vector_end:]:
        sample[sample_size] = shingle
        sample_size += u64(shingle <= max_shingle)
    table[:] = 0
    key_count = 0
    for shingle in sample[:sample_size]:
        slot = find_slot(table, shingle)
        if table[slot] == 0:
            if key_count == MAX_SKETCH_SIZE:
                return key_count + 1
            table[slot], keys[key_count] = shingle, shingle  # `keys` truncates it to the low 32 bits.
            key_count += 1
    return key_count


@kernel
def _fill_sketches(
    hashes: Array, offsets: Array, keys: Array, sizes: Array, max_hashes: Array, digests: Array
) -> None:
    """Sketch each document. `hashes` and `offsets` are from `Shingles`; the outputs are from `Sketches`."""
    sample = np.empty(len(hashes) + 1, np.uint64)
    table = np.empty(8 * MAX_SKETCH_SIZE, np.uint64)
    for row in range(len(sizes)):
        shingles = hashes[offsets[row] : offsets[row + 1]]
        digest = u64(0)
        for index in range(len(shingles)):
            digest += shingles[index]
        max_hash = (
            MAX_HASH if len(shingles) <= MAX_SKETCH_SIZE else MAX_HASH * TARGET_SKETCH_SIZE // len(shingles)
        )
        # Bisect between `low` and `high`, in steps of limited ratio, until the size is in the valid range.
        low, high = 0, MAX_HASH + 1
        while True:
            size = _sample_keys(shingles, max_hash, sample, table, keys[row])
            if size > MAX_SKETCH_SIZE:
                high, max_hash = max_hash, max(max_hash * 3 // 4, (low + max_hash) // 2)
            elif size < MIN_SKETCH_SIZE and max_hash < MAX_HASH and max_hash + 1 < high:
                low, max_hash = (
                    max_hash,
                    min(max_hash * 3 // 2 + 1, (max_hash + high) // 2 if high <= MAX_HASH else MAX_HASH),
                )
            else:
                break
        keys[row, size:] = 0
        sizes[row], max_hashes[row], digests[row] = size, max_hash, digest

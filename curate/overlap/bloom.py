"""Blocked Bloom filters that reject most query shingles before a lookup in a much larger index.

A block is one uint64. A key selects one block and sets 3 bits in it, so a test costs one memory access. With
4 keys per block, the false-positive rate is about 1%. There are no false negatives: a shingle that is in the
sample of an added document, other than the query itself, always passes.

`BloomFilter` consists of several such filters, and tests each shingle against one of them:

- Band filters. The range of the high 32 bits of a shingle is divided into bands. A band's filter has the keys
  of the documents whose `max_hash` reaches that band, because no other document can have sampled a shingle
  in it. Only short documents have a high `max_hash`, so most shingles are tested against a small filter that
  stays in the CPU cache. The lowest band has all keys, so a bare key (with zero high bits) can be tested too.
- The filter of repeated keys. If a query is itself indexed, all keys of its own sketch would pass a band
  filter. These are tested against a filter of the keys that occur in more than one sketch instead.
"""

from collections.abc import Iterable

import numpy as np

from curate.common.arrays import Array, kernel, split_into_batches
from curate.common.buffers import get_buffer
from curate.common.executor import parallel_map
from curate.common.simd import prefetch
from curate.text.sketches import Sketches

u64 = np.uint64
_KEYS_PER_BLOCK = 4
# The start of each band, in sixteenths of the hash range. A hash's sixteenth is its top 4 bits.
_BAND_STARTS = np.array([0, 1, 2, 4, 8])
# A selector identifies a filter. 0 to 15 select the band filter for that sixteenth.
_REPEATED_KEYS_SELECTOR = 16
_PREFETCH_BATCH_SIZE = 256


class BloomFilter:
    """Band filters, which are empty until `add_documents` is called, and a filter of `repeated_keys`.

    Args:
        sample_sizes: (documents,) integers, the key count of each document that will be added.
        max_hashes: (documents,) integers, the sampling threshold of each of these documents.
        repeated_keys: uint32 keys that occur in more than one document.
    """

    def __init__(self, sample_sizes: Array, max_hashes: Array, repeated_keys: Array) -> None:
        key_counts = [
            *(sample_sizes[max_hashes >> 28 >= start].sum(dtype=np.int64) for start in _BAND_STARTS),
            len(repeated_keys),
        ]
        lengths = np.array(key_counts) // _KEYS_PER_BLOCK + 512
        starts = np.cumsum(lengths) - lengths
        # All filters are slices of one array: the bands in order, then the repeated keys.
        self._blocks = np.zeros(lengths.sum(), np.uint64)
        self._filter_slices = list(map(slice, starts, starts + lengths, strict=True))
        _insert_keys(
            self._blocks[self._filter_slices[-1]],
            repeated_keys,
            np.array([0]),
            np.array([len(repeated_keys)]),
        )
        filter_by_selector = [*(np.searchsorted(_BAND_STARTS, np.arange(16), "right") - 1), len(_BAND_STARTS)]
        self._filter_starts = starts[filter_by_selector].astype(np.uint64)
        self._filter_lengths = lengths[filter_by_selector].astype(np.uint64)

    def add_documents(self, hashes: Array, offsets: Array, max_hashes: Array) -> None:
        """Add each document's sampled uint64 shingles or keys to all bands that its `max_hash` reaches."""
        keys = hashes.astype(np.uint32)
        for band_start, filter_slice in zip(_BAND_STARTS, self._filter_slices, strict=False):
            rows = np.flatnonzero(max_hashes >> 28 >= band_start)
            _insert_keys(self._blocks[filter_slice], keys, offsets[rows], np.diff(offsets)[rows])

    @classmethod
    def from_keys(cls, key_batches: Iterable[Array], expected_key_count: int) -> BloomFilter:
        """Create an immutable single filter, without bands, from arrays of uint32 keys."""
        bloom_filter = cls.__new__(cls)
        bloom_filter._blocks = np.zeros(expected_key_count // _KEYS_PER_BLOCK + 512, np.uint64)
        bloom_filter._filter_starts = np.zeros(_REPEATED_KEYS_SELECTOR + 1, np.uint64)
        bloom_filter._filter_lengths = np.full(
            _REPEATED_KEYS_SELECTOR + 1, len(bloom_filter._blocks), np.uint64
        )
        for keys in key_batches:
            _insert_keys(bloom_filter._blocks, keys, np.array([0]), np.array([len(keys)]))
        return bloom_filter

    def filter_hashes(
        self, hashes: Array, offsets: Array, query_max_hashes: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the `hashes` that pass, in order, and their offsets per query. Thread-safe.

        Args:
            hashes, offsets: The queries' uint64 shingles or keys, and their offsets per query.
            query_max_hashes: (queries,) integers, only if the queries are themselves indexed. A shingle up
                to its query's `max_hash` is tested against the filter of repeated keys.
        """
        query_max_hashes = (
            np.full(len(offsets) - 1, -1) if query_max_hashes is None else query_max_hashes.astype(np.int64)
        )
        output = get_buffer("filtered hashes", len(hashes) + 1, np.uint64)
        output_offsets = np.zeros_like(offsets)
        _filter_hashes(
            self._blocks,
            self._filter_starts,
            self._filter_lengths,
            hashes,
            offsets,
            query_max_hashes,
            output,
            output_offsets,
        )
        return output[: output_offsets[-1]].copy(), output_offsets

    def count_matches(self, sketches: Sketches) -> Array:
        """Return the number of each sketch's keys that pass: (documents,) int64."""
        shards = map(sketches.take, split_into_batches(sketches.sizes * np.int64(4)))
        return np.concatenate([np.zeros(0, np.int64), *parallel_map(self._count_shard_matches, shards)])

    def _count_shard_matches(self, sketches: Sketches) -> Array:
        return np.diff(self.filter_hashes(*sketches.flatten())[1])


@kernel
def _compute_bit_mask(key: np.uint64) -> np.uint64:
    """Return the 3 bits that `key` sets. They depend on its low bits, as its high bits select the block."""
    return (
        u64(1) << (key & u64(63))
        | u64(1) << (key >> u64(6) & u64(63))
        | u64(1) << (key * u64(40503) >> u64(12) & u64(63))
    )


@kernel
def _insert_keys(blocks: Array, keys: Array, starts: Array, counts: Array) -> None:
    """Insert `keys[starts[i]:starts[i] + counts[i]]` for each `i` into one filter.

    `blocks` is uint64, `keys` is uint32, and `starts` and `counts` are (ranges,) int64. A key's block is
    `key * len(blocks) >> 32`, which needs no division.
    """
    for row in range(len(starts)):
        for index in range(starts[row], starts[row] + counts[row]):
            key = u64(keys[index])
            prefetch(blocks, u64(keys[min(index + 24, len(keys) - 1)]) * u64(len(blocks)) >> u64(32))
            blocks[key * u64(len(blocks)) >> u64(32)] |= _compute_bit_mask(key)


@kernel
def _filter_hashes(
    blocks: Array,
    filter_starts: Array,
    filter_lengths: Array,
    hashes: Array,
    offsets: Array,
    query_max_hashes: Array,
    output: Array,
    output_offsets: Array,
) -> None:
    """Copy the `hashes` that pass their filter to `output`.

    Args:
        blocks: uint64, the blocks of all filters.
        filter_starts, filter_lengths: (17,) uint64, the range in `blocks` of each selector's filter.
        hashes, offsets: The queries' uint64 shingles, and their (queries + 1,) int64 offsets.
        query_max_hashes: (queries,) int64, or -1 for a query that is not indexed.
        output: Output, (len(hashes) + 1,) uint64.
        output_offsets: Output, (queries + 1,) int64, initially 0.
    """
    output_count = u64(0)
    block_indices = np.empty(_PREFETCH_BATCH_SIZE, np.uint64)
    for row in range(len(offsets) - 1):
        max_hash = query_max_hashes[row]
        # One pass prefetches the blocks of a batch, and a second pass tests them.
        for batch_start in range(offsets[row], offsets[row + 1], _PREFETCH_BATCH_SIZE):
            batch_size = min(_PREFETCH_BATCH_SIZE, offsets[row + 1] - batch_start)
            for index in range(batch_size):
                shingle = u64(hashes[u64(batch_start + index)])
                # Arithmetic instead of a branch, which would be unpredictable.
                selector = max(
                    shingle >> u64(60),
                    u64(_REPEATED_KEYS_SELECTOR) * u64(np.int64(shingle >> u64(32)) <= max_hash),
                )
                block_indices[index] = filter_starts[selector] + (
                    (shingle & u64(0xFFFFFFFF)) * filter_lengths[selector] >> u64(32)
                )
                prefetch(blocks, block_indices[index])
            for index in range(batch_size):
                shingle = u64(hashes[u64(batch_start + index)])
                output[output_count] = shingle
                output_count += u64(
                    _compute_bit_mask(shingle & u64(0xFFFFFFFF)) & ~blocks[block_indices[index]] == 0
                )
        output_offsets[row + 1] = output_count

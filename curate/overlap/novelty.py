"""Novelty: the fraction of each test document's shingles that occur anywhere in train, in any documents.

`NoveltySampler` samples the test shingles by hash threshold, as scaled MinHash does, but keeps all 64 bits
and all repetitions. `NoveltyCounter` then computes a semi-join of the sample with all train shingles:

- A sample of up to `shuffle.MAX_KEYS_IN_MEMORY` shingles goes into a `ShingleHashTable`, which is probed
  during the first scan of train.
- A larger sample needs a second pass over train, with a hash-partitioned shuffle join.

Both give the same result, and membership is exact except for 64-bit collisions. A small test set is not
sampled, so its fractions are exact. In a large test set, those of long documents are estimates.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from curate.common.arrays import Array, compute_offsets, find_slot, is_member, kernel, split_into_batches
from curate.common.executor import parallel_map
from curate.common.simd import prefetch
from curate.common.spill import SpillFile
from curate.overlap import shuffle
from curate.overlap.bloom import BloomFilter
from curate.overlap.self_join import BYTES_PER_WORD, ShingleLoader, iter_shingle_loaders
from curate.overlap.shuffle import HashPartitioner, PartitionedArray, concatenate_segments
from curate.overlap.verification import Documents
from curate.text.shingles import Shingles
from curate.text.sketches import MAX_HASH, Sketches

# A test set with up to this estimated number of shingles is not sampled.
_MAX_EXACT_SHINGLES = 2_000_000
# In a larger test set, the minimum expected sample size of a document.
_MIN_SAMPLE_SIZE = 64
u64 = np.uint64


class NoveltySampler:
    """Samples the shingles of a test set of `test_bytes` bytes into a spill file while it is scanned.

    Pass `sample_chunk` to the scanner as its chunk function, and each result to `add_sample`.
    """

    def __init__(self, test_bytes: int) -> None:
        self.sample_chunk = partial(_sample_chunk, float(test_bytes / BYTES_PER_WORD <= _MAX_EXACT_SHINGLES))
        # `_chunk_columns` has the sample sizes and the `max_hashes` of each chunk.
        self._sample_file, self._chunk_columns = SpillFile(), [(np.zeros(0, np.int64), np.zeros(0, np.int64))]

    def add_sample(self, sample: tuple[Array, Array, Array]) -> None:
        """Add a result of `sample_chunk`. Chunks must be added in row order."""
        self._sample_file.append(sample[0])
        self._chunk_columns.append(sample[1:])

    def create_counter(self) -> NoveltyCounter:
        return NoveltyCounter(self._sample_file, *map(np.concatenate, zip(*self._chunk_columns, strict=True)))


def _sample_chunk(min_rate: float, shingles: Shingles, sketches: Sketches) -> tuple[Array, Array, Array]:
    """Return the sampled uint64 shingles, and each document's int64 sample size and `max_hash`."""
    rates = np.maximum(min_rate, _MIN_SAMPLE_SIZE / np.maximum(np.diff(shingles.offsets), 1))
    # The sample includes the sketch, so that the sample's Bloom filter is also valid for the sketch index.
    max_hashes = np.maximum((np.minimum(rates, 1) * MAX_HASH).astype(np.int64), sketches.max_hashes)
    return *_sample_shingles(shingles.hashes, shingles.offsets, max_hashes), max_hashes


class ShingleHashTable:
    """An in-memory hash table of the sampled test `shingles`, with their `offsets` and `max_hashes`.

    Attributes:
        bloom_filter: A filter of the sample, to apply before `find_unseen_slots`.
        sample_slots: (sampled shingles,) uint32, the slot of each.
        is_seen: (slots,) bool. The caller sets it for the slots that `find_unseen_slots` returns.
    """

    def __init__(self, shingles: Array, offsets: Array, max_hashes: Array) -> None:
        self.bloom_filter = BloomFilter(np.diff(offsets), max_hashes, np.zeros(0, np.uint32))
        self.bloom_filter.add_documents(shingles, offsets, max_hashes)
        self._table = np.zeros(1 << (2 * len(shingles) + 1).bit_length(), np.uint64)
        self.sample_slots = _insert_shingles(self._table, shingles)
        self.is_seen = np.zeros(len(self._table), np.bool_)

    def find_unseen_slots(self, train_shingles: Array) -> Array:
        """Return the uint32 slots that contain one of `train_shingles` and are not yet set in `is_seen`."""
        return _find_unseen_slots(self._table, self.is_seen, train_shingles)


class NoveltyCounter:
    """Records which sampled test shingles occur in train. Results accumulate over several train corpora.

    Args:
        sample_file: The concatenated uint64 samples of all test documents.
        sample_sizes, max_hashes: (documents,) int64.

    Attributes:
        is_exact: (documents,) bool, whether the sample has all shingles of the document.
    """

    def __init__(self, sample_file: SpillFile, sample_sizes: Array, max_hashes: Array) -> None:
        self.is_exact = max_hashes == MAX_HASH
        self._sample_sizes, offsets = sample_sizes, compute_offsets(sample_sizes)
        # Per shard: its rows, its range in the sample, a function that reads it, and one bit per shingle.
        self._shard_rows = split_into_batches(sample_sizes, shuffle.KEYS_PER_QUERY_SHARD)
        self._shard_ranges = [offsets[[rows.start, rows.stop]].tolist() for rows in self._shard_rows]
        self._sample_loaders = [
            partial(sample_file.read, 8 * start, end - start, np.uint64) for start, end in self._shard_ranges
        ]
        self._seen_bitmaps = [
            np.packbits(np.zeros(end - start, np.bool_)) for start, end in self._shard_ranges
        ]
        self._sample_file, self._max_hashes = sample_file, max_hashes

    def build_hash_table(self) -> ShingleHashTable | None:
        """Return a table of the whole sample, or None if that exceeds `shuffle.MAX_KEYS_IN_MEMORY`."""
        offsets = compute_offsets(self._sample_sizes)
        if offsets[-1] > shuffle.MAX_KEYS_IN_MEMORY:
            return None
        return ShingleHashTable(self._sample_file.read(0, offsets[-1], np.uint64), offsets, self._max_hashes)

    def count_from_table(self, test_rows: Array, table: ShingleHashTable) -> None:
        """Record the shingles of `test_rows` that are set in `table.is_seen`."""
        self._record_seen(
            test_rows, (table.is_seen[table.sample_slots[start:end]] for start, end in self._shard_ranges)
        )

    def count_from_corpus(self, test_rows: Array, train: Documents) -> None:
        """Record the shingles of `test_rows` that occur in `train`, by a shuffle join."""
        partitioner = HashPartitioner(int(train.byte_lengths.sum()) // BYTES_PER_WORD, always_spill=True)
        entry_shards = partitioner.partition_shards(
            _load_train_entries, (loader for _, loader in iter_shingle_loaders(train, is_for_shuffle=True))
        )
        joined_segments = partitioner.join(
            entry_shards, partitioner.partition_shards(_load_sample_keys, self._sample_loaders)
        )
        shards = zip(self._sample_loaders, joined_segments, strict=True)
        self._record_seen(test_rows, parallel_map(_match_sample, shards, items_per_task=1))

    def _record_seen(self, test_rows: Array, seen_masks: Iterable[Array]) -> None:
        """Add `seen_masks`, with one bool per sampled shingle of each shard, for `test_rows` only."""
        is_selected = np.zeros(len(self._sample_sizes), np.bool_)
        is_selected[test_rows] = True
        for rows, bitmap, is_seen in zip(self._shard_rows, self._seen_bitmaps, seen_masks, strict=True):
            bitmap |= np.packbits(is_seen & np.repeat(is_selected[rows], self._sample_sizes[rows]))

    def compute_seen_fractions(self) -> Array:
        """Return the fraction of each sample that occurs in train, 0 if it is empty: (documents,) float64."""
        seen_counts = np.zeros(len(self._sample_sizes), np.int64)
        for rows, bitmap in zip(self._shard_rows, self._seen_bitmaps, strict=True):
            cumulative_counts = np.searchsorted(
                np.flatnonzero(np.unpackbits(bitmap)), np.cumsum(self._sample_sizes[rows])
            )
            seen_counts[rows] = np.diff(cumulative_counts, prepend=0)
        return seen_counts / np.maximum(self._sample_sizes, 1)


def _swap_halves(values: Array) -> Array:
    """Convert uint64 shingles to entries whose payload is the shingle's high 32 bits, or the reverse."""
    return values << u64(32) | values >> u64(32)


def _load_train_entries(load_shingles: ShingleLoader) -> Array:
    return _swap_halves(load_shingles()[0])


def _load_sample_keys(load_sample: Callable[[], Array]) -> Array:
    return load_sample().astype(np.uint32)


def _match_sample(shard: tuple[Callable[[], Array], list[PartitionedArray]]) -> Array:
    """Return whether each sampled shingle of a shard is among the train entries that were joined to it."""
    load_sample, entry_segments = shard
    return is_member(load_sample(), _swap_halves(concatenate_segments(entry_segments)))


@kernel
def _sample_shingles(hashes: Array, offsets: Array, max_hashes: Array) -> tuple[Array, Array]:
    """Return the uint64 shingles whose high 32 bits are at most their document's `max_hash`, and the counts.

    `hashes` and `offsets` are from `Shingles`. `max_hashes` and the counts are (documents,) int64.
    """
    sample, sample_sizes = np.empty(len(hashes) + 1, np.uint64), np.empty(len(max_hashes), np.int64)
    total_size = 0
    for row in range(len(max_hashes)):
        start = total_size
        for shingle in hashes[offsets[row] : offsets[row + 1]]:
            sample[u64(total_size)] = shingle
            total_size += np.int64(shingle >> u64(32)) <= max_hashes[row]
        sample_sizes[row] = total_size - start
    return sample[:total_size].copy(), sample_sizes


@kernel
def _insert_shingles(table: Array, shingles: Array) -> Array:
    """Insert uint64 `shingles` into the (2**n,) uint64 `table`. Return their slots: (shingles,) uint32."""
    slots = np.empty(len(shingles), np.uint32)
    for index in range(len(shingles)):
        prefetch(table, shingles[min(index + 16, len(shingles) - 1)] & u64(len(table) - 1))
        slots[index] = find_slot(table, shingles[index])
        table[slots[index]] = shingles[index]
    return slots


@kernel
def _find_unseen_slots(table: Array, is_seen: Array, shingles: Array) -> Array:
    """Return the uint32 slots of the uint64 `shingles` that are in `table` and not set in `is_seen`.

    `table` is (2**n,) uint64, and `is_seen` is (2**n,) bool.
    """
    slots = np.empty(len(shingles), np.uint32)
    slot_count = 0
    for index in range(len(shingles)):
        prefetch(table, shingles[min(index + 16, len(shingles) - 1)] & u64(len(table) - 1))
        slots[slot_count] = slot = find_slot(table, shingles[index])
        slot_count += table[slot] != 0 and not is_seen[slot]
    return slots[:slot_count]

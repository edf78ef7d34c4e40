"""The storage of an inverted index: one sorted array of entries (`key << 32 | payload`).

Sorting makes each key's posting list contiguous. To find it, the key range is divided into equal buckets,
and a table gives each bucket's first entry. Keys are uniformly distributed hashes, so a bucket has few
entries and a lookup takes constant expected time. Lookups are exact. The index is immutable, and is limited
to fewer than 2**32 entries.
"""

import numpy as np

from curate.common.arrays import Array, find_lower_bound, kernel
from curate.common.simd import prefetch

u64 = np.uint64
_MIN_BUCKET_COUNT = 1 << 14
_LOOKUP_BATCH_SIZE = 128


class Postings:
    """Posting lists over `entries`, a sorted (entries,) uint64 array."""

    def __init__(self, entries: Array) -> None:
        self.entries = entries
        self._min_key, max_key = (int(entries[0]) >> 32, int(entries[-1]) >> 32) if len(entries) else (0, 0)
        target_bucket_count = max(len(entries) // 4, _MIN_BUCKET_COUNT)
        # A key belongs to the bucket `(key - min_key) >> shift`.
        self._shift = max((max_key - self._min_key).bit_length() - target_bucket_count.bit_length(), 0)
        self._bucket_offsets = np.zeros(((max_key - self._min_key) >> self._shift) + 2, np.uint32)
        _fill_bucket_offsets(entries, self._min_key, self._shift, self._bucket_offsets)

    def find_list_starts(self, keys: Array) -> Array:
        """Return the index in `entries` of the posting list of each uint32 key: (keys,) int64.

        For an absent key, it is the insertion point, so the caller must compare the key at that index.
        """
        return _find_list_starts(self.entries, self._bucket_offsets, self._min_key, self._shift, keys)

    def select_entries(self, keys: Array) -> Array:
        """Return the concatenated posting lists of `keys`, which are uint32 and must be distinct."""
        return _copy_lists(self.entries, keys, self.find_list_starts(keys))


@kernel
def has_repeated_key(entries: Array) -> Array:
    """Return whether each of the sorted uint64 `entries` has the same key as another: (entries,) bool."""
    is_repeated = np.zeros(len(entries), np.bool_)
    for index in range(1, len(entries)):
        is_repeated[index] = entries[index] >> u64(32) == entries[index - 1] >> u64(32)
        is_repeated[index - 1] |= is_repeated[index]
    return is_repeated


@kernel
def _fill_bucket_offsets(entries: Array, min_key: int, shift: int, bucket_offsets: Array) -> None:
    """Fill the zeroed (buckets + 1,) uint32 `bucket_offsets` with offsets in the sorted uint64 `entries`."""
    for entry in entries:
        bucket_offsets[((np.int64(entry >> u64(32)) - min_key) >> shift) + 1] += 1
    for bucket in range(1, len(bucket_offsets)):
        bucket_offsets[bucket] += bucket_offsets[bucket - 1]


@kernel
def _find_list_starts(entries: Array, bucket_offsets: Array, min_key: int, shift: int, keys: Array) -> Array:
    """Return the lower bound in `entries` of each of the uint32 `keys`: (keys,) int64.

    `entries` is sorted uint64, and `bucket_offsets` is (buckets + 1,) uint32.
    """
    starts = np.empty(len(keys), np.int64)
    bucket_ends = np.empty(_LOOKUP_BATCH_SIZE, np.int64)
    # Three passes over a small batch, with few branches: the cache misses of a pass overlap, and the
    # loaded cache lines are still present in the next pass.
    for batch_start in range(0, len(keys), _LOOKUP_BATCH_SIZE):
        positions = starts[batch_start : batch_start + _LOOKUP_BATCH_SIZE]
        for index in range(len(positions)):
            bucket = u64(min(max(keys[batch_start + index] - min_key, 0) >> shift, len(bucket_offsets) - 2))
            positions[index], bucket_ends[index] = bucket_offsets[bucket], bucket_offsets[bucket + u64(1)]
        for index in range(len(positions)):
            prefetch(entries, positions[index])
            prefetch(entries, positions[index] + 7)
        for index in range(len(positions)):
            min_entry, position = u64(keys[batch_start + index]) << u64(32), positions[index]
            if bucket_ends[index] - position > 8 or position + 8 > len(entries):
                position = find_lower_bound(entries, position, bucket_ends[index], min_entry)
            else:
                # Count the smaller entries among the next 8. Those of later buckets are never smaller.
                for step in range(8):
                    position += entries[u64(positions[index] + step)] < min_entry
            positions[index] = position
    return starts


@kernel
def _copy_lists(entries: Array, keys: Array, list_starts: Array) -> Array:
    """Return the uint64 `entries` of the distinct uint32 `keys`. `list_starts` is (keys,) int64."""
    selected = np.empty(len(entries), np.uint64)
    selected_count = 0
    for index in range(len(keys)):
        prefetch(entries, list_starts[min(index + 16, len(keys) - 1)])
        position = list_starts[index]
        while position < len(entries) and entries[position] >> u64(32) == keys[index]:
            selected[selected_count] = entries[position]
            selected_count, position = selected_count + 1, position + 1
    return selected[:selected_count]

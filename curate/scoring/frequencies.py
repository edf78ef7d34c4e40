"""`KeyCounter`, which stores the document frequencies of candidate phrases."""

import numpy as np

from curate.common.arrays import Array, find_slot, kernel
from curate.common.simd import prefetch


class KeyCounter:
    """Counts nonzero uint64 keys in an open-addressing hash table with a load factor of at most 3/4."""

    def __init__(self) -> None:
        self._table, self._counts, self._key_count = np.zeros(1024, np.uint64), np.zeros(1024, np.int32), 0

    def add_keys(self, keys: Array) -> None:
        """Increment the count of each element of the (n,) uint64 array `keys`, which may have duplicates."""
        if (required_size := 4 * (self._key_count + len(keys)) // 3) >= len(self._table):
            old_entries, table_size = (self._table, self._counts), 1 << required_size.bit_length()
            self._table, self._counts = np.zeros(table_size, np.uint64), np.zeros(table_size, np.int32)
            _add_counts(self._table, self._counts, *old_entries)
        self._key_count += _add_counts(self._table, self._counts, keys, np.ones(len(keys), np.int32))

    def get_counts(self, keys: Array) -> Array:
        """Return the (n,) int32 counts of the (n,) uint64 `keys`, with 0 for an unknown key."""
        return _lookup_counts(self._table, self._counts, keys)


@kernel
def _add_counts(table: Array, counts: Array, keys: Array, increments: Array) -> int:
    """Add `increments` to the counts of `keys`, and return the number of newly inserted keys.

    Args:
        table: (2**k,) uint64 key of each slot, or 0 if it is empty.
        counts: (2**k,) int32 count of each slot.
        keys: (n,) uint64.
        increments: (n,) int32. Keys with 0 are skipped, such as the empty slots of a table being rehashed.
    """
    inserted_count = 0
    for index in range(len(keys)):
        prefetch(table, keys[min(index + 24, len(keys) - 1)] & np.uint64(len(table) - 1))
        if increments[index]:
            slot = find_slot(table, keys[index])
            inserted_count += table[slot] == 0
            table[slot] = keys[index]
            counts[slot] += increments[index]
    return inserted_count


@kernel
def _lookup_counts(table: Array, counts: Array, keys: Array) -> Array:
    """Return the (n,) int32 counts of `keys`. The arguments are as for `_add_counts`."""
    key_counts = np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        prefetch(table, keys[min(index + 24, len(keys) - 1)] & np.uint64(len(table) - 1))
        key_counts[index] = counts[find_slot(table, keys[index])]
    return key_counts

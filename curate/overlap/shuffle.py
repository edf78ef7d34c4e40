"""A hash-partitioned shuffle join of entries with query keys, for inputs that do not fit in memory.

1. Map: each shard sorts its values and writes them to one file. The key range is divided into equal
   partitions, so each partition is one contiguous segment of that file.
2. Reduce: each partition reads its segment of every shard's file, builds posting lists from the entries, and
   writes one result segment per query shard.
3. Each query shard reads its result segment of every partition.

The join is exact, and a task has only one shard or one partition in memory. Partitions are balanced because
keys are hashes. Their number depends only on the input size, so a cluster does not change the result. An
input of up to `MAX_KEYS_IN_MEMORY` keys is a single partition that stays in memory.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from curate.common.arrays import Array, dedup_sorted
from curate.common.executor import parallel_map
from curate.common.spill import SpillDirectory
from curate.overlap.postings import Postings
from harvest.common.progress import track_progress

# Other modules read these as attributes of this module, so that tests can lower them.
MAX_KEYS_IN_MEMORY = 16_000_000  # About 330,000 sketches.
KEYS_PER_PARTITION = 8_000_000
KEYS_PER_QUERY_SHARD = 3_000_000


class PartitionedArray(NamedTuple):
    """Consecutive segments of a 1-D array that is in memory or in a file."""

    storage: Array | Path
    dtype: Any
    # (segments + 1,) int64, in elements: segment `i` is `offsets[i]:offsets[i + 1]` of `storage`.
    offsets: Array

    def read(self) -> Array:
        """Return the values of all segments in `offsets`."""
        start, end = self.offsets[[0, -1]].tolist()
        if isinstance(self.storage, Path):
            return np.fromfile(self.storage, self.dtype, end - start, offset=start * self.dtype.itemsize)
        return self.storage[start:end]


class HashPartitioner:
    """Partitions uint32 keys or uint64 entries by ranges of the key, and joins them.

    Args:
        key_count: The approximate number of values, which determines `partition_count`.
        always_spill: Use files even if `key_count` is at most `MAX_KEYS_IN_MEMORY`.
    """

    def __init__(self, key_count: int, *, always_spill: bool = False) -> None:
        self.spill_directory = SpillDirectory() if always_spill or key_count > MAX_KEYS_IN_MEMORY else None
        self.partition_count = key_count // KEYS_PER_PARTITION + 1 if self.spill_directory else 1

    def partition_values(self, values: Array, *, deduplicate: bool = False) -> PartitionedArray:
        """Sort one shard's `values` in place, and write them as one segment per partition.

        Without a spill directory, `values` become the only segment, neither sorted nor deduplicated.
        """
        if not self.spill_directory:
            return PartitionedArray(values, values.dtype, np.array([0, len(values)]))
        values.sort()
        values = dedup_sorted(values) if deduplicate else values
        min_keys = (np.arange(self.partition_count, dtype=np.uint64) << np.uint64(32)) // np.uint64(
            self.partition_count
        )
        # The key is the top 32 bits of a value, so the shift is 0 for keys and 32 for entries.
        starts = np.searchsorted(
            values, (min_keys << np.uint64(8 * values.itemsize - 32)).astype(values.dtype)
        )
        return self._write_segments([values])._replace(offsets=np.append(starts, len(values)))

    def _write_segments(self, segments: Iterable[Array]) -> PartitionedArray:
        """Write one or more arrays of the same dtype to a new file."""
        assert self.spill_directory
        # A random name, because a cluster may run a task twice.
        path, offsets = self.spill_directory.path / os.urandom(8).hex(), [0]
        with path.open("wb") as file:
            for segment in segments:
                offsets.append(offsets[-1] + file.write(segment.data) // segment.itemsize)
        return PartitionedArray(path, segment.dtype, np.array(offsets))

    def partition_shards[Item](
        self, load_values: Callable[[Item], Array], shards: Iterable[Item]
    ) -> list[PartitionedArray]:
        """Run the map stage: partition the distinct values of `load_values(shard)` for each shard."""
        with track_progress("Partitioning"):
            return list(parallel_map(partial(self._partition_shard, load_values), shards, items_per_task=1))

    def _partition_shard[Item](self, load_values: Callable[[Item], Array], shard: Item) -> PartitionedArray:
        return self.partition_values(load_values(shard), deduplicate=True)

    def join(
        self,
        entry_shards: Sequence[PartitionedArray],
        query_shards: Sequence[PartitionedArray],
        filter_entries: Callable[[Array], Array] = dedup_sorted,
    ) -> Iterator[list[PartitionedArray]]:
        """Run the reduce stage, which requires a spill directory.

        Args:
            entry_shards: Partitioned uint64 entries.
            query_shards: Partitioned uint32 keys, distinct within each shard.
            filter_entries: Applied to each partition's sorted entries before the lookup.

        Returns:
            For each query shard, the entries that have one of its keys, as one segment per partition.
            The concatenation of these segments is sorted.
        """
        partitions = zip(transpose_segments(entry_shards), transpose_segments(query_shards), strict=False)
        results = []
        with track_progress("Joining", self.partition_count) as progress:
            for result in parallel_map(
                partial(self._join_partition, filter_entries), partitions, items_per_task=1
            ):
                results.append(result)
                progress.advance()
        return transpose_segments(results)

    def _join_partition(
        self,
        filter_entries: Callable[[Array], Array],
        partition: tuple[list[PartitionedArray], list[PartitionedArray]],
    ) -> PartitionedArray:
        """Join one partition's entry segments and query segments. Return one segment per query shard."""
        entry_segments, query_segments = partition
        postings = Postings(filter_entries(merge_segments(entry_segments)))
        return self._write_segments(postings.select_entries(segment.read()) for segment in query_segments)


def transpose_segments(arrays: Sequence[PartitionedArray]) -> Iterator[list[PartitionedArray]]:
    """Yield a list of the first segment of every array, then of the second, and so on. Nothing is read."""
    for index in range(len(arrays[0].offsets) - 1 if arrays else 0):
        yield [array._replace(offsets=array.offsets[index : index + 2]) for array in arrays]


def concatenate_segments(segments: Sequence[PartitionedArray]) -> Array:
    """Read `segments` into one new array."""
    sizes = np.array([segment.offsets[-1] - segment.offsets[0] for segment in segments], np.int64)
    values = np.empty(sizes.sum(), segments[0].dtype if segments else np.uint64)
    for segment, end, size in zip(segments, np.cumsum(sizes).tolist(), sizes.tolist(), strict=True):
        values[end - size : end] = segment.read()
    return values


def merge_segments(segments: Sequence[PartitionedArray]) -> Array:
    """Read `segments` into one new sorted array."""
    values = concatenate_segments(segments)
    values.sort()
    return values

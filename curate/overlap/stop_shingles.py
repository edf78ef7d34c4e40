"""Stop-shingles: keys that occur in more than `MAX_DOCUMENT_FREQUENCY` sketches, like stop words in search.

A posting list of n documents generates n**2 pairs, so a common footer would make a join quadratic. This
module counts the document frequency of every key exactly, by sorting each hash partition, and divides each
sketch in two. Its regular keys become entries of the inverted index, whose posting lists are therefore short.
Its stop-shingles go into a list per document, where they can add hits to a pair that regular keys have
generated, but cannot generate a pair. `prefix_filter` covers documents with too few regular keys for that.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array, kernel, split_into_batches
from curate.common.executor import parallel_map
from curate.common.spill import SpilledMatrix
from curate.overlap.postings import Postings
from curate.overlap.shuffle import HashPartitioner, PartitionedArray, merge_segments, transpose_segments
from curate.text.sketches import Sketches

# The maximum number of sketches that contain a regular key.
MAX_DOCUMENT_FREQUENCY = 32
_KEYS_PER_SKETCH_SHARD = 1 << 20
u64 = np.uint64


class StopShingleLists(NamedTuple):
    """The stop-shingles of each sketch. Document `i` has `ranks[starts[i]:starts[i] + counts[i]]`."""

    # (documents,) int8.
    counts: Array
    # (documents,) int64. The lists are in storage order, not in row order.
    starts: Array
    # uint32 ranks in the vocabulary of `find_stop_shingles`.
    ranks: Array


def iter_sketch_shards(sketches: Sketches) -> Iterator[tuple[Array, Sketches]]:
    """Yield shards of (int64 rows, their sketches) in storage order, so that file reads are sequential."""
    keys = sketches.keys
    order = (
        np.argsort(keys.file_rows, kind="stable") if isinstance(keys, SpilledMatrix) else np.arange(len(keys))
    )
    for batch in split_into_batches(sketches.sizes[order].astype(np.int64), _KEYS_PER_SKETCH_SHARD):
        yield order[batch], sketches.take(order[batch])


def find_frequent_keys(sketches: Sketches, min_frequency: int) -> tuple[Array, Array]:
    """Return the sorted keys that occur in at least `min_frequency` sketches, and their frequencies.

    Both are (keys,) uint32.
    """
    partitioner = HashPartitioner(sketches.count_keys())
    key_shards = list(
        parallel_map(
            partial(_partition_keys, partitioner),
            (shard for _, shard in iter_sketch_shards(sketches)),
            items_per_task=1,
        )
    )
    partition_runs = parallel_map(
        partial(_count_partition_keys, min_frequency), transpose_segments(key_shards), items_per_task=1
    )
    keys, frequencies = np.concatenate([np.zeros((0, 2), np.uint32), *partition_runs]).T
    return keys.copy(), frequencies.copy()


def _partition_keys(partitioner: HashPartitioner, sketches: Sketches) -> PartitionedArray:
    return partitioner.partition_values(sketches.flatten()[0].astype(np.uint32))


def _count_partition_keys(min_frequency: int, segments: list[PartitionedArray]) -> Array:
    return count_runs(merge_segments(segments), min_frequency)


def find_stop_shingles(sketches: Sketches) -> Postings:
    """Return the vocabulary of stop-shingles: one entry `key << 32 | rank` for each."""
    keys, frequencies = find_frequent_keys(sketches, MAX_DOCUMENT_FREQUENCY + 1)
    ranks = np.argsort(np.argsort(~frequencies, kind="stable"))  # `~` reverses the order of unsigned values.
    return Postings(keys.astype(np.uint64) << u64(32) | ranks.astype(np.uint64))


def lookup_ranks(keys: Array, offsets: Array, vocabulary: Postings) -> tuple[Array, Array, Array]:
    """Translate the keys of a batch of documents to ranks, omitting those that are not in `vocabulary`.

    Args:
        keys, offsets: The concatenated uint32 keys, and their offsets per document.
        vocabulary: One entry `key << 32 | rank` per key.

    Returns:
        The ascending int64 indices in `keys` of those in `vocabulary`; their uint32 ranks, sorted within each
        document; and the offsets of the ranks per document. A repeated key gives a repeated rank.
    """
    key_indices, ranks = _match_vocabulary(keys, vocabulary.entries, vocabulary.find_list_starts(keys))
    rank_offsets = np.searchsorted(key_indices, offsets)
    # One sort of `row << 32 | rank` sorts all documents, and the cast removes the row.
    ranks = np.sort(np.repeat(np.arange(len(rank_offsets) - 1), np.diff(rank_offsets)) << 32 | ranks).astype(
        np.uint32
    )
    return key_indices, ranks, rank_offsets


def separate_stop_shingles(
    sketches: Sketches, stop_shingles: Postings, partitioner: HashPartitioner
) -> tuple[list[PartitionedArray], StopShingleLists]:
    """Return the partitioned entries of the regular keys, per shard, and the stop-shingles of each sketch."""
    entry_shards, rank_arrays, rank_count = [], [np.zeros(0, np.uint32)], 0
    counts, starts = np.zeros(len(sketches.sizes), np.int8), np.zeros(len(sketches.sizes), np.int64)
    for entries, rows, rank_offsets, ranks in parallel_map(
        partial(_separate_shard, stop_shingles, partitioner), iter_sketch_shards(sketches), items_per_task=1
    ):
        entry_shards.append(entries)
        rank_arrays.append(ranks)
        counts[rows], starts[rows] = np.diff(rank_offsets), rank_count + rank_offsets[:-1]
        rank_count += len(ranks)
    return entry_shards, StopShingleLists(counts, starts, np.concatenate(rank_arrays))


def _separate_shard(
    stop_shingles: Postings, partitioner: HashPartitioner, shard: tuple[Array, Sketches]
) -> tuple[PartitionedArray, Array, Array, Array]:
    """Return a shard's regular entries, its rows, and the offsets and ranks of its stop-shingles."""
    rows, sketches = shard
    keys, offsets = sketches.flatten()
    stop_indices, ranks, rank_offsets = lookup_ranks(keys.astype(np.uint32), offsets, stop_shingles)
    entries = _convert_to_entries(keys, offsets, rows, np.append(stop_indices, -1))
    return partitioner.partition_values(entries), rows, rank_offsets, ranks


@kernel
def count_runs(keys: Array, min_length: int) -> Array:
    """Run-length encode the sorted uint32 `keys`, keeping only runs of at least `min_length`.

    The result is (runs, 2) uint32: each row is a key and its count.
    """
    runs = np.empty((len(keys) // min_length + 1, 2), np.uint32)
    run_count = start = 0
    while start + min_length <= len(keys):
        end = start + 1
        if keys[start + min_length - 1] == keys[start]:
            while end < len(keys) and keys[end] == keys[start]:
                end += 1
            runs[run_count, 0], runs[run_count, 1] = keys[start], end - start
            run_count += 1
        start = end
    return runs[:run_count]


@kernel
def _match_vocabulary(keys: Array, entries: Array, list_starts: Array) -> tuple[Array, Array]:
    """Return the int64 indices and the uint32 ranks of the `keys` that are in a vocabulary.

    Args:
        keys: (keys,) uint32.
        entries: The vocabulary's sorted uint64 entries, `key << 32 | rank`.
        list_starts: (keys,) int64, the lower bound of each key in `entries`.
    """
    key_indices, ranks = np.empty(len(keys) + 1, np.int64), np.empty(len(keys) + 1, np.uint32)
    match_count = 0
    for index in range(len(keys) if len(entries) else 0):
        entry = entries[min(list_starts[index], len(entries) - 1)]
        key_indices[match_count], ranks[match_count] = index, entry  # `ranks` keeps the low 32 bits.
        match_count += entry >> u64(32) == keys[index]
    return key_indices[:match_count], ranks[:match_count]


@kernel
def _convert_to_entries(keys: Array, offsets: Array, rows: Array, excluded_indices: Array) -> Array:
    """Overwrite `keys` with their entries, omit the excluded keys, and return the used part of the array.

    Args:
        keys, offsets: The result of `Sketches.flatten`: uint64 keys, and their offsets per document.
        rows: (documents,) int64, the payload of each document's entries.
        excluded_indices: Ascending int64 indices in `keys`, followed by the sentinel -1.
    """
    excluded_count = 0
    for document in range(len(rows)):
        for index in range(offsets[document], offsets[document + 1]):
            keys[index - excluded_count] = keys[index] << u64(32) | u64(rows[document])
            excluded_count += index == excluded_indices[excluded_count]
    return keys[: len(keys) - excluded_count]

"""Candidate generation with an inverted index of scaled MinHash sketches.

A sketch is a uniform sample, so the fraction of its keys that a query contains estimates the containment of
its document in the query. A pair is a candidate if the query has the sketch's required number of hits. That
number is a binomial quantile: a pair exactly at the threshold fails it with a probability of about 1e-5
(`curate.text.sketches`). Probing with all of a query's shingles finds the documents contained in it, however
much shorter they are. For Jaccard similarity, probing with the query's sketch is sufficient.

Candidates have two sources:

- The posting lists of regular keys. Stop-shingles have no posting lists. They add hits only to a pair that
  already has `_MIN_REGULAR_HITS` hits on regular keys, or all its required hits if that is fewer.
- A `PrefixIndex` of the stop-shingle-heavy documents, whose matches may have too few regular hits.

So besides the sampling error and the scan budget of the prefix filter, a pair near the threshold can be
missed if it shares almost only stop-shingles and the indexed document is not stop-shingle-heavy.

A repeated shingle of a query counts as several hits, which can overestimate the containment.

A small index is in memory, behind a Bloom filter. An index of more than `shuffle.MAX_KEYS_IN_MEMORY` keys is
hash-partitioned on disk, and a shuffle join gives each batch of queries the posting lists of its keys.

Probing has two phases. `start_probe` reads the posting lists, and runs in parallel. `finish_probe` probes the
prefix index and applies `is_active`, which are both mutable, so it runs sequentially in query order.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from curate.common.arrays import BATCH_BYTES, Array, dedup_sorted, kernel, split_into_batches
from curate.common.columns import ColumnBatch
from curate.common.executor import parallel_map
from curate.overlap import shuffle
from curate.overlap.bloom import BloomFilter
from curate.overlap.postings import Postings, has_repeated_key
from curate.overlap.prefix_filter import PrefixIndex, PrefixQueries, build_prefix_queries, compute_key_sets
from curate.overlap.shuffle import HashPartitioner, PartitionedArray, concatenate_segments, merge_segments
from curate.overlap.stop_shingles import (
    find_stop_shingles,
    iter_sketch_shards,
    lookup_ranks,
    separate_stop_shingles,
)
from curate.overlap.verification import Documents, Shard
from curate.text.shingles import compute_shingles
from curate.text.sketches import MAX_SKETCH_SIZE, Sketches
from harvest.common.progress import track_progress

# The approximate size of a batch of candidates, which bounds memory.
CANDIDATE_BATCH_SIZE = 100_000
# `start_probe` generates about this many candidates per query, or one batch if that is more, and then stops.
_EAGER_CANDIDATES_PER_QUERY = 4
# Fewer regular hits are insufficient, because one shared phrase and a footer would produce them.
_MIN_REGULAR_HITS = 3
# A document is stop-shingle-heavy if its stop-shingles and fewer than `_MIN_REGULAR_HITS` regular keys can
# reach its required hits and exceed this fraction of the expected hits of a pair at the threshold.
_HEAVY_HIT_FRACTION = 0.75
u64 = np.uint64


class Candidates(ColumnBatch, frozen=True):
    """Unverified pairs of a query and an indexed document."""

    DTYPES = np.int64, np.int64, np.int64, np.float64, np.bool_

    query_rows: Array
    indexed_rows: Array
    # The hits on the indexed sketch, where a regular key counts once per occurrence in the query. For a pair
    # from the prefix index, the number of keys shared with the member's full key set.
    hit_counts: Array
    # For a pair from the prefix index, its Jaccard similarity, and otherwise 0. Key collisions affect it, and
    # so do repeated shingles of a query that is probed by its text.
    jaccard: Array
    # Whether the pair is from the prefix index and shares little of the indexed document's distinctive text.
    # There can be very many such pairs. A pair that the posting lists also generate keeps their values.
    is_stop_shingle_match: Array


class QueryBatch(NamedTuple):
    """Consecutive queries that one task processes."""

    rows: slice
    # Returns the queries' uint64 shingles or sketch keys, and their offsets per query. Must be picklable.
    load_shingles: Callable[[], tuple[Array, Array]]
    # (queries,) uint32, only if the queries are themselves indexed: the `max_hashes` of their sketches.
    max_hashes: Array | None = None
    # (queries, 2) int64: for each query, the start and end of a range of indexed rows to skip.
    excluded_ranges: Array | None = None
    # For a partitioned index: the entries of the queries' keys, from the shuffle join.
    entry_segments: Sequence[PartitionedArray] = ()


class PartialProbeResult(NamedTuple):
    """The result of `SketchIndex.start_probe`. Its query rows are relative to `rows.start`."""

    rows: slice
    excluded_ranges: Array
    # The queries that may match in the prefix index. None in a Jaccard self-join, where they are its members.
    prefix_queries: PrefixQueries | None
    # Batches of candidates from the posting lists, each with the number of queries processed so far.
    candidate_batches: list[tuple[int, Candidates]]
    # Set in the rare case of too many candidates to buffer. `finish_probe` generates the rest lazily.
    unfinished_queries: QueryBatch | None


class _ProbeBuffers(threading.local):
    """The scratch arrays of `_probe_postings`, allocated separately for each thread and never pickled."""

    def __init__(self, document_count: int, stop_shingle_count: int) -> None:
        self.hit_counts = np.zeros(document_count, np.int32)
        self.is_in_query = np.zeros(stop_shingle_count, np.bool_)
        self.hit_rows = np.empty(document_count + 1, np.int64)
        self.candidates = np.empty((CANDIDATE_BATCH_SIZE + document_count, 3), np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ProbeBuffers, (len(self.hit_counts), len(self.is_in_query))


class SketchIndex:
    """An inverted index of `sketches`. Its rows are the positions in `sketches`.

    Args:
        threshold: The fraction of an indexed document's shingles that a matching query contains.
        texts: The corpus, and the corpus row of each sketch, from which the prefix index reads full texts.
            If None, as for a fingerprint, it indexes the sketches instead.
        is_jaccard_self_join: Only the indexed sketches will be queries (`probe_with_sketches`), and
            `threshold` is a Jaccard similarity. Keys that occur once are then omitted, so the index is small.
        max_required_hits: An upper limit on the required hits of every sketch.

    Attributes:
        is_active: (documents,) bool. The caller may clear elements between batches of candidates. An inactive
            document is skipped as an indexed document and, in a Jaccard self-join, as a query.
        sketch_sizes: (documents,) uint8.
        is_partitioned: Whether the entries are on disk.
        prefix_index: The index of the stop-shingle-heavy documents.
    """

    def __init__(
        self,
        sketches: Sketches,
        threshold: float,
        texts: tuple[Documents, Array] | None,
        *,
        is_jaccard_self_join: bool = False,
        max_required_hits: int = MAX_SKETCH_SIZE,
    ) -> None:
        self.is_jaccard_self_join, self.sketch_sizes = is_jaccard_self_join, sketches.sizes
        required_hits = (
            sketches.compute_required_jaccard_hits(threshold)
            if is_jaccard_self_join
            else sketches.compute_required_hits(threshold)
        )
        self._required_hits = np.minimum(required_hits, max_required_hits).astype(np.int8)
        self.is_active = np.ones(len(required_hits), np.bool_)
        self._partitioner = HashPartitioner(sketches.count_keys())
        self._stop_shingles = find_stop_shingles(sketches)
        self.is_partitioned = self._partitioner.spill_directory is not None
        self._entry_shards, self._stop_lists = separate_stop_shingles(
            sketches, self._stop_shingles, self._partitioner
        )
        self._buffers = _ProbeBuffers(len(required_hits), len(self._stop_shingles.entries))
        self._build_prefix_index(sketches, threshold, texts)
        # Precomputed, so that rejecting a document usually costs one cache miss instead of one per array.
        self._required_regular_hits = self._required_hits - self._stop_lists.counts
        if self.is_partitioned:
            return
        entries, self._entry_shards = merge_segments(self._entry_shards), []
        repeated_entries = _select_repeated_entries(entries)
        self._postings = Postings(repeated_entries if is_jaccard_self_join else entries)
        # A Jaccard self-join uses only the Bloom filter of repeated keys, so the band filters stay empty.
        band_sketches = sketches.take(slice(0) if is_jaccard_self_join else slice(None))
        repeated_keys = [
            dedup_sorted((sorted_entries >> u64(32)).astype(np.uint32))
            for sorted_entries in (repeated_entries, self._stop_shingles.entries)
        ]
        self._bloom_filter = BloomFilter(
            band_sketches.sizes, band_sketches.max_hashes, np.concatenate(repeated_keys)
        )
        for _, shard in iter_sketch_shards(band_sketches):
            self._bloom_filter.add_documents(*shard.flatten(), shard.max_hashes)

    def _build_prefix_index(
        self, sketches: Sketches, threshold: float, texts: tuple[Documents, Array] | None
    ) -> None:
        """Index the stop-shingle-heavy documents (see `_HEAVY_HIT_FRACTION`) and weight the stop-shingles."""
        min_hits = np.maximum(
            self._required_hits, (_HEAVY_HIT_FRACTION * threshold * sketches.sizes).astype(np.int8) + 1
        )
        # A pair that has `min_hits`, but too few regular hits for the posting lists, has this many stop hits.
        min_stop_hits = np.maximum(min_hits - (_MIN_REGULAR_HITS - 1), 1)
        heavy_rows = np.flatnonzero(self._stop_lists.counts >= min_stop_hits)
        key_sets: Iterable[tuple[Array, Array]]
        if texts:
            documents, corpus_rows = texts[0], texts[1][heavy_rows]
            shards = (
                documents.get_shard(corpus_rows[batch])
                for batch in split_into_batches(documents.byte_lengths[corpus_rows])
            )
            key_sets, thresholds = parallel_map(_read_key_sets, shards), np.full(len(heavy_rows), threshold)
        else:
            key_sets = [compute_key_sets(*sketches.take(heavy_rows).flatten())]
            thresholds = min_hits[heavy_rows] / sketches.sizes[heavy_rows]
        self.prefix_index = PrefixIndex(
            heavy_rows, key_sets, thresholds, is_jaccard_self_join=self.is_jaccard_self_join
        )
        self._prefix_vocabulary = None if self.is_jaccard_self_join else self.prefix_index.vocabulary
        # If a query has the `min_stop_hits` of any heavy document, the weights of its stop-shingles sum to at
        # least 1. Other queries skip the prefix index.
        self._stop_weights = np.zeros(len(self._stop_shingles.entries))
        _fill_stop_weights(tuple(self._stop_lists), heavy_rows, min_stop_hits, self._stop_weights)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the mutable and the large state, which `start_probe` must not use."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("prefix_index", "_entry_shards", "is_active")
        }

    def iter_candidates(
        self, iter_batches: Callable[[], Iterable[QueryBatch]], query_count: int
    ) -> Iterator[Candidates]:
        """Probe with all queries, and yield batches of about `CANDIDATE_BATCH_SIZE` pairs in query order.

        A partitioned index calls `iter_batches` twice. `query_count` is the total for the progress bar.
        """
        batches = iter_batches()
        if self.is_partitioned:
            query_shards = self._partitioner.partition_shards(_load_query_keys, iter_batches())
            joined_segments = self._partitioner.join(
                self._entry_shards,
                query_shards,
                _select_repeated_entries if self.is_jaccard_self_join else dedup_sorted,
            )
            batches = (
                batch._replace(entry_segments=segments)
                for batch, segments in zip(batches, joined_segments, strict=True)
            )
        buffer: list[Candidates] = []
        buffer_size = 0
        with track_progress("Comparing", query_count) as progress:
            for partial_result in parallel_map(
                self.start_probe, batches, items_per_task=1 if self.is_partitioned else 8
            ):
                for candidates in self.finish_probe(partial_result):
                    buffer.append(candidates)
                    if (buffer_size := buffer_size + len(candidates.hit_counts)) >= CANDIDATE_BATCH_SIZE:
                        yield Candidates.concatenate(buffer)
                        buffer, buffer_size = [], 0
                progress.advance(partial_result.rows.stop - partial_result.rows.start)
        yield Candidates.concatenate(buffer)

    def probe_with_sketches(self, sketches: Sketches, min_indexed_rows: Array) -> Iterator[Candidates]:
        """Yield the candidates of a Jaccard self-join. `sketches` must be the indexed sketches.

        Query `i` is paired only with rows from `min_indexed_rows[i]` upwards: (documents,) int64.
        """

        def iter_batches() -> Iterator[QueryBatch]:
            keys_per_batch = shuffle.KEYS_PER_QUERY_SHARD if self.is_partitioned else BATCH_BYTES // 2
            for rows in split_into_batches(sketches.sizes.astype(np.int64), keys_per_batch):
                excluded_ranges = np.column_stack(
                    (np.zeros_like(min_indexed_rows[rows]), min_indexed_rows[rows])
                )
                yield QueryBatch(
                    rows, sketches.take(rows).flatten, sketches.max_hashes[rows], excluded_ranges
                )

        return self.iter_candidates(iter_batches, len(min_indexed_rows))

    def score_candidates(self, candidates: Candidates) -> Array:
        """Return the estimated containment of each indexed document in its query: (candidates,) float64.

        For pairs from the prefix index, Jaccard similarity has a weight of 0.1, to break ties.
        """
        scores = np.minimum(candidates.hit_counts / self.sketch_sizes[candidates.indexed_rows], 1)
        prefix_indices = np.flatnonzero(candidates.jaccard)
        prefix_pairs = candidates.take(prefix_indices)
        scores[prefix_indices] = (
            0.9 * prefix_pairs.hit_counts / self.prefix_index.get_set_sizes(prefix_pairs.indexed_rows)
            + 0.1 * prefix_pairs.jaccard
        )
        return scores

    def start_probe(
        self, queries: QueryBatch, filtered_shingles: tuple[Array, Array] | None = None
    ) -> PartialProbeResult:
        """Probe the posting lists. This is safe on any thread or worker.

        `filtered_shingles` is an optional (hashes, offsets) subset of the queries' shingles that includes
        all that may be indexed. It saves work if the caller has already applied a Bloom filter.
        """
        query_count = queries.rows.stop - queries.rows.start
        excluded_ranges, prefix_queries, batches = self._prepare_probe(queries, filtered_shingles, 0)
        eager_batches, capacity = [], max(CANDIDATE_BATCH_SIZE, _EAGER_CANDIDATES_PER_QUERY * query_count)
        for processed_count, candidates in batches:
            eager_batches.append((processed_count, candidates))
            if (capacity := capacity - len(candidates.hit_counts)) <= 0 and processed_count < query_count:
                return PartialProbeResult(
                    queries.rows, excluded_ranges, prefix_queries, eager_batches, queries
                )
        return PartialProbeResult(queries.rows, excluded_ranges, prefix_queries, eager_batches, None)

    def finish_probe(self, result: PartialProbeResult) -> Iterator[Candidates]:
        """Yield the active candidates of `result`, merged in query order with those of the prefix index.

        Call this on one thread, for the batches in query order.
        """
        rows, next_query = result.rows, 0
        prefix_queries = (
            self.prefix_index.get_member_queries(rows)
            if result.prefix_queries is None
            else result.prefix_queries
        )
        filters = result.excluded_ranges, self._get_query_values(self.is_active, rows), self.is_active
        lazy_batches = (
            self._prepare_probe(result.unfinished_queries, None, result.candidate_batches[-1][0])[2]
            if result.unfinished_queries
            else ()
        )
        for processed_count, candidates in chain(result.candidate_batches, lazy_batches):
            # `next_query` and `end_query` are indices in `prefix_queries`.
            end_query = int(np.searchsorted(prefix_queries.rows, processed_count))
            while next_query < end_query:
                next_query, matches = self.prefix_index.find_matches(
                    prefix_queries, (next_query, end_query), filters, CANDIDATE_BATCH_SIZE
                )
                # Yield the posting-list candidates only up to the query that the prefix index has reached.
                ready_count = np.searchsorted(
                    candidates.query_rows,
                    prefix_queries.rows[next_query] if next_query < end_query else processed_count,
                )
                yield self._finalize_candidates(
                    Candidates.concatenate([candidates.take(slice(ready_count)), _to_candidates(matches)]),
                    rows,
                )
                candidates = candidates.take(slice(ready_count, None))
            yield self._finalize_candidates(candidates, rows)

    def _get_query_values(self, column: Array, rows: slice) -> Array:
        """Return the queries' values of `is_active` or `_required_hits`.

        Only the queries of a Jaccard self-join have such values. Others get `MAX_SKETCH_SIZE`, which is
        neutral: it is true as a bool, and never lowers the required hits of a pair.
        """
        return (
            column[rows]
            if self.is_jaccard_self_join
            else np.full(rows.stop - rows.start, MAX_SKETCH_SIZE, column.dtype)
        )

    def _finalize_candidates(self, candidates: Candidates, rows: slice) -> Candidates:
        """Remove repeated and inactive pairs, and make the query rows absolute.

        The result is sorted by (query row, indexed row), so the order does not depend on batch boundaries.
        """
        candidates = candidates.take(
            np.unique(candidates.query_rows << 32 | candidates.indexed_rows, return_index=True)[1]
        )
        candidates = candidates.take(
            self.is_active[candidates.indexed_rows]
            & self._get_query_values(self.is_active, rows)[candidates.query_rows]
        )
        return candidates.replace(query_rows=candidates.query_rows + rows.start)

    def _prepare_probe(
        self, queries: QueryBatch, filtered_shingles: tuple[Array, Array] | None, first_query: int
    ) -> tuple[Array, PrefixQueries | None, Iterator[tuple[int, Candidates]]]:
        """Load the queries and look up their keys.

        Return the `excluded_ranges` and `prefix_queries` of a `PartialProbeResult`, and a lazy iterator of
        its `candidate_batches` that starts at the relative row `first_query`.
        """
        shingles = queries.load_shingles()
        query_count = len(shingles[1]) - 1
        if self.is_partitioned:
            postings = Postings(concatenate_segments(queries.entry_segments))
            hashes, offsets = shingles
        else:
            postings = self._postings
            hashes, offsets = self._bloom_filter.filter_hashes(
                *filtered_shingles or shingles, queries.max_hashes
            )
        excluded_ranges = (
            np.zeros((query_count, 2), np.int64)
            if queries.excluded_ranges is None
            else queries.excluded_ranges
        )
        keys = hashes.astype(np.uint32)
        _, stop_ranks, stop_offsets = lookup_ranks(keys, offsets, self._stop_shingles)
        prefix_queries = None
        if self._prefix_vocabulary:
            cumulative_weights = np.append(0, np.cumsum(self._stop_weights[stop_ranks]))[stop_offsets]
            prefix_queries = build_prefix_queries(
                np.flatnonzero(np.diff(cumulative_weights) > 0.999), *shingles, self._prefix_vocabulary
            )
        del hashes, shingles
        query_required_hits = self._get_query_values(self._required_hits, queries.rows)
        query_arrays = (
            keys,
            postings.find_list_starts(keys),
            offsets,
            stop_ranks,
            stop_offsets,
            excluded_ranges,
            query_required_hits,
        )
        index_arrays = postings.entries, self._required_hits, self._required_regular_hits, *self._stop_lists

        def iter_candidate_batches(next_query: int) -> Iterator[tuple[int, Candidates]]:
            while next_query < query_count:
                buffers = self._buffers
                buffer_arrays = buffers.hit_counts, buffers.is_in_query, buffers.hit_rows, buffers.candidates
                next_query, pairs = _probe_postings(query_arrays, index_arrays, buffer_arrays, next_query)
                query_rows, indexed_rows, hit_counts = pairs.T.astype(np.int64, order="C")
                candidates = Candidates(
                    query_rows,
                    indexed_rows,
                    hit_counts,
                    jaccard=np.zeros(len(hit_counts)),
                    is_stop_shingle_match=np.zeros(len(hit_counts), np.bool_),
                )
                yield next_query, candidates

        return excluded_ranges, prefix_queries, iter_candidate_batches(first_query)


def _load_query_keys(queries: QueryBatch) -> Array:
    return queries.load_shingles()[0].astype(np.uint32)


def _read_key_sets(shard: Shard) -> tuple[Array, Array]:
    return compute_key_sets(*compute_shingles(shard.read_texts())[:2])


def _select_repeated_entries(entries: Array) -> Array:
    return np.compress(has_repeated_key(entries), entries)


def _to_candidates(prefix_matches: Array) -> Candidates:
    """Convert the matches of `PrefixIndex.find_matches`."""
    query_rows, indexed_rows, overlaps, union_sizes, is_distinctive = prefix_matches.T
    return Candidates(query_rows, indexed_rows, overlaps, overlaps / union_sizes, is_distinctive == 0)


@kernel
def _fill_stop_weights(
    stop_lists: tuple[Array, ...], heavy_rows: Array, min_stop_hits: Array, weights: Array
) -> None:
    """Set each stop-shingle's weight to the maximum of `1 / min_stop_hits` over its heavy documents.

    Args:
        stop_lists: The fields of `StopShingleLists`.
        heavy_rows: int64 rows of the stop-shingle-heavy documents.
        min_stop_hits: (documents,) int8.
        weights: Output, (stop-shingles,) float64, initially 0 and indexed by rank.
    """
    counts, starts, ranks = stop_lists
    for row in heavy_rows:
        for rank in ranks[starts[row] : starts[row] + counts[row]]:
            weights[rank] = max(weights[rank], 1 / min_stop_hits[row])


@kernel
def _probe_postings(
    queries: tuple[Array, ...], index: tuple[Array, ...], buffers: tuple[Array, ...], first_query: int
) -> tuple[int, Array]:
    """Count hits for the queries from `first_query` on, until all are processed or the output is full.

    Args:
        queries:
            keys: (keys,) uint32, the concatenated keys of all queries.
            list_starts: (keys,) int64, the lower bound of each key in `entries`.
            key_offsets: (queries + 1,) int64 offsets in `keys`.
            query_stop_ranks, query_stop_offsets: The queries' stop-shingles as uint32 ranks, with offsets.
            excluded_ranges: (queries, 2) int64, the start and end of the indexed rows to skip.
            query_required_hits: (queries,) int8. A pair requires the lower of its two documents' values.
        index:
            entries: Sorted uint64 entries of the regular keys.
            required_hits: (documents,) int8.
            required_regular_hits: (documents,) int8, `required_hits - stop_counts`.
            stop_counts, stop_starts, stop_ranks: The fields of `StopShingleLists`.
        buffers:
            hit_counts: Scratch, (documents,) int32, all 0 between queries.
            is_in_query: Scratch, (stop-shingles,) bool, all false between queries.
            hit_rows: Scratch, (documents + 1,) int64, the rows that the current query has hit.
            candidates: Output, (CANDIDATE_BATCH_SIZE + documents, 3) int32.

    Returns:
        The first unprocessed query, and a view of `candidates` with rows of (query, indexed row, hit count).
    """
    (
        keys,
        list_starts,
        key_offsets,
        query_stop_ranks,
        query_stop_offsets,
        excluded_ranges,
        query_required_hits,
    ) = queries
    entries, required_hits, required_regular_hits, stop_counts, stop_starts, stop_ranks = index
    hit_counts, is_in_query, hit_rows, candidates = buffers
    pair_count, query = 0, first_query
    # One query can generate a candidate for every indexed document, so that much capacity must remain.
    while query < len(key_offsets) - 1 and pair_count < len(candidates) - len(hit_counts):
        # Step 1: count the regular hits per indexed document.
        hit_row_count = 0
        for key_index in range(key_offsets[query], key_offsets[query + 1]):
            key, position = u64(keys[key_index]), list_starts[key_index]
            while position < len(entries) and entries[position] >> u64(32) == key:
                row = np.int64(entries[position] & u64(0xFFFFFFFF))
                position += 1
                if not excluded_ranges[query, 0] <= row < excluded_ranges[query, 1]:
                    hit_rows[hit_row_count] = row
                    hit_row_count += hit_counts[row] == 0
                    hit_counts[row] += 1
        # Step 2: add the stop-shingle hits of each document that can still reach its required hits.
        current_stop_ranks = query_stop_ranks[query_stop_offsets[query] : query_stop_offsets[query + 1]]
        for rank in current_stop_ranks:
            is_in_query[rank] = True
        for row in hit_rows[:hit_row_count]:
            hits, hit_counts[row] = hit_counts[row] + 0, 0  # `+ 0` widens the count to int64.
            # This shortcut is valid only if the query cannot lower the requirement.
            if hits < required_regular_hits[row] and query_required_hits[query] == MAX_SKETCH_SIZE:
                continue
            min_hits = min(required_hits[row], query_required_hits[query])
            if hits < min(min_hits, _MIN_REGULAR_HITS) or hits + len(current_stop_ranks) < min_hits:
                continue
            for key_index in range(stop_starts[row], stop_starts[row] + stop_counts[row]):
                hits += is_in_query[stop_ranks[key_index]]
            candidates[pair_count, 0], candidates[pair_count, 1], candidates[pair_count, 2] = query, row, hits
            pair_count += hits >= min_hits
        for rank in current_stop_ranks:
            is_in_query[rank] = False
        query += 1
    return query, candidates[:pair_count]

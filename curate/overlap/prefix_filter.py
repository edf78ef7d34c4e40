"""A prefix-filter index for stop-shingle-heavy documents: hundreds of copies, or short texts with a footer.

Their sketches are nearly equal, so this index keeps the full key sets of these documents, its members, in
memory. A query that matches a member must share at least t of the member's n keys. It must then contain one
of the member's n - t + 1 rarest keys, which are called the prefix. So each member is added only to the
posting lists of its prefix. A query scans the lists of its keys, and the overlap with each member in them is
counted exactly, except for key collisions.

The prefix filter itself has no false negatives, but a list can still be long. To bound the running time,
each list has a scan budget. Once it is exhausted, queries read only the head of the list, so a pair that
shares only such prefix keys can be missed. `PrefixIndex.get_truncated_rows` returns the affected members.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from curate.common.arrays import (
    Array,
    compute_offsets,
    dedup_sorted,
    find_lower_bound,
    kernel,
    split_into_batches,
)
from curate.overlap.postings import Postings
from curate.overlap.stop_shingles import count_runs, lookup_ranks

# A posting list's scan budget is `SCAN_BUDGET_STEPS` visited members plus `_MIN_FULL_SCANS` full scans. After
# that, a query reads only `_HEAD_LENGTH` members, unless it has more keys in the vocabulary than every query
# that has scanned the list in full.
SCAN_BUDGET_STEPS = 1 << 24
_MIN_FULL_SCANS = 16
_HEAD_LENGTH = 2
# Queries are divided into tiers by the fraction of their keys that are in the vocabulary. Each tier has a
# separate budget, so that many weakly related queries cannot exhaust the budget of closely related queries.
_TIER_COUNT = 9
# A key is rare if at most this many members contain it. Rare keys are a member's distinctive text.
_MAX_RARE_KEY_FREQUENCY = 8
# A match is distinctive if the query contains more than this fraction of the member's rare keys.
_DISTINCTIVE_FRACTION = 0.3
u64 = np.uint64


class PrefixQueries(NamedTuple):
    """Those queries of a batch that probe a `PrefixIndex`."""

    # (queries,) int64, ascending: the row of each query within its batch.
    rows: Array
    # (queries,) int64: the number of keys of each query, including those that are not in the vocabulary.
    sizes: Array
    # (queries + 1,) int64 offsets in `ranks`.
    offsets: Array
    # uint32: the keys that are in the vocabulary. Except in a Jaccard self-join, `sizes` and `ranks` include
    # repeated shingles.
    ranks: Array


class PrefixIndex:
    """A prefix-filter index. Probing updates the scan budgets, so it is order-dependent and not thread-safe.

    Members are numbered from 0 in row order. Keys are stored as their ranks in `vocabulary`.

    Args:
        rows: (members,) int64, ascending: the row of each member in the parent `SketchIndex`.
        key_set_batches: Results of `compute_key_sets` for consecutive batches of members.
        thresholds: (members,) float64: the fraction of each member's keys that a query must contain.
        is_jaccard_self_join: Only members will be queries, and `thresholds` are Jaccard similarities.
    """

    def __init__(
        self,
        rows: Array,
        key_set_batches: Iterable[tuple[Array, Array]],
        thresholds: Array,
        *,
        is_jaccard_self_join: bool,
    ) -> None:
        self.rows, self._thresholds, self._is_jaccard_self_join = rows, thresholds, is_jaccard_self_join
        batches = list(key_set_batches)
        self._sizes = np.concatenate([np.zeros(0, np.int64), *(sizes for _, sizes in batches)])
        keys = np.concatenate([np.zeros(0, np.uint32), *(keys for keys, _ in batches)])
        keys.sort()
        # In a self-join, a key of a single member cannot be shared, so it is omitted from the vocabulary.
        keys, frequencies = count_runs(keys, 1 + is_jaccard_self_join).T
        ranks = np.argsort(np.argsort(~frequencies, kind="stable"))
        self.vocabulary = Postings(keys.astype(np.uint64) << u64(32) | ranks.astype(np.uint64))
        # Replace each batch by its (ranks, offsets), one at a time to limit peak memory.
        for index, (batch_keys, sizes) in enumerate(batches):
            batches[index] = lookup_ranks(batch_keys, compute_offsets(sizes), self.vocabulary)[1:]
        self._offsets = compute_offsets(
            np.concatenate([np.zeros(0, np.int64), *(np.diff(offsets) for _, offsets in batches)])
        )
        self._ranks = np.concatenate([np.zeros(0, np.uint32), *(batch_ranks for batch_ranks, _ in batches)])
        del batches
        self._min_overlaps = np.maximum(np.ceil(thresholds * self._sizes - 1e-9), 1).astype(np.int64)
        self._list_offsets, self._list_members = _build_prefix_lists(
            self._ranks, self._offsets, self._min_overlaps, len(ranks)
        )
        self._first_rare_rank = int(np.count_nonzero(frequencies > _MAX_RARE_KEY_FREQUENCY))
        # Mutable state, described in `_find_matches`. Only the frequent ranks need a budget, because the
        # lists of the others are no longer than `_HEAD_LENGTH`.
        self._max_query_lengths = np.zeros(np.count_nonzero(frequencies > _HEAD_LENGTH), np.int64)
        self._scanned_steps = np.zeros((len(self._max_query_lengths), _TIER_COUNT), np.int64)
        self._is_truncated, self._is_in_query = np.zeros((2, len(ranks)), np.bool_)
        self._is_visited = np.zeros(len(rows), np.bool_)

    def get_member_queries(self, batch_rows: slice) -> PrefixQueries:
        """Return the members in `batch_rows` as the queries of a self-join."""
        start, end = np.searchsorted(self.rows, (batch_rows.start, batch_rows.stop))
        query_rows = self.rows[start:end] - batch_rows.start
        return PrefixQueries(query_rows, self._sizes[start:end], self._offsets[start : end + 1], self._ranks)

    def find_matches(
        self,
        queries: PrefixQueries,
        query_range: tuple[int, int],
        filters: tuple[Array, Array, Array],
        max_matches: int,
    ) -> tuple[int, Array]:
        """Probe with consecutive `queries`, until the end of `query_range` or until there are `max_matches`.

        Args:
            query_range: The start and end index in `queries`.
            filters: Three arrays, of which the first two are indexed by `queries.rows`:
                excluded_ranges: (batch size, 2) int64, the start and end of the indexed rows to skip.
                is_query_active: (batch size,) bool. An inactive query has no matches.
                is_active: (indexed documents,) bool. An inactive member is skipped.
            max_matches: A soft limit, because all matches of the last query are returned.

        Returns:
            The index of the first unprocessed query, and the matches as (matches, 5) int64. The columns are
            the query's row in its batch, the member's row, the intersection size, the union size, and 1 if
            the match is distinctive (see `_DISTINCTIVE_FRACTION`), else 0.
        """
        members = (
            self.rows,
            self._sizes,
            self._offsets,
            self._ranks,
            self._min_overlaps,
            self._thresholds * self._is_jaccard_self_join,
        )
        lists = (
            self._list_offsets,
            self._list_members,
            self._scanned_steps,
            self._max_query_lengths,
            self._is_truncated,
            self._is_in_query,
            self._is_visited,
        )
        matches = np.empty((max_matches + len(self.rows), 5), np.int64)
        return _find_matches(
            tuple(queries),
            *query_range,
            filters,
            members,
            lists,
            matches,
            max_matches,
            SCAN_BUDGET_STEPS,
            self._first_rare_rank,
        )

    def get_set_sizes(self, rows: Array) -> Array:
        """Return the distinct key count of each of `rows`, which must be rows of members."""
        return self._sizes[np.searchsorted(self.rows, rows)]

    def get_truncated_rows(self) -> Array:
        """Return the rows of all members in a list whose scan was truncated. They may have missed matches."""
        is_in_truncated_list = np.repeat(self._is_truncated, np.diff(self._list_offsets))
        return self.rows[dedup_sorted(np.sort(self._list_members[is_in_truncated_list]))]


def compute_key_sets(hashes: Array, offsets: Array) -> tuple[Array, Array]:
    """Return each document's distinct keys, concatenated as uint32, and their (documents,) int64 counts.

    `hashes` are uint64 shingles or keys, and `offsets` delimit the documents.
    """
    rows = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint64), np.diff(offsets))
    row_key_pairs = dedup_sorted(np.sort(rows << u64(32) | hashes.astype(np.uint32)))
    return row_key_pairs.astype(np.uint32), np.diff(
        np.searchsorted(row_key_pairs, np.arange(len(offsets), dtype=u64) << u64(32))
    )


def build_prefix_queries(rows: Array, hashes: Array, offsets: Array, vocabulary: Postings) -> PrefixQueries:
    """Return the ascending `rows` of a batch as queries. `hashes` and `offsets` are the batch's shingles."""
    sizes = np.diff(offsets)[rows]
    rank_arrays, rank_counts = [np.zeros(0, np.uint32)], [np.zeros(0, np.int64)]
    for batch in split_into_batches(sizes):
        _, ranks, rank_offsets = lookup_ranks(
            _gather_keys(hashes, offsets, rows[batch]), compute_offsets(sizes[batch]), vocabulary
        )
        rank_arrays.append(ranks)
        rank_counts.append(np.diff(rank_offsets))
    return PrefixQueries(
        rows, sizes, compute_offsets(np.concatenate(rank_counts)), np.concatenate(rank_arrays)
    )


@kernel
def _gather_keys(hashes: Array, offsets: Array, rows: Array) -> Array:
    """Return the concatenated uint32 keys of the int64 `rows`, from uint64 shingles and their offsets."""
    key_count = 0
    for row in rows:
        key_count += offsets[row + 1] - offsets[row]
    keys, key_count = np.empty(key_count, np.uint32), 0
    for row in rows:
        for shingle in hashes[offsets[row] : offsets[row + 1]]:
            keys[key_count] = shingle
            key_count += 1
    return keys


@kernel
def _build_prefix_lists(
    ranks: Array, offsets: Array, min_overlaps: Array, vocabulary_size: int
) -> tuple[Array, Array]:
    """Build the posting lists of the members' prefixes by a counting sort.

    Args:
        ranks, offsets: Each member's ascending uint32 ranks, and their (members + 1,) offsets. The most
            frequent keys come first, so the prefix is all but the first `min_overlap - 1` ranks.
        min_overlaps: (members,) int64, the number of keys that a match must share.

    Returns:
        (vocabulary_size + 1,) int64 offsets per rank, and the int32 members of each list in ascending order.
    """
    # Counts are stored at `rank + 2`. After the cumulative sum, `rank + 1` is the write cursor of the list,
    # and it finishes as the list's end offset.
    list_offsets = np.zeros(vocabulary_size + 2, np.int64)
    for member in range(len(min_overlaps)):
        for index in range(offsets[member] + min_overlaps[member] - 1, offsets[member + 1]):
            list_offsets[ranks[index] + 2] += 1
    for index in range(1, len(list_offsets)):
        list_offsets[index] += list_offsets[index - 1]
    list_members = np.empty(list_offsets[-1], np.int32)
    for member in range(len(min_overlaps)):
        for index in range(offsets[member] + min_overlaps[member] - 1, offsets[member + 1]):
            list_members[list_offsets[ranks[index] + 1]] = member
            list_offsets[ranks[index] + 1] += 1
    return list_offsets[:-1], list_members


@kernel
def _find_matches(
    queries: tuple[Array, ...],
    first_query: int,
    end_query: int,
    filters: tuple[Array, Array, Array],
    members: tuple[Array, ...],
    lists: tuple[Array, ...],
    matches: Array,
    max_matches: int,
    budget_steps: int,
    first_rare_rank: int,
) -> tuple[int, Array]:
    """Implement `PrefixIndex.find_matches`, which describes `filters` and the result.

    Args:
        queries: The fields of `PrefixQueries`.
        members:
            member_rows: (members,) int64, ascending rows in the parent index.
            member_sizes: (members,) int64, distinct key counts.
            member_offsets, member_ranks: (members + 1,) offsets, and each member's ascending uint32 ranks.
            min_overlaps: (members,) int64, the number of keys that a match must share.
            min_jaccards: (members,) float64, the Jaccard threshold, or 0 if only containment applies.
        lists: The posting lists, then their mutable state:
            list_offsets, list_members: The result of `_build_prefix_lists`.
            scanned_steps: (frequent ranks, _TIER_COUNT) int64, the used part of each scan budget.
            max_query_lengths: (frequent ranks,) int64, the highest count of vocabulary keys of any query
                that has scanned the list in full.
            is_truncated: (ranks,) bool, set when a scan of the list is truncated.
            is_in_query: Scratch, (ranks,) bool, all false between queries.
            is_visited: Scratch, (members,) bool, all false between queries.
        matches: Output, (max_matches + members, 5) int64.
        budget_steps: `SCAN_BUDGET_STEPS`. As a global, Numba would compile it into the cached code.
        first_rare_rank: The lowest rank whose frequency is at most `_MAX_RARE_KEY_FREQUENCY`.
    """
    query_rows, query_sizes, query_offsets, query_ranks = queries
    excluded_ranges, is_query_active, is_active = filters
    member_rows, member_sizes, member_offsets, member_ranks, min_overlaps, min_jaccards = members
    list_offsets, list_members, scanned_steps, max_query_lengths, is_truncated, is_in_query, is_visited = (
        lists
    )
    match_count, query = 0, first_query
    while query < end_query and match_count < max_matches:
        query_row, query_size, visited_end = query_rows[query], query_sizes[query], match_count
        # The slice is empty for an inactive query.
        query_keys = query_ranks[query_offsets[query] : query_offsets[query + is_query_active[query_row]]]
        tier = (_TIER_COUNT - 1) * len(query_keys) // max(query_size, 1)
        # If the excluded range starts at row 0, a long list is scanned from the first member after it.
        first_member = find_lower_bound(
            member_rows,
            0,
            len(member_rows),
            excluded_ranges[query_row, 1] if excluded_ranges[query_row, 0] == 0 else 0,
        )
        # Step 1: scan the lists, and collect the distinct members in `matches[match_count:visited_end, 1]`.
        for rank in query_keys:
            # A repeated key gets an empty range.
            start, end = (
                list_offsets[rank],
                list_offsets[rank] if is_in_query[rank] else list_offsets[rank + 1],
            )
            is_in_query[rank] = True
            if end - start > _HEAD_LENGTH:
                budget = budget_steps + _MIN_FULL_SCANS * (end - start)
                start = find_lower_bound(list_members, start, end, first_member)
                if scanned_steps[rank, tier] < budget or len(query_keys) > max_query_lengths[rank]:
                    scanned_steps[rank, tier] += end - start
                    max_query_lengths[rank] = max(max_query_lengths[rank], len(query_keys))
                elif end - start > _HEAD_LENGTH:
                    end, is_truncated[rank] = start + _HEAD_LENGTH, True
            for member in list_members[start:end]:
                if not is_visited[member]:
                    is_visited[member], matches[visited_end, 1] = True, member
                    visited_end += 1
        # Step 2: count the overlap with each collected member. Matches overwrite the rows already read.
        for member in matches[match_count:visited_end, 1]:
            member_row, is_visited[member] = member_rows[member], False
            if (
                not is_active[member_row]
                or excluded_ranges[query_row, 0] <= member_row < excluded_ranges[query_row, 1]
            ):
                continue
            size_sum, member_keys = (
                query_size + member_sizes[member],
                member_ranks[member_offsets[member] : member_offsets[member + 1]],
            )
            # Jaccard similarity j requires an overlap of (|A| + |B|) * j / (1 + j).
            min_overlap = max(
                min_overlaps[member], size_sum * min_jaccards[member] / (1 + min_jaccards[member]) - 1e-6
            )
            if min(len(query_keys), len(member_keys)) >= min_overlap:
                overlap = rare_overlap = 0
                rare_start = find_lower_bound(member_keys, 0, len(member_keys), first_rare_rank)
                for rank in member_keys[:rare_start]:
                    overlap += is_in_query[rank]
                for rank in member_keys[rare_start:]:
                    rare_overlap += is_in_query[rank]
                overlap += rare_overlap
                matches[match_count, 4] = rare_overlap > _DISTINCTIVE_FRACTION * (
                    len(member_keys) - rare_start
                )
                (
                    matches[match_count, 0],
                    matches[match_count, 1],
                    matches[match_count, 2],
                    matches[match_count, 3],
                ) = query_row, member_row, overlap, size_sum - overlap
                match_count += overlap >= min_overlap
        for rank in query_keys:
            is_in_query[rank] = False
        query += 1
    return query, matches[:match_count]

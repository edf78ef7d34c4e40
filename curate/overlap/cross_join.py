"""A top-k similarity join (R-S join) between a test corpus and a train corpus.

An inverted index of sketches finds the indexed documents that are contained in a query, so the join probes in
both directions:

1. Forward: the test sketches are indexed, and each train text is a query. This can run during its scan.
2. Reverse: the train sketches with enough keys in a Bloom filter of the test shingles are indexed, and each
   test text is a query.
3. Exact duplicates are paired by digest.
4. `CandidateVerifier` verifies the candidates with the highest scores.

If both corpora contain many copies of a text, the number of pairs is quadratic. So only each document's top-k
candidates are kept, and exact duplicates within a corpus are joined through one representative. The aim is to
report every document that has a match, but not all of its pairs. In addition to the false negatives of
`index`, a pair is missed if it is in the top k of neither document, or if it is outside its test document's
top k and none of those candidates matches. Stop-shingle matches are ranked separately, so that they cannot
displace pairs that share distinctive text.

Train can consist of several sets, and a test document has a separate top k for each. The parameter
`train_sets` is the set index of each train row: (train documents,) int64.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array, is_member
from curate.common.columns import ColumnBatch
from curate.common.executor import parallel_map
from curate.overlap import shuffle
from curate.overlap.bloom import BloomFilter
from curate.overlap.index import CANDIDATE_BATCH_SIZE, Candidates, PartialProbeResult, QueryBatch, SketchIndex
from curate.overlap.novelty import ShingleHashTable
from curate.overlap.self_join import BYTES_PER_WORD, ShingleLoader, iter_shingle_loaders, probe_texts
from curate.overlap.thresholds import Overlap
from curate.overlap.top_k import TopKFilter, find_representatives, rank_within_groups
from curate.overlap.verification import Documents, Pairs, SketchedDocuments, verify_pairs
from curate.text.shingles import Shingles
from curate.text.sketches import MAX_HASH, Sketches

TOP_K_PER_TEST, TOP_K_PER_TRAIN = 20, 5
# If very many test documents have stop-shingle matches, k is lowered to verify about this many in total.
_STOP_SHINGLE_PAIR_BUDGET = 100_000


class ChunkProbeResult(NamedTuple):
    """The result of `probe_chunk` for one chunk of train."""

    partial_result: PartialProbeResult
    # A lower bound of each document's distinct shingle count: (documents,) float32.
    min_shingle_counts: Array
    # The slots of the novelty table whose shingles the chunk contains: uint32.
    seen_slots: Array


def probe_chunk(
    index: SketchIndex, table: ShingleHashTable, shingles: Shingles, sketches: Sketches
) -> ChunkProbeResult:
    """Probe the test index and the novelty table with a train chunk while it is scanned. Thread-safe."""
    filtered = table.bloom_filter.filter_hashes(shingles.hashes, shingles.offsets)
    queries = QueryBatch(slice(0, len(sketches.sizes)), partial(tuple, shingles[:2]))  # type: ignore[arg-type]
    return ChunkProbeResult(
        index.start_probe(queries, filtered),
        sketches.estimate_min_shingle_counts(),
        table.find_unseen_slots(filtered[0]),
    )


class CrossJoin:
    """Generates and ranks the candidates between `test` and a train corpus.

    First run the forward probe, either with `probe_corpus`, or with `probe_chunk` and `add_probe_result` for
    each scanned chunk. Then call `finish`.
    """

    def __init__(self, test: SketchedDocuments, thresholds: Overlap) -> None:
        self._test, self._thresholds = test, thresholds
        sketches = test.get_sketches(np.arange(len(test.byte_lengths)))
        self._test_shingle_counts = sketches.estimate_min_shingle_counts()
        self._test_digests = sketches.digests
        # Only one representative of exact duplicates is indexed, so their number does not affect the cost.
        self._test_representatives = find_representatives(sketches.digests)
        self._indexed_test_rows = np.flatnonzero(self._test_representatives == np.arange(len(sketches.sizes)))
        self.index = SketchIndex(
            sketches.take(self._indexed_test_rows),
            thresholds.min_containment,
            (test, self._indexed_test_rows),
        )
        self._stop_shingle_k = _compute_k(10 * _STOP_SHINGLE_PAIR_BUDGET, len(self._indexed_test_rows))
        # Candidates that have passed a top-k filter, and those that have not been filtered yet.
        self._retained_batches: list[_ScoredCandidates] = []
        self._pending_batches: list[_ScoredCandidates] = []
        self._pending_count = 0
        # The test filters are keyed by `2 * train set + is_stop_shingle_match`, and the train filters by
        # `is_stop_shingle_match`. For other matches, k is doubled, because both probes can generate a pair.
        self._test_filters: dict[int, TopKFilter] = {}
        self._train_filters = TopKFilter(2 * TOP_K_PER_TRAIN), TopKFilter(max(self._stop_shingle_k // 2, 1))

    def probe_corpus(self, train: SketchedDocuments, train_sets: Array) -> None:
        """Run the forward probe on a train corpus that is already loaded."""
        shingle_counts = train.get_sketches(np.arange(len(train.byte_lengths))).estimate_min_shingle_counts()
        for batch in probe_texts(self.index, train):
            self._add_forward_candidates(
                batch, shingle_counts[batch.query_rows], train_sets[batch.query_rows]
            )

    def add_probe_result(self, result: ChunkProbeResult, first_row: int, train_set: int) -> None:
        """Add the candidates of one scanned train chunk. Chunks must be added in row order."""
        for batch in self.index.finish_probe(result.partial_result):
            if len(batch.hit_counts):
                train_batch = batch.replace(query_rows=batch.query_rows + first_row)
                self._add_forward_candidates(
                    train_batch, result.min_shingle_counts[batch.query_rows], train_set
                )

    def _add_forward_candidates(
        self, batch: Candidates, query_shingle_counts: Array, query_sets: Array | int
    ) -> None:
        """Add candidates from `self.index`. The other arguments describe each candidate's train document."""
        test_rows = self._indexed_test_rows[batch.indexed_rows]
        pair_columns = test_rows, batch.query_rows, np.full(len(test_rows), query_sets)
        self._add_candidates(self.index, batch, pair_columns, query_shingle_counts)

    def _add_candidates(
        self,
        index: SketchIndex,
        batch: Candidates,
        pair_columns: tuple[Array, Array, Array],
        query_shingle_counts: Array,
    ) -> None:
        """Score a `batch` from `index`, drop the pairs whose sizes cannot match, and buffer the rest.

        Args:
            pair_columns: The test row, train row and train set of each candidate.
            query_shingle_counts: (candidates,) float32, a lower bound of each query's distinct shingles.
        """
        sketch_sizes = index.sketch_sizes[batch.indexed_rows]
        # A document that is too short for containment is scored by Jaccard similarity, if that is known.
        is_scored_by_jaccard = (batch.jaccard > 0) & ~self._thresholds.may_be_contained(sketch_sizes)
        scores = np.where(is_scored_by_jaccard, batch.jaccard, index.score_candidates(batch))
        candidates = _ScoredCandidates(*pair_columns, scores, batch.is_stop_shingle_match).take(
            self._thresholds.may_match(sketch_sizes, query_shingle_counts)
        )
        self._pending_batches.append(candidates)
        self._pending_count += len(candidates.test_rows)
        if self._pending_count > CANDIDATE_BATCH_SIZE:
            self._filter_pending_candidates()

    def _filter_pending_candidates(self) -> None:
        """Retain the pending candidates that are in the current top k of their test or train document."""
        candidates = _ScoredCandidates.concatenate(self._pending_batches)
        self._pending_batches, self._pending_count = [], 0
        filter_keys = 2 * candidates.train_sets + candidates.is_stop_shingle_match
        for filter_key in np.flatnonzero(np.bincount(filter_keys)).tolist():
            batch, is_stop_shingle_match = candidates.take(filter_keys == filter_key), filter_key % 2
            test_filter = self._test_filters.setdefault(
                filter_key, TopKFilter(self._stop_shingle_k if is_stop_shingle_match else 2 * TOP_K_PER_TEST)
            )
            is_in_train_top_k = self._train_filters[is_stop_shingle_match].add_scores(
                batch.train_rows, batch.scores
            )
            is_in_test_top_k = test_filter.add_scores(batch.test_rows, batch.scores)
            self._retained_batches.append(batch.take(is_in_test_top_k | is_in_train_top_k))

    def _pop_ranked_candidates(self) -> _ScoredCandidates:
        """Remove and return the retained candidates by descending score, each pair once, at its best."""
        self._filter_pending_candidates()
        candidates, self._retained_batches = _ScoredCandidates.concatenate(self._retained_batches), []
        candidates = candidates.take(np.argsort(-candidates.scores, kind="stable"))
        first_indices = np.unique(
            candidates.test_rows.astype(np.int64) << 32 | candidates.train_rows, return_index=True
        )[1]
        return candidates.take(np.sort(first_indices))

    def finish(self, train: SketchedDocuments, train_sets: Array) -> CandidateVerifier:
        """Add the candidates of the reverse probe and the exact duplicates, and rank all candidates."""
        del self.index  # The forward probe is complete. Free its memory before the reverse index is built.
        sketches = train.get_sketches(np.arange(len(train_sets)))
        # Adding the set index to the digest gives each train set its own representatives.
        train_representatives = find_representatives(sketches.digests + train_sets.astype(np.uint64))
        self._probe_reverse(train, sketches, train_representatives, train_sets)
        self._add_exact_duplicates(sketches.digests, train_sets)
        candidates = self._pop_ranked_candidates()
        candidates = candidates.take(
            (self._test_representatives[candidates.test_rows] == candidates.test_rows)
            & (train_representatives[candidates.train_rows] == candidates.train_rows)
        )
        representatives = np.concatenate(
            (self._test_representatives, train_representatives + len(self._test_representatives))
        )
        return CandidateVerifier(self._test, train, train_sets, self._thresholds, candidates, representatives)

    def _probe_reverse(
        self, train: Documents, train_sketches: Sketches, representatives: Array, train_sets: Array
    ) -> None:
        """Add the candidates in which a train representative may be contained in a test document."""
        threshold = self._thresholds.min_containment
        indexed_train_rows = np.flatnonzero(
            _may_be_contained_in_test(self._test, train_sketches, threshold)
            & (representatives == np.arange(len(representatives)))
        )
        index = SketchIndex(train_sketches.take(indexed_train_rows), threshold, (train, indexed_train_rows))
        for batch in probe_texts(index, self._test) if len(indexed_train_rows) else ():
            train_rows = indexed_train_rows[batch.indexed_rows]
            pair_columns = batch.query_rows, train_rows, train_sets[train_rows]
            self._add_candidates(index, batch, pair_columns, self._test_shingle_counts[batch.query_rows])

    def _add_exact_duplicates(self, train_digests: Array, train_sets: Array) -> None:
        """Add the pairs with equal digests, which the prefix index may have skipped.

        They bypass the top-k filters, and their score of 2 ranks them before all other candidates.
        """
        test_digests = self._test_digests[self._indexed_test_rows]
        train_rows, order = np.flatnonzero(is_member(train_digests, test_digests)), np.argsort(test_digests)
        test_rows = self._indexed_test_rows[
            order[np.searchsorted(test_digests[order], train_digests[train_rows])]
        ]
        self._retained_batches.append(
            _ScoredCandidates(
                test_rows,
                train_rows,
                train_sets[train_rows],
                np.full(len(train_rows), 2),
                np.zeros(len(train_rows), np.bool_),
            )
        )


class CandidateVerifier:
    """Verifies ranked candidates in three rounds. The constructor runs round 1: each group's top k.

    A group is the candidates of one test document in one train set. It can have thousands that share only
    stop-shingles. Whether more of them are worth verifying depends on whether its verified pairs are real
    matches, which the caller decides. So before each later round, the caller filters `get_undecided_pairs()`
    and passes the confirmed ones. In all `Pairs`, the left rows are test rows, and the right rows are train
    rows, numbered after the test rows.
    """

    def __init__(
        self,
        test: Documents,
        train: Documents,
        train_sets: Array,
        thresholds: Overlap,
        candidates: _ScoredCandidates,
        representatives: Array,
    ) -> None:
        """`candidates` are in descending score order. `representatives` has each row's first duplicate."""
        self._corpora, self._test_size, self._train_sets = (test, train), len(test.byte_lengths), train_sets
        self._thresholds, self._candidates, self._representatives = thresholds, candidates, representatives
        # The group of each candidate, as `train set << 32 | test row`.
        self._groups = candidates.train_sets.astype(np.int64) << 32 | candidates.test_rows
        ranks = rank_within_groups(2 * self._groups + candidates.is_stop_shingle_match)
        stop_shingle_k = _compute_k(
            _STOP_SHINGLE_PAIR_BUDGET, int(np.count_nonzero(candidates.is_stop_shingle_match & (ranks == 0)))
        )
        # With very many stop-shingle matches, one confirmed pair per document is enough.
        self._is_limited = candidates.is_stop_shingle_match & (stop_shingle_k < TOP_K_PER_TEST)
        self._is_verified = np.zeros(len(ranks), np.bool_)
        self._pairs = Pairs.concatenate([])
        self._verify_candidates(ranks < np.where(self._is_limited, 1, TOP_K_PER_TEST))
        # The candidates whose verification in the next round depends on the caller's decision.
        self._is_pending = ~self._is_verified & candidates.is_stop_shingle_match & (ranks < stop_shingle_k)

    def get_undecided_pairs(self) -> Pairs:
        """Return the verified pairs on which the next round depends."""
        return self._pairs.take(np.isin(self._get_groups(self._pairs), self._groups[self._is_pending]))

    def verify_fallbacks(self, confirmed: Pairs) -> None:
        """Round 2: verify further stop-shingle candidates of the groups that have no `confirmed` pair."""
        self._verify_candidates(self._is_pending & ~np.isin(self._groups, self._get_groups(confirmed)))
        self._is_pending = ~self._is_verified & self._candidates.is_stop_shingle_match

    def verify_remaining(self, confirmed: Pairs) -> Pairs:
        """Round 3: verify each train document's best remaining candidates, and return all matching pairs.

        Only groups with a matching pair take part; for a stop-shingle candidate it must be `confirmed`.
        """
        is_selected = ~self._is_verified & np.where(
            self._candidates.is_stop_shingle_match,
            np.isin(self._groups, self._get_groups(confirmed)),
            np.isin(self._groups, self._get_groups(self._pairs)),
        )
        limits = np.where(self._is_limited[is_selected], 1, TOP_K_PER_TRAIN)
        is_selected[np.flatnonzero(is_selected)] = (
            rank_within_groups(self._candidates.train_rows[is_selected]) < limits
        )
        self._verify_candidates(is_selected)
        row_sets = np.concatenate((np.zeros(self._test_size, np.int64), self._train_sets))
        return _expand_representatives(self._pairs, self._representatives, row_sets)

    def _verify_candidates(self, is_selected: Array) -> None:
        selected = self._candidates.take(is_selected)
        selected = selected.take(np.lexsort((selected.train_rows, selected.test_rows)))
        pairs = verify_pairs(self._corpora, selected.test_rows, selected.train_rows + self._test_size)
        self._pairs = Pairs.concatenate([self._pairs, pairs.take(self._thresholds.is_match(pairs))])
        self._is_verified |= is_selected

    def _get_groups(self, pairs: Pairs) -> Array:
        return np.asarray(self._train_sets[pairs.right_rows - self._test_size] << 32 | pairs.left_rows)


def _compute_k(pair_budget: int, document_count: int) -> int:
    """Return the number of pairs per document that `pair_budget` allows, from 1 to `TOP_K_PER_TEST`."""
    return int(np.clip(pair_budget // max(document_count, 1), 1, TOP_K_PER_TEST))


def _may_be_contained_in_test(test: Documents, train_sketches: Sketches, threshold: float) -> Array:
    """Return whether each train sketch may have its required hits in all of `test`: (train documents,) bool.

    Few do, so this keeps the reverse index small. If the Bloom filter of the test shingles would be too
    large, all sketches pass.
    """
    # Only short documents have a `max_hash` above a quarter of the range. If they are few, they all pass, and
    # the filter needs only a quarter of the test shingles.
    max_hash = MAX_HASH // 4 if np.mean(train_sketches.max_hashes > MAX_HASH // 4) < 0.1 else MAX_HASH
    expected_key_count = int(test.byte_lengths.sum()) // BYTES_PER_WORD * max_hash // MAX_HASH
    if expected_key_count > 4 * shuffle.MAX_KEYS_IN_MEMORY:
        return np.ones(len(train_sketches.sizes), np.bool_)
    loaders = (loader for _, loader in iter_shingle_loaders(test, is_for_shuffle=False))
    bloom_filter = BloomFilter.from_keys(
        parallel_map(partial(_load_sampled_keys, max_hash), loaders), expected_key_count
    )
    return (bloom_filter.count_matches(train_sketches) >= train_sketches.compute_required_hits(threshold)) | (
        train_sketches.max_hashes > max_hash
    )


def _load_sampled_keys(max_hash: int, load_shingles: ShingleLoader) -> Array:
    hashes = load_shingles()[0]
    return np.compress(hashes >> np.uint64(32) <= max_hash, hashes).astype(np.uint32)


class _ScoredCandidates(ColumnBatch, frozen=True):
    """Candidate pairs. The dtypes are narrow, because stop-shingle-heavy corpora generate millions."""

    DTYPES = np.int32, np.int32, np.int32, np.float32, np.bool_

    test_rows: Array
    train_rows: Array
    train_sets: Array
    scores: Array
    is_stop_shingle_match: Array


def find_cross_pairs(test: SketchedDocuments, train: SketchedDocuments, thresholds: Overlap) -> Pairs:
    """Return matching pairs of a `test` row (left) and a `train` row (right). Boilerplate counts too."""
    join, train_sets = CrossJoin(test, thresholds), np.zeros(len(train.byte_lengths), np.int64)
    join.probe_corpus(train, train_sets)
    verifier = join.finish(train, train_sets)
    verifier.verify_fallbacks(verifier.get_undecided_pairs())
    pairs = verifier.verify_remaining(verifier.get_undecided_pairs())
    return pairs.replace(right_rows=pairs.right_rows - len(test.byte_lengths))


def limit_cartesian_product(left_rows: list[int], right_rows: list[int]) -> list[tuple[int, int]]:
    """Return the pairs that include one of the first k rows of either list, so that their number is linear.

    k is `TOP_K_PER_TRAIN`, or 1 if both lists have more than 100 rows.
    """
    k = TOP_K_PER_TRAIN if min(len(left_rows), len(right_rows)) <= 100 else 1
    return [*product(left_rows[:k], right_rows), *product(left_rows[k:], right_rows[:k])]


def _expand_representatives(pairs: Pairs, representatives: Array, row_sets: Array) -> Pairs:
    """Replace each pair of representatives by a bounded number of pairs of their exact duplicates.

    All duplicates of a representative are included in its `TOP_K_PER_TRAIN` most similar pairs, and only the
    first `TOP_K_PER_TRAIN` duplicates in its other pairs. `representatives` and `row_sets` (the train set)
    are int64, with one element per test row followed by one per train row.
    """
    duplicates: dict[int, list[int]] = {}  # By representative, which is included.
    for row in np.flatnonzero(np.isin(representatives, pairs.rows)).tolist():
        duplicates.setdefault(int(representatives[row]), []).append(row)
    pairs = pairs.take(np.argsort(-pairs.jaccard, kind="stable"))
    test_ranks = rank_within_groups(row_sets[pairs.right_rows] << 32 | pairs.left_rows)
    train_ranks = rank_within_groups(pairs.right_rows)
    k, expanded_pairs = TOP_K_PER_TRAIN, []
    for pair_index, (test_row, train_row, test_rank, train_rank) in enumerate(
        np.column_stack((pairs.left_rows, pairs.right_rows, test_ranks, train_ranks)).tolist()
    ):
        test_duplicates = duplicates[test_row] if test_rank < k else duplicates[test_row][:k]
        train_duplicates = duplicates[train_row] if train_rank < k else duplicates[train_row][:k]
        expanded_pairs += [
            (pair_index, *pair) for pair in limit_cartesian_product(test_duplicates, train_duplicates)
        ]
    pair_indices, test_rows, train_rows = np.array(expanded_pairs, np.int64).reshape(-1, 3).T
    return pairs.take(pair_indices).replace(left_rows=test_rows, right_rows=train_rows)

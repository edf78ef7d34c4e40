"""Helpers that bound the number of pairs per document: a streaming top-k filter, ranking and deduplication.

The filter stores k bytes per document. It accepts a superset of each document's final top k, because an
accepted pair is not withdrawn when better pairs arrive. Scores are quantised to 255 levels, and earlier pairs
win ties. To reduce the accepted pairs to k, sort them by score and apply `rank_within_groups`.
"""

import numpy as np

from curate.common.arrays import Array, is_member, kernel


class TopKFilter:
    """Tracks the `k` highest scores of each row. It grows to fit the highest row."""

    def __init__(self, k: int) -> None:
        self._top_scores = np.zeros((0, k), np.uint8)

    def add_scores(self, rows: Array, scores: Array) -> Array:
        """Add each score, from 0 to 1, to its row, in order. Return whether each entered that row's top k."""
        if len(self._top_scores) <= (max_row := int(rows.max(initial=0))):
            self._top_scores = np.pad(
                self._top_scores, ((0, max_row + 1 + max_row // 4 - len(self._top_scores)), (0, 0))
            )
        return _insert_scores(self._top_scores, rows, (1 + 254 * np.minimum(scores, 1)).astype(np.uint8))


@kernel
def _insert_scores(top_scores: Array, rows: Array, scores: Array) -> Array:
    """Insert each score that exceeds its row's minimum, and return which were inserted: (scores,) bool.

    Args:
        top_scores: (documents, k) uint8, updated in place. Each row is ascending, and 0 is an empty slot.
        rows: (scores,) integer rows of `top_scores`.
        scores: (scores,) uint8, from 1 to 255.
    """
    is_inserted = np.empty(len(rows), np.bool_)
    for index in range(len(rows)):
        row, score, slot = rows[index], scores[index], 0
        is_inserted[index] = score > top_scores[row, 0]
        if is_inserted[index]:
            while slot + 1 < top_scores.shape[1] and top_scores[row, slot + 1] < score:
                top_scores[row, slot] = top_scores[row, slot + 1]
                slot += 1
            top_scores[row, slot] = score
    return is_inserted


def find_representatives(digests: Array) -> Array:
    """Return each row's representative, the first row with the same uint64 digest: (rows,) int64.

    A row with the digest 0, that of an empty text, always represents itself.
    """
    sorted_digests = np.sort(digests)
    duplicate_rows = np.flatnonzero(
        is_member(digests, sorted_digests[1:][sorted_digests[1:] == sorted_digests[:-1]])
    )
    _, first_indices, inverse = np.unique(digests[duplicate_rows], return_index=True, return_inverse=True)
    representatives = np.arange(len(digests))
    representatives[duplicate_rows] = duplicate_rows[first_indices][inverse]
    return representatives


def rank_within_groups(group_ids: Array) -> Array:
    """Return, for each element of `group_ids`, the number of earlier equal elements: (elements,) int64."""
    order = np.argsort(group_ids, kind="stable")
    ranks = np.empty(len(group_ids), np.int64)
    ranks[order] = np.arange(len(group_ids)) - np.searchsorted(group_ids[order], group_ids[order])
    return ranks

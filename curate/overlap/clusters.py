"""Single-linkage clustering: the connected components of matching documents, computed by union-find.

Verified pairs are merged in three passes: greedy near-duplicates, the remaining pairs that reach the Jaccard
threshold, and the pairs that reach the containment threshold. In the last two passes, the index is sorted by
cluster, so that a query skips its own cluster as one range of rows.

Two documents that match have the same label, with these exceptions:

- A text that is contained in many unrelated documents would merge them into one giant cluster. It is flagged
  as boilerplate, and is not merged with the documents that contain it.
- A document whose comparisons the prefix index truncated may have unknown matches. It gets the same flag.
- The other false negatives of `index` are not flagged.
"""

from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array, kernel
from curate.overlap.index import SketchIndex
from curate.overlap.self_join import find_duplicates, probe_texts
from curate.overlap.thresholds import Overlap
from curate.overlap.verification import SketchedDocuments, verify_pairs

# A Jaccard cluster is boilerplate if its documents are contained in at least this many other such clusters.
MIN_BOILERPLATE_CONTAINERS = 20


class Clusters(NamedTuple):
    # (documents,) int64: the lowest row of each document's cluster.
    labels: Array
    # (documents,) bool: whether the document may match documents of other clusters, because it is contained
    # in too many to be merged with them, or is similar to too many to be compared with them all.
    is_boilerplate: Array


def cluster_documents(documents: SketchedDocuments, thresholds: Overlap) -> Clusters:
    """Cluster `documents` by Jaccard similarity, then merge the clusters that are linked by containment."""
    labels, truncated_rows = _cluster_by_jaccard(documents, thresholds)
    order, cluster_ranges = _sort_by_cluster(labels)
    sketches = documents.get_sketches(order)
    index = SketchIndex(sketches, thresholds.containment, (documents, order))
    index.is_active[:] = thresholds.may_be_contained(sketches.sizes)
    row_count = len(labels)
    # An edge is `contained label * row_count + containing label`. Edges are merged only at the end, when all
    # boilerplate is known. Until then, `is_boilerplate` is indexed by label.
    edges, is_boilerplate = np.zeros(0, np.int64), np.zeros(row_count, np.bool_)
    for candidates in probe_texts(index, documents, sketches.max_hashes[np.argsort(order)], cluster_ranges):
        containing_rows, contained_rows = candidates.query_rows, order[candidates.indexed_rows]
        is_new_edge = ~is_boilerplate[labels[contained_rows]] & ~np.isin(
            labels[contained_rows] * row_count + labels[containing_rows], edges
        )
        pairs = verify_pairs([documents], containing_rows[is_new_edge], contained_rows[is_new_edge])
        pairs = pairs.take(thresholds.meets_containment(pairs) & (pairs.right_sizes <= pairs.left_sizes))
        edges = np.union1d(edges, labels[pairs.right_rows] * row_count + labels[pairs.left_rows])
        is_boilerplate |= np.bincount(edges // row_count, minlength=row_count) >= MIN_BOILERPLATE_CONTAINERS
        edges = edges[~is_boilerplate[edges // row_count]]
        index.is_active &= ~is_boilerplate[labels[order]]
    is_boilerplate = is_boilerplate[labels]
    is_boilerplate[truncated_rows] = is_boilerplate[order[index.prefix_index.get_truncated_rows()]] = True
    merge_clusters(labels, *np.divmod(edges, max(row_count, 1)))
    return Clusters(labels, is_boilerplate)


def _cluster_by_jaccard(documents: SketchedDocuments, thresholds: Overlap) -> tuple[Array, Array]:
    """Return the labels of the Jaccard clusters, and the rows whose comparisons were truncated."""
    labels = np.arange(len(documents.byte_lengths))
    # Merging near-duplicates first avoids a quadratic number of candidates among them.
    merge_clusters(labels, *find_duplicates(documents, thresholds.jaccard).rows)
    order, cluster_ranges = _sort_by_cluster(labels)
    sketches = documents.get_sketches(order)
    index = SketchIndex(sketches, thresholds.jaccard, (documents, order), is_jaccard_self_join=True)
    # Each document is paired only with those of later clusters.
    for candidates in index.probe_with_sketches(sketches, cluster_ranges[order, 1]):
        left_positions, right_positions = candidates.query_rows, candidates.indexed_rows
        is_unmerged = labels[order[left_positions]] != labels[order[right_positions]]
        pairs = verify_pairs(
            [documents], order[left_positions[is_unmerged]], order[right_positions[is_unmerged]]
        )
        merge_clusters(labels, *pairs.take(thresholds.meets_jaccard(pairs)).rows)
    return labels, order[index.prefix_index.get_truncated_rows()]


def _sort_by_cluster(labels: Array) -> tuple[Array, Array]:
    """Return the rows sorted by label, and each row's cluster as a range in that order: (rows, 2) int64."""
    sizes = np.bincount(labels)
    ends = np.cumsum(sizes)
    return np.argsort(labels, kind="stable"), np.column_stack((ends - sizes, ends))[labels]


@kernel
def _find_root(parents: Array, row: int) -> int:
    """Return the root of `row` in the union-find forest `parents`, (rows,) int64, with path halving."""
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def merge_clusters(labels: Array, left_rows: Array, right_rows: Array) -> None:
    """Merge the clusters of each pair of rows.

    Args:
        labels: (rows,) int64, updated in place: the lowest row of each row's cluster.
        left_rows, right_rows: (pairs,) integers.
    """
    for pair in range(len(left_rows)):
        left_root, right_root = _find_root(labels, left_rows[pair]), _find_root(labels, right_rows[pair])
        labels[max(left_root, right_root)] = min(left_root, right_root)
    for row in range(len(labels)):
        labels[row] = _find_root(labels, row)

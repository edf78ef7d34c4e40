"""Greedy iterative stratification: assigns document groups to bins while preserving label proportions.

Each group goes to the bin with the largest deficit for the group's labels. Large groups and rare labels are
assigned first, while every bin has capacity. Single documents then fill each bin to its exact size.
"""

import hashlib

import numpy as np

from curate.common.arrays import Array, kernel
from curate.corpus import Corpus
from curate.corpus.corpus import UNPUBLISHED
from curate.splitting.strata import Strata

UNASSIGNED = UNPUBLISHED


def compute_random_keys(corpus: Corpus, seed: int) -> Array:
    """Return a pseudo-random uint64 per document that depends only on `seed`, its id and its words."""
    # A generated id contains a line number, which would make the key depend on the input order.
    stable_ids = np.where(corpus.has_generated_id, corpus.digests, corpus.ids)
    hashes = b"".join(
        hashlib.blake2b(f"{seed}:{stable_id}".encode(), digest_size=8).digest() for stable_id in stable_ids
    )
    return np.frombuffer(hashes, "<u8") ^ corpus.digests  # type: ignore[no-any-return]


def assign_bins(
    rows: Array, groups: Array, fixed_bins: Array, bin_sizes: list[int], strata: Strata, random_keys: Array
) -> Array:
    """Return the bin index of each of `rows` as int8. All rows of a group get the same bin.

    Args:
        rows: The documents to assign: int64.
        groups: The group of every document: (documents,) int64.
        fixed_bins: The required bin of every document, or `UNASSIGNED`: (documents,) int8. A required bin
            must be set for all rows of a group.
        bin_sizes: The target document count of each bin.
        strata: The labels of every document.
        random_keys: Tie-breakers for the assignment order: (documents,) uint64.
    """
    if not len(rows):
        return np.zeros(0, np.int8)
    is_included = np.zeros(len(random_keys), np.bool_)
    is_included[rows] = True
    label_frequencies = np.bincount(strata.labels, np.repeat(is_included, np.diff(strata.offsets)))
    # The frequency of each row's rarest label.
    min_frequencies = np.minimum.reduceat(label_frequencies[strata.labels], strata.offsets[:-1])[rows]
    _, group_indices, group_sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    group_min_frequencies, group_random_keys = (
        np.full(len(group_sizes), np.inf),
        np.zeros(len(group_sizes), np.uint64),
    )
    np.minimum.at(group_min_frequencies, group_indices, min_frequencies)
    np.add.at(group_random_keys, group_indices, random_keys[rows])
    # The last key is the primary one: fixed rows come first, then large groups, then rare labels.
    sort_keys = (
        random_keys[rows],
        group_indices,
        group_random_keys[group_indices],
        group_min_frequencies[group_indices],
        -group_sizes[group_indices],
        fixed_bins[rows] == UNASSIGNED,
    )
    order = np.lexsort(sort_keys)
    group_offsets = np.append(np.flatnonzero(np.diff(group_indices[order], prepend=-1)), len(rows))
    bins = np.empty(len(rows), np.int8)
    bins[order] = _assign_groups(
        rows[order], group_offsets, fixed_bins, np.array(bin_sizes), *strata, len(label_frequencies)
    )
    return bins


@kernel
def _assign_groups(
    rows: Array,
    group_offsets: Array,
    fixed_bins: Array,
    capacities: Array,
    labels: Array,
    label_offsets: Array,
    label_count: int,
) -> Array:
    """Assign the groups in order, and return the bin of each of `rows` as int8.

    Args:
        rows, group_offsets: Group `i` is `rows[group_offsets[i]:group_offsets[i + 1]]`. Both are int64.
        fixed_bins: As in `assign_bins`.
        capacities: The remaining document count of each bin: (bins,) int64, updated in place.
        labels, label_offsets: The arrays of `Strata`.
        label_count: An exclusive upper bound of `labels`.
    """
    bin_fractions = capacities / len(rows)
    # By label and bin: the expected count among the documents so far, minus the assigned count.
    deficits = np.zeros((label_count, len(capacities)))
    bins = np.empty(len(rows), np.int8)
    for group_index in range(len(group_offsets) - 1):
        group_rows = rows[group_offsets[group_index] : group_offsets[group_index + 1]]
        for row in group_rows:
            for label in labels[label_offsets[row] : label_offsets[row + 1]]:
                for bin_index in range(len(capacities)):
                    deficits[label, bin_index] += bin_fractions[bin_index]
        best_bin, max_deficit = fixed_bins[group_rows[0]] + 0, -np.inf
        for bin_index in range(len(capacities) if best_bin == UNASSIGNED else 0):
            if capacities[bin_index] >= len(group_rows):
                total_deficit = 0.0
                for row in group_rows:
                    for label in labels[label_offsets[row] : label_offsets[row + 1]]:
                        total_deficit += deficits[label, bin_index]
                if total_deficit > max_deficit:
                    best_bin, max_deficit = bin_index, total_deficit
        best_bin = max(best_bin, 0)  # A group that fits in no bin goes to the first.
        capacities[best_bin] -= len(group_rows)
        for position in range(group_offsets[group_index], group_offsets[group_index + 1]):
            bins[position] = best_bin
            for label in labels[label_offsets[rows[position]] : label_offsets[rows[position] + 1]]:
                deficits[label, best_bin] -= 1
    return bins

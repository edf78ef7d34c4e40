"""An exact similarity join in pure Python: the reference for the sketch-based engine."""

import math
from collections import Counter, defaultdict


def find_exact_pairs(shingle_sets, jaccard, containment, min_shingles):
    """Return {(lower row, higher row): shared shingle count} for every matching pair, by prefix filtering.

    A matching pair shares at least `min_fraction` of its smaller set, and so at least one shingle of that
    set's prefix, which consists of its rarest shingles.
    """
    min_fraction = min(containment, 2 * jaccard / (1 + jaccard))
    frequencies = Counter(shingle for shingles in shingle_sets for shingle in shingles)
    posting_lists = defaultdict(list)
    for row, shingles in enumerate(shingle_sets):
        prefix_length = len(shingles) - math.ceil(min_fraction * len(shingles) - 1e-9) + 1
        for shingle in sorted(shingles, key=frequencies.__getitem__)[:prefix_length]:
            if frequencies[shingle] > 1:
                posting_lists[shingle].append(row)
    pairs = {}
    for row, shingles in enumerate(shingle_sets):
        candidates = {match for shingle in shingles for match in posting_lists.get(shingle, ())}
        for candidate in candidates - {row}:
            shared_count = len(shingles & shingle_sets[candidate])
            sizes = len(shingles), len(shingle_sets[candidate])
            is_contained = min(sizes) >= min_shingles and shared_count / min(sizes) >= containment
            if is_contained or shared_count / (sum(sizes) - shared_count) >= jaccard:
                pairs[min(row, candidate), max(row, candidate)] = shared_count
    return pairs

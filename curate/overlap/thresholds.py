"""The Jaccard and containment thresholds that define a match, and the size filters derived from them.

The predicates on verified pairs are exact. Thresholds below 0.3 are rejected, because sketches would then no
longer find nearly every matching pair.
"""

from typing import Annotated

import msgspec

from curate.common.arrays import Array
from curate.overlap.verification import Pairs
from curate.text.sketches import MIN_SKETCH_SIZE

Threshold = Annotated[float, msgspec.Meta(ge=0.3, le=1)]


class Overlap(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Two documents match if they reach the `jaccard` or the `containment` threshold.

    Containment applies only if both have at least `min_shingles` distinct shingles, so that a title does not
    match every document that cites it.
    """

    jaccard: Threshold = 0.5
    containment: Threshold = 0.6
    min_shingles: Annotated[int, msgspec.Meta(ge=1)] = 20

    def meets_jaccard(self, pairs: Pairs) -> Array:
        return pairs.jaccard >= self.jaccard

    def meets_containment(self, pairs: Pairs) -> Array:
        return (pairs.containment >= self.containment) & (pairs.min_sizes >= self.min_shingles)

    def is_match(self, pairs: Pairs) -> Array:
        return self.meets_jaccard(pairs) | self.meets_containment(pairs)

    @property
    def min_containment(self) -> float:
        """The lowest containment of any match. At Jaccard similarity j, it is at least 2j / (1 + j)."""
        return min(self.containment, 2 * self.jaccard / (1 + self.jaccard))

    def may_be_contained(self, sketch_sizes: Array) -> Array:
        """Return whether each document may have `min_shingles`, as any with a sampled sketch may."""
        return sketch_sizes >= min(self.min_shingles, MIN_SKETCH_SIZE)

    def may_match(self, indexed_sketch_sizes: Array, query_shingle_counts: Array) -> Array:
        """Return whether the sizes of each pair allow a match. `query_shingle_counts` are lower bounds.

        A document under `min_shingles` can match only by Jaccard similarity, which is at most the size ratio.
        """
        return self.may_be_contained(indexed_sketch_sizes) | (
            indexed_sketch_sizes >= self.jaccard * query_shingle_counts - 1e-3
        )

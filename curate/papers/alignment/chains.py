"""Monotonic matching of two sequences: heaviest increasing subsequence and longest common subsequence (LCS).

Long sequences are split into windows, which keeps time and memory from growing quadratically.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise

from rapidfuzz.distance import LCSseq

# (index in the old sequence, index in the new sequence)
type IndexPair = tuple[int, int]

# The LCS of a window needs one bit of memory per pair of items.
_LCS_WINDOW_ITEMS = 20_000


def find_heaviest_chain(weights: dict[IndexPair, float]) -> list[IndexPair]:
    """Return the chain of keys of `weights`, strictly increasing in both indexes, with maximum total weight.

    This is the heaviest increasing subsequence (Jacobson and Vo, 1992).
    """
    tree_size = max((new_index for _, new_index in weights), default=0) + 2
    # A Fenwick tree of prefix maxima over the new indexes. An entry is a chain's (total weight, last pair).
    tree: list[tuple[float, IndexPair | None]] = [(0.0, None)] * tree_size

    def find_best_before(position: int) -> tuple[float, IndexPair | None]:
        """Return the entry of the heaviest chain that ends at a new index below `position`."""
        best_entry = tree[0]
        while position:
            if tree[position][0] > best_entry[0]:
                best_entry = tree[position]
            position &= position - 1
        return best_entry

    predecessors: dict[IndexPair, IndexPair | None] = {}
    # New indexes are visited in descending order, so that pairs with the same old index cannot be chained.
    for pair in sorted(weights, key=lambda pair: (pair[0], -pair[1])):
        total_weight, predecessors[pair] = find_best_before(pair[1])
        total_weight += weights[pair]
        position = pair[1] + 1
        while position < tree_size:
            if total_weight > tree[position][0]:
                tree[position] = total_weight, pair
            position += position & -position
    chain = []
    last_pair = find_best_before(tree_size - 1)[1]
    while last_pair is not None:
        chain.append(last_pair)
        last_pair = predecessors[last_pair]
    return chain[::-1]


def split_into_windows(
    old: Sequence[str], new: Sequence[str], window_size: int, get_keys: Callable[[str], Iterable[Hashable]]
) -> Iterator[tuple[range, range]]:
    """Partition `old` and `new` into corresponding index ranges of up to about `window_size`**2 item pairs.

    Boundaries are at anchors: pairs of items that share a key, from `get_keys(item)`, which is unique in both
    sequences. Where the anchors are too sparse, the ranges are divided evenly.
    """
    if len(old) * len(new) <= window_size * window_size:
        yield range(len(old)), range(len(new))
        return
    old_indexes, new_indexes = _index_unique_keys(old, get_keys), _index_unique_keys(new, get_keys)
    shared_key_counts = Counter(
        (old_index, new_indexes[key]) for key, old_index in old_indexes.items() if key in new_indexes
    )
    anchors = [(0, 0), *find_heaviest_chain(dict(shared_key_counts)), (len(old), len(new))]
    boundaries = [(0, 0)]
    for anchor, next_anchor in pairwise(anchors):
        extended_size = max(next_anchor[0] - boundaries[-1][0], next_anchor[1] - boundaries[-1][1])
        if extended_size > window_size and anchor != boundaries[-1]:
            boundaries.append(anchor)
    for (old_start, new_start), (old_end, new_end) in pairwise([*boundaries, anchors[-1]]):
        old_length, new_length = old_end - old_start, new_end - new_start
        window_count = (
            1
            if old_length * new_length <= window_size * window_size
            else -(-max(old_length, new_length) // window_size)
        )
        split_points = [
            (old_start + old_length * index // window_count, new_start + new_length * index // window_count)
            for index in range(window_count + 1)
        ]
        for start, end in pairwise(split_points):
            yield range(start[0], end[0]), range(start[1], end[1])


def find_common_subsequence(old: Sequence[str], new: Sequence[str]) -> Iterator[IndexPair]:
    """Yield the index pairs of a common subsequence. It is the longest if the inputs fit in one window."""
    for old_range, new_range in split_into_windows(old, new, _LCS_WINDOW_ITEMS, lambda item: [item]):
        operations = LCSseq.editops(
            old[old_range.start : old_range.stop], new[new_range.start : new_range.stop]
        )
        for block in operations.as_matching_blocks():
            yield from zip(old_range[block.a : block.a + block.size], new_range[block.b :], strict=False)


def _index_unique_keys(
    items: Sequence[str], get_keys: Callable[[str], Iterable[Hashable]]
) -> dict[Hashable, int]:
    """Map each key that occurs exactly once to the index of its item."""
    indexes: dict[Hashable, int] = {}
    for index, item in enumerate(items):
        for key in get_keys(item):
            indexes[key] = -1 if key in indexes else index
    return {key: index for key, index in indexes.items() if index >= 0}

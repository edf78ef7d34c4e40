"""Detection of sentence splits and merges, by greedy extension of one-to-one links.

A link is extended by an adjacent sentence if that substantially increases the IDF-weighted common subsequence
of its two sides.
"""

from collections import Counter
from math import fsum, log

from rapidfuzz.distance import LCSseq

from curate.papers.alignment.groups import SentenceGroup

_MAX_GROUP_SENTENCES = 12
_STEM_LENGTH = 5
# The gain in shared weight that an adjacent sentence must give: as a fraction of its weight, and absolute.
_MIN_GAIN_FRACTION = 0.45
_MIN_GAIN_WEIGHT = 11
# The fraction that must match for a short fragment, or for part of a sentence that belongs to another link.
_NEAR_COMPLETE_FRACTION = 0.8


class WeightedStems:
    """The word stems of each sentence of both versions, weighted by inverse document frequency (IDF)."""

    def __init__(self, old_sentences: list[str], new_sentences: list[str]) -> None:
        # Indexed by side (0 for old, 1 for new) and sentence.
        self.stems_by_side = [
            [[word[:_STEM_LENGTH] for word in sentence.split()] for sentence in sentences]
            for sentences in (old_sentences, new_sentences)
        ]
        distinct_sentences = {frozenset(stems) for side in self.stems_by_side for stems in side}
        frequencies = Counter(stem for stems in distinct_sentences for stem in stems)
        # The IDF is smoothed and capped, so that the thresholds apply to both short and long texts.
        smoothed_count = len(distinct_sentences) + 30
        self.weights = {
            stem: min(log(smoothed_count / frequency), 3.0) for stem, frequency in frequencies.items()
        }

    def get_stems(self, group: SentenceGroup) -> tuple[list[str], list[str]]:
        """Return the concatenated stems of the old and of the new sentences of `group`."""
        old, new = self.stems_by_side
        return (
            [stem for old_index in group.old for stem in old[old_index]],
            [stem for new_index in group.new for stem in new[new_index]],
        )

    def sum_weights(self, stems: list[str] | set[str]) -> float:
        return fsum(map(self.weights.__getitem__, stems))

    def compute_shared_weight(self, group: SentenceGroup) -> float:
        """Return the weight of the longest common subsequence of the old and the new stems of `group`."""
        old, new = self.get_stems(group)
        blocks = LCSseq.editops(old, new).as_matching_blocks()
        return sum(self.sum_weights(old[block.a : block.a + block.size]) for block in blocks)

    def is_final(self, group: SentenceGroup) -> bool:
        """Return whether `group` cannot be extended: its sides are equal, or it has the maximum size."""
        old, new = self.get_stems(group)
        return old == new or len(group.old) + len(group.new) >= _MAX_GROUP_SENTENCES


def extend_links(links: list[SentenceGroup], stems: WeightedStems) -> list[SentenceGroup]:
    """Extend `links` by adjacent unlinked sentences, and merge links whose sentence boundary has shifted."""
    unlinked_by_side = [
        set(range(len(stems.stems_by_side[0]))).difference(*(link.old for link in links)),
        set(range(len(stems.stems_by_side[1]))).difference(*(link.new for link in links)),
    ]
    groups: list[SentenceGroup] = []
    for link in links:
        link = _extend_link(link, unlinked_by_side, stems)
        merged_group = _merge_adjacent_groups(groups[-1], link, stems) if groups else None
        if merged_group:
            groups[-1] = merged_group
        else:
            groups.append(link)
    return groups


def _extend_link(
    link: SentenceGroup, unlinked_by_side: list[set[int]], stems: WeightedStems
) -> SentenceGroup:
    """Repeatedly add the adjacent sentence with the highest gain, and remove it from `unlinked_by_side`."""
    while not stems.is_final(link):
        candidates = []
        for side, indexes in enumerate((link.old, link.new)):
            for index in unlinked_by_side[side] & {indexes.start - 1, indexes.stop}:
                extended_range = range(min(indexes.start, index), max(indexes.stop, index + 1))
                extended_link = (
                    link._replace(new=extended_range) if side else link._replace(old=extended_range)
                )
                gain = stems.compute_shared_weight(extended_link) - stems.compute_shared_weight(link)
                sentence_weight = stems.sum_weights(stems.stems_by_side[side][index])
                min_gain = min(
                    max(_MIN_GAIN_FRACTION * sentence_weight, _MIN_GAIN_WEIGHT),
                    _NEAR_COMPLETE_FRACTION * sentence_weight,
                )
                if gain >= min_gain:
                    candidates.append((gain, side, index, extended_link))
        if not candidates:
            break
        _, side, index, link = max(candidates, key=lambda candidate: candidate[:3])
        unlinked_by_side[side].remove(index)
    return link


def _merge_adjacent_groups(
    first: SentenceGroup, second: SentenceGroup, stems: WeightedStems
) -> SentenceGroup | None:
    """Return the union of the groups if it matches nearly all that they leave unmatched, or else None."""
    is_adjacent = (first.old.stop, first.new.stop, first.is_moved) == (
        second.old.start,
        second.new.start,
        second.is_moved,
    )
    if not is_adjacent or stems.is_final(first) or stems.is_final(second):
        return None
    merged_group = first._replace(
        old=range(first.old.start, second.old.stop), new=range(first.new.start, second.new.stop)
    )
    separate_weight = stems.compute_shared_weight(first) + stems.compute_shared_weight(second)
    unmatched_weight = min(map(stems.sum_weights, stems.get_stems(merged_group))) - separate_weight
    gain = stems.compute_shared_weight(merged_group) - separate_weight
    return merged_group if gain >= max(_NEAR_COMPLETE_FRACTION * unmatched_weight, 1) else None

"""Linking of the sentences of an old version to those of a new version.

The heaviest monotonic chain of similar sentence pairs gives the candidate links, which logistic regression
accepts or rejects. Remaining sentences that are nearly equal are linked as moves.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from rapidfuzz.fuzz import ratio

from curate.papers.alignment.chains import IndexPair, find_common_subsequence, find_heaviest_chain
from curate.papers.alignment.groups import SentenceGroup, add_unlinked_sentences
from curate.papers.alignment.models import LogisticModel
from curate.papers.alignment.similarity import find_similar_pairs, normalize_sentence
from curate.papers.alignment.splits_and_merges import WeightedStems, extend_links
from curate.papers.alignment.text import Version

_MIN_CHAIN_SIMILARITY = 0.25
_MIN_LINK_PROBABILITY = 0.5
_MIN_MOVE_SIMILARITY = 0.75
# Longer sentences are truncated, because comparison takes quadratic time.
_MAX_COMPARED_CHARACTERS = 3000


class SentenceLinker:
    """Links the sentences of two versions. Throughout, `i` is an old and `j` a new sentence index."""

    def __init__(self, old: Version, new: Version) -> None:
        self.versions = old, new
        self.old_sentences, self.new_sentences = (
            [normalize_sentence(sentence)[:_MAX_COMPARED_CHARACTERS] for sentence in version.sentences]
            for version in (old, new)
        )
        self.stems = WeightedStems(self.old_sentences, self.new_sentences)

    def find_groups(self, link_model: LogisticModel) -> list[SentenceGroup]:
        """Return groups that contain every sentence exactly once, in output order."""
        chain, features = self.generate_candidates()
        links = [
            (i, j)
            for (i, j), probability in zip(chain, link_model.predict_probabilities(features), strict=True)
            if probability >= _MIN_LINK_PROBABILITY or self.old_sentences[i] == self.new_sentences[j]
        ]
        links += [(i, j) for j, i in self._find_moves(links).items()]
        unmoved_links = set(find_heaviest_chain({(i, j): len(self.new_sentences[j]) for i, j in links}))
        groups = [
            SentenceGroup(range(i, i + 1), range(j, j + 1), (i, j) not in unmoved_links)
            for i, j in sorted(links, key=lambda link: link[1])
        ]
        return list(
            add_unlinked_sentences(
                extend_links(groups, self.stems), len(self.old_sentences), len(self.new_sentences)
            )
        )

    def generate_candidates(self) -> tuple[list[IndexPair], list[list[float]]]:
        """Return the best monotonic chain of links, and a feature vector per link for the link model."""
        cosines = self._find_similar_pairs(range(len(self.old_sentences)), range(len(self.new_sentences)))
        # If a sentence has many copies, its nearest neighbours may not include the correct one.
        cosines |= dict.fromkeys(find_common_subsequence(self.old_sentences, self.new_sentences), 1.0)
        similarities = {pair: self._compute_similarity(pair, cosine) for pair, cosine in cosines.items()}
        chain = find_heaviest_chain(
            {
                pair: similarity - _MIN_CHAIN_SIMILARITY
                for pair, similarity in similarities.items()
                if similarity > _MIN_CHAIN_SIMILARITY
            }
        )
        # The key is (whether the sentence is in the new version, its index).
        pairs_by_sentence: defaultdict[tuple[bool, int], list[tuple[float, IndexPair]]] = defaultdict(list)
        for pair, similarity in similarities.items():
            pairs_by_sentence[False, pair[0]].append((similarity, pair))
            pairs_by_sentence[True, pair[1]].append((similarity, pair))
        padded_chain = [(-1, -1), *chain, (len(self.old_sentences), len(self.new_sentences))]
        features = []
        for previous_link, (i, j), next_link in zip(padded_chain, chain, padded_chain[2:], strict=False):
            competing_similarities = [
                similarity
                for similarity, pair in pairs_by_sentence[False, i] + pairs_by_sentence[True, j]
                if pair != (i, j)
            ]
            stem_sets = set(self.stems.stems_by_side[0][i]), set(self.stems.stems_by_side[1][j])
            min_weight, max_weight = sorted(map(self.stems.sum_weights, stem_sets))
            shared_weight = self.stems.sum_weights(stem_sets[0] & stem_sets[1])
            # The old and new sentences that the chain skips before this link, then those after it.
            skipped_counts = (
                i - previous_link[0] - 1,
                j - previous_link[1] - 1,
                next_link[0] - i - 1,
                next_link[1] - j - 1,
            )
            old, new = self.versions
            features.append(
                [
                    cosines[i, j],
                    similarities[i, j],
                    shared_weight / min_weight,
                    shared_weight / max_weight,
                    min_weight / max_weight,
                    max(max(competing_similarities, default=0) - similarities[i, j], 0),
                    (not any(skipped_counts[:2])) + (not any(skipped_counts[2:])),
                    sum(map(bool, skipped_counts)),
                    similarities.get(previous_link, 1) + similarities.get(next_link, 1),
                    (old.is_paragraph_boundary(i) != new.is_paragraph_boundary(j))
                    + (old.is_paragraph_boundary(i + 1) != new.is_paragraph_boundary(j + 1)),
                ]
            )
        return chain, features

    def _find_similar_pairs(
        self, old_indexes: Sequence[int], new_indexes: Sequence[int]
    ) -> dict[IndexPair, float]:
        """Return the cosines of the nearest neighbours among `old_indexes` and `new_indexes`."""
        cosines = find_similar_pairs(
            [self.old_sentences[i] for i in old_indexes], [self.new_sentences[j] for j in new_indexes]
        )
        return {(old_indexes[row], new_indexes[column]): cosine for (row, column), cosine in cosines.items()}

    def _compute_similarity(self, pair: IndexPair, cosine: float) -> float:
        """Return the weighted mean, 0 to 1, of `cosine` (60%) and the edit similarity of `pair` (40%)."""
        return 0.6 * cosine + 0.004 * ratio(self.old_sentences[pair[0]], self.new_sentences[pair[1]])

    def _find_moves(self, links: list[IndexPair]) -> dict[int, int]:
        """Map the new index of each moved sentence, which is not in `links`, to its old index.

        Equal sentences are matched first. Others need a high similarity, since position is no evidence.
        """
        unlinked_old = set(range(len(self.old_sentences))) - {i for i, _ in links}
        unlinked_new = set(range(len(self.new_sentences))) - {j for _, j in links}
        old_indexes_by_text: defaultdict[str, deque[int]] = defaultdict(deque)
        for i in sorted(unlinked_old):
            old_indexes_by_text[self.old_sentences[i]].append(i)
        moves = {
            j: old_indexes_by_text[self.new_sentences[j]].popleft()
            for j in sorted(unlinked_new)
            if old_indexes_by_text.get(self.new_sentences[j])
        }
        unlinked_old -= set(moves.values())
        cosines = self._find_similar_pairs(sorted(unlinked_old), sorted(unlinked_new - moves.keys()))
        for similarity, (i, j) in sorted(
            ((self._compute_similarity(pair, cosine), pair) for pair, cosine in cosines.items()), reverse=True
        ):
            if similarity >= _MIN_MOVE_SIMILARITY and i in unlinked_old and j not in moves:
                moves[j] = i
                unlinked_old.remove(i)
        return moves

"""Classification of matching pairs as leaks, or as suspects, which have an exclusion reason."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array, split_into_batches
from curate.corpus import Corpus
from curate.leakage.boilerplate import discount_boilerplate
from curate.leakage.corpus_pair import CorpusPair
from curate.leakage.estimates import estimate_overlap
from curate.leakage.title_pairs import find_same_title_pairs, find_title_rule_pairs
from curate.leakage.title_rules import find_title_exclusion_reasons
from curate.overlap.thresholds import Overlap
from curate.overlap.verification import Pairs, verify_pairs
from curate.text.titles import compute_titles

# (test row, train row, Jaccard similarity, containment)
type _ScoredPair = tuple[int, int, float, float]


class Match(NamedTuple):
    """A matching test row and train row of a `CorpusPair`. It is a leak if `exclusion_reason` is empty."""

    test_row: int
    train_row: int
    reasons: list[str]
    exclusion_reason: str
    # Both scores include boilerplate.
    jaccard: float
    containment: float
    # The number of shared shingles that were discounted as boilerplate.
    boilerplate_count: int

    def to_evidence(self) -> dict[str, object]:
        return {"reasons": self.reasons, "jaccard": self.jaccard, "containment": self.containment}


def find_title_rule_matches(corpora: CorpusPair) -> list[Match]:
    """Return the matches of `--rule title`, all of which are leaks."""
    pairs = _measure_overlap(corpora, *find_title_rule_pairs(corpora))
    return [_make_match(scored_pair, ["title"], "", 0) for scored_pair in _iter_scored_pairs(pairs)]


def classify_pairs(text_pairs: Pairs, corpora: CorpusPair, thresholds: Overlap) -> list[Match]:
    """Return a match for each of `text_pairs`, which meet `thresholds`, and for each same-title pair."""
    (test_rows, train_rows), inferred_titles = find_same_title_pairs(corpora)
    title_pair_keys = test_rows << 32 | train_rows
    is_new_pair = ~np.isin(title_pair_keys, text_pairs.left_rows << 32 | text_pairs.right_rows)
    pairs = Pairs.concatenate(
        [text_pairs, _measure_overlap(corpora, test_rows[is_new_pair], train_rows[is_new_pair])]
    )
    is_text_match, boilerplate_counts = (
        np.pad(column, (0, int(is_new_pair.sum())))
        for column in discount_boilerplate(text_pairs, corpora, thresholds)
    )
    pair_rows = pairs.rows
    title_hashes = corpora.titles.hashes[pair_rows]
    has_same_title = np.isin(pairs.left_rows << 32 | pairs.right_rows, title_pair_keys) | (
        (title_hashes[0] == title_hashes[1]) & (title_hashes[0] != 0)
    )

    # If a document is only a title, apart from boilerplate, a text match is subject to the title rules too.
    discounted_sizes = pairs.sizes - boilerplate_counts
    title_word_counts = inferred_titles.word_counts[pair_rows]
    is_title_sized = (
        (discounted_sizes <= title_word_counts)
        & (title_word_counts > 0)
        & (discounted_sizes < thresholds.min_shingles)
    )
    has_title_only_document = is_title_sized.any(axis=0) & (
        (boilerplate_counts > 0) | (corpora.word_counts[pair_rows] == title_word_counts).any(axis=0)
    )
    title_indices = np.flatnonzero(
        (has_same_title & ~is_text_match) | (is_text_match & has_title_only_document)
    )
    exclusion_reasons = np.where(is_text_match, "", "boilerplate").astype(object)
    exclusion_reasons[title_indices] = find_title_exclusion_reasons(
        pair_rows[:, title_indices], corpora, inferred_titles
    )
    short_indices = np.flatnonzero((exclusion_reasons == "") & (pairs.left_sizes < thresholds.min_shingles))
    is_generic = _is_generic_text(corpora, pairs.left_rows[short_indices])
    exclusion_reasons[short_indices[is_generic]] = "boilerplate"

    masks_by_reason = {
        "identical": is_text_match & (corpora.digests[pairs.left_rows] == corpora.digests[pairs.right_rows]),
        "jaccard": is_text_match & thresholds.meets_jaccard(pairs),
        "containment": is_text_match & thresholds.meets_containment(pairs),
        "title": has_same_title,
    }
    reasons = [
        [reason for reason, applies in zip(masks_by_reason, flags, strict=True) if applies]
        for flags in zip(*masks_by_reason.values(), strict=True)
    ]
    columns = _iter_scored_pairs(pairs), reasons, exclusion_reasons, boilerplate_counts.tolist()
    return list(map(_make_match, *columns, strict=True))


def _is_generic_text(corpora: CorpusPair, test_rows: Array) -> Array:
    """Return whether the entire text of each row is a generic heading, such as "No abstract available"."""
    is_generic, test = np.zeros(len(test_rows), np.bool_), corpora.test
    if isinstance(test, Corpus):
        for batch in split_into_batches(test.byte_lengths[test_rows]):
            is_generic[batch] = compute_titles(test.read_texts(test_rows[batch])).is_generic
    return is_generic


def _measure_overlap(corpora: CorpusPair, test_rows: Array, train_rows: Array) -> Pairs:
    """Count the shared shingles of each pair: exactly, or by estimation if one corpus is a fingerprint."""
    if isinstance(corpora.test, Corpus) and isinstance(corpora.train, Corpus):
        return verify_pairs([corpora.test, corpora.train], test_rows, train_rows)
    return estimate_overlap(corpora, test_rows, train_rows)


def _iter_scored_pairs(pairs: Pairs) -> Iterator[_ScoredPair]:
    scores = pairs.jaccard.round(4).tolist(), pairs.containment.round(4).tolist()
    return zip(pairs.left_rows.tolist(), pairs.right_rows.tolist(), *scores, strict=True)


def _make_match(
    scored_pair: _ScoredPair, reasons: list[str], exclusion_reason: str, boilerplate_count: int
) -> Match:
    test_row, train_row, jaccard, containment = scored_pair
    return Match(test_row, train_row, reasons, exclusion_reason, jaccard, containment, boilerplate_count)

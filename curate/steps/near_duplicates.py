"""The `near_duplicates` step: deduplication by the Jaccard similarity of word 5-grams."""

from collections.abc import Iterator

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.overlap.self_join import find_duplicates
from curate.overlap.thresholds import Threshold
from curate.steps.base import Step
from curate.text.dates import are_different_dates


class NearDuplicates(Step, frozen=True):
    """Drop each record whose verified Jaccard similarity to a kept record reaches the threshold."""

    columns = ("title", "date")

    jaccard: Threshold = 0.8
    # A lower threshold for two records with the same title, unless their dates differ.
    same_title_jaccard: Threshold = 0.5

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        min_threshold = min(self.jaccard, self.same_title_jaccard)

        def get_pair_thresholds(left_rows: Array, right_rows: Array) -> Array:
            title_hashes = corpus.titles.hashes
            same_title_indices = np.flatnonzero(
                (title_hashes[left_rows] == title_hashes[right_rows]) & (title_hashes[left_rows] != 0)
            )
            has_different_dates = np.fromiter(
                map(
                    are_different_dates,
                    corpus.dates[left_rows[same_title_indices]],
                    corpus.dates[right_rows[same_title_indices]],
                    strict=True,
                ),
                bool,
            )
            thresholds = np.full(len(left_rows), self.jaccard)
            thresholds[same_title_indices[~has_different_dates]] = min_threshold
            return thresholds

        pairs = find_duplicates(
            corpus,
            min_threshold,
            priority_order=corpus.sort_rows_by_priority(),
            get_pair_thresholds=get_pair_thresholds,
        )
        reasons = np.where(pairs.jaccard >= self.jaccard, "near_duplicate", "same_title").tolist()
        duplicates = zip(
            pairs.right_rows.tolist(), reasons, pairs.format_scores(), pairs.left_rows.tolist(), strict=True
        )
        yield from (Drop(row, reason, scores, kept_row) for row, reason, scores, kept_row in duplicates)

"""Leak search in loaded corpora, for the audit and for builds.

`find_matches` runs one comparison: candidate generation, verification and classification.
`find_leaking_train_rows` repeats it until no leak remains, and `find_leaks_between_splits` applies that to
the splits of one corpus.
"""

from collections.abc import Iterator

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.leakage.boilerplate import discount_boilerplate
from curate.leakage.classification import Match, classify_pairs
from curate.leakage.corpus_pair import CorpusPair
from curate.leakage.estimates import find_estimated_pairs
from curate.overlap.cross_join import CrossJoin
from curate.overlap.thresholds import Overlap
from curate.overlap.verification import Pairs


def find_matches(corpora: CorpusPair, thresholds: Overlap, join: CrossJoin | None = None) -> list[Match]:
    """Return the leaks and suspects of `corpora`. A `join` must have been probed with all train texts."""
    if not (isinstance(corpora.test, Corpus) and isinstance(corpora.train, Corpus)):
        return classify_pairs(find_estimated_pairs(corpora, thresholds), corpora, thresholds)
    if join is None:
        join = CrossJoin(corpora.test, thresholds)
        join.probe_corpus(corpora.train, corpora.train_set_indices)
    verifier = join.finish(corpora.train, corpora.train_set_indices)
    verifier.verify_fallbacks(_drop_boilerplate_pairs(verifier.get_undecided_pairs(), corpora, thresholds))
    pairs = verifier.verify_remaining(
        _drop_boilerplate_pairs(verifier.get_undecided_pairs(), corpora, thresholds)
    )
    return classify_pairs(pairs, corpora, thresholds)


def _drop_boilerplate_pairs(pairs: Pairs, corpora: CorpusPair, thresholds: Overlap) -> Pairs:
    return pairs.take(discount_boilerplate(pairs, corpora, thresholds)[0])


def find_leaking_train_rows(corpora: CorpusPair, thresholds: Overlap) -> list[Match]:
    """Return, for each train row that must be removed, the match with its most similar test row.

    A removal can turn a suspect into a leak, for example because a title is no longer recurring. So the
    remaining rows are compared again until none leaks.
    """
    best_matches: dict[int, Match] = {}
    remaining_rows = np.arange(len(corpora.train))
    while len(remaining_rows):
        remaining_corpora = CorpusPair(
            corpora.test,
            corpora.train.select(remaining_rows),
            corpora.train_set_indices[remaining_rows],
            corpora.test_set_indices,
        )
        leaks = [match for match in find_matches(remaining_corpora, thresholds) if not match.exclusion_reason]
        if not leaks:
            break
        for match in sorted(leaks, key=lambda match: (-match.jaccard, match.test_row)):
            train_row = int(remaining_rows[match.train_row - corpora.test_size]) + corpora.test_size
            best_matches.setdefault(train_row, match._replace(train_row=train_row))
        remaining_rows = np.setdiff1d(remaining_rows, np.array(list(best_matches)) - corpora.test_size)
    return list(best_matches.values())


def find_leaks_between_splits(corpus: Corpus, splits: Array) -> Iterator[tuple[int, int, Match]]:
    """Yield (leaking row, held-out row, match) for leaks from dev into test, then from train into both.

    `splits` has the index in `SPLITS` of each row of `corpus`, or -1 to ignore the row. Train is not
    compared with the dev rows that leak.
    """
    order, splits = corpus.sort_rows_by_id(), splits.copy()
    for split_index in (1, 0):
        rows, held_out_rows = order[splits[order] == split_index], order[splits[order] > split_index]
        if len(rows) and len(held_out_rows):
            corpora = CorpusPair(
                corpus.select(held_out_rows),
                corpus.select(rows),
                test_set_indices=splits[held_out_rows].astype(np.int64),
            )
            for match in find_leaking_train_rows(corpora, Overlap()):
                splits[row := int(rows[match.train_row - len(held_out_rows)])] = -1
                yield row, int(held_out_rows[match.test_row]), match

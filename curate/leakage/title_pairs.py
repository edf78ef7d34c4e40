"""Hash joins on titles: pairs with equal titles, or in which a title is a prefix of an untitled text."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain, combinations

import numpy as np

from curate.common.arrays import Array, is_member, split_into_batches
from curate.common.executor import map_in_threads
from curate.corpus import Corpus
from curate.corpus.decoder import coerce_text
from curate.leakage.corpus_pair import AuditCorpus, CorpusPair
from curate.overlap.cross_join import limit_cartesian_product
from curate.text.dates import are_different_dates
from curate.text.titles import Titles, compute_prefix_hashes

# A title is recurring if at least this many distinct documents of one set have it.
MIN_RECURRING_TITLE_DOCUMENTS = 3
_PUNCTUATION = re.compile(r"[^\w\s]|_")


def find_same_title_pairs(corpora: CorpusPair) -> tuple[Array, Titles]:
    """Find the pairs with equal titles, of which at most one is inferred from a prefix of the text.

    Returns:
        The test rows and the train rows: (2, pairs) int64. Also the titles of all rows of `corpora`,
        including the inferred ones.
    """
    test_titles, test_prefixes = _infer_titles(corpora.test, corpora.train.titles)
    train_titles, train_prefixes = _infer_titles(corpora.train, corpora.test.titles)
    prefixes = test_prefixes + [(row + corpora.test_size, title_hash) for row, title_hash in train_prefixes]
    hashes = corpora.titles.hashes
    test_hashes, train_hashes = hashes[: corpora.test_size], hashes[corpora.test_size :]
    common_hashes = train_hashes[is_member(train_hashes, test_hashes)]
    prefix_hashes = np.array([title_hash for _, title_hash in prefixes], np.uint64)
    rows = np.flatnonzero(is_member(hashes, np.concatenate((common_hashes, prefix_hashes))))
    pair_rows = _join_on_key(corpora, [*zip(rows.tolist(), hashes[rows].tolist(), strict=True), *prefixes])
    return pair_rows[:, (hashes[pair_rows] != 0).any(axis=0)], Titles.concatenate([test_titles, train_titles])


def find_title_rule_pairs(corpora: CorpusPair) -> Array:
    """Return the pairs whose titles are equal in lower case and without punctuation: (2, pairs) int64."""
    assert isinstance(corpora.test, Corpus) and isinstance(corpora.train, Corpus)
    titles = [
        " ".join(_PUNCTUATION.sub("", coerce_text(title).lower()).split())
        for corpus in (corpora.test, corpora.train)
        for title in corpus.column("title")
    ]
    common_titles = set(titles[: corpora.test_size]).intersection(titles[corpora.test_size :]) - {""}
    return _join_on_key(corpora, ((row, title) for row, title in enumerate(titles) if title in common_titles))


def find_title_links(corpus: Corpus) -> Array:
    """Return the row pairs of `corpus` that could leak by title in different splits: (2, pairs) int64."""
    titles = _infer_titles(corpus, corpus.titles)[0]
    _, title_indices, title_counts = np.unique(titles.hashes, return_inverse=True, return_counts=True)
    rows_by_title = defaultdict(list)
    for row in np.flatnonzero(
        (title_counts[title_indices] > 1) & (titles.hashes != 0) & ~titles.is_generic
    ).tolist():
        rows_by_title[title_indices[row]].append(row)
    digests = corpus.digests
    links: list[tuple[int, int]] = []
    for rows in rows_by_title.values():
        distinct_rows = {
            (corpus.dates[row], int(digest)): row for row, digest in zip(rows, digests[rows], strict=True)
        }
        # With more documents, the title is recurring in at least one of the three splits.
        if len(distinct_rows) <= 3 * (MIN_RECURRING_TITLE_DOCUMENTS - 1):
            pairs = combinations(distinct_rows.values(), 2)
            links += [
                (left_row, right_row)
                for left_row, right_row in pairs
                if not are_conflicting_dates(corpus.dates[left_row], corpus.dates[right_row])
            ]
    return np.array(links, np.int64).reshape(-1, 2).T.copy()


def are_conflicting_dates(left_date: str, right_date: str) -> bool:
    """Return whether the dates differ and both are more precise than a year.

    Different years alone are no conflict, because a preprint may precede its paper by a year.
    """
    return are_different_dates(left_date, right_date) and min(len(left_date), len(right_date)) > len("YYYY")


def _infer_titles(corpus: AuditCorpus, candidate_titles: Titles) -> tuple[Titles, list[tuple[int, int]]]:
    """Match the prefixes of the untitled texts of `corpus` against the non-generic `candidate_titles`.

    Returns:
        The titles of `corpus`, in which each untitled row has its longest matching prefix, if any. Also
        (row, title hash) for every matching prefix.
    """
    untitled_rows = np.flatnonzero(corpus.titles.hashes == 0)
    if not isinstance(corpus, Corpus) or not len(untitled_rows) or candidate_titles.is_generic.all():
        return corpus.titles, []
    candidate_hashes = np.unique(candidate_titles.hashes[~candidate_titles.is_generic])
    titles = Titles(*(column.copy() for column in corpus.titles))

    def match_prefixes(batch: slice) -> list[tuple[int, int]]:
        # Column `i` is the hash of the first `i + 1` words of each text.
        prefix_hashes = compute_prefix_hashes(corpus.read_texts(untitled_rows[batch]))
        text_indices, word_indices = np.nonzero(
            candidate_hashes[np.searchsorted(candidate_hashes[:-1], prefix_hashes)] == prefix_hashes
        )
        rows, hashes = untitled_rows[batch][text_indices], prefix_hashes[text_indices, word_indices]
        # For a repeated row, NumPy assigns the last value, which is that of the longest prefix.
        titles.hashes[rows], titles.word_counts[rows] = hashes, word_indices + 1
        titles.is_generic[rows] = False
        return list(zip(rows.tolist(), hashes.tolist(), strict=True))

    batches = split_into_batches(corpus.byte_lengths[untitled_rows])
    return titles, list(chain.from_iterable(map_in_threads(match_prefixes, batches)))


def _join_on_key(corpora: CorpusPair, keyed_rows: Iterable[tuple[int, Hashable]]) -> Array:
    """Return the test rows and train rows with equal keys in `keyed_rows`: (2, pairs) int64.

    If a key has many test rows and many rows in one train set, each row is in only a few pairs.
    """
    test_groups: dict[Hashable, list[int]] = defaultdict(list)
    train_groups: dict[tuple[Hashable, int], list[int]] = defaultdict(list)
    for row, key in keyed_rows:
        if row < corpora.test_size:
            test_groups[key].append(row)
        else:
            train_groups[key, int(corpora.set_indices[row])].append(row)
    pairs = [
        pair
        for (key, _), train_rows in train_groups.items()
        for pair in limit_cartesian_product(test_groups[key], train_rows)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2).T

"""The rules that exclude a title match, based on title frequency, dates and the cosine of the bodies."""

import math
from collections import Counter

import numpy as np

from curate.common.arrays import Array, is_member, split_into_batches
from curate.corpus import Corpus
from curate.leakage.boilerplate import MAX_PLACEHOLDER_SHINGLES, find_boilerplate
from curate.leakage.corpus_pair import CorpusPair
from curate.leakage.title_pairs import MIN_RECURRING_TITLE_DOCUMENTS, are_conflicting_dates
from curate.text.dates import are_different_dates
from curate.text.normalization import get_folding_table
from curate.text.shingles import SHINGLE_WIDTH
from curate.text.titles import Titles
from curate.text.tokens import tokenise

# A shorter body neither confirms nor contradicts a title match.
_MIN_BODY_WORDS = 15
# Below the first cosine, two bodies contradict a title match. From the second, they confirm it.
_MIN_COMPATIBLE_COSINE, _MIN_CONFIRMING_COSINE = 0.2, 0.5
# Two bodies with this cosine and this many content words are versions of one text.
_MIN_VERSION_COSINE, _MIN_VERSION_WORDS = 0.85, 40
# The length that an unconfirmed title needs: in general, and as a prefix of an untitled text.
_MIN_TITLE_WORDS, _MIN_PREFIX_WORDS = 2, 4
_WORDS_PER_BATCH = 2_000_000


def find_title_exclusion_reasons(pair_rows: Array, corpora: CorpusPair, inferred_titles: Titles) -> list[str]:
    """Return the exclusion reason of each title match, or an empty string if it is a leak.

    Args:
        pair_rows: The test rows and the train rows: (2, pairs) int64.
        inferred_titles: The titles of all rows of `corpora`, from `find_same_title_pairs`.
    """
    if not pair_rows.size:
        return []
    same_title_rows = np.flatnonzero(
        is_member(inferred_titles.hashes, inferred_titles.hashes[pair_rows].ravel())
    )
    dates = corpora.get_dates(np.concatenate((same_title_rows, pair_rows.ravel())))
    # Titles are counted per document set, so a key is (is test, set index, title hash).
    title_keys = {
        row: (row < corpora.test_size, int(corpora.set_indices[row]), int(inferred_titles.hashes[row]))
        for row in dates
    }
    distinct_documents = {
        (title_keys[row], int(corpora.digests[row]), dates[row]) for row in same_title_rows.tolist()
    }
    title_frequencies = Counter(title_key for title_key, _, _ in distinct_documents)

    def find_exclusion_reason(test_row: int, train_row: int, bodies: _BodyVectors) -> str:
        titled_rows = [row for row in (test_row, train_row) if corpora.titles.hashes[row]]
        if any(inferred_titles.is_generic[row] for row in titled_rows):
            return "generic_title"
        cosine, min_word_count = bodies.compute_cosine_similarity(test_row, train_row)
        are_versions = (
            cosine is not None and cosine >= _MIN_VERSION_COSINE and min_word_count >= _MIN_VERSION_WORDS
        )
        title_frequency = max(
            title_frequencies[title_keys[test_row]], title_frequencies[title_keys[train_row]]
        )
        if title_frequency >= MIN_RECURRING_TITLE_DOCUMENTS and not are_versions:
            return "recurring_title"
        if are_conflicting_dates(dates[test_row], dates[train_row]):
            return "dates_differ"
        if cosine is not None and cosine >= _MIN_CONFIRMING_COSINE:
            return ""
        if cosine is not None and cosine < _MIN_COMPATIBLE_COSINE:
            return "bodies_differ"
        if are_different_dates(dates[test_row], dates[train_row]):
            return "dates_differ"
        title_word_count = max((inferred_titles.word_counts[row] for row in titled_rows), default=0)
        min_title_words = _MIN_TITLE_WORDS
        for row in {test_row, train_row}.difference(titled_rows) if titled_rows else ():
            # An inferred title is complete if a placeholder or nothing follows it. If only a few words
            # follow, they may be the rest of a longer title.
            is_complete_title = inferred_titles.word_counts[row] == title_word_count and (
                row in bodies.placeholder_rows or corpora.word_counts[row] == title_word_count
            )
            if not is_complete_title and row not in bodies.term_frequencies:
                return "partial_title"
            min_title_words = min_title_words if is_complete_title else _MIN_PREFIX_WORDS
        return "short_title" if title_word_count < min_title_words else ""

    exclusion_reasons = []
    for batch in split_into_batches(corpora.word_counts[pair_rows].sum(axis=0) + 1, _WORDS_PER_BATCH):
        bodies = _BodyVectors(np.unique(pair_rows[:, batch]), corpora, inferred_titles)
        exclusion_reasons += [
            find_exclusion_reason(test_row, train_row, bodies)
            for test_row, train_row in pair_rows[:, batch].T.tolist()
        ]
    return exclusion_reasons


class _BodyVectors:
    """Bag-of-words vectors of the bodies of the sorted `rows`. A body is the text after the title.

    Attributes:
        term_frequencies: By row, the count of each content word's hash. It omits the rows of a fingerprint,
            and bodies that are too short or consist mostly of stock phrases.
        placeholder_rows: The rows whose body starts with a stock phrase and consists mostly of them.
    """

    def __init__(self, rows: Array, corpora: CorpusPair, titles: Titles) -> None:
        body_word_counts = corpora.word_counts[rows] - titles.word_counts[rows]
        short_rows = rows[
            (body_word_counts >= SHINGLE_WIDTH)
            & (body_word_counts < MAX_PLACEHOLDER_SHINGLES + SHINGLE_WIDTH)
        ]
        body_keys = [
            keys[min(titles.word_counts[row], len(keys) - 1) :] for row, keys in corpora.iter_keys(short_rows)
        ]
        passages = list(map(np.unique, body_keys))
        passage_masks = find_boilerplate(passages, np.column_stack((short_rows, short_rows)), corpora)
        uninformative_rows = set(rows[body_word_counts < _MIN_BODY_WORDS].tolist())
        self.placeholder_rows: set[int] = set()
        for row, keys, passage, masks in zip(
            short_rows.tolist(), body_keys, passages, passage_masks, strict=True
        ):
            if 2 * np.count_nonzero(masks.is_stock_phrase) > len(passage):
                uninformative_rows.add(row)
                if keys[0] in passage[masks.is_stock_phrase]:
                    self.placeholder_rows.add(row)
        self.term_frequencies: dict[int, Counter[int]] = {}
        for corpus, row_offset, local_rows in corpora.split_rows(
            np.setdiff1d(rows, list(uninformative_rows))
        ):
            if isinstance(corpus, Corpus):
                self._count_terms(corpus, local_rows, row_offset, titles)

    def _count_terms(self, corpus: Corpus, local_rows: Array, row_offset: int, titles: Titles) -> None:
        for batch in split_into_batches(corpus.byte_lengths[local_rows]):
            tokens = tokenise(corpus.read_texts(local_rows[batch]), get_folding_table())
            starts, ends = tokens.spans.T
            # Words of up to four bytes are mostly function words. The exception is unspaced scripts, in which
            # a word is one character of at least three bytes, with a UTF-8 lead byte from 0xE0.
            is_content_word = (ends - starts > 4) | (tokens.normalized.data[starts] >= 0xE0)
            for index, row in enumerate((local_rows[batch] + row_offset).tolist()):
                body = slice(tokens.offsets[index] + titles.word_counts[row], tokens.offsets[index + 1])
                self.term_frequencies[row] = Counter(tokens.hashes[body][is_content_word[body]].tolist())

    def compute_cosine_similarity(self, left_row: int, right_row: int) -> tuple[float | None, int]:
        """Return the cosine and the smaller content word count, or `(None, 0)` if a row has no vector."""
        if left_row not in self.term_frequencies or right_row not in self.term_frequencies:
            return None, 0
        left_vector, right_vector = self.term_frequencies[left_row], self.term_frequencies[right_row]
        dot_product = sum(count * right_vector[word_hash] for word_hash, count in left_vector.items())
        norm_product = math.hypot(*left_vector.values()) * math.hypot(*right_vector.values())
        return dot_product / (norm_product or 1), min(left_vector.total(), right_vector.total())

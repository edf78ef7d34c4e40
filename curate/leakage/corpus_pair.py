"""`CorpusPair`: the test corpus and the train corpus of one comparison, with a common row numbering."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.leakage.fingerprint import Fingerprint
from curate.overlap.bloom import BloomFilter
from curate.overlap.stop_shingles import find_frequent_keys
from curate.overlap.top_k import find_representatives
from curate.overlap.verification import iter_row_shingles
from curate.text.shingles import SHINGLE_WIDTH
from curate.text.sketches import Sketches
from curate.text.titles import Titles

type AuditCorpus = Corpus | Fingerprint


class CorpusPair:
    """A test corpus and a train corpus, called the two sides, with lazily computed columns for both.

    The test documents have the rows below `test_size`, and the train documents the following rows. A *local
    row* is a row of `test` or of `train` itself.

    Args:
        train_set_indices, test_set_indices: The document set of each local row: (documents,) int64.
            By default, each side is a single set.
    """

    def __init__(
        self,
        test: AuditCorpus,
        train: AuditCorpus,
        train_set_indices: Array | None = None,
        test_set_indices: Array | None = None,
    ) -> None:
        self.test, self.train = test, train
        self.train_set_indices = (
            np.zeros(len(train), np.int64) if train_set_indices is None else train_set_indices
        )
        self.test_set_indices = (
            np.zeros(len(test), np.int64) if test_set_indices is None else test_set_indices
        )
        self.test_size = len(test)
        # The count of shared boilerplate shingles by (test digest, train digest).
        self.boilerplate_count_cache: dict[tuple[int, ...], int] = {}
        self.has_texts = isinstance(test, Corpus) and isinstance(train, Corpus)

    def split_rows(self, rows: Array) -> Iterator[tuple[AuditCorpus, int, Array]]:
        """Split sorted `rows` by side, and yield (corpus, row offset, local rows) for test and for train."""
        boundary = np.searchsorted(rows, self.test_size)
        yield self.test, 0, rows[:boundary]
        yield self.train, self.test_size, rows[boundary:] - self.test_size

    @cached_property
    def sketches(self) -> list[Sketches]:
        """The sketches of test and those of train, each indexed by local row."""
        return [corpus.get_sketches(np.arange(len(corpus))) for corpus in (self.test, self.train)]

    @cached_property
    def digests(self) -> Array:
        """A hash that is equal for documents with the same word sequence: (rows,) uint64."""
        return np.concatenate((self.test.digests, self.train.digests))

    @cached_property
    def is_representative(self) -> Array:
        """Whether each row is the first with its digest: (rows,) bool."""
        return np.equal(find_representatives(self.digests), np.arange(len(self.digests)))

    def may_contain_template(self, test_rows: Array) -> Array:
        """Return whether at least a quarter of each row's sketch keys are frequent in test."""
        distinct_rows, row_indices = np.unique(test_rows, return_inverse=True)
        sketches = self.sketches[0].take(distinct_rows)
        return (self._frequent_test_keys.count_matches(sketches) >= sketches.sizes / 4)[row_indices]

    @cached_property
    def _frequent_test_keys(self) -> BloomFilter:
        """The keys that occur in the sketches of at least three distinct test documents."""
        distinct_sketches = self.sketches[0].take(np.flatnonzero(self.is_representative[: self.test_size]))
        frequent_keys = find_frequent_keys(distinct_sketches, 3)[0]
        return BloomFilter.from_keys([frequent_keys], 4 * len(frequent_keys))

    @cached_property
    def word_counts(self) -> Array:
        return np.concatenate((self.test.words, self.train.words))

    @cached_property
    def shingle_counts(self) -> Array:
        """Shingles per row, including repetitions, because a fingerprint has no distinct count."""
        return np.where(self.word_counts > SHINGLE_WIDTH, self.word_counts - SHINGLE_WIDTH + 1, 1)

    @cached_property
    def titles(self) -> Titles:
        return Titles.concatenate([self.test.titles, self.train.titles])

    @cached_property
    def set_indices(self) -> Array:
        """The index of each row's document set within its side: (rows,) int64."""
        return np.concatenate((self.test_set_indices, self.train_set_indices))

    def get_dates(self, rows: Array) -> dict[int, str]:
        """Return the normalised date of each of `rows`, or an empty string, by row."""
        sides = self.split_rows(np.unique(rows))
        return {
            local_row + row_offset: date
            for corpus, row_offset, local_rows in sides
            for local_row, date in zip(local_rows.tolist(), corpus.select(local_rows).dates, strict=True)
        }

    def iter_keys(self, rows: Array) -> Iterator[tuple[int, Array]]:
        """Yield each of the sorted `rows` with its keys, the low 32 bits of its shingle hashes, as uint32.

        A corpus has the keys of all shingles, in text order. A fingerprint has only those of the sketch.
        """
        for corpus, row_offset, local_rows in self.split_rows(rows):
            if isinstance(corpus, Corpus):
                yield from (
                    (row + row_offset, hashes.astype(np.uint32))
                    for row, hashes in iter_row_shingles(corpus, local_rows)
                )
            else:
                yield from (
                    (row + row_offset, corpus.sketches.keys[row, : corpus.sketches.sizes[row]])
                    for row in local_rows.tolist()
                )

"""The `exact_duplicates` step: deduplication by the SHA-256 of the title and body."""

import hashlib
from collections.abc import Iterator

import msgspec
import numpy as np

from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.steps.base import Step


class ExactDuplicates(Step, frozen=True):
    """Keep one record per identical title and body: a published record, or else the earliest."""

    columns = ("date",)

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        # The digests ignore case and punctuation, so they only select the candidates to read.
        _, digest_indices, digest_counts = np.unique(corpus.digests, return_inverse=True, return_counts=True)
        rows = np.flatnonzero(digest_counts[digest_indices] > 1)
        rows = rows[corpus.select(rows).sort_rows_by_priority()]
        kept_rows_by_hash: dict[bytes, int] = {}
        for row, record in zip(rows.tolist(), corpus.select(rows).records(), strict=True):
            encoded_text = msgspec.json.encode((record["title"], record["abstract"]))
            if (kept_row := kept_rows_by_hash.setdefault(hashlib.sha256(encoded_text).digest(), row)) != row:
                yield Drop(row, "exact_duplicate", kept=kept_row)

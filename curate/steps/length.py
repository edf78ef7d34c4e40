"""The `length` step: a word count filter with fixed limits and an optional upper Tukey fence."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta

from curate.corpus import Corpus
from curate.corpus.actions import Drop, Finding
from curate.steps.base import Step


class Length(Step, frozen=True):
    """Drop records with a word count below `min_words`, above `max_words` or above Q3 + `iqr` × (Q3 − Q1)."""

    min_words: Annotated[int, Meta(ge=0)] = 0
    max_words: Annotated[int, Meta(gt=0)] | None = None
    iqr: Annotated[float, Meta(ge=0, le=1e6)] | None = None

    def __post_init__(self) -> None:
        if self.max_words is not None and self.max_words < self.min_words:
            raise ValueError(f"`max_words` ({self.max_words}) is below `min_words` ({self.min_words})")

    def decide(self, corpus: Corpus) -> Iterator[Drop | Finding]:
        word_counts = corpus.words
        q1, q3 = np.quantile(word_counts, [0.25, 0.75]).tolist()
        fixed_limit = np.inf if self.max_words is None else self.max_words
        upper_limit = fixed_limit if self.iqr is None else min(fixed_limit, q3 + self.iqr * (q3 - q1))
        yield Finding(
            {
                "min_words": self.min_words,
                "max_words": upper_limit if upper_limit < np.inf else None,
                "q1": q1,
                "q3": q3,
            }
        )
        for row in np.flatnonzero(word_counts < self.min_words).tolist():
            yield Drop(row, "too_short", {"words": int(word_counts[row]), "min_words": self.min_words})
        for row in np.flatnonzero(word_counts > upper_limit).tolist():
            evidence = {"words": int(word_counts[row]), "max_words": upper_limit}
            yield Drop(row, "too_long", evidence, relative=bool(word_counts[row] <= fixed_limit))

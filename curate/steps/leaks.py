"""The `leaks` step: decontamination against external test sets."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from curate.common.executor import start_job
from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.corpus.corpus import SPLITS
from curate.leakage.compare import find_leaking_train_rows
from curate.leakage.corpus_pair import CorpusPair
from curate.leakage.plan import load_named_sets
from curate.overlap.thresholds import Overlap, Threshold
from curate.steps.base import Step


class Leaks(Step, frozen=True):
    """Drop the records that leak into the corpora or fingerprints in `test`, by the rules of an audit."""

    columns = ("title", "date")
    path_keys = ("test",)
    evicts_published = True

    test: Annotated[tuple[str, ...], Meta(min_length=1)]
    jaccard: Threshold = 0.5
    containment: Threshold = 0.6

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        # Records that were published in this corpus's dev or test split are never dropped.
        rows = corpus.sort_rows_by_id()
        rows = rows[corpus.published_splits[rows] <= SPLITS.index("train")]
        with start_job() as temp_directory:
            for set_name, test_corpus in load_named_sets(self.test, temp_directory):
                corpora = CorpusPair(test_corpus, corpus.select(rows))
                for match in find_leaking_train_rows(corpora, Overlap(self.jaccard, self.containment)):
                    evidence = {
                        "test_id": test_corpus.ids[match.test_row],
                        "test_source": set_name,
                    } | match.to_evidence()
                    yield Drop(int(rows[match.train_row - len(test_corpus)]), "leak", evidence)

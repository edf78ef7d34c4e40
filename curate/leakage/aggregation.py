"""Aggregation of an audit's matches into output rows, per-set totals and the train/test matrix."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.leakage.boilerplate import MAX_STOCK_PHRASE_SHINGLES
from curate.leakage.classification import Match
from curate.leakage.passages import HighlightedText, highlight_matches
from curate.leakage.plan import AuditPlan, DocumentSet
from curate.leakage.runner import AuditRun, Comparison, LoadedSets
from curate.leakage.schema import FORMAT_VERSION, Cell, Leak, Novelty, SetFacts, Summary, TestFacts
from curate.overlap.thresholds import Overlap
from curate.readers import InvalidRow
from harvest.common.progress import track_progress

# Per test document and train set.
_MAX_SUSPECTS_PER_DOCUMENT = 3


class ResolvedMatch(NamedTuple):
    """A match with the set of each document, and the document's row in its `LoadedSets`."""

    match: Match
    test_set: DocumentSet
    test_row: int
    train_set: DocumentSet
    train_row: int


class MatchAggregator:
    """Combines the matches of all comparisons. `leaks` and `suspects` are in output order."""

    def __init__(self, plan: AuditPlan, run: AuditRun, thresholds: Overlap) -> None:
        self.plan, self.run, self.thresholds = plan, run, thresholds
        self._matches_by_comparison = [
            (comparison, _resolve_matches(comparison)) for comparison in run.comparisons
        ]
        all_pairs = [pair for _, pairs in self._matches_by_comparison for pair in pairs]
        self.leaks = [pair for pair in all_pairs if not pair.match.exclusion_reason]
        self._leaked_documents = {(pair.test_set, pair.test_row) for pair in self.leaks}
        self.suspects = [pair for pair in all_pairs if pair.match.exclusion_reason]
        # Per test row with text, the fraction of its shingles that occur anywhere in train: float64.
        self._seen_fractions = run.novelty_counter.compute_seen_fractions() if run.novelty_counter else None

    def iter_evidence(self) -> Iterator[tuple[Leak, HighlightedText, HighlightedText]]:
        """Yield the output row, test text and train text of every leak and suspect, and show progress."""
        with track_progress("Writing the evidence", len(self.leaks) + len(self.suspects)) as progress:
            for evidence in self._generate_evidence():
                yield evidence
                progress.advance()

    def _generate_evidence(self) -> Iterator[tuple[Leak, HighlightedText, HighlightedText]]:
        for comparison, pairs in self._matches_by_comparison:
            test, train = comparison.test.corpus, comparison.train.corpus
            text_pairs = highlight_matches(comparison.corpora, [pair.match for pair in pairs])
            for (match, test_set, test_row, train_set, train_row), (test_text, train_text) in zip(
                pairs, text_pairs, strict=True
            ):
                if match.reasons == ["title"]:
                    passage = test_text.title or train_text.title
                else:
                    passage = test_text.extract_passage() or train_text.extract_passage()
                leak = Leak(
                    test.ids[test_row],
                    train.ids[train_row],
                    test_set.name,
                    train_set.name,
                    match.reasons,
                    match.jaccard,
                    match.containment,
                    passage,
                    *test.get_origin(test_row),
                    *train.get_origin(train_row),
                    match.exclusion_reason,
                    match.boilerplate_count,
                    not comparison.corpora.has_texts,
                )
                yield leak, test_text, train_text

    def iter_novelty_rows(self) -> Iterator[Novelty]:
        """Yield a row per test document with text, or nothing if no comparison had text on both sides."""
        if self._seen_fractions is None or self.run.novelty_counter is None:
            return
        test = self.run.loaded_tests[0]
        for test_set in test.sets:
            rows = test.get_rows(test_set)
            columns = (
                test.corpus.ids[rows],
                self._seen_fractions[rows].round(4).tolist(),
                self.run.novelty_counter.is_exact[rows].tolist(),
            )
            for row, test_id, seen_fraction, is_exact in zip(rows.tolist(), *columns, strict=True):
                yield Novelty(
                    test_id=test_id,
                    test_source=test_set.name,
                    novelty=round(1 - seen_fraction, 4),
                    seen=seen_fraction,
                    sampled=not is_exact,
                    leaked=(test_set, row) in self._leaked_documents,
                )

    def list_invalid_rows(self) -> list[InvalidRow]:
        """Return the skipped lines of all inputs, each once even if its file was loaded repeatedly."""
        all_loaded = [*self.run.loaded_tests, *(comparison.train for comparison in self.run.comparisons)]
        return list(
            dict.fromkeys(
                invalid_row
                for loaded in all_loaded
                if isinstance(loaded.corpus, Corpus)
                for invalid_row in loaded.corpus.invalid_rows
            )
        )

    def build_summary(self, rule: str) -> Summary:
        suspect_documents = {
            (pair.test_set, pair.test_row) for pair in self.suspects
        } - self._leaked_documents
        test_statistics = self._summarize_test_sets(suspect_documents)
        train_statistics = {
            train_set: _summarize_set(comparison.train, train_set)
            for comparison in self.run.comparisons
            for train_set in comparison.train.sets
        }
        document_reasons = {
            (pair.test_set, pair.test_row, reason) for pair in self.leaks for reason in pair.match.reasons
        }
        test_document_count = sum(statistics.documents for statistics in test_statistics.values())
        return Summary(
            format=FORMAT_VERSION,
            rule=rule,
            thresholds=msgspec.structs.asdict(self.thresholds),
            train_documents=sum(statistics.documents for statistics in train_statistics.values()),
            test_documents=test_document_count,
            leaked=len(self._leaked_documents),
            percent=_to_percent(len(self._leaked_documents), test_document_count),
            pairs=len(self.leaks),
            suspects=len(suspect_documents),
            reasons=dict(sorted(Counter(reason for _, _, reason in document_reasons).items())),
            estimated=not all(comparison.corpora.has_texts for comparison in self.run.comparisons),
            damaged_lines=len(self.list_invalid_rows()),
            train=[
                train_statistics[train_set]
                for train_set in self.plan.train_sets
                if train_set in train_statistics
            ],
            test=[test_statistics[test_set] for test_set in self.plan.test_sets],
            matrix=self._build_matrix(test_statistics),
        )

    def _summarize_test_sets(
        self, suspect_documents: set[tuple[DocumentSet, int]]
    ) -> dict[DocumentSet, TestFacts]:
        leaked_counts, suspect_counts = (
            Counter(test_set for test_set, _ in documents)
            for documents in (self._leaked_documents, suspect_documents)
        )
        statistics = {}
        for test in self.run.loaded_tests:
            for test_set in test.sets:
                rows, mean_novelty = test.get_rows(test_set), None
                if self._seen_fractions is not None and test_set.fingerprint is None and len(rows):
                    mean_novelty = round(1 - float(self._seen_fractions[rows].mean()), 4)
                statistics[test_set] = TestFacts(
                    **msgspec.structs.asdict(_summarize_set(test, test_set)),
                    leaked=leaked_counts[test_set],
                    percent=_to_percent(leaked_counts[test_set], len(rows)),
                    suspects=suspect_counts[test_set],
                    stitched=len(self._find_composite_rows(test, test_set)),
                    mean_novelty=mean_novelty,
                )
        return statistics

    def _find_composite_rows(self, test: LoadedSets, test_set: DocumentSet) -> Array:
        """Return the rows of `test_set` that mostly occur in train, but in no single train document.

        Rows that leak or that have a suspect pair with boilerplate are excluded, and so are those whose
        seen text is as short as a stock phrase.
        """
        if self._seen_fractions is None or test_set.fingerprint is not None:
            return np.zeros(0, np.int64)
        rows = test.get_rows(test_set)
        seen_fractions = self._seen_fractions[rows]
        rows = rows[
            (seen_fractions >= self.thresholds.containment)
            & (seen_fractions * test.corpus.words[rows] >= MAX_STOCK_PHRASE_SHINGLES)
        ]
        excluded_documents = self._leaked_documents | {
            (pair.test_set, pair.test_row) for pair in self.suspects if pair.match.boilerplate_count
        }
        return np.array([row for row in rows.tolist() if (test_set, row) not in excluded_documents], np.int64)

    def _build_matrix(self, test_statistics: dict[DocumentSet, TestFacts]) -> list[Cell]:
        """Return a cell for each (test set, train set) that the plan compares."""
        pair_counts = Counter((pair.test_set, pair.train_set) for pair in self.leaks)
        leak_keys, suspect_keys = (
            {(pair.test_set, pair.train_set, pair.test_row) for pair in pairs}
            for pairs in (self.leaks, self.suspects)
        )
        leaked_counts, suspect_counts = (
            Counter(key[:2] for key in keys) for keys in (leak_keys, suspect_keys - leak_keys)
        )
        return [
            Cell(
                test=test_set.name,
                train=train_set.name,
                leaked=leaked_counts[test_set, train_set],
                percent=_to_percent(leaked_counts[test_set, train_set], test_statistics[test_set].documents),
                pairs=pair_counts[test_set, train_set],
                suspects=suspect_counts[test_set, train_set],
            )
            for test_set in self.plan.test_sets
            for train_set in self.plan.train_sets
            if self.plan.should_compare(test_set, train_set)
        ]


def _resolve_matches(comparison: Comparison) -> list[ResolvedMatch]:
    """Return all leaks and the most similar suspects, by test row and then by descending similarity."""
    test_set_indices = comparison.test.compute_set_indices()
    train_set_indices = comparison.train.compute_set_indices()
    suspect_counts: Counter[tuple[int, int]] = Counter()
    pairs = []
    for match in sorted(
        comparison.matches, key=lambda match: (match.test_row, -match.jaccard, match.train_row)
    ):
        test_row = int(comparison.test_rows[match.test_row])
        train_row = match.train_row - comparison.corpora.test_size
        key = test_row, train_set_indices[train_row]
        suspect_counts[key] += bool(match.exclusion_reason)
        if not match.exclusion_reason or suspect_counts[key] <= _MAX_SUSPECTS_PER_DOCUMENT:
            test_set = comparison.test.sets[test_set_indices[test_row]]
            train_set = comparison.train.sets[train_set_indices[train_row]]
            pairs.append(ResolvedMatch(match, test_set, test_row, train_set, train_row))
    return pairs


def _summarize_set(loaded: LoadedSets, document_set: DocumentSet) -> SetFacts:
    word_counts = loaded.corpus.words[loaded.get_rows(document_set)]
    return SetFacts(
        name=document_set.name,
        documents=len(word_counts),
        words=int(word_counts.sum()),
        empty=int((word_counts == 0).sum()),
        fingerprint=document_set.fingerprint is not None,
    )


def _to_percent(count: int, total: int) -> float:
    return round(100 * count / (total or 1), 4)

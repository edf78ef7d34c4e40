"""Execution of an `AuditPlan`: loads the document sets and runs the planned comparisons."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from curate.common.arrays import Array, compute_offsets
from curate.corpus import Corpus, load_corpus
from curate.corpus.loader import CorpusLoader
from curate.leakage.classification import Match, find_title_rule_matches
from curate.leakage.compare import find_matches
from curate.leakage.corpus_pair import AuditCorpus, CorpusPair
from curate.leakage.plan import AuditPlan, DocumentSet
from curate.overlap.cross_join import CrossJoin, probe_chunk
from curate.overlap.novelty import NoveltyCounter, NoveltySampler
from curate.overlap.thresholds import Overlap
from curate.readers import Part
from harvest.common.errors import InputError

_REQUIRED_COLUMNS = ("title", "date")


@dataclass
class LoadedSets:
    """Document sets that were loaded as one corpus. `sets[i]` has the rows `offsets[i]:offsets[i + 1]`."""

    sets: list[DocumentSet]
    corpus: AuditCorpus
    offsets: Array

    def get_rows(self, document_set: DocumentSet) -> Array:
        index = self.sets.index(document_set)
        return np.arange(self.offsets[index], self.offsets[index + 1])

    def compute_set_indices(self) -> Array:
        """Return the index in `sets` of each row: (rows,) int64."""
        return np.repeat(np.arange(len(self.sets)), np.diff(self.offsets))


@dataclass
class Comparison:
    """The matches between the rows `test_rows` of `test` and all of `train`, which form `corpora`."""

    test: LoadedSets
    test_rows: Array
    train: LoadedSets
    corpora: CorpusPair
    matches: list[Match]


@dataclass
class AuditRun:
    # The test sets with texts, if any, are the first item.
    loaded_tests: list[LoadedSets]
    comparisons: list[Comparison]
    # For the test sets with texts. None if no comparison had texts on both sides.
    novelty_counter: NoveltyCounter | None


def run_comparisons(
    plan: AuditPlan, thresholds: Overlap, *, use_title_rule: bool, skip_invalid: bool
) -> AuditRun:
    """Load the sets of `plan` and compare them. `use_title_rule` selects `--rule title`."""
    sampler = NoveltySampler(
        sum(part.path.stat().st_size for test_set in plan.test_sets for part in test_set.parts)
    )
    loaded_tests = [
        _load_test_sets(sets, sampler, skip_invalid) for sets in _group_for_loading(plan.test_sets)
    ]
    novelty_counter = sampler.create_counter()
    comparisons = []
    for test in loaded_tests:
        # Train sets that are compared with the same test sets are loaded in one pass.
        train_sets_by_test_sets = defaultdict(list)
        for train_set in plan.train_sets:
            train_sets_by_test_sets[
                tuple(test_set for test_set in test.sets if plan.should_compare(test_set, train_set))
            ].append(train_set)
        for test_sets, train_sets in train_sets_by_test_sets.items():
            for train_group in _group_for_loading(train_sets) if test_sets else ():
                test_rows = np.concatenate(list(map(test.get_rows, test_sets)))
                comparisons.append(
                    _run_comparison(
                        test,
                        test_rows,
                        train_group,
                        thresholds,
                        novelty_counter,
                        use_title_rule=use_title_rule,
                        skip_invalid=skip_invalid,
                    )
                )
    has_novelty = any(comparison.corpora.has_texts for comparison in comparisons)
    return AuditRun(loaded_tests, comparisons, novelty_counter if has_novelty else None)


def _run_comparison(
    test: LoadedSets,
    test_rows: Array,
    train_sets: list[DocumentSet],
    thresholds: Overlap,
    novelty_counter: NoveltyCounter,
    *,
    use_title_rule: bool,
    skip_invalid: bool,
) -> Comparison:
    """Load `train_sets`, and compare them with the rows `test_rows` of `test`."""
    test_corpus = test.corpus.select(test_rows)
    side_has_texts = isinstance(test_corpus, Corpus), train_sets[0].fingerprint is None
    if not any(side_has_texts) or (use_title_rule and not all(side_has_texts)):
        requirement = (
            "--rule title requires the title texts" if use_title_rule else "Train or test must have texts"
        )
        raise InputError(
            f"{requirement}, which a fingerprint does not contain.",
            "Specify the corpus instead of its fingerprint.",
        )
    if isinstance(test_corpus, Corpus) and all(side_has_texts):
        train, join = _load_train_sets(
            test_corpus, test_rows, train_sets, thresholds, novelty_counter, skip_invalid
        )
    else:
        train, join = _load_sets(train_sets, skip_invalid), None
    corpora = CorpusPair(
        test_corpus, train.corpus, train.compute_set_indices(), test.compute_set_indices()[test_rows]
    )
    if use_title_rule and not (corpora.test.titles.hashes.any() and corpora.train.titles.hashes.any()):
        raise InputError(
            "--rule title requires titles in both train and test, but one of them has none.",
            "Specify the title field with --title-field, or use the default rule.",
        )
    matches = find_title_rule_matches(corpora) if use_title_rule else find_matches(corpora, thresholds, join)
    return Comparison(test, test_rows, train, corpora, matches)


def _group_for_loading(sets: Sequence[DocumentSet]) -> Iterator[list[DocumentSet]]:
    """Yield all sets with texts as one group, then each fingerprint set as a separate group."""
    if text_sets := [document_set for document_set in sets if document_set.fingerprint is None]:
        yield text_sets
    yield from ([document_set] for document_set in sets if document_set.fingerprint is not None)


def _load_test_sets(sets: list[DocumentSet], sampler: NoveltySampler, skip_invalid: bool) -> LoadedSets:
    """Load test sets, and sample their shingles for the novelty count in the same pass."""
    if sets[0].fingerprint is not None:
        return _load_sets(sets, skip_invalid)
    loader = _create_loader(sets, skip_invalid)
    for chunk in loader.scan(sampler.sample_chunk):
        sampler.add_sample(chunk.value)
    return _combine_sets(sets, loader.build_corpus())


def _load_train_sets(
    test: Corpus,
    test_rows: Array,
    train_sets: list[DocumentSet],
    thresholds: Overlap,
    novelty_counter: NoveltyCounter,
    skip_invalid: bool,
) -> tuple[LoadedSets, CrossJoin | None]:
    """Load `train_sets`, and count their shingles in `novelty_counter` for its rows `test_rows`.

    If the test sample fits in an in-memory hash table, the same pass probes a join with `test`, which is
    returned. Otherwise the returned join is None.
    """
    if hash_table := novelty_counter.build_hash_table():
        join = CrossJoin(test, thresholds)
        part_set_indices = [index for index, train_set in enumerate(train_sets) for _ in train_set.parts]
        loader = _create_loader(train_sets, skip_invalid)
        for chunk in loader.scan(partial(probe_chunk, join.index, hash_table)):
            hash_table.is_seen[chunk.value.seen_slots] = True
            join.add_probe_result(chunk.value, chunk.first_row, part_set_indices[chunk.part_index])
        train = _combine_sets(train_sets, loader.build_corpus())
        novelty_counter.count_from_table(test_rows, hash_table)
        return train, join
    train = _load_sets(train_sets, skip_invalid)
    assert isinstance(train.corpus, Corpus)
    novelty_counter.count_from_corpus(test_rows, train.corpus)
    return train, None


def _load_sets(sets: list[DocumentSet], skip_invalid: bool) -> LoadedSets:
    if (fingerprint := sets[0].fingerprint) is not None:
        return LoadedSets(sets, fingerprint, np.array([0, len(fingerprint)]))
    return _combine_sets(
        sets, load_corpus(_get_parts(sets), columns=_REQUIRED_COLUMNS, skip_invalid=skip_invalid)
    )


def _create_loader(sets: list[DocumentSet], skip_invalid: bool) -> CorpusLoader:
    return CorpusLoader(_get_parts(sets), _REQUIRED_COLUMNS, skip_invalid=skip_invalid)


def _get_parts(sets: list[DocumentSet]) -> list[Part]:
    return [part for document_set in sets for part in document_set.parts]


def _combine_sets(sets: list[DocumentSet], corpus: Corpus) -> LoadedSets:
    """Locate each set's rows in `corpus`. Raise `InputError` if an input or a test split has no text."""
    part_offsets = compute_offsets(len(document_set.parts) for document_set in sets)
    loaded = LoadedSets(sets, corpus, np.searchsorted(corpus.part_indices, part_offsets))
    for document_set in sets:
        # Any split except test may be empty, if another split of its corpus has text.
        sibling_sets = [sibling for sibling in sets if sibling.corpus_index == document_set.corpus_index]
        checked_sets = [document_set] if document_set.split == "test" else sibling_sets
        if not any(corpus.words[loaded.get_rows(checked_set)].any() for checked_set in checked_sets):
            hint = "Check the corpus path, and specify the text field with --text-field."
            raise InputError(f"{document_set.name}: no record has any text.", hint)
    return loaded

"""Audit planning: resolves the inputs into named document sets, and selects the pairs of sets to compare."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from curate.common.arrays import split_into_batches
from curate.corpus import Inputs, load_corpus, load_nonempty_corpus, open_inputs
from curate.corpus.corpus import SPLITS
from curate.corpus.naming import compute_short_names, get_corpus_identity
from curate.leakage.corpus_pair import AuditCorpus
from curate.leakage.fingerprint import Fingerprint, is_fingerprint, read_fingerprint
from curate.readers import CorpusInput, Fields, Part
from curate.readers.json_lines import sample_records
from curate.readers.parts import OptionalFields
from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.common.sequences import ensure_list

logger = get_logger(__name__)


@dataclass(eq=False)
class DocumentSet:
    """A corpus, or one split of it. The documents are in `parts` or, if it is set, in `fingerprint`."""

    name: str
    # Equal for the sets of one input corpus.
    corpus_index: int
    split: str | None
    # Keys of the underlying data, such as real file paths. Sets with a common key share documents.
    input_keys: frozenset[object]
    parts: list[Part] = field(default_factory=list)
    fingerprint: Fingerprint | None = None


@dataclass
class AuditPlan:
    train_sets: list[DocumentSet]
    test_sets: list[DocumentSet]
    # Called with (test set, train set).
    should_compare: Callable[[DocumentSet, DocumentSet], bool]


def plan_audit(
    train: Inputs, test: Inputs | None, temp_directory: Path, fields: Fields | None, *, skip_invalid: bool
) -> AuditPlan:
    """Open the inputs and select the comparisons. `train`, `test` and `fields` are those of `audit`."""
    if test is None:
        [sets] = _open_sides([ensure_list(train)], temp_directory, fields)
        return _plan_self_comparison(
            _partition_by_split_field(sets[0], temp_directory, skip_invalid)
            if len(sets) == 1 and sets[0].parts
            else sets
        )
    train_sets, test_sets = _open_sides([ensure_list(train), ensure_list(test)], temp_directory, fields)
    if len(train_sets) == len(test_sets) == 1:
        return AuditPlan(train_sets, test_sets, lambda *_: True)
    if [train_set.input_keys for train_set in train_sets] == [test_set.input_keys for test_set in test_sets]:
        return _plan_self_comparison(train_sets)
    # A directory on one side may contain a file of the other side. No file is compared with itself.
    comparable_sets = [
        test_set
        for test_set in test_sets
        if any(_are_disjoint(test_set, train_set) for train_set in train_sets)
    ]
    if not comparable_sets:
        raise InputError(
            "Every test file is also a train file.", "Specify different files for --train and --test."
        )
    for test_set in test_sets:
        if test_set not in comparable_sets:
            logger.warning(f"Skipping the test set {test_set.name}, because it is also the train set.")
    return AuditPlan(train_sets, comparable_sets, _are_disjoint)


def load_named_sets(corpora: Inputs, temp_directory: Path) -> Iterator[tuple[str, AuditCorpus]]:
    """Load the document sets of `corpora` one at a time, and yield the name and documents of each."""
    for document_set in _open_sides([ensure_list(corpora)], temp_directory, None)[0]:
        yield (
            document_set.name,
            document_set.fingerprint or load_corpus(document_set.parts, columns=["title", "date"]),
        )


def _are_disjoint(test_set: DocumentSet, train_set: DocumentSet) -> bool:
    return not test_set.input_keys & train_set.input_keys


def _plan_self_comparison(sets: list[DocumentSet]) -> AuditPlan:
    """Compare each split of one corpus with its earlier splits, or otherwise each set with all others."""
    if len(sets) < 2:
        raise InputError(
            f"{sets[0].name} has no splits to compare.",
            "Specify a directory with splits, or --train and --test. "
            "To find duplicates within one set, use `curate dedup`.",
        )
    all_pairs_plan = AuditPlan(sets, sets, lambda test_set, train_set: test_set is not train_set)
    if len({document_set.corpus_index for document_set in sets}) > 1:
        return all_pairs_plan
    # Text leaks from a lower rank to a higher one. Files without a split count as train.
    ranks = {None: 0, "train": 0, "dev": 1, "test": 2}
    set_ranks = [ranks[document_set.split] for document_set in sets]
    if not any(set_ranks):
        return all_pairs_plan
    return AuditPlan(
        [train_set for train_set in sets if ranks[train_set.split] < max(set_ranks)],
        [test_set for test_set in sets if ranks[test_set.split] > min(set_ranks)],
        lambda test_set, train_set: ranks[test_set.split] > ranks[train_set.split],
    )


def _partition_by_split_field(
    document_set: DocumentSet, temp_directory: Path, skip_invalid: bool
) -> list[DocumentSet]:
    """Return a set for each value of the records' `split` field, backed by files in `temp_directory`.

    If no sampled record has that field, return only `document_set`.
    """
    if not any(
        "split" in record or "split" in part.aliases
        for part in document_set.parts
        for record in sample_records(part.name, part.path)
    ):
        return [document_set]
    parts = [msgspec.structs.replace(part, split=None) for part in document_set.parts]
    corpus = load_nonempty_corpus(parts, columns=["split"], skip_invalid=skip_invalid)
    split_indices, sets = corpus.get_input_splits(), []
    for split_index in np.unique(split_indices).tolist():
        split, split_parts = SPLITS[split_index] if split_index >= 0 else None, []
        for part_index, part in enumerate(parts):
            rows = np.flatnonzero((split_indices == split_index) & (corpus.part_indices == part_index))
            with (path := temp_directory / f"split-{split_index}-{part_index}.jsonl").open("wb") as file:
                for batch in split_into_batches(corpus.byte_lengths[rows]):
                    file.writelines(
                        b"%b\n" % bytes(line)
                        for _, _, lines in corpus.get_shard(rows[batch]).iter_file_lines()
                        for line in lines
                    )
            origins = list(map(corpus.get_origin, rows.tolist()))
            # An invalid line has no split, so each set lists it. The aggregator reports it once.
            split_parts.append(
                msgspec.structs.replace(part, path=path, origins=origins, invalid_rows=corpus.invalid_rows)
            )
        name = f"{document_set.name}/{split or 'other'}"
        sets.append(
            DocumentSet(name, document_set.corpus_index, split, frozenset([split_index]), split_parts)
        )
    return sets


def _open_sides(
    sides: Sequence[list[CorpusInput]], temp_directory: Path, fields: Fields | None
) -> list[list[DocumentSet]]:
    """Return the document sets of each list in `sides`. A corpus that is listed repeatedly is opened once.

    With several corpora, a name in `fields` applies to those that have the field, and at least one must.
    """
    if not all(sides):
        raise InputError("A list of corpora is empty.", "Specify at least one corpus for train and for test.")
    corpora = {get_corpus_identity(corpus): corpus for side in sides for corpus in side}
    names = compute_short_names(list(corpora))
    requested_fields = msgspec.structs.asdict(fields or Fields())
    fields = OptionalFields(**requested_fields) if len(corpora) > 1 else fields
    sets_by_identity = {
        identity: _open_corpus_sets(corpus, identity, names[index], index, temp_directory, fields)
        for index, (identity, corpus) in enumerate(corpora.items())
    }
    parts = [
        part for sets in sets_by_identity.values() for document_set in sets for part in document_set.parts
    ]
    for canonical_name, field_name in requested_fields.items():
        if field_name and not any(
            (getattr(part.fields, canonical_name) or "").lower() == field_name.lower() for part in parts
        ):
            raise InputError(f"No corpus has the field {field_name!r}.", "Check the field name.")
    return [
        [
            document_set
            for identity in dict.fromkeys(map(get_corpus_identity, side))
            for document_set in sets_by_identity[identity]
        ]
        for side in sides
    ]


def _open_corpus_sets(
    corpus: CorpusInput,
    identity: Path | int,
    name: str,
    corpus_index: int,
    temp_directory: Path,
    fields: Fields | None,
) -> list[DocumentSet]:
    """Return a set for each split of a corpus or fingerprint. Several sets are named `name/SPLIT`."""
    sets: list[DocumentSet] = []
    if isinstance(identity, Path) and is_fingerprint(identity):
        fingerprint = read_fingerprint(identity)
        for split_index in np.unique(fingerprint.splits).tolist():
            split = SPLITS[split_index] if split_index >= 0 else None
            subset = fingerprint.select(np.flatnonzero(fingerprint.splits == split_index))
            sets.append(
                DocumentSet(name, corpus_index, split, frozenset([(identity, split)]), fingerprint=subset)
            )
    else:
        parts = open_inputs(corpus, temp_directory, fields)
        for split in (*SPLITS, None):
            if split_parts := [part for part in parts if part.split == split]:
                input_keys = frozenset(
                    identity if isinstance(identity, int) else os.path.realpath(part.name.encode())
                    for part in split_parts
                )
                sets.append(DocumentSet(name, corpus_index, split, input_keys, parts=split_parts))
    if len(sets) > 1:
        for document_set in sets:
            document_set.name = f"{name}/{document_set.split or 'other'}"
    return sets

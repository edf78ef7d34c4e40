"""`audit --clean`: writes copies of the training sets without their leaking records, but no test set."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from curate.common.files import check_outputs, write_json_lines
from curate.corpus import Corpus, write_records
from curate.corpus.loader import format_invalid_row
from curate.corpus.record_formats import to_original_record
from curate.leakage.aggregation import MatchAggregator
from curate.leakage.compare import find_leaking_train_rows
from curate.leakage.corpus_pair import CorpusPair
from curate.leakage.plan import AuditPlan, DocumentSet
from curate.leakage.schema import Leak
from curate.readers import CorpusInput
from harvest.common.atomic import stage_files
from harvest.common.errors import InputError


def plan_clean_files(plan: AuditPlan) -> dict[DocumentSet, str]:
    """Return a unique output file name for each training set, and raise `InputError` if there is none.

    Sets that are also test sets are omitted, and so is the test split of a training corpus.
    """
    test_keys = frozenset().union(*(test_set.input_keys for test_set in plan.test_sets))
    train_sets = [
        train_set
        for train_set in plan.train_sets
        if not train_set.input_keys & test_keys and not _is_test_split(train_set, plan)
    ]
    if not train_sets or any(train_set.fingerprint is not None for train_set in train_sets):
        cause = "a fingerprint contains no records" if train_sets else "every corpus is also a test set"
        raise InputError(
            f"--clean has nothing to write: {cause}.", "Specify the training corpus with --train."
        )
    if len(train_sets) == 1:
        return {train_sets[0]: "train.jsonl"}
    stems = [re.sub(r"[^\w.-]+", "-", train_set.name).strip(".") for train_set in train_sets]
    lowercase_stems = [stem.lower() for stem in (*stems, "removed")]
    return {
        train_set: f"{stem}-{number}.jsonl" if lowercase_stems.count(stem.lower()) > 1 else f"{stem}.jsonl"
        for number, (train_set, stem) in enumerate(zip(train_sets, stems, strict=True), 1)
    }


def _is_test_split(train_set: DocumentSet, plan: AuditPlan) -> bool:
    """Return whether `train_set` is the test split of a training corpus that has several sets."""
    return (
        train_set.split == "test"
        and sum(sibling.corpus_index == train_set.corpus_index for sibling in plan.train_sets) > 1
    )


def check_clean_directory(
    clean_directory: Path,
    file_names: dict[DocumentSet, str],
    inputs: Sequence[CorpusInput],
    output_directory: Path,
) -> None:
    """Raise `InputError` if writing `file_names` would overwrite an input or mix with unrelated data.

    Other JSON Lines files are allowed only if `clean_directory` is the audit's `output_directory`.
    """
    output_names = (*file_names.values(), "removed.jsonl")
    check_outputs([clean_directory / name for name in output_names], inputs)
    unrelated_names = sorted({path.name for path in clean_directory.glob("*.jsonl")} - set(output_names))
    if unrelated_names and clean_directory != output_directory:
        raise InputError(
            f"{clean_directory} contains {unrelated_names[0]}, which could be mistaken for cleaned data.",
            "Specify a new or empty directory for --clean.",
        )


def decontaminate(
    clean_directory: Path,
    file_names: dict[DocumentSet, str],
    aggregator: MatchAggregator,
    leaks: list[Leak],
    *,
    repeat_audit: bool,
) -> dict[Path, int]:
    """Write the cleaned training sets and `removed.jsonl`, and return the line count of each file.

    Args:
        file_names: The result of `plan_clean_files`.
        leaks: The output row of each of `aggregator.leaks`.
        repeat_audit: Also remove the records that leak only after the first removals.
    """
    # For each train row, the leak with the highest Jaccard similarity.
    best_leaks: dict[DocumentSet, dict[int, Leak]] = {train_set: {} for train_set in file_names}
    for pair, leak in sorted(zip(aggregator.leaks, leaks, strict=True), key=lambda item: -item[1].jaccard):
        if pair.train_set in best_leaks:
            best_leaks[pair.train_set].setdefault(pair.train_row, leak)
    loaded_by_set = {
        train_set: comparison.train
        for comparison in aggregator.run.comparisons
        for train_set in comparison.train.sets
    }
    line_counts = {}
    removals: list[dict[str, Any]] = []
    with stage_files(clean_directory) as staging_directory:
        for train_set, file_name in file_names.items():
            loaded, leaks_by_row = loaded_by_set[train_set], best_leaks[train_set]
            assert isinstance(loaded.corpus, Corpus)
            remaining = loaded.corpus.select(np.setdiff1d(loaded.get_rows(train_set), list(leaks_by_row)))
            secondary_leaks = (
                list(_find_secondary_leaks(remaining, train_set, aggregator))
                if leaks_by_row and repeat_audit
                else []
            )
            remaining = remaining.select(
                np.setdiff1d(np.arange(len(remaining)), [row for row, _ in secondary_leaks]).astype(np.int64)
            )
            write_records(remaining, staging_directory / file_name, to_original_record)
            line_counts[clean_directory / file_name] = len(remaining)
            removals += [_format_removal(leak) for _, leak in sorted(leaks_by_row.items())]
            removals += [removal for _, removal in secondary_leaks]
        removals += [format_invalid_row(invalid_row) for invalid_row in aggregator.list_invalid_rows()]
        write_json_lines(staging_directory / "removed.jsonl", removals)
    return line_counts | {clean_directory / "removed.jsonl": len(removals)}


def _find_secondary_leaks(
    remaining: Corpus, train_set: DocumentSet, aggregator: MatchAggregator
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row of `remaining` that leaks after the first removals, with its `removed.jsonl` row."""
    for test in aggregator.run.loaded_tests:
        rows_per_set = [
            test.get_rows(test_set)
            for test_set in test.sets
            if aggregator.plan.should_compare(test_set, train_set)
        ]
        test_rows = np.concatenate([np.zeros(0, np.int64), *rows_per_set])
        set_indices = test.compute_set_indices()
        corpora = CorpusPair(
            test.corpus.select(test_rows), remaining, test_set_indices=set_indices[test_rows]
        )
        for match in find_leaking_train_rows(corpora, aggregator.thresholds) if len(test_rows) else ():
            row, test_row = match.train_row - len(test_rows), test_rows[match.test_row]
            removal = {"id": remaining.ids[row], "step": "audit", "reason": "leak", "source": train_set.name}
            removal |= dict(zip(("file", "line"), remaining.get_origin(row), strict=True))
            removal |= {
                "test_id": test.corpus.ids[test_row],
                "test_source": test.sets[set_indices[test_row]].name,
            }
            yield row, removal | match.to_evidence()


def _format_removal(leak: Leak) -> dict[str, Any]:
    """Return the `removed.jsonl` row for the train document of `leak`."""
    removal = {"id": leak.train_id, "step": "audit", "reason": "leak", "source": leak.train_source}
    evidence_keys = ("test_id", "test_source", "reasons", "jaccard", "containment", "passage")
    return (
        removal
        | {"file": leak.train_file, "line": leak.train_line}
        | {key: getattr(leak, key) for key in evidence_keys}
    )

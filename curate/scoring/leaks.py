"""Matching of the leaks that an audit reported to the documents of the gold corpus."""

from pathlib import Path

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.leakage.schema import Summary
from curate.readers.fields import normalize_field_name
from curate.scoring.gold import index_rows_by_id
from curate.scoring.prediction_files import read_entries
from harvest.common.errors import InputError
from harvest.common.logs import get_logger

logger = get_logger(__name__)


class _Leak(msgspec.Struct):
    """The fields of a `leaks.jsonl` line that identify its test document."""

    test_id: str
    test_source: str = ""
    test_file: str = ""
    passage: str = ""
    # Set for a suspected match that the audit does not count as a leak.
    exclusion_reason: str = msgspec.field(default="", name="doubt")


def load_leak_mask(audit_path: Path, gold: Corpus, temp_directory: Path) -> Array:
    """Return a (len(gold),) bool array of the leaked documents.

    `audit_path` is the output directory of an audit, or its `leaks.jsonl`. Leaks of documents outside `gold`
    are ignored with a warning, or raise `InputError` if there are no other leaks.
    """
    path = audit_path / "leaks.jsonl" if audit_path.is_dir() else audit_path
    hint = "Specify the output directory of `curate audit`, or its leaks.jsonl."
    if not path.is_file():
        raise InputError(f"{path}: no such file.", hint)
    _check_coverage(path.with_name("summary.json"), gold)
    rows_by_id, is_leaked = index_rows_by_id(gold), np.zeros(len(gold), np.bool_)
    unmatched_sources: set[str] = set()
    unmatched_count = 0
    for entry in read_entries(path, temp_directory, "test_id"):
        try:
            leak = msgspec.convert(entry.value, _Leak)
        except msgspec.ValidationError as error:
            raise InputError(f"{entry.location}: invalid leak record ({error}).", hint) from None
        if leak.exclusion_reason or (leak.test_id in rows_by_id and is_leaked[rows_by_id[leak.test_id]]):
            continue
        if leak.test_id in rows_by_id and _is_same_document(leak, gold, rows_by_id[leak.test_id]):
            is_leaked[rows_by_id[leak.test_id]] = True
        else:
            unmatched_count += 1
            unmatched_sources.add(leak.test_source or "another test set")
    if unmatched_count and not is_leaked.any():
        raise InputError(
            f"{path}: the leaks refer to {', '.join(sorted(unmatched_sources))}, and none matches a gold "
            "document.",
            "Specify the audit that had the gold corpus as --test. If this is that audit, no gold document "
            "leaks, so omit --leaks.",
        )
    if unmatched_count:
        logger.warning(f"{path}: skipped {unmatched_count:,} leaks that do not match a gold document.")
    return is_leaked


def _check_coverage(summary_path: Path, gold: Corpus) -> None:
    """Reject an audit of fewer documents than `gold` has, since unaudited documents would count as clean."""
    try:
        audited_count = msgspec.json.decode(summary_path.read_bytes(), type=Summary).test_documents
    except FileNotFoundError, msgspec.DecodeError:  # The leaks file may have been moved without its summary.
        return
    if audited_count < len(gold):
        raise InputError(
            f"{summary_path}: the audit tested {audited_count:,} documents, but the gold corpus has "
            f"{len(gold):,}.",
            "Specify the audit that had the gold corpus as --test, or select the audited split with --split.",
        )


def _is_same_document(leak: _Leak, gold: Corpus, row: int) -> bool:
    """Return whether `leak` refers to the gold document at `row`, which has the same id.

    The id is not sufficient, because an audit may cover several test sets with the same ids. Files can be
    moved, so unless the absolute paths are equal, the document must contain the leaked passage.
    """
    if leak.test_file == gold.get_origin(row)[0] and Path(leak.test_file).is_absolute():
        return True
    title, body = gold.select(slice(row, row + 1)).read_titles_and_bodies()[0]
    # Compare without case, punctuation and whitespace.
    return normalize_field_name(leak.passage) in normalize_field_name(f"{title} {body}")

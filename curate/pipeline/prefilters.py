"""Built-in rules that run before a recipe's steps: duplicate ids and the trial limit."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from curate.common.files import to_json
from curate.corpus import Corpus
from curate.corpus.corpus import UNPUBLISHED
from curate.splitting.stratification import compute_random_keys
from curate.steps import Drop
from harvest.common.errors import InputError
from harvest.common.logs import get_logger

logger = get_logger(__name__)

# Numeric ids count as per-file line numbers only up to this ratio of distinct ids to records.
_MAX_DISTINCT_ID_RATIO = 0.75


def rename_line_number_ids(corpus: Corpus) -> None:
    """If the ids are line numbers that restart in each file, replace them with generated FILE:ID ids."""
    if not all(map(str.isdecimal, corpus.ids)) or len(set(corpus.ids)) > _MAX_DISTINCT_ID_RATIO * len(
        corpus.ids
    ):
        return
    file_stems = [Path(part.name).name.partition(".")[0] for part in corpus.parts]
    qualified_ids = [
        f"{file_stems[part_index]}:{record_id}"
        for part_index, record_id in zip(corpus.part_indices, corpus.ids, strict=True)
    ]
    # Records with the same id and the same text are duplicates, and do not indicate line numbers.
    distinct_record_count = len(set(zip(corpus.ids, corpus.digests.tolist(), strict=True)))
    if (
        len(set(qualified_ids)) == len(qualified_ids)
        and len(set(corpus.ids)) <= _MAX_DISTINCT_ID_RATIO * distinct_record_count
    ):
        logger.warning(
            f"The ids restart in each file, so the file name is prepended, as in {qualified_ids[0]}."
        )
        corpus.set_ids(qualified_ids, is_generated=True)


def check_id_conflicts(corpus: Corpus) -> None:
    """Raise `InputError` if two records have the same id and different texts."""
    digests = corpus.digests
    for rows in _iter_duplicate_id_rows(corpus):
        first_row, second_row = sorted(rows)
        if digests[first_row] != digests[second_row]:
            raise InputError(
                "{file}, line {line}: {cause}.".format(**_describe_conflict(corpus, second_row, first_row)),
                "Make the ids unique, or pass --skip-bad to keep only one record per id.",
            )


def drop_duplicate_ids(corpus: Corpus) -> Iterator[Drop]:
    """Yield drops for all but one record of each id."""
    digests = corpus.digests
    for row, kept_row in _iter_duplicate_id_rows(corpus):
        if digests[row] == digests[kept_row]:
            yield Drop(row, "repeated_record", kept=kept_row)
        else:
            yield Drop(row, "repeated_id", _describe_conflict(corpus, row, kept_row))


def _iter_duplicate_id_rows(corpus: Corpus) -> Iterator[tuple[int, int]]:
    """Yield (row, kept row) for all but one record of each id, preferring test to dev, train and no split."""
    id_counts = Counter(corpus.ids)
    rows = np.flatnonzero([id_counts[record_id] > 1 for record_id in corpus.ids])
    # Ties are broken by hash, so that the kept record does not depend on the input order.
    record_hashes = [hashlib.sha256(to_json(record)).digest() for record in corpus.select(rows).records()]
    kept_row_by_id: dict[str, int] = {}
    for _, _, row in sorted(
        zip((-corpus.published_splits[rows]).tolist(), record_hashes, rows.tolist(), strict=True)
    ):
        if (kept_row := kept_row_by_id.setdefault(corpus.ids[row], row)) != row:
            yield row, kept_row


def _describe_conflict(corpus: Corpus, row: int, other_row: int) -> dict[str, Any]:
    """Return the file and line of `row`, and a cause that names those of `other_row`."""
    file, line = corpus.get_origin(row)
    other_file, other_line = corpus.get_origin(other_row)
    cause = f"the id {corpus.ids[row]!r} also names another text at {other_file}, line {other_line}"
    return {"file": file, "line": line, "cause": cause}


def drop_beyond_limit(corpus: Corpus, limit: int) -> Iterator[Drop]:
    """Return drops for all but a deterministic sample of `limit` records, which prefers published ones."""
    order = np.lexsort((compute_random_keys(corpus, seed=-1), corpus.published_splits == UNPUBLISHED))
    return (Drop(row, "beyond_limit") for row in order[limit:].tolist())

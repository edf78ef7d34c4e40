"""Recovery of published ids for input records that have a different or unreliable id in a refresh.

An adopted dump has different ids than a crawl generates, and an id generated from a line number changes
when lines are inserted or removed.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np

import harvest
from curate.common.arrays import Array
from curate.common.files import to_json
from curate.corpus import Corpus
from curate.overlap.cross_join import find_cross_pairs
from curate.overlap.thresholds import Overlap
from curate.pipeline.inputs import BuildInput
from curate.release.previous import PreviousRelease


def restore_published_ids(build_input: BuildInput, previous: PreviousRelease, *, from_sources: bool) -> None:
    """Replace the unreliable ids in `build_input` with the ids under which the documents were published.

    An id is unreliable if it was generated or, with `from_sources`, if it was never published. Records and
    failures are matched by canonical URL, and the remaining records with generated ids by text. Each
    published id is assigned to at most one record.
    """
    corpus, published_ids = build_input.corpus, previous.split_by_id
    ids, is_generated = corpus.ids.copy(), corpus.has_generated_id
    is_unresolved = is_generated.copy()
    if from_sources:
        is_unresolved |= ~corpus.has_id_in(published_ids)
    if not is_unresolved.any() and not build_input.failures:
        return
    available_ids = published_ids.keys() - set(ids[~is_unresolved])
    old_records = previous.records.select(previous.records.has_id_in(available_ids))
    retired_documents = [entry for entry in previous.retired_documents if entry.id in available_ids]
    id_by_url = _index_by_unique_url(
        [
            *zip(old_records.column("url"), old_records.ids, strict=True),
            *((entry.url, entry.id) for entry in retired_documents),
        ]
    )

    def try_assign_id(row: int, published_id: str | None) -> None:
        if is_unresolved[row] and published_id in available_ids:
            if capture := build_input.captures.pop(ids[row], None):
                build_input.captures[published_id] = capture
            ids[row], is_unresolved[row] = published_id, False
            available_ids.remove(published_id)

    rows = np.flatnonzero(is_unresolved)
    row_by_url = _index_by_unique_url(zip(corpus.select(rows).column("url"), rows.tolist(), strict=True))
    for url, row in row_by_url.items():
        try_assign_id(row, id_by_url.get(url))
    build_input.failures = [
        failure
        if failure.id in published_ids
        else failure._replace(id=id_by_url.get(harvest.canonical_url(failure.evidence["url"]), failure.id))
        for failure in build_input.failures
    ]
    if (is_unresolved & is_generated).any():
        retired_versions = previous.iter_retired_records(retired_documents, ("train", "dev", "test"))
        for candidates in (old_records, *(records for _, records in retired_versions)):
            for row, published_id in _match_by_text(corpus, is_unresolved & is_generated, candidates):
                try_assign_id(row, published_id)
    # A new record's generated id must not collide with a published id, so it gets the text digest as suffix.
    digests = corpus.digests
    for row in np.flatnonzero(is_unresolved & is_generated).tolist():
        if ids[row] in published_ids:
            ids[row] += f"-{digests[row]:016x}"
    corpus.set_ids(ids)


def _index_by_unique_url[Value](pairs: Iterable[tuple[object, Value]]) -> dict[str, Value]:
    """Return the values of (URL, value) `pairs` by canonical URL, omitting missing and repeated URLs."""
    entries = [(harvest.canonical_url(url), value) for url, value in pairs if isinstance(url, str) and url]
    url_counts = Counter(url for url, _ in entries)
    return {url: value for url, value in entries if url_counts[url] == 1}


def _hash_records_without_ids(corpus: Corpus) -> list[bytes]:
    return [hashlib.sha256(to_json(record | {"id": ""})).digest() for record in corpus.records()]


def _match_by_text(corpus: Corpus, mask: Array, old_records: Corpus) -> Iterable[tuple[int, str]]:
    """Yield (row of `corpus`, id in `old_records`) candidates for the rows in the bool `mask`, best first.

    The order is: records that are identical except for the id, records with the same words, and similar
    records by descending Jaccard similarity. In the last group, a row or an id can occur more than once.
    """
    unmatched_rows = np.flatnonzero(mask)
    for compute_keys in (_hash_records_without_ids, lambda records: records.digests.tolist()):
        # Each list is in descending order, so that `pop` returns the first unmatched old row.
        old_rows_by_key: dict[object, list[int]] = {}
        for key, row in zip(
            compute_keys(old_records)[::-1], range(len(old_records) - 1, -1, -1), strict=True
        ):
            old_rows_by_key.setdefault(key, []).append(row)
        keys = compute_keys(corpus.select(unmatched_rows))
        matches = {
            row: old_rows_by_key[key].pop()
            for row, key in zip(unmatched_rows.tolist(), keys, strict=True)
            if old_rows_by_key.get(key)
        }
        yield from ((row, old_records.ids[old_row]) for row, old_row in matches.items())
        unmatched_rows = np.setdiff1d(unmatched_rows, list(matches)).astype(np.int64)
        old_records = old_records.select(
            np.setdiff1d(np.arange(len(old_records)), list(matches.values())).astype(np.int64)
        )
    if len(unmatched_rows) and len(old_records):
        pairs = find_cross_pairs(old_records, corpus.select(unmatched_rows), Overlap())
        pairs = pairs.take(np.argsort(-pairs.jaccard, kind="stable"))
        pairs = pairs.take(Overlap().meets_jaccard(pairs))
        yield from (
            (int(unmatched_rows[index]), old_records.ids[old_row])
            for old_row, index in zip(pairs.left_rows, pairs.right_rows, strict=True)
        )

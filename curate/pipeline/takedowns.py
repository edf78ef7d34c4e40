"""The built-in rule that removes the documents in a recipe's `takedown`, and the copies of their texts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import msgspec
import numpy as np

import harvest
from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.corpus.corpus import SPLITS
from curate.overlap.cross_join import find_cross_pairs
from curate.overlap.thresholds import Overlap
from curate.overlap.verification import verify_pairs
from curate.release.previous import PreviousRelease
from curate.release.rows import Retired
from curate.steps import Drop, Finding


class TakedownList:
    """Matches records against `entries`, each of which is an id or a URL. URLs are compared canonically."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._url_by_entry = {entry: harvest.canonical_url(entry) for entry in map(str.strip, entries)}
        self._keys, self._matched_keys = {*self._url_by_entry, *self._url_by_entry.values()}, set[str]()

    def match_entries(self, ids: Iterable[str], urls: Iterable[object]) -> Array:
        """Return whether the id or the URL of each record is an entry: (records,) bool."""
        matches = [
            self._keys
            & {record_id, harvest.canonical_url(url) if isinstance(url, str) and url else record_id}
            for record_id, url in zip(ids, urls, strict=True)
        ]
        self._matched_keys.update(*matches)
        return np.array(list(map(bool, matches)), np.bool_)

    def match_records(self, records: Corpus) -> Array:
        return self.match_entries(records.ids, records.column("url"))

    def match_retired_rows(self, rows: Sequence[Retired]) -> Array:
        return self.match_entries((row.id for row in rows), (row.url for row in rows))

    def list_unmatched_entries(self) -> list[str]:
        """Return the entries that no record has matched so far."""
        return [entry for entry, url in self._url_by_entry.items() if not {entry, url} & self._matched_keys]


def drop_takedowns(
    corpus: Corpus, entries: Sequence[str], previous: PreviousRelease | None
) -> Iterator[Drop | Finding]:
    """Yield drops for the records whose id or URL is in `entries`, and for their unpublished copies.

    Otherwise a copy would release the same text. Entries that match no record are reported as "unknown".
    The ids of `corpus` need not be unique.
    """
    takedown_list = TakedownList(entries)
    is_takedown = takedown_list.match_records(corpus)
    takedown_corpora = [corpus.select(is_takedown)]
    # The input may contain a copy but no longer the record itself, so earlier versions are searched too.
    if previous:
        takedown_corpora.append(previous.records.select(takedown_list.match_records(previous.records)))
        is_retired_takedown = takedown_list.match_retired_rows(previous.retired_texts)
        takedown_corpora += _load_retired_records(
            previous, compress(previous.retired_texts, is_retired_takedown)
        )
    yield Finding({"unknown": takedown_list.list_unmatched_entries()})
    # The same document can be in the input under a URL that is not an entry.
    is_takedown = is_takedown | _is_same_document(corpus, takedown_corpora)
    yield from (Drop(row, "takedown") for row in np.flatnonzero(is_takedown).tolist())
    candidate_rows = np.flatnonzero(~is_takedown & ~_is_published(corpus, previous))
    for takedown_records in filter(len, takedown_corpora) if len(candidate_rows) else ():
        pairs = find_cross_pairs(takedown_records, corpus.select(candidate_rows), Overlap())
        for takedown_row, copy_row, scores in zip(
            pairs.left_rows, candidate_rows[pairs.right_rows].tolist(), pairs.format_scores(), strict=True
        ):
            yield Drop(copy_row, "takedown_copy", {"copy_of": takedown_records.ids[takedown_row]} | scores)


def add_takedown_urls(
    retired_rows: list[Retired], corpus: Corpus, entries: Sequence[str], previous: PreviousRelease
) -> list[Retired]:
    """Return `retired_rows`, plus a row for each document that `entries` match only by an unpublished URL.

    The entry then still matches the document after the record with that URL has left `corpus`, the input.
    """
    takedown_list = TakedownList(entries)
    is_matched = takedown_list.match_retired_rows(retired_rows)
    row_by_id = {row.id: row for row in compress(retired_rows, ~is_matched) if not row.replaced}
    records = corpus.select(corpus.has_id_in(row_by_id))
    records = records.select(takedown_list.match_records(records))
    records = records.select(_is_same_document(records, [previous.records]))
    id_url_pairs = set(zip(records.ids, map(harvest.canonical_url, records.column("url")), strict=True))
    return retired_rows + [
        msgspec.structs.replace(row_by_id[record_id], url=url) for record_id, url in sorted(id_url_pairs)
    ]


def _load_retired_records(previous: PreviousRelease, rows: Iterable[Retired]) -> list[Corpus]:
    return [records for _, records in previous.iter_retired_records(list(rows), SPLITS)]


def _is_published(corpus: Corpus, previous: PreviousRelease | None) -> Array:
    """Return whether each record has a fixed split and does not replace a published text: (records,) bool."""
    if not previous:
        return corpus.has_fixed_split
    ids = set(corpus.ids)
    retired_corpora = _load_retired_records(
        previous, (row for row in previous.retired_documents if row.id in ids)
    )
    has_published_text = _is_same_document(corpus, [previous.records, *retired_corpora])
    return corpus.has_fixed_split & (has_published_text | ~corpus.has_id_in(previous.split_by_id))


def _is_same_document(corpus: Corpus, reference_corpora: Iterable[Corpus]) -> Array:
    """Return whether each record has the id and the text of a reference record: (records,) bool.

    Texts are compared by containment at any length, because an edit or a step may have changed one of them.
    """
    is_same = np.zeros(len(corpus), np.bool_)
    for references in reference_corpora:
        reference_rows_by_id = defaultdict[str, list[int]](list)
        for row, record_id in enumerate(references.ids):
            reference_rows_by_id[record_id].append(row)
        row_pairs = [
            (row, reference_row)
            for row, record_id in enumerate(corpus.ids)
            for reference_row in reference_rows_by_id.get(record_id, ())
        ]
        rows, reference_rows = np.array(row_pairs, np.int64).reshape(-1, 2).T
        is_equal = corpus.digests[rows] == references.digests[reference_rows]
        pairs = verify_pairs([corpus, references], rows[~is_equal], reference_rows[~is_equal] + len(corpus))
        is_same[rows[is_equal]] = True
        is_same[pairs.left_rows[pairs.containment >= Overlap().containment]] = True
    return is_same

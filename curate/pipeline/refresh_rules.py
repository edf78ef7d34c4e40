"""The rules that keep a refresh consistent with earlier versions. "Held-out" means dev and test."""

from collections.abc import Iterator

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.corpus.corpus import SPLITS, UNPUBLISHED
from curate.leakage.compare import find_leaking_train_rows
from curate.leakage.corpus_pair import CorpusPair
from curate.overlap.thresholds import Overlap
from curate.pipeline.context import BuildContext
from curate.pipeline.id_recovery import restore_published_ids
from curate.pipeline.inputs import BuildInput
from curate.pipeline.ledger import Ledger, Removal
from curate.release.data import iter_sidecar_rows
from curate.release.differences import iter_changed_fields
from curate.release.previous import PreviousRelease
from curate.release.rows import Capture
from curate.steps import Drop

# `UNPUBLISHED` is less than this index, and those of dev and test are greater.
_TRAIN_INDEX = SPLITS.index("train")


def create_refresh_ledger(
    build_input: BuildInput,
    previous: PreviousRelease,
    content_fields: set[str],
    context: BuildContext,
    *,
    from_sources: bool,
) -> Ledger:
    """Return the ledger of a refresh, in which published documents have their published ids and splits.

    Published documents that are missing from `build_input` without a deletion notice are carried over if
    the cause may be an error: if the input was fetched (`from_sources`), or has invalid lines. Otherwise
    they are recorded as `gone_from_input`.
    """
    restore_published_ids(build_input, previous, from_sources=from_sources)
    old_records, corpus = previous.records, build_input.corpus
    present_ids = set(corpus.ids)
    deleted_ids = {failure.id for failure in build_input.failures if failure.reason == "deleted"}
    missing_records = old_records.select(~old_records.has_id_in(present_ids | deleted_ids))
    failures, carried_count = build_input.failures, 0
    # An invalid line could be any of the missing documents.
    if from_sources or corpus.invalid_rows:
        corpus = corpus.append_records(missing_records)
        carried_count, carried_ids = len(missing_records), set(missing_records.ids)
        failures = [
            failure for failure in failures if failure.id not in carried_ids or failure.step == "list"
        ]
        captures = iter_sidecar_rows(previous.path / "captures.jsonl", Capture)
        build_input.captures |= {
            capture.id: (capture.route, capture.captured) for capture in captures if capture.id in carried_ids
        }
    else:
        failures = [
            Removal(record_id, "refresh", "gone_from_input", source, {})
            for record_id, source in zip(missing_records.ids, missing_records.sources, strict=True)
        ]
    split_indices = np.fromiter(
        (previous.split_by_id.get(record_id, UNPUBLISHED) for record_id in corpus.ids),
        np.int8,
        len(corpus.ids),
    )
    is_published = split_indices != UNPUBLISHED
    corpus.set_published_splits(
        np.where(is_published, split_indices, corpus.published_splits),
        has_fixed_split=corpus.has_fixed_split | is_published,
    )
    ledger = Ledger(corpus, failures, build_input.captures, context)
    ledger.is_carried_over[len(corpus.ids) - carried_count :] = True
    ledger.is_content_unchanged = lambda rows: _is_content_unchanged(
        ledger.corpus.select(rows), previous, content_fields
    )
    return ledger


def _is_content_unchanged(corpus: Corpus, previous: PreviousRelease, content_fields: set[str]) -> Array:
    """Return whether each record is in `previous` with equal `content_fields`: (rows,) bool."""
    old_rows = np.fromiter(
        (previous.row_by_id.get(record_id, -1) for record_id in corpus.ids), np.int64, len(corpus)
    )
    mask = old_rows >= 0
    changed_fields = iter_changed_fields(previous.records.select(old_rows[mask]), corpus.select(mask))
    mask[mask] = [not content_fields.intersection(fields) for fields in changed_fields]
    return mask


def drop_new_held_out_records(corpus: Corpus, previous: PreviousRelease) -> Iterator[Drop]:
    """Yield drops for the new records that the input assigns to dev or test.

    Those splits are frozen, and a record intended for evaluation must not be moved to train.
    """
    for row in np.flatnonzero(corpus.published_splits > _TRAIN_INDEX).tolist():
        if corpus.ids[row] not in previous.split_by_id:
            yield Drop(row, f"{SPLITS[corpus.published_splits[row]]}_is_frozen")


def drop_former_held_out_overlaps(corpus: Corpus, previous: PreviousRelease) -> Iterator[Drop]:
    """Yield drops for new or changed records outside dev and test that overlap a former held-out text.

    Such a text was removed or edited, but scores on the versions that contain it must remain valid.
    """
    old_records = previous.records
    digest_by_id = dict(zip(corpus.ids, corpus.digests.tolist(), strict=True))
    is_removed_or_edited = np.fromiter(
        (
            digest_by_id.get(record_id) != digest
            for record_id, digest in zip(old_records.ids, old_records.digests.tolist(), strict=True)
        ),
        np.bool_,
        len(old_records),
    )
    is_newly_retired = is_removed_or_edited & (old_records.published_splits > _TRAIN_INDEX)
    former_versions = [(previous.manifest.version, old_records.select(is_newly_retired))]
    former_versions += previous.iter_retired_records(previous.retired_texts, SPLITS[1:])
    unchanged_ids = set(old_records.ids[~is_removed_or_edited])
    rows = corpus.sort_rows_by_id()
    rows = rows[(corpus.published_splits[rows] <= _TRAIN_INDEX) & ~corpus.has_id_in(unchanged_ids)[rows]]
    for version, held_out in former_versions:
        for match in (
            find_leaking_train_rows(CorpusPair(held_out, corpus.select(rows)), Overlap())
            if len(held_out) and len(rows)
            else ()
        ):
            evidence = {"former_id": held_out.ids[match.test_row], "version": version} | match.to_evidence()
            yield Drop(
                # A `CorpusPair` numbers its train rows after its test rows.
                int(rows[match.train_row - len(held_out)]),
                f"overlaps_former_{SPLITS[held_out.published_splits[match.test_row]]}",
                evidence,
            )

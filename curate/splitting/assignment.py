"""Split assignment: gives each document a split, or drops it with a reason.

Documents that overlap, share a distinctive title or have the same `together` value form a *group*: a
connected component that is assigned as a unit. Groups that are constrained by published documents or by
boilerplate are assigned first, and all others by iterative stratification.
"""

from typing import Any, NamedTuple

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.corpus.corpus import SPLITS, UNPUBLISHED
from curate.leakage.title_pairs import find_title_links
from curate.overlap.clusters import cluster_documents, merge_clusters
from curate.overlap.cross_join import find_cross_pairs
from curate.splitting.settings import SplitSettings
from curate.splitting.strata import Strata, compute_strata
from curate.splitting.stratification import UNASSIGNED, assign_bins, compute_random_keys
from harvest.common.errors import CheckFailed
from harvest.common.logs import get_logger

logger = get_logger(__name__)

TRAIN, DEV, TEST = range(3)
DROPPED = -2


class Assignment(NamedTuple):
    # Each document's index in `SPLITS`, or `DROPPED`: (documents,) int8.
    splits: Array
    drops: list[Drop]
    # Group statistics for the manifest.
    metadata: dict[str, Any]


def assign_splits(corpus: Corpus, settings: SplitSettings, *, is_frozen: bool = False) -> Assignment:
    """Assign the documents of `corpus` to splits.

    Published documents never move to another split, and count towards the sizes of dev and test. If
    `is_frozen` is true, no document is added to dev or test.
    """
    return _SplitAssigner(corpus, settings, is_frozen).assign()


def _group_by_field(corpus: Corpus, field: str) -> Array:
    """Return, for each row, the first row with the same value of `field`: (documents,) int64.

    A row without a value maps to itself, and so does every row if `field` is empty.
    """
    if not field:
        return np.arange(len(corpus))
    corpus.require_field(field, "`together`")
    first_rows: dict[str, int] = {}
    values = enumerate(corpus.column(field))
    return np.array(
        [row if value in (None, "") else first_rows.setdefault(str(value), row) for row, value in values],
        np.int64,
    )


class _SplitAssigner:
    """The state of one assignment. Every mask is (documents,) bool, and every split an index in `SPLITS`."""

    def __init__(self, corpus: Corpus, settings: SplitSettings, is_frozen: bool) -> None:
        self.corpus, self.settings, self.is_frozen = corpus, settings, is_frozen
        self.splits = corpus.published_splits.copy()
        self.drops: list[Drop] = []
        self.is_test_only = np.zeros(len(corpus), np.bool_)
        for source in settings.test_only:
            self.is_test_only |= corpus.sources == source
        # For (dev, test). Documents of test-only sources are added on top of these.
        self.target_sizes = (0, 0) if is_frozen else settings.compute_sizes(int((~self.is_test_only).sum()))
        self.groups, self.is_boilerplate = cluster_documents(corpus, settings.overlap)
        merge_clusters(self.groups, *find_title_links(corpus))
        self.field_groups = _group_by_field(corpus, settings.together)
        merge_clusters(self.groups, np.arange(len(corpus)), self.field_groups)

    def assign(self) -> Assignment:
        if self.is_frozen:
            rejected_rows = np.flatnonzero(self.is_test_only & (self.splits == UNASSIGNED)).tolist()
            self._apply_drops([Drop(row, "test_is_frozen") for row in rejected_rows])
        self._assign_published_groups()
        # Boilerplate documents go to train, where their text occurs under any assignment.
        self._assign_split(self._expand_to_groups(self.is_boilerplate) | self.is_frozen, TRAIN)
        if (self.splits == UNASSIGNED).any():
            strata, random_keys = (
                compute_strata(self.corpus, self.settings),
                compute_random_keys(self.corpus, self.settings.seed),
            )
            for source, max_count in sorted(self.settings.test_only.items()):
                self._assign_test_only_source(source, max_count, strata, random_keys)
            rows = np.flatnonzero(~self.is_test_only & (self.splits != DROPPED))
            sizes = [max(len(rows) - sum(self.target_sizes), 0), *self.target_sizes]
            self.splits[rows] = assign_bins(rows, self.groups, self.splits, sizes, strata, random_keys)
            self._check_sizes(np.bincount(self.splits[rows], minlength=3).tolist())
        group_sizes = np.bincount(self.groups)
        metadata = {
            "overlap_groups": int((group_sizes > 1).sum()),
            "largest_group": int(group_sizes.max(initial=0)),
        }
        return Assignment(self.splits, self.drops, metadata)

    def _expand_to_groups(self, mask: Array) -> Array:
        """Return the mask of all documents whose group has a document in `mask`."""
        return np.isin(self.groups, self.groups[mask])

    def _apply_drops(self, drops: list[Drop]) -> None:
        self.drops += drops
        self.splits[[drop.row for drop in drops]] = DROPPED

    def _assign_split(self, mask: Array, split: int) -> None:
        """Assign the unassigned documents in `mask` to `split`. Outside test, drop the test-only ones."""
        mask = mask & (self.splits == UNASSIGNED)
        self.splits[mask] = split
        if split != TEST:
            rejected_rows = np.flatnonzero(mask & self.is_test_only).tolist()
            self._apply_drops([Drop(row, f"overlaps_{SPLITS[split]}") for row in rejected_rows])

    def _assign_published_groups(self) -> None:
        """Assign new documents to the split of the published documents in their group, where possible.

        That is impossible if the group also has a document of an earlier split, or if dev or test would
        exceed its target size. Then the documents that would leak into the held-out ones are dropped, and
        the remaining unassigned documents go to train.
        """
        for held_out_split, target_size in zip((TEST, DEV), self.target_sizes[::-1], strict=True):
            is_held_out = self.splits == held_out_split
            # In a group with a held-out document, but unassigned or in an earlier split.
            is_linked = (
                self._expand_to_groups(is_held_out)
                & (self.splits < held_out_split)
                & (self.splits != DROPPED)
            )
            has_conflict = self._expand_to_groups(is_linked & (self.splits != UNPUBLISHED))
            if ((is_held_out | is_linked) & ~self.is_test_only).sum() > target_size:
                has_conflict |= is_linked
            self._assign_split(is_linked & ~has_conflict, held_out_split)
            self._drop_overlapping_rows(
                np.flatnonzero(is_held_out & self._expand_to_groups(is_linked & has_conflict)),
                np.flatnonzero(is_linked & has_conflict),
                held_out_split,
            )
            self._drop_field_group_members(is_held_out, is_linked & has_conflict, held_out_split)
        self._assign_split(self._expand_to_groups(self.splits >= TRAIN), TRAIN)

    def _drop_overlapping_rows(
        self, held_out_rows: Array, candidate_rows: Array, held_out_split: int
    ) -> None:
        """Drop the `candidate_rows` that directly overlap one of `held_out_rows`, citing the most similar."""
        if not len(candidate_rows):
            return
        held_out_rows = held_out_rows[self.corpus.select(held_out_rows).sort_rows_by_id()]
        candidate_rows = candidate_rows[self.corpus.select(candidate_rows).sort_rows_by_id()]
        pairs = find_cross_pairs(
            self.corpus.select(held_out_rows), self.corpus.select(candidate_rows), self.settings.overlap
        )
        pairs = pairs.take(np.argsort(-pairs.jaccard, kind="stable"))
        pairs = pairs.take(np.unique(pairs.right_rows, return_index=True)[1])
        overlaps = zip(
            candidate_rows[pairs.right_rows].tolist(),
            pairs.format_scores(),
            held_out_rows[pairs.left_rows].tolist(),
            strict=True,
        )
        reason = f"overlaps_{SPLITS[held_out_split]}"
        self._apply_drops([Drop(row, reason, scores, kept_row) for row, scores, kept_row in overlaps])

    def _drop_field_group_members(self, is_held_out: Array, is_candidate: Array, held_out_split: int) -> None:
        """Drop the candidates that have a held-out document's `together` value but cannot join its split."""
        held_out_rows = np.flatnonzero(is_held_out)
        held_out_rows = held_out_rows[self.corpus.select(held_out_rows).sort_rows_by_id()]
        # By field group. The order is reversed, so that the row with the lowest id overwrites the others.
        kept_rows = dict(
            zip(self.field_groups[held_out_rows][::-1].tolist(), held_out_rows[::-1].tolist(), strict=True)
        )
        rows = np.flatnonzero(
            is_candidate & (self.splits != DROPPED) & np.isin(self.field_groups, list(kept_rows))
        ).tolist()
        reason = f"belongs_with_{SPLITS[held_out_split]}"
        self._apply_drops([Drop(row, reason, kept=kept_rows[self.field_groups[row]]) for row in rows])

    def _assign_test_only_source(
        self, source: str, max_count: int, strata: Strata, random_keys: Array
    ) -> None:
        """Assign a stratified sample of up to `max_count` documents of `source` to test, and drop others."""
        is_from_source = self.corpus.sources == source
        # A sampled document moves its entire group to test, so test needs capacity for the regular documents
        # of these groups. Without it, all groups with regular documents go to train.
        is_linked = (
            ~self.is_test_only
            & (self.splits == UNASSIGNED)
            & self._expand_to_groups(is_from_source & (self.splits == UNASSIGNED))
        )
        if is_linked.sum() > self.target_sizes[1] - (~self.is_test_only & (self.splits == TEST)).sum():
            self._assign_split(self._expand_to_groups(is_linked), TRAIN)
        rows = np.flatnonzero(is_from_source & np.isin(self.splits, (UNASSIGNED, TEST)))
        max_count = min(max_count, len(rows))
        # Bin 1 is the sample, and bin 0 the documents to drop.
        fixed_bins = np.where(self.splits == TEST, 1, UNASSIGNED).astype(np.int8)
        bin_sizes = [len(rows) - max_count, max_count]
        is_sampled = np.zeros(len(is_from_source), np.bool_)
        is_sampled[rows] = assign_bins(rows, self.groups, fixed_bins, bin_sizes, strata, random_keys) == 1
        self._apply_drops(
            [Drop(row, "test_is_full", {"most": max_count}) for row in rows[~is_sampled[rows]].tolist()]
        )
        self._assign_split(self._expand_to_groups(is_sampled & (self.splits == UNASSIGNED)), TEST)

    def _check_sizes(self, split_sizes: list[int]) -> None:
        """Warn if dev or test is below its target size, and raise `CheckFailed` if it is then empty.

        The check is skipped if any document is published.
        """
        if (self.corpus.published_splits != UNPUBLISHED).any():
            return
        for name, target_size, size in zip(SPLITS[1:], self.target_sizes, split_sizes[1:], strict=True):
            message = (
                f"{name} has {size:,} of the {target_size:,} requested documents, because overlapping "
                f"documents must be in one split (the largest group has {np.bincount(self.groups).max():,})."
            )
            if size == 0 < target_size:
                raise CheckFailed(
                    message, "Remove duplicates first with `curate dedup`, or specify a different size."
                )
            if size < target_size:
                logger.warning(message)

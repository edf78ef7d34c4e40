"""The ledger, which applies the actions of steps. Only it removes records, so every removal is recorded."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.corpus.corpus import SPLITS, UNPUBLISHED
from curate.leakage.compare import find_leaks_between_splits
from curate.pipeline.context import BuildContext
from curate.pipeline.recipe import Stage
from curate.pipeline.updates import buffer_updates
from curate.release.manifest import StepCounts, sort_by_key
from curate.splitting.assignment import assign_splits
from curate.splitting.settings import SplitSettings
from curate.steps import Drop, Finding, Update
from harvest.common.errors import InputError

type Actions = Iterable[Drop | Update | Finding]
type MetadataBySource = dict[str, dict[str, Any]]
# The steps at which an input can fail before it becomes a record, in the order of the manifest.
_INPUT_STEPS = ("list", "fetch", "extract", "read", "refresh")


class Removal(NamedTuple):
    """An input that is not released. `row` and `kept_row` are rows of `Ledger.corpus`."""

    id: str
    step: str
    reason: str
    source: str
    evidence: dict[str, Any]
    row: int | None = None  # None for an input that never became a record.
    kept_row: int | None = None  # The record that this one matches, such as the original of a duplicate.


class Ledger:
    """Tracks which records of a corpus remain, and the step and reason of every removal.

    Attributes:
        corpus: All loaded records, including the removed ones.
        captures: (route, capture time) by record id.
        input_count: The number of records, `failures` and invalid input lines.
        is_kept: (rows,) bool, false once a record is removed.
        is_carried_over: (rows,) bool, true for records that a refresh copied from the previous version.
        is_content_unchanged: Maps an array of rows to a bool array, true where the content equals that of
            the previous version. A refresh sets it.
        step_counts: The manifest entries of the steps applied so far.
    """

    def __init__(
        self,
        corpus: Corpus,
        failures: Iterable[Removal] = (),
        captures: dict[str, tuple[str, str]] | None = None,
        context: BuildContext | None = None,
    ) -> None:
        self.corpus = corpus.with_workspace(context.data_directory) if context else corpus
        self.captures, self._temp_directory = captures or {}, context.temp_directory if context else None
        self.is_kept = np.ones(len(corpus), np.bool_)
        self.removals: list[Removal] = []
        self.step_counts: list[StepCounts] = []
        self.is_carried_over = np.zeros(len(corpus), np.bool_)
        self.is_content_unchanged: Callable[[Array], Array] = lambda rows: np.zeros(len(rows), np.bool_)
        input_removals = [*failures] + [
            Removal(f"{row.file}:{row.line}", "read", "damaged", "", msgspec.structs.asdict(row))
            for row in corpus.invalid_rows
        ]
        self.input_count = len(corpus) + len(input_removals)
        for step_name in _INPUT_STEPS:
            if removals := [removal for removal in input_removals if removal.step == step_name]:
                self._add_step(step_name, removals, {})

    def select_remaining(self) -> Corpus:
        return self.corpus.select(np.flatnonzero(self.is_kept))

    def apply_stage(self, stage: Stage, *, per_source: bool = False, is_new: bool = False) -> None:
        """Run a recipe step on the remaining records.

        It runs separately on each source if `per_source` is set or `stage` has per-source settings.

        A drop of a published record is ignored if the record's content is unchanged, or if the drop is
        `relative` to other records. This protection does not apply if the step `is_new`, meaning that the
        previous version lacked these settings, or if the step has `evicts_published`.
        """
        remaining = self.select_remaining()
        views = {"": remaining} if len(remaining) else {}
        if per_source or stage.steps_by_source:
            sources = remaining.sources
            views = {source: remaining.select(sources == source) for source in sorted(set(sources))}
        actions_by_source = {
            source: (view, stage.steps_by_source.get(source, stage.step).decide(view))
            for source, view in views.items()
        }
        drops, metadata = self._process_actions(stage.name, actions_by_source)
        if not is_new and not stage.step.evicts_published:
            has_fixed_split = self.corpus.has_fixed_split
            rows = np.array([row for row in drops if has_fixed_split[row]], np.int64)
            for row, is_unchanged in zip(rows.tolist(), self.is_content_unchanged(rows), strict=True):
                if is_unchanged or drops[row].relative:
                    del drops[row]
        self._apply_drops(stage.name, drops, metadata)

    def apply_rule(
        self, step_name: str, rule: Callable[[Corpus], Actions], *, omit_if_empty: bool = False
    ) -> None:
        """Run a built-in `rule` on the remaining records. It can also remove published records.

        With `omit_if_empty`, the step is listed in `step_counts` only if it removes a record.
        """
        remaining = self.select_remaining()
        drops, metadata = self._process_actions(step_name, {"": (remaining, rule(remaining))})
        if drops or not omit_if_empty:
            self._apply_drops(step_name, drops, metadata)

    def split_records(self, settings: SplitSettings, *, freeze_held_out: bool = False) -> dict[str, Corpus]:
        """Return the remaining records by split, and remove those that cannot be assigned to any.

        With `freeze_held_out`, no unassigned record is added to dev or test.
        """
        remaining = self.select_remaining()
        split_indices, drops, metadata = assign_splits(remaining, settings, is_frozen=freeze_held_out)
        self.apply_rule("split", lambda _: [Finding(metadata), *drops])
        return {split: remaining.select(split_indices == index) for index, split in enumerate(SPLITS)}

    def compute_split_indices(self, splits: dict[str, Corpus]) -> Array:
        """Return the index in `SPLITS` of each row of `corpus`, or `UNPUBLISHED` if it is not in `splits`."""
        split_indices = np.full(len(self.corpus), UNPUBLISHED)
        for index, split in enumerate(SPLITS):
            split_indices[splits[split].table_rows] = index
        return split_indices

    def remove_leaks(self, splits: dict[str, Corpus]) -> dict[str, Corpus]:
        """Remove the records that leak from train into dev or test, or from dev into test.

        Return `splits` without them.
        """
        split_indices = self.compute_split_indices(splits)
        drops = {
            row: Drop(
                row, f"leaks_into_{SPLITS[split_indices[held_out_row]]}", match.to_evidence(), held_out_row
            )
            for row, held_out_row, match in find_leaks_between_splits(self.corpus, split_indices)
        }
        split_indices[list(drops)] = UNPUBLISHED
        self._apply_drops("audit", drops, {})
        return {split: self.corpus.select(split_indices == index) for index, split in enumerate(SPLITS)}

    def _process_actions(
        self, step_name: str, actions_by_source: dict[str, tuple[Corpus, Actions]]
    ) -> tuple[dict[int, Drop], MetadataBySource]:
        """Apply the updates among the actions, and return the drops by row and the step's metadata.

        `actions_by_source` has (view, actions) pairs. The rows of the actions refer to the view, and those
        of the returned drops to `corpus`.
        """
        drops: dict[int, Drop] = {}
        metadata: MetadataBySource = {}
        with buffer_updates(self.corpus, self._temp_directory) as add_update:
            for source, (view, actions) in actions_by_source.items():
                for action in actions:
                    if isinstance(action, Finding):
                        metadata.setdefault(source, {}).update(action.facts)
                        continue
                    if not isinstance(action, Drop | Update) or not 0 <= action.row < len(view):
                        hint = "Yield Drop(row, reason) or Update(row, fields), with 0 <= row < len(corpus)."
                        raise InputError(f"The step {step_name} yielded the invalid action {action!r}.", hint)
                    row = int(view.table_rows[action.row])
                    if isinstance(action, Drop):
                        kept_row = None if action.kept is None else int(view.table_rows[action.kept])
                        drops.setdefault(row, msgspec.structs.replace(action, row=row, kept=kept_row))
                    # A carried-over record already includes the updates of the run that published it.
                    elif not self.is_carried_over[row] and (oversize_drop := add_update(row, action)):
                        drops[row] = oversize_drop
        # Create a new view, because updates invalidate the cached properties of the old one.
        self.corpus = self.corpus.select(slice(None))
        return drops, metadata

    def _apply_drops(self, step_name: str, drops: dict[int, Drop], metadata: MetadataBySource) -> None:
        self.is_kept[list(drops)] = False
        corpus = self.corpus
        removals = [
            Removal(
                corpus.ids[row], step_name, drop.reason, corpus.sources[row], drop.evidence, row, drop.kept
            )
            for row, drop in drops.items()
        ]
        removals.sort(key=lambda removal: (len(removal.id), removal.id, removal.reason))
        self._add_step(step_name, removals, metadata)

    def _add_step(self, step_name: str, removals: list[Removal], metadata: MetadataBySource) -> None:
        reason_counts = sort_by_key(Counter(removal.reason for removal in removals))
        source_counts = sort_by_key(Counter(removal.source for removal in removals))
        received_count = self.input_count - len(self.removals)
        self.step_counts.append(
            StepCounts(step_name, received_count, len(removals), reason_counts, source_counts, metadata)
        )
        self.removals += removals

    def iter_removal_rows(self, *, with_origins: bool = False) -> Iterable[dict[str, Any]]:
        """Yield the rows of `removed.jsonl`. `with_origins` adds the input file and line of each record."""
        removal_step_by_row = {removal.row: removal.step for removal in self.removals}
        for removal in self.removals:
            entry: dict[str, Any] = {"id": removal.id, "step": removal.step, "reason": removal.reason}
            if removal.source:
                entry["source"] = removal.source
            if with_origins and removal.row is not None:
                entry["file"], entry["line"] = self.corpus.get_origin(removal.row)
            if removal.kept_row is not None:
                entry["kept_id"] = self.corpus.ids[removal.kept_row]
                if with_origins:
                    entry["kept_file"], entry["kept_line"] = self.corpus.get_origin(removal.kept_row)
                if removal.kept_row in removal_step_by_row:
                    entry["kept_later_removed_by"] = removal_step_by_row[removal.kept_row]
            yield entry | {key: value for key, value in removal.evidence.items() if key not in entry}

"""The `Step` base class. A step only returns actions; the pipeline applies and records them."""

from collections.abc import Iterable
from typing import ClassVar

import msgspec

from curate.corpus.actions import Drop, Finding, Update
lazy from curate.corpus import Corpus


class Step(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A pipeline step. A subclass implements `decide`, and its struct fields are its keys in a recipe."""

    # The record fields that `decide` passes to `corpus.column`. Declaring them saves a pass over the files.
    columns: ClassVar[tuple[str, ...]] = ()
    # Keys whose values are lists of paths, relative to the recipe's directory.
    path_keys: ClassVar[tuple[str, ...]] = ()
    # Keys with machine-specific values, such as a server URL. A release records only whether they were set.
    local_keys: ClassVar[tuple[str, ...]] = ()
    # Whether a refresh may remove a published record even if neither the record nor the step has changed.
    evicts_published: ClassVar[bool] = False

    def get_required_columns(self) -> Iterable[str]:
        """Return `columns`. Override this method if the columns depend on the step's settings."""
        return self.columns

    def check_ready(self) -> None:
        """Raise an error if the step cannot run. It is called before harvesting, which can take days."""

    def decide(self, corpus: Corpus) -> Iterable[Drop | Update | Finding]:
        """Return the actions to apply. Their row numbers are those of `corpus`."""
        raise NotImplementedError(f"{type(self).__name__} must implement `decide`")

"""The actions that a step returns. Only the ledger applies them."""

from typing import Any

import msgspec


class Drop(msgspec.Struct, frozen=True):
    """Remove `row`. `reason` is a short snake_case code, and `evidence` is written to `removed.jsonl`."""

    row: int
    reason: str
    evidence: dict[str, Any] = {}
    # The row that is kept instead, such as the original of a duplicate.
    kept: int | None = None
    # Whether the decision depends on the other records, as a quartile does. If so, it does not apply to
    # records that are already published.
    relative: bool = False


class Update(msgspec.Struct, frozen=True):
    """Set `fields` of `row`, which may include the title and body. Later steps see them. The id is kept."""

    row: int
    fields: dict[str, Any]
    # The names of fields to delete.
    without: tuple[str, ...] = ()


class Finding(msgspec.Struct, frozen=True):
    """Metadata that a step computed, such as its thresholds, for the manifest and the report."""

    facts: dict[str, Any]

"""The value types of a source: the `Target`s that it selects, and the outcomes that it yields.

Every input has exactly one outcome, a `Harvested` or a `FailedInput`.
"""

from typing import Any, Literal

import msgspec

Record = dict[str, Any]
Split = Literal["train", "dev", "test"]
# The lower-case words that denote a split.
SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "devel": "dev",
    "development": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "test": "test",
    "testing": "test",
}


class Harvested(msgspec.Struct, frozen=True):
    """An extracted record with its provenance.

    Attributes:
        record: The fields of the record, as JSON values.
        split: The split that a published list assigns to it, if any.
        captured: The archive's capture time, or else the time at which this body was first fetched, as
            YYYYMMDDhhmmss in UTC.
        route: How the document was obtained: "saved", "wayback" or "live" for news.
    """

    record: Record
    split: Split | None = None
    captured: str | None = None
    route: str | None = None


class FailedInput(msgspec.Struct, frozen=True):
    """An input that produced no record. Stored as JSON by field name.

    Attributes:
        source: The name of the source.
        step: The stage that failed.
        reason: A short snake_case code.
        evidence: Details, as JSON values.
    """

    id: str
    url: str
    source: str
    step: Literal["list", "fetch", "extract"]
    reason: str
    evidence: dict[str, Any] = {}


class Target(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A document to fetch. Stored as a JSON array, so the field order is part of the raw store format.

    Attributes:
        url: The URL of the document, which is its key in the store.
        timestamp: The archive capture that a list or the CDX index specifies, if any.
        captured_url: The URL of that capture, if it differs from `url`.
        id: The identifier that a list or the service assigns, if any.
        split: The split that a list assigns, if any.
        version: The listing's version token, or empty if it has none. While the token is unchanged, a
            refresh sends no request for the document.
    """

    url: str
    timestamp: str | None = None
    captured_url: str | None = None
    id: str | None = None
    split: Split | None = None
    version: str = ""


class Selection(msgspec.Struct, frozen=True):
    """A job's targets, and the inputs that could not be resolved to a target."""

    targets: list[Target]
    # Stored under the key "lost" in raw store format 1.
    failures: list[FailedInput] = msgspec.field(default_factory=list, name="lost")

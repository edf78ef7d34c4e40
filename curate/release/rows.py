"""The row types of a release's JSON Lines files, used by `verify` and to generate `schemas/`."""

from typing import Annotated

import msgspec

from harvest.common.records import Split

Id = Annotated[str, msgspec.Meta(min_length=1)]


class Record(msgspec.Struct, gc=False):
    """A document. Additional fields are copied from the input unchanged."""

    id: Id
    title: str
    abstract: Annotated[str, msgspec.Meta(description="The body.")]
    keyword: Annotated[list[list[str]], msgspec.Meta(description="Keyphrases, each as a list of variants.")]


class Link(msgspec.Struct):
    """A document of a links-only release."""

    id: Id
    url: str
    source: str
    route: str
    captured: str
    text_sha256: Annotated[
        str, msgspec.Meta(description="The SHA-256 of the title, a line feed and the body, in UTF-8.")
    ]
    keyword_sha256: Annotated[str, msgspec.Meta(description="The SHA-256 of the keyphrases as compact JSON.")]


class Removed(msgspec.Struct):
    """An input that is not released. Additional fields contain the evidence."""

    id: str
    step: str
    reason: str
    source: str = ""
    kept_id: str = ""


class TableRow(msgspec.Struct):
    """An item of a list field that the recipe's `tables` stores in a separate file."""

    record_id: Id
    split: Split


class Capture(msgspec.Struct):
    """A record's fetch route and time: YYYYMMDDhhmmss for an archive capture, otherwise YYYYMMDD."""

    id: Id
    route: str
    captured: str


class Retired(msgspec.Struct):
    """A document text that only earlier versions contain. A document that reappears keeps its split."""

    id: Id
    split: Split
    url: str
    last_version: str
    # True if the document reappeared or was edited after `last_version`, so that the row only refers to
    # the text that dev or test contained in that version.
    replaced: bool = False

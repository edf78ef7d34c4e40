"""The structs of a recipe's `[release]` and `[[charts]]` tables."""

from typing import Annotated, Literal

import msgspec

TableName = Annotated[str, msgspec.Meta(pattern=r"\A[a-z][a-z0-9_]{0,40}\Z")]
_RESERVED_NAMES = (
    "train",
    "dev",
    "validation",
    "test",
    "removed",
    "changes",
    "retired",
    "captures",
    "default",
)


class ReleaseSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Fields that contain lists of objects, and are written to separate files.
    tables: tuple[TableName, ...] = ()
    # Fields whose changes count as content changes for versioning, in addition to the title, body and
    # keyphrases. Defaults to `tables`.
    content: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if conflicts := [
            name for name in self.tables if name in (*_RESERVED_NAMES, "id", "title", "abstract", "keyword")
        ]:
            raise ValueError(f"`tables` cannot contain the reserved name {conflicts[0]!r}")

    def get_content_fields(self) -> set[str]:
        return {"title", "abstract", "keyword", *(self.tables if self.content is None else self.content)}


class Chart(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A report chart of a field: its most frequent labels, its item counts, or its labels by year."""

    title: str
    field: str
    show: Literal["values", "counts", "years"] = "values"

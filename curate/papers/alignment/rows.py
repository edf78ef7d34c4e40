"""The types of the alignment's output rows, which are JSON-serialisable dictionaries."""

from typing import Literal, TypedDict

type Operation = Literal["unchanged", "revised", "inserted", "deleted", "split", "merged", "regrouped"]


class SpanPair(TypedDict):
    """`old` and `new` are half-open `[start, end]` character offsets into the row's old and new text."""

    old: list[int]
    new: list[int]
    old_text: str
    new_text: str


class Edit(SpanPair):
    type: Literal["insertion", "deletion", "substitution"]
    intention: str
    intention_source: Literal["predicted"]
    confidence: float | None


class ParagraphRow(TypedDict):
    """A group of paragraphs. `old` and `new` are zero-based paragraph indexes."""

    old: list[int]
    new: list[int]
    operation: Operation
    moved: bool
    old_text: str
    new_text: str


class SentenceRow(ParagraphRow):
    """A group of sentences. `old` and `new` are sentence indexes, with one paragraph index for each."""

    old_paragraphs: list[int]
    new_paragraphs: list[int]
    edits: list[Edit]
    reorderings: list[SpanPair]


def classify_operation(old_count: int, new_count: int, is_changed: bool) -> Operation:
    """Return the operation of a group with `old_count` old and `new_count` new sentences or paragraphs."""
    if not (old_count and new_count):
        return "deleted" if old_count else "inserted"
    if not is_changed:
        return "unchanged"
    if old_count == 1:
        return "revised" if new_count == 1 else "split"
    return "merged" if new_count == 1 else "regrouped"

"""Rendering of an alignment as a side-by-side HTML page."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from curate.papers.alignment.intentions import INTENTIONS
from curate.papers.alignment.rows import SentenceRow
from curate.report.renderer import render_template


def render_side_by_side(
    rows: list[SentenceRow],
    old_name: str,
    new_name: str,
    operation_counts: Counter[str],
    intention_counts: Counter[str],
) -> str:
    return render_template(
        "alignment.html",
        old_name=old_name,
        new_name=new_name,
        operation_counts=operation_counts,
        intention_counts=intention_counts,
        intention_labels={name: name.replace("_", " or ") for name in INTENTIONS},
        row_groups=list(_group_by_paragraph(rows)),
        iter_segments=_iter_segments,
    )


def _group_by_paragraph(rows: list[SentenceRow]) -> Iterator[list[SentenceRow]]:
    """Split `rows` wherever either version starts a paragraph. The old position of a moved row is ignored."""
    group: list[SentenceRow] = []
    last_old_index = last_new_index = None
    for row in rows:
        old_indexes, new_indexes = [] if row["moved"] else row["old_paragraphs"], row["new_paragraphs"]
        if (old_indexes and last_old_index not in (None, old_indexes[0])) or (
            new_indexes and last_new_index not in (None, new_indexes[0])
        ):
            yield group
            group, last_old_index, last_new_index = [], None, None
        group.append(row)
        last_old_index = old_indexes[-1] if old_indexes else last_old_index
        last_new_index = new_indexes[-1] if new_indexes else last_new_index
    yield group


def _iter_segments(row: SentenceRow, side: Literal["old", "new"]) -> Iterator[tuple[str, str]]:
    """Yield one `side` of `row` as (text, label) pairs. The label is an intention, "reordered" or empty."""
    text = row["old_text"] if side == "old" else row["new_text"]
    labelled_spans = [(edit[side], edit["intention"]) for edit in row["edits"]]
    labelled_spans += [(move[side], "reordered") for move in row["reorderings"]]
    offset = 0
    for (start, end), label in sorted(labelled_spans):
        if start < end:
            yield text[offset:start], ""
            yield text[start:end], label
            offset = end
    yield text[offset:], ""

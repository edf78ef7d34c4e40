"""Paragraph alignment, derived from the sentence alignment as connected components of linked paragraphs."""

from collections import Counter, defaultdict

from curate.papers.alignment.rows import ParagraphRow, SentenceRow, classify_operation
from curate.papers.alignment.text import Version

# (side, paragraph index), where the side is 0 for old and 1 for new.
type _ParagraphKey = tuple[int, int]


def build_paragraph_rows(rows: list[SentenceRow], old: Version, new: Version) -> list[ParagraphRow]:
    """Return the paragraph groups for the sentence alignment `rows` of `old` and `new`.

    Two paragraphs are linked if they share more than half of the linked sentence groups of either.
    """
    rows_by_paragraph: defaultdict[_ParagraphKey, list[SentenceRow]] = defaultdict(list)
    shared_link_counts: Counter[tuple[_ParagraphKey, _ParagraphKey]] = Counter()
    link_counts: Counter[_ParagraphKey] = Counter()
    for row in rows:
        old_keys, new_keys = (
            [(side, index) for index in dict.fromkeys(indexes)]
            for side, indexes in enumerate((row["old_paragraphs"], row["new_paragraphs"]))
        )
        for key in old_keys + new_keys:
            rows_by_paragraph[key].append(row)
        if old_keys and new_keys:
            link_counts.update(old_keys + new_keys)
            shared_link_counts.update((old_key, new_key) for old_key in old_keys for new_key in new_keys)
    neighbours: defaultdict[_ParagraphKey, list[_ParagraphKey]] = defaultdict(list)
    for (old_key, new_key), shared_count in shared_link_counts.items():
        if 2 * shared_count > min(link_counts[old_key], link_counts[new_key]):
            neighbours[old_key].append(new_key)
            neighbours[new_key].append(old_key)

    sentences_by_paragraph: defaultdict[_ParagraphKey, list[str]] = defaultdict(list)
    for side, version in enumerate((old, new)):
        for index, sentence in zip(version.paragraph_indexes, version.sentences, strict=True):
            sentences_by_paragraph[side, index].append(sentence)
    paragraph_rows = []
    visited: set[_ParagraphKey] = set()
    for key in rows_by_paragraph:
        if key not in visited:
            component = _find_component(key, neighbours, visited)
            component_rows = [row for member in component for row in rows_by_paragraph[member]]
            paragraph_rows.append(_build_row(component, component_rows, sentences_by_paragraph))
    return paragraph_rows


def _find_component(
    start: _ParagraphKey, neighbours: dict[_ParagraphKey, list[_ParagraphKey]], visited: set[_ParagraphKey]
) -> list[_ParagraphKey]:
    """Return the sorted connected component of `start` by breadth-first search, and add it to `visited`."""
    component = [start]
    visited.add(start)
    for member in component:
        unvisited = [neighbour for neighbour in neighbours[member] if neighbour not in visited]
        visited.update(unvisited)
        component += unvisited
    return sorted(component)


def _build_row(
    component: list[_ParagraphKey],
    rows: list[SentenceRow],
    sentences_by_paragraph: dict[_ParagraphKey, list[str]],
) -> ParagraphRow:
    """Return the row for the paragraphs of `component`. `rows` are the sentence groups that touch them."""
    old, new = ([index for side, index in component if side == selected_side] for selected_side in (0, 1))
    linked_rows = [row for row in rows if row["old"] and row["new"]]
    is_moved = bool(old and new) and all(row["moved"] for row in linked_rows)
    is_changed = len(component) > 2 or any(
        row["operation"] != "unchanged"
        or row["moved"] != is_moved
        or {*row["old_paragraphs"]} != {*old}
        or {*row["new_paragraphs"]} != {*new}
        for row in rows
    )
    return {
        "old": old,
        "new": new,
        "operation": classify_operation(len(old), len(new), is_changed),
        "moved": is_moved,
        "old_text": "\n\n".join(" ".join(sentences_by_paragraph[0, index]) for index in old),
        "new_text": "\n\n".join(" ".join(sentences_by_paragraph[1, index]) for index in new),
    }

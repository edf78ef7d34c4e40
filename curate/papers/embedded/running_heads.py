"""Removal of page headers (running heads), page footers and page numbers."""

import re
from collections import defaultdict

from curate.papers.embedded.lines import Line

_PAGE_NUMBER = re.compile(r"(?:page )?[-– ]*(?:\d{1,5}|[ivx]{1,5})[-– ]*(?:(?:of|/) ?\d+)?", re.IGNORECASE)
# The number of distinct baselines in a header or footer.
_MAX_HEADER_ROWS = 3


def remove_running_heads(pages: list[list[Line]]) -> list[list[Line]]:
    """Return the lines of `pages` without headers, footers and page numbers.

    A header or footer recurs on several pages at the same baseline, with the same text except for digits.
    """
    candidates_by_page = [_find_edge_lines(page) for page in pages]
    lines_by_text: dict[str, list[Line]] = defaultdict(list)
    for line in (line for lines in candidates_by_page for line in lines):
        lines_by_text[re.sub(r"[\d\s]+", "", line.text)].append(line)
    removed_ids = set()
    for text, lines in lines_by_text.items():
        pages_by_baseline: dict[int, set[int]] = defaultdict(set)
        for line in lines:
            for offset in (-1, 0, 1):
                pages_by_baseline[round(line.baseline) + offset].add(line.page_index)
        for line in lines:
            page_count = len(pages_by_baseline[round(line.baseline)])
            if page_count >= (2 if len(text) > 12 or len(pages) < 6 else 3):
                removed_ids.add(id(line))
    for page in filter(None, pages):
        top, bottom = min(line.baseline for line in page), max(line.baseline for line in page)
        removed_ids.update(
            id(line) for line in page if line.baseline in (top, bottom) and _PAGE_NUMBER.fullmatch(line.text)
        )
    return [[line for line in page if id(line) not in removed_ids] for page in pages]


def _find_edge_lines(page: list[Line]) -> list[Line]:
    """Return the lines at the top and the bottom of `page` that vertical space separates from the rest."""
    edge_lines: list[Line] = []
    for sign in (1, -1):
        outer_lines = sorted(page, key=lambda line: sign * line.baseline)[: 4 * _MAX_HEADER_ROWS]
        separated_count = 0
        for line_count, line in enumerate(outer_lines, 1):
            if len({round(outer.baseline) for outer in outer_lines[:line_count]}) > _MAX_HEADER_ROWS:
                break
            if line_count == len(page) or (
                line_count < len(outer_lines)
                and abs(outer_lines[line_count].baseline - line.baseline) > 1.5 * line.font_size
            ):
                separated_count = line_count
        edge_lines += outer_lines[:separated_count]
    return edge_lines

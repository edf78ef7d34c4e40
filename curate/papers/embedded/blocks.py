"""Grouping of lines into blocks in reading order, and estimation of the body text's style and margins."""

from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from curate.papers.embedded.lines import MIN_PROSE_WORDS, Line


@dataclass(frozen=True, slots=True)
class BodyStyle:
    """The typography of the body text. `leading` is the distance between baselines, in points."""

    font_name: str
    font_size: float
    leading: float

    def matches_size(self, font_size: float) -> bool:
        return abs(font_size - self.font_size) <= 0.045 * self.font_size


@dataclass(slots=True, eq=False)
class Block:
    """Consecutive lines of one font size without extra vertical space, and the margins of their column."""

    lines: list[Line]
    left_margin: float = 0
    right_margin: float = 0

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @property
    def font_size(self) -> float:
        return max(self.lines, key=lambda line: line.prose_word_count).font_size


def measure_body_style(pages: list[list[Line]]) -> BodyStyle:
    """Return the font size with the most prose in `pages`, and its most frequent font and leading.

    Earlier pages have more weight, because references and appendices can be longer than the body.
    """
    size_weights: dict[float, float] = defaultdict(float)
    for line in (line for page in pages for line in page):
        size_weights[line.font_size] += (
            (line.prose_word_count + 0.01) / (1 + line.wide_gap_count) / (4 + line.page_index)
        )
    font_size = max(size_weights, key=size_weights.__getitem__)
    leading_counts: Counter[float] = Counter()
    for page in pages:
        for column in {line.column for line in page}:
            baselines = [
                line.baseline for line in page if line.font_size == font_size and line.column == column
            ]
            leading_counts.update(
                round(lower - upper, 1)
                for upper, lower in pairwise(baselines)
                if 0.9 * font_size < lower - upper < 3 * font_size
            )
    font_counts = Counter(
        line.style.font_name for page in pages for line in page if line.font_size == font_size
    )
    return BodyStyle(
        font_counts.most_common(1)[0][0],
        font_size,
        leading_counts.most_common(1)[0][0] if leading_counts else 1.2 * font_size,
    )


def build_blocks(pages: list[list[Line]], body: BodyStyle) -> list[Block]:
    """Group the lines of `pages` into blocks, and return the blocks in reading order."""
    ordered_blocks = []
    for page in pages:
        lines_by_column: dict[int | None, list[Line]] = defaultdict(list)
        for line in page:
            lines_by_column[_assign_column(line, lines_by_column.get(None), body)].append(line)
        blocks_by_column = {column: _group_lines(lines, body) for column, lines in lines_by_column.items()}
        # Blocks that span the columns divide the page into horizontal bands, each read column by column.
        band_boundaries = sorted(block.lines[0].baseline for block in blocks_by_column.get(None, []))
        # Each entry is (band index, column index, block).
        entries = [
            (bisect(band_boundaries, block.lines[0].baseline), -1 if column is None else column, block)
            for column, column_blocks in blocks_by_column.items()
            for block in column_blocks
        ]
        entries.sort(key=lambda entry: (*entry[:2], entry[2].lines[0].baseline))
        ordered_blocks += [block for _, _, block in entries]
    _set_margins(ordered_blocks, body)
    return ordered_blocks


def _assign_column(line: Line, spanning_lines: list[Line] | None, body: BodyStyle) -> int | None:
    """Return `line.column`, or None if `line` is the short last line of a paragraph that spans columns."""
    if spanning_lines and line.column == 0 and _is_same_block(spanning_lines[-1], line, body):
        return None
    return line.column


def _group_lines(lines: list[Line], body: BodyStyle) -> list[Block]:
    blocks: list[Block] = []
    for line in lines:
        if blocks and _is_same_block(blocks[-1].lines[-1], line, body):
            blocks[-1].lines.append(line)
        else:
            blocks.append(Block([line]))
    return blocks


def _is_same_block(previous_line: Line, line: Line, body: BodyStyle) -> bool:
    baseline_distance = line.baseline - previous_line.baseline
    expected_leading = body.leading / body.font_size * line.font_size
    # The tolerance is small because a heading in small capitals or italics has little space around it.
    # It is larger for lines with inline formulas, which also add space.
    tolerance = 1.14 if min(previous_line.prose_fraction, line.prose_fraction) > 0.8 else 1.25
    return (
        abs(line.font_size - previous_line.font_size) <= 0.045 * line.font_size
        and 0.5 * line.font_size < baseline_distance < tolerance * expected_leading
        and line.left < previous_line.right
        and previous_line.left < line.right
    )


def _set_margins(blocks: list[Block], body: BodyStyle) -> None:
    """Set each block's margins to the body text margins that enclose it, or else to its own extent.

    Margins measured on the block's page take precedence over those of the entire document.
    """
    # Counts of (left, right) line extents by page index. The key None covers all pages.
    extents_by_page: dict[int | None, Counter[tuple[int, int]]] = defaultdict(Counter)
    for line in (line for block in blocks for line in block.lines):
        if (
            line.prose_word_count >= MIN_PROSE_WORDS
            and not line.wide_gap_count
            and body.matches_size(line.font_size)
        ):
            for page_index in (line.page_index, None):
                extents_by_page[page_index][round(line.left), round(line.right)] += 1
    margins_by_page = {
        page_index: _estimate_margins(extent_counts) for page_index, extent_counts in extents_by_page.items()
    }
    for block in blocks:
        left, right = min(line.left for line in block.lines), max(line.right for line in block.lines)
        candidates = [*margins_by_page.get(block.lines[0].page_index, []), *margins_by_page.get(None, [])]
        enclosing = (margins for margins in candidates if margins[0] - 4 < left and right < margins[1] + 12)
        block.left_margin, block.right_margin = next(enclosing, (left, right))


def _estimate_margins(extent_counts: Counter[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the most frequent left edges, each with the 80th percentile of its lines' right edges."""
    right_edges: dict[int, list[int]] = defaultdict(list)
    for left, right in extent_counts.elements():
        right_edges[left].append(right)
    frequent_left_edges = sorted(right_edges, key=lambda left: -len(right_edges[left]))[:6]
    return [
        (left, sorted(right_edges[left])[len(right_edges[left]) * 4 // 5])
        for left in frequent_left_edges
        if len(right_edges[left]) > 2
    ]

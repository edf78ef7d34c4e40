"""Removal of floats with horizontal rules (tables, algorithms, framed examples), which can resemble prose."""

from collections import defaultdict
from itertools import pairwise

from curate.papers.embedded.blocks import Block, BodyStyle
from curate.papers.embedded.lines import MIN_PROSE_WORDS
from curate.papers.embedded.roles import CAPTION_LABEL
from curate.papers.embedded.words import HorizontalRule


def remove_floats(
    blocks: list[Block], rules_by_page: list[list[HorizontalRule]], body: BodyStyle
) -> list[Block]:
    """Return `blocks` without those inside a float.

    A float is delimited by rules of equal horizontal extent, with a caption near the first or the last rule.
    """
    blocks_by_page: dict[int, list[Block]] = defaultdict(list)
    for block in blocks:
        blocks_by_page[block.lines[0].page_index].append(block)
    removed_ids: set[int] = set()
    for page_index, page_blocks in blocks_by_page.items():
        ys_by_extent: dict[tuple[int, int], set[int]] = defaultdict(set)
        for rule in rules_by_page[page_index]:
            ys_by_extent[round(rule.left / 2) * 2, round(rule.right / 2) * 2].add(round(rule.y))
        for (left, right), rule_ys in ys_by_extent.items():
            if len(rule_ys) > 1:
                float_blocks = _find_float_blocks(page_blocks, left, right, sorted(rule_ys), body)
                removed_ids.update(map(id, float_blocks))
    return [block for block in blocks if id(block) not in removed_ids]


def _find_float_blocks(
    page_blocks: list[Block], left: int, right: int, rule_ys: list[int], body: BodyStyle
) -> list[Block]:
    """Return the blocks in floats whose rules extend from `left` to `right` at the ascending `rule_ys`."""
    overlapping_blocks = [
        block for block in page_blocks if block.lines[0].left < right and block.lines[0].right > left
    ]
    captions = [block for block in overlapping_blocks if CAPTION_LABEL.match(block.lines[0].text)]
    caption_ys = [line.baseline for block in captions for line in (block.lines[0], block.lines[-1])]
    # Each group has the rules of one candidate float. A caption or body text separates two groups.
    rule_groups: list[list[int]] = [rule_ys[:1]]
    is_algorithm_body = False
    for top, bottom in pairwise(rule_ys):
        enclosed_blocks = [block for block in overlapping_blocks if top < block.lines[0].baseline < bottom]
        has_caption = any(block in captions for block in enclosed_blocks)
        if has_caption or (
            not is_algorithm_body and any(_is_body_text(block, body) for block in enclosed_blocks)
        ):
            rule_groups.append([])
        # An algorithm has its caption between two rules, and its lines are not padded like table cells.
        is_algorithm_body = (
            has_caption
            and len(enclosed_blocks) == 1
            and enclosed_blocks[0].text.lower().startswith("algorithm")
        )
        rule_groups[-1].append(bottom)
    return [
        block
        for group in rule_groups
        if any(
            abs(caption_y - rule_y) < 3.5 * body.font_size
            for caption_y in caption_ys
            for rule_y in (group[0], group[-1])
        )
        for block in overlapping_blocks
        if group[0] < block.lines[0].baseline < group[-1] and block.lines[0].left > left - 3
    ]


def _is_body_text(block: Block, body: BodyStyle) -> bool:
    """Return whether `block` has prose that starts at the left margin. A table cell is padded instead."""
    flush_lines = [
        line for line in block.lines if abs(line.left - block.left_margin) < 1.5 and not line.wide_gap_count
    ]
    return (
        body.matches_size(block.font_size)
        and sum(line.prose_word_count >= MIN_PROSE_WORDS for line in flush_lines) >= 2
    )

"""Detection of the title, the abstract and the start of the body. Authors and affiliations are dropped."""

import re
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from curate.papers.embedded.blocks import Block, BodyStyle
from curate.papers.embedded.lines import MIN_PROSE_WORDS, Line
from curate.papers.embedded.roles import (
    ABSTRACT_LABEL,
    KEYWORDS_LABEL,
    SECTION_NUMBER,
    Region,
    Role,
    strip_section_number,
)

_INTRODUCTION_HEADING = re.compile(r"introduction|background", re.IGNORECASE)


class FrontMatter(NamedTuple):
    title: list[Line]
    abstract: list[Block]
    remaining_regions: list[Region]


def split_front_matter(regions: list[Region], body: BodyStyle) -> FrontMatter:
    """Split `regions` into title, abstract and remainder. Only the first two pages are searched."""
    first_page = regions[0].block.lines[0].page_index
    candidates = [region for region in regions if region.block.lines[0].page_index <= first_page + 1]
    title = _find_title(
        [line for region in candidates for line in region.block.lines if line.page_index == first_page], body
    )
    title_line_ids = set(map(id, title))
    # The variables that end in `_start` or `_end` are indexes into both `candidates` and `regions`.
    title_end = max(
        (index + 1 for index, region in enumerate(candidates) if id(region.block.lines[0]) in title_line_ids),
        default=0,
    )
    body_start = next(
        (index for index in range(title_end, len(candidates)) if _is_first_heading(candidates[index])), None
    )
    front_range = range(title_end, len(candidates) if body_start is None else body_start)
    abstract_start = next(
        (index for index in front_range if ABSTRACT_LABEL.match(candidates[index].block.text)), None
    )
    prose_start = next((index for index in front_range if _has_sentences(candidates[index])), None)
    if abstract_start is None and prose_start is not None and prose_start > title_end:
        previous_region = candidates[prose_start - 1]
        # Prose under a heading other than "Abstract" is the first section.
        if previous_region.role is Role.HEADING and (
            body_start is None or SECTION_NUMBER.match(previous_region.block.text)
        ):
            return FrontMatter(title, [], regions[prose_start - 1 :])
    if abstract_start is None and body_start is not None:
        abstract_start = prose_start
    if abstract_start is None:
        remainder_start = next(index for index in (body_start, prose_start, title_end) if index is not None)
        return FrontMatter(title, [], regions[remainder_start:])
    abstract, region_count = _extract_abstract(
        candidates[abstract_start : front_range.stop], ends_before_body=body_start is not None
    )
    remainder_start = abstract_start + region_count
    if body_start is not None and _INTRODUCTION_HEADING.match(
        strip_section_number(candidates[body_start].block.text)
    ):
        remainder_start = body_start
    abstract_line = candidates[abstract_start].block.lines[0]
    remainder = [region for region in regions[remainder_start:] if not _is_byline(region, abstract_line)]
    return FrontMatter(title, abstract, remainder)


def _find_title(lines: list[Line], body: BodyStyle) -> list[Line]:
    """Return the lines in the largest font near the top of the first page, whose lines are `lines`."""
    lines = sorted(lines, key=lambda line: line.baseline)
    candidates = [line for line in lines[:25] if line.prose_word_count and not _is_section_name(line.text)]
    # Short lines are penalised, because a journal's logo can be larger than the title.
    first_line = max(
        candidates,
        key=lambda line: (round(line.font_size) * (1 if len(line.text) > 12 else 0.7), line.style.is_bold),
        default=None,
    )
    if first_line is None or (first_line.font_size < 1.05 * body.font_size and not first_line.style.is_bold):
        return []
    title = [first_line]
    for line in lines[lines.index(first_line) + 1 :]:
        distance_em = (line.baseline - title[-1].baseline) / first_line.font_size
        if distance_em > max(2, 1.1 * body.leading / body.font_size) or _is_section_name(line.text):
            break
        if (
            abs(line.font_size - first_line.font_size) < 0.5
            and line.style.is_bold == first_line.style.is_bold
        ):
            title.append(line)
    return title


def _extract_abstract(regions: list[Region], ends_before_body: bool) -> tuple[list[Block], int]:
    """Return the blocks of the abstract at the start of `regions`, and the number of regions consumed.

    `ends_before_body` is true if the first heading of the body directly follows `regions`.
    """
    blocks: list[Block] = []
    end = len(regions)
    for index, region in enumerate(regions):
        lines = list(takewhile(lambda line: not KEYWORDS_LABEL.match(line.text), region.block.lines))
        if blocks and region.role is Role.HEADING:
            end = index
            break
        if region.role is not Role.CAPTION and any(
            line.prose_word_count >= MIN_PROSE_WORDS for line in lines
        ):
            if not blocks or _has_same_style(blocks[0], region.block):
                blocks.append(replace(region.block, lines=lines))
            elif region.role is Role.PROSE:
                return blocks, index
        if blocks and len(lines) < len(region.block.lines):
            return blocks, index + 1
    if end == len(regions) and not ends_before_body and blocks:
        # No heading ends the abstract. Limit it to one block, or it would include the body.
        first_index = next(
            index for index, region in enumerate(regions) if region.block.lines[0] is blocks[0].lines[0]
        )
        return blocks[:1], first_index + 1
    return blocks, end


def _is_section_name(text: str) -> bool:
    return bool(ABSTRACT_LABEL.fullmatch(text) or _INTRODUCTION_HEADING.fullmatch(strip_section_number(text)))


def _is_first_heading(region: Region) -> bool:
    """Return whether `region` is the heading of an introduction, or a bold heading numbered 1 or I."""
    if region.role is not Role.HEADING:
        return False
    number_match = SECTION_NUMBER.match(region.block.text)
    is_introduction = bool(_INTRODUCTION_HEADING.match(strip_section_number(region.block.text)))
    return is_introduction or bool(
        number_match and number_match[1] in ("1", "I") and region.block.lines[0].style.is_bold
    )


def _has_sentences(region: Region) -> bool:
    """Return whether `region` has mostly lower-case words, unlike author names and affiliations."""
    words = region.block.text.split()
    return region.role in (Role.PROSE, Role.ASIDE) and sum(map(str.islower, words)) > max(6, 0.6 * len(words))


def _is_byline(region: Region, abstract_line: Line) -> bool:
    """Return whether `region` is above `abstract_line` on the same page and has no sentences.

    In reading order, an author's name above the second column follows the entire first column.
    """
    last_line = region.block.lines[-1]
    return (
        last_line.page_index == abstract_line.page_index
        and last_line.baseline < abstract_line.baseline - 2 * last_line.font_size
        and not _has_sentences(region)
    )


def _has_same_style(reference: Block, block: Block) -> bool:
    return (
        abs(reference.font_size - block.font_size) < 0.3
        and reference.lines[-1].style.is_bold == block.lines[-1].style.is_bold
    )

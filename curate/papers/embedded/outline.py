"""Assembly of classified regions into an outline: the title, the abstract and each section's paragraphs."""

import re
from dataclasses import dataclass, field
from typing import Literal

from curate.papers.embedded.blocks import Block, BodyStyle, measure_body_style
from curate.papers.embedded.front_matter import split_front_matter
from curate.papers.embedded.lines import Line
from curate.papers.embedded.roles import (
    ACKNOWLEDGEMENTS_HEADING,
    APPENDIX_HEADING,
    KEYWORDS_LABEL,
    LIST_MARKER,
    REFERENCES_HEADING,
    Region,
    Role,
    classify_block,
    strip_section_number,
)

type DivisionType = Literal["abstract", "body", "acknowledgement", "references", "annex"]

# Final punctuation, optionally followed by a closing quote or bracket and a footnote marker.
_SENTENCE_END = re.compile(r"[.!?:][\"'”’)\]]?[\d,*†]{0,4}$")
_AUTHOR_LIST = re.compile(r"(?:\[\w+\] )?(?:[^\W\da-z][\w.’-]*,? ){1,3}?[^\W\da-z][\w’-]*(?:[,.]| and )")
_BULLETS = "•◦▪●■"


@dataclass(slots=True)
class Passage:
    """A paragraph or a display formula."""

    lines: list[Line]
    is_formula: bool = False


@dataclass(slots=True)
class Division:
    """A heading, which can be empty, and the passages under it. It corresponds to a TEI `div`."""

    type: DivisionType
    heading: list[Line]
    passages: list[Passage] = field(default_factory=list)


@dataclass(slots=True)
class Outline:
    title: list[Line]
    captions: list[list[Line]]
    divisions: list[Division]


def build_outline(blocks: list[Block], body: BodyStyle) -> Outline:
    """Classify `blocks`, which are in reading order, and assemble them into an outline."""
    regions = [region for block in blocks for region in classify_block(block, body)]
    title, abstract, remaining_regions = split_front_matter(regions, body)
    builder = _DivisionBuilder()
    builder.start_division("abstract", [])
    for block in abstract:
        builder.add_prose(block)
    builder.start_division("body", [])
    for heading, content in _group_by_heading(remaining_regions):
        if heading:
            division_type = _classify_division(heading.block.text, builder.divisions)
            builder.start_division(division_type, heading.block.lines)
        is_annex = builder.divisions[-1].type == "annex"
        for region in _reclassify_small_appendix(content, body) if is_annex else content:
            block = region.block
            if _is_bibliography_start(block) or (is_annex and _is_bibliography_entry(block)):
                builder.start_division("references", [])
            elif region.role is Role.FORMULA:
                builder.add_formula(block)
            elif region.role is Role.PROSE and not KEYWORDS_LABEL.match(block.text):
                if ACKNOWLEDGEMENTS_HEADING.match(block.text) and block.lines[0].words[0].style.is_bold:
                    builder.start_division("acknowledgement", [])
                builder.add_prose(block)
    captions = [region.block.lines for region in regions if region.role is Role.CAPTION]
    return Outline(title, captions, builder.divisions)


def _group_by_heading(regions: list[Region]) -> list[tuple[Region | None, list[Region]]]:
    """Return (heading, content) pairs. The first has the heading None and the content before any heading."""
    sections: list[tuple[Region | None, list[Region]]] = [(None, [])]
    for region in regions:
        if region.role is Role.HEADING:
            sections.append((region, []))
        else:
            sections[-1][1].append(region)
    return sections


def _reclassify_small_appendix(regions: list[Region], body: BodyStyle) -> list[Region]:
    """Reclassify an appendix's `regions` relative to its own font size, which can be below that of `body`."""
    if (
        not regions
        or regions[0].role is not Role.ASIDE
        or any(region.role is Role.PROSE for region in regions)
    ):
        return regions
    appendix_style = measure_body_style([regions[0].block.lines])
    if len(regions[0].block.lines) < 2 or appendix_style.font_size < 0.85 * body.font_size:
        return regions
    return [new_region for region in regions for new_region in classify_block(region.block, appendix_style)]


def _classify_division(heading: str, previous_divisions: list[Division]) -> DivisionType:
    """Return the type of the division under `heading`. A section after the references is an annex."""
    name = strip_section_number(heading)
    if REFERENCES_HEADING.fullmatch(name):
        return "references"
    if ACKNOWLEDGEMENTS_HEADING.match(name):
        return "acknowledgement"
    previous_type = next(
        division.type for division in reversed(previous_divisions) if division.type != "acknowledgement"
    )
    return "annex" if APPENDIX_HEADING.match(name) or previous_type in ("references", "annex") else "body"


def _is_bibliography_start(block: Block) -> bool:
    """Return whether `block` starts a numbered bibliography. Some journals print no heading above it."""
    return block.text.startswith("[1] ") and (
        _is_bibliography_entry(block) or any(line.text.startswith("[2] ") for line in block.lines)
    )


def _is_bibliography_entry(block: Block) -> bool:
    """Return whether `block` has a hanging indent, an author list and a year.

    A float within the references can be misclassified as a heading, which would start an annex.
    """
    first_line, *later_lines = block.lines
    has_hanging_indent = (
        bool(later_lines)
        and abs(first_line.left - block.left_margin) < first_line.font_size
        and later_lines[0].left > first_line.left + 5
    )
    return has_hanging_indent and bool(
        _AUTHOR_LIST.match(first_line.text) and re.search(r"\b(?:19|20)\d\d\b", block.text)
    )


class _DivisionBuilder:
    """Builds divisions from blocks, and joins paragraphs across columns, pages and floats."""

    def __init__(self) -> None:
        self.divisions: list[Division] = []
        # The block that ends the open paragraph, or None if no paragraph can be continued.
        self._previous_block: Block | None = None

    def start_division(self, division_type: DivisionType, heading: list[Line]) -> None:
        self.divisions.append(Division(division_type, heading))
        self._previous_block = None

    def add_formula(self, block: Block) -> None:
        """Append `block` to the preceding formula, or add it as a display formula, or else drop it."""
        passages = self.divisions[-1].passages
        if passages and passages[-1].is_formula:
            passages[-1].lines += block.lines
        elif self._previous_block and _is_display_formula(self._previous_block, block):
            passages.append(Passage(list(block.lines), is_formula=True))
            self._previous_block = None

    def add_prose(self, block: Block) -> None:
        """Split `block` into paragraphs, of which the first can continue the open paragraph."""
        passages = self.divisions[-1].passages
        right_margin = max(line.right for line in block.lines) if len(block.lines) > 2 else block.right_margin
        for index, line in enumerate(block.lines):
            is_continuation = (
                not _is_paragraph_start(block, index, right_margin)
                if index
                else self._previous_block and _is_paragraph_continuation(self._previous_block, block)
            )
            if is_continuation:
                passages[-1].lines.append(line)
            else:
                passages.append(Passage([line]))
        self._previous_block = block


def _is_display_formula(prose: Block, formula: Block) -> bool:
    """Return whether the block `formula` is a display formula that follows the block `prose`.

    It could also be a fragment of a tall inline formula, or numbers in a float that interrupts a paragraph.
    """
    previous_line, line = prose.lines[-1], formula.lines[0]
    baseline_distance = line.baseline - previous_line.baseline
    if (
        previous_line.page_index == line.page_index
        and -prose.font_size < baseline_distance < 5 * prose.font_size
        and prose.left_margin < line.right
        and line.left < prose.right_margin
    ):
        return baseline_distance > 0.8 * prose.font_size
    return previous_line.right < prose.right_margin - prose.font_size or previous_line.text.endswith(":")


def _is_short_line(line: Line, right_margin: float, next_line: Line) -> bool:
    """Return whether the first word of `next_line` would have fitted between `line` and `right_margin`."""
    word = next_line.words[0]
    return right_margin - line.right > word.right - word.left + line.font_size


def _is_paragraph_start(block: Block, line_index: int, right_margin: float) -> bool:
    """Return whether `block.lines[line_index]` starts a paragraph. `line_index` must be at least 1."""
    previous_line, line = block.lines[line_index - 1], block.lines[line_index]
    if LIST_MARKER.match(line.text) and (
        line.text[0] in _BULLETS or _SENTENCE_END.search(previous_line.text)
    ):
        return line.text[0] in _BULLETS or _is_short_line(previous_line, right_margin, line)
    if not _SENTENCE_END.search(previous_line.text) or line.text[0].islower():
        return False
    next_line = block.lines[line_index + 1] if line_index + 1 < len(block.lines) else None
    is_indented = line.left > previous_line.left + 0.6 * line.font_size and (
        not next_line or next_line.left < line.left - 0.6 * line.font_size
    )
    return (is_indented and not LIST_MARKER.match(previous_line.text)) or _is_short_line(
        previous_line, right_margin, line
    )


def _is_paragraph_continuation(previous_block: Block, block: Block) -> bool:
    """Return whether the first line of `block` continues the last paragraph of `previous_block`."""
    previous_line, line = previous_block.lines[-1], block.lines[0]
    if line.text[0] in _BULLETS:
        return False
    is_after_sentence_end = bool(_SENTENCE_END.search(previous_line.text))
    if line.text[0].islower() and not LIST_MARKER.match(line.text):
        return True
    baseline_distance = line.baseline - previous_line.baseline
    is_directly_below = (
        previous_line.page_index == line.page_index
        and 0 < baseline_distance < 4 * line.font_size
        and line.left < previous_line.right
    )
    left_margin = (
        min(block_line.left for block_line in block.lines) if len(block.lines) > 1 else block.left_margin
    )
    has_indent_or_run_in_heading = line.left > left_margin + 0.6 * line.font_size or (
        line.words[0].style.is_bold and not previous_line.words[-1].style.is_bold
    )
    if _is_short_line(previous_line, previous_block.right_margin, line) or (
        is_after_sentence_end and (is_directly_below or has_indent_or_run_in_heading)
    ):
        return False
    return not (is_directly_below and LIST_MARKER.match(line.text))

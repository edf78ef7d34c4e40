"""Rule-based classification of blocks into regions: heading, prose, formula, caption, aside or ignored."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import groupby, pairwise

from curate.papers.embedded.blocks import Block, BodyStyle
from curate.papers.embedded.lines import MIN_PROSE_WORDS, Line

SECTION_NUMBER = re.compile(r"((?:\d{1,2}|[A-Z]|[IVX]{2,5})(?:\.\d{1,2}){0,4})[.)]? +(?=[^\W_])")
ABSTRACT_LABEL = re.compile(
    r"(?:abstract|summary|résumé|a b s t r a c t)\b(?: *[.:—–-]+ *| *$| (?=(?-i:[A-Z])))", re.I
)
REFERENCES_HEADING = re.compile(
    r"r[eé]f[eé]rences?(?: cited| and notes| bibliographiques)?"
    r"|bibliograph(?:y|ie)|(?:literature|works) cited",
    re.IGNORECASE,
)
ACKNOWLEDGEMENTS_HEADING = re.compile(r"acknowledge?ments?\b|remerciements|funding$", re.IGNORECASE)
APPENDIX_HEADING = re.compile(
    r"appendi(?:x|ces)\b|annexe?s?\b|supplementa(?:ry|l) (?:material|information)", re.IGNORECASE
)
KEYWORDS_LABEL = re.compile(
    r"(?:key ?words|index terms|ccs concepts|acm reference format|mots[- ]cl[eé]s)"
    r" ?(?:[:.—–-]|$|(?-i:[A-Z]))",
    re.I,
)
LIST_MARKER = re.compile(r"[•◦▪●■∙·–*-] |\(?(?:\d{1,2}|[a-h]|[ivx]{1,4})[.)] ")
_FLOAT_TYPE = r"fig(?:ure|\.)?|tab(?:le|leau|\.)|algorithm|listing|scheme"
_FLOAT_LABEL = rf"(?:{_FLOAT_TYPE}) ?(?:[A-Z]?\.?\d+(?:\.\d+)?[a-z]?|[IVXL]+)\b"
CAPTION_LABEL = re.compile(rf"{_FLOAT_LABEL}(?: ?[:|—–]|\.(?!\d)| *$| (?=(?-i:[A-Z])))", re.IGNORECASE)
_EQUATION_NUMBER = re.compile(r"\((?:[A-Z]\.?)?\d{1,3}(?:\.\d+)?[a-z]?\)$")
_MATH_OPERATOR = re.compile(r"[=≤≥<>≈∼∈∝→←≜≲+−∑∫]")
# The dot leader and the page number of an entry in a table of contents.
_DOT_LEADER = re.compile(r"(?:\. ?){6,}\d+$")


class Role(Enum):
    HEADING = auto()
    PROSE = auto()
    FORMULA = auto()
    CAPTION = auto()
    # Sentences that are not in the body's font size: a footnote, a bibliography entry, often the abstract.
    ASIDE = auto()
    # Tables, code, and the labels inside figures.
    IGNORED = auto()


@dataclass(slots=True)
class Region:
    """Consecutive lines of a block that have the same role."""

    role: Role
    block: Block


def strip_section_number(heading: str) -> str:
    """Return `heading` without its section number and trailing punctuation."""
    number_match = SECTION_NUMBER.match(heading)
    return heading[number_match.end() if number_match else 0 :].rstrip(".: ")


def classify_block(block: Block, body: BodyStyle) -> Iterator[Region]:
    """Split `block` into regions, and yield them in order."""
    lines = block.lines
    if CAPTION_LABEL.match(lines[0].text):
        yield Region(Role.CAPTION, block)
        return
    if heading_line_count := _count_heading_lines(block, body):
        yield Region(Role.HEADING, replace(block, lines=lines[:heading_line_count]))
        if lines[heading_line_count:]:
            yield from _classify_content(replace(block, lines=lines[heading_line_count:]), body)
        return
    yield from _classify_content(block, body)


def _classify_content(block: Block, body: BodyStyle) -> Iterator[Region]:
    """Yield the regions of a `block` that has no heading and is not a caption."""
    lines = block.lines
    if not body.matches_size(block.font_size):
        has_prose = any(
            line.prose_word_count >= MIN_PROSE_WORDS and not line.wide_gap_count for line in lines
        )
        yield Region(Role.ASIDE if has_prose else Role.IGNORED, block)
    elif _is_table(lines):
        yield Region(Role.IGNORED, block)
    else:
        roles = [_classify_line(block, index) for index in range(len(lines))]
        for role, pairs in groupby(zip(roles, lines, strict=True), key=lambda pair: pair[0]):
            yield Region(role, replace(block, lines=[line for _, line in pairs]))


def _is_table(lines: list[Line]) -> bool:
    table_row_count = sum(
        (
            # A table row has a wide gap, or two if it has many prose words.
            line.wide_gap_count > (line.prose_word_count > MIN_PROSE_WORDS)
            and not _EQUATION_NUMBER.search(line.text)
            and not _is_evenly_spaced(line)
        )
        or bool(_DOT_LEADER.search(line.text))
        for line in lines
    )
    if len(lines) == 1:
        line = lines[0]
        return not _is_formula(line) and (
            line.wide_gap_count > 2 or bool(table_row_count and line.prose_word_count < MIN_PROSE_WORDS)
        )
    return table_row_count >= max(2, 0.5 * len(lines))


def _is_evenly_spaced(line: Line) -> bool:
    """Return whether `line` is prose with uniform spaces. Those of a justified line can be wide."""
    gap_widths = [
        word.left - previous_word.right
        for previous_word, word in pairwise(line.words)
        if not word.is_attached
    ]
    return (
        len(gap_widths) > 1
        and line.prose_fraction > 0.7
        and max(gap_widths) < min(1.5 * min(gap_widths), 3 * line.font_size)
    )


def _is_formula(line: Line) -> bool:
    return line.prose_fraction < 0.6 and (
        any(word.style.is_math for word in line.words) or bool(_MATH_OPERATOR.search(line.text))
    )


def _classify_line(block: Block, line_index: int) -> Role:
    """Return the role of `block.lines[line_index]`: `PROSE`, `FORMULA` or `IGNORED`."""
    line = block.lines[line_index]
    if line_index and _is_wrapped_line(block, block.lines[line_index - 1], line):
        return Role.PROSE
    if _is_display_math(block, line):
        return Role.FORMULA
    indent_em = (line.left - block.left_margin) / line.font_size
    if len(block.lines) == 1 and indent_em > 3 and not line.text.endswith((".", ":", ",")):
        return Role.IGNORED
    neighbours = block.lines[max(0, line_index - 2) : line_index + 3]
    if max(neighbour.prose_word_count for neighbour in neighbours) >= MIN_PROSE_WORDS:
        is_code = all(sample_line.style.is_monospaced for sample_line in (line, *block.lines[:10]))
        return Role.IGNORED if is_code else Role.PROSE
    # An isolated short line is prose if it is a list item, ends a sentence, or introduces a formula.
    is_sentence_fragment = (
        line.text.endswith((".", ":", ",", ";", "?")) or line.text[0].islower() or _is_formula(line)
    )
    is_in_text_flow = abs(indent_em) < 2.6 and (
        is_sentence_fragment or line.right > block.right_margin - line.font_size
    )
    is_prose = line.prose_word_count and (is_in_text_flow or LIST_MARKER.match(block.lines[0].text))
    return Role.PROSE if is_prose else Role.IGNORED


def _is_wrapped_line(block: Block, previous_line: Line, line: Line) -> bool:
    """Return whether `previous_line` reaches the right margin and `line` is not indented relative to it.

    Such a line continues the paragraph regardless of its content.
    """
    reaches_margin = previous_line.right > block.right_margin - line.font_size
    return (
        reaches_margin
        and not _EQUATION_NUMBER.search(previous_line.text)
        and previous_line.prose_word_count >= 2
        and line.left < previous_line.left + 2
        and not line.wide_gap_count
    )


def _is_display_math(block: Block, line: Line) -> bool:
    words = line.words
    if _EQUATION_NUMBER.search(line.text) and (
        len(words) == 1 or words[-1].left - words[-2].right > 0.8 * line.font_size
    ):
        return True
    indent_em = (line.left - block.left_margin) / line.font_size
    is_centred = (
        indent_em > 1.5
        and abs(line.left - block.left_margin - (block.right_margin - line.right)) < 1.5 * line.font_size
    )
    is_equation = _MATH_OPERATOR.search(line.text) and line.prose_word_count < 2 * MIN_PROSE_WORDS
    if (is_centred or indent_em > 3) and is_equation and (len(block.lines) <= 2 or _is_formula(line)):
        return True
    if not line.prose_word_count:
        return _is_formula(line)
    return (
        _is_formula(line)
        and line.prose_word_count < 3
        and indent_em > 0.5
        and not LIST_MARKER.match(line.text)
    )


def _count_heading_lines(block: Block, body: BodyStyle) -> int:
    """Return the number of lines at the start of `block` that form a heading, or 0."""
    first_line = block.lines[0]
    name = strip_section_number(first_line.text)
    # In both branches, one wide gap is allowed if there is a section number before the name.
    if (
        REFERENCES_HEADING.fullmatch(name)
        or ABSTRACT_LABEL.fullmatch(name)
        or ACKNOWLEDGEMENTS_HEADING.fullmatch(name)
    ):
        return int(
            name[0].isupper()
            and (first_line.font_size > 0.75 * body.font_size)
            and first_line.wide_gap_count <= (name != first_line.text)
        )
    emphasis = _detect_emphasis(first_line, body)
    number_match = SECTION_NUMBER.match(first_line.text)
    if (
        not emphasis
        or first_line.font_size < 0.88 * body.font_size
        or first_line.wide_gap_count > bool(number_match)
        or not re.search(r"[^\W\d_]{3}", name)
    ):
        return 0
    line_count = 1
    while line_count < len(block.lines) and _detect_emphasis(block.lines[line_count], body) == emphasis:
        if SECTION_NUMBER.match(block.lines[line_count].text) and block.lines[line_count].text[1:2] != " ":
            break
        line_count += 1
    last_line = block.lines[line_count - 1]
    if (
        line_count > 3
        or name[0].islower()
        or re.match(r"\d+: ", name)
        or (_is_formula(first_line) and not number_match)
    ):
        return 0
    indent = first_line.left - block.left_margin
    is_flush_left = indent < 2 * first_line.font_size
    is_centred = abs(indent - (block.right_margin - first_line.right)) < 2 * first_line.font_size
    if not (is_flush_left or is_centred or number_match):
        return 0
    if emphasis == "large":
        return line_count
    is_wrapped_prose = (
        line_count > 1 or len(block.lines) > 1
    ) and last_line.right > block.right_margin - first_line.font_size
    if (
        is_wrapped_prose
        or last_line.text.endswith(",")
        or (last_line.text.endswith(".") and not number_match)
    ):
        return 0
    if number_match:
        return line_count
    if emphasis == "bold":
        return (
            line_count if body.matches_size(first_line.font_size) and not last_line.text.endswith(":") else 0
        )
    return (
        line_count
        if emphasis == "capitals" and (APPENDIX_HEADING.match(name) or len(block.lines) == 1)
        else 0
    )


def _detect_emphasis(line: Line, body: BodyStyle) -> str:
    """Return how all of `line` differs from `body`: "large", "bold", "capitals", "italic", "font" or ""."""
    if line.font_size > 1.08 * body.font_size:
        return "large"
    number_match = SECTION_NUMBER.match(line.text)
    text_styles = [
        word.style
        for word in line.words[bool(number_match) :]
        if not word.style.is_math and not word.style.is_monospaced and any(map(str.isalpha, word.text))
    ]
    if text_styles and all(style.is_bold for style in text_styles):
        return "bold"
    if line.text.isupper():
        return "capitals"
    if text_styles and all(style.is_italic for style in text_styles):
        return "italic"
    # The name of a publisher's bold font does not always indicate its weight.
    has_different_font = (
        text_styles
        and body.matches_size(line.font_size)
        and all(style.font_name != body.font_name for style in text_styles)
    )
    return "font" if has_different_font else ""

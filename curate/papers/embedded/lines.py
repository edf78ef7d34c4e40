"""Grouping of words into lines, and detection of columns from the gutters between them."""

import re
from bisect import bisect
from collections import Counter
from dataclasses import dataclass

from curate.papers.embedded.words import Style, Word

# A natural-language word of at least two letters, with any adjacent punctuation.
_PROSE_WORD = re.compile(r"[(“\"‘]?[^\W\d_]{2,}(?:[-’'/][^\W\d_]*)*[)”\"’,.;:?!]*")
# A line with at least this many words counts as prose, for example in the detection of columns and margins.
MIN_PROSE_WORDS = 5
# Slightly wider than the space after a run-in heading, and slightly narrower than that between table cells.
_MIN_WIDE_GAP_EM = 1.06

# Consecutive words on one baseline, without a space as wide as a gutter.
type _Segment = list[Word]


@dataclass(slots=True)
class Line:
    """A text line within one column, or across several. Coordinates are those of `Word`."""

    words: list[Word]
    text: str
    page_index: int
    left: float
    right: float
    baseline: float
    # The dominant style by character count.
    style: Style
    # The number of natural-language words, and the fraction of the line's characters that they contain.
    prose_word_count: int
    prose_fraction: float
    # The number of spaces as wide as those between table cells.
    wide_gap_count: int
    # The zero-based column index, or None if the line spans columns.
    column: int | None = 0

    @property
    def font_size(self) -> float:
        return self.style.font_size


def build_lines(pages: list[list[Word]]) -> list[list[Line]]:
    """Return the lines of each of `pages`, in drawing order."""
    segments_by_page = [_split_into_segments(page) for page in pages]
    gutters_by_page = [_find_gutters(segments) for segments in segments_by_page]
    pages_with_gutters = [page_index for page_index, gutters in enumerate(gutters_by_page) if gutters]
    lines_by_page = []
    for page_index, segments in enumerate(segments_by_page):
        # A column of figures has no detectable gutter, so such a page uses the gutters of the nearest page.
        # Pages of the same parity are preferred, because margins can differ between odd and even pages.
        candidate_pages = [page_index] if gutters_by_page[page_index] else pages_with_gutters
        reference_page = min(
            candidate_pages,
            key=lambda candidate: ((candidate - page_index) % 2, abs(candidate - page_index)),
            default=page_index,
        )
        lines_by_page.append(_merge_segments(segments, page_index, gutters_by_page[reference_page]))
    return lines_by_page


def _split_into_segments(words: list[Word]) -> list[_Segment]:
    segments: list[_Segment] = []
    # The anchor defines the segment's baseline. It is the largest word, preferably not in a math font.
    anchor = previous_word = None
    for word in words:
        if (
            anchor
            and previous_word
            and _is_same_line(anchor, previous_word, word)
            and word.left - previous_word.right < anchor.style.font_size
        ):
            segments[-1].append(word)
            if (word.style.font_size, anchor.style.is_math) > (anchor.style.font_size, word.style.is_math):
                anchor = word
        else:
            segments.append([word])
            anchor = word
        previous_word = word
    return segments


def _is_same_line(anchor: Word, previous_word: Word, word: Word) -> bool:
    """Return whether `word` follows `previous_word` on the baseline of `anchor`.

    Scripts, fractions and large operators can be offset vertically, and slightly to the left.
    """
    font_size = max(anchor.style.font_size, word.style.font_size)
    baseline_offset = abs(word.baseline - anchor.baseline)
    if baseline_offset < 0.6 * font_size:
        return word.left > previous_word.left - 4 * font_size
    return (
        baseline_offset < 1.2 * font_size
        and (word.style.is_math or anchor.style.is_math)
        and word.left > previous_word.left - font_size
    )


def _find_gutters(segments: list[_Segment]) -> list[float]:
    """Return the ascending x coordinates of the gutters on the page with these `segments`.

    A gutter is just left of where many long segments start, and right of other long segments next to them.
    """
    long_segments = [
        (segment[0].left, segment[-1].right, segment[0].baseline)
        for segment in segments
        if len(segment) >= MIN_PROSE_WORDS
    ]
    gutters: list[float] = []
    for start_x, segment_count in sorted(Counter(round(left) for left, _, _ in long_segments).items()):
        if segment_count < 4 or (gutters and start_x - gutters[-1] < 100):
            continue
        baselines = [baseline for left, _, baseline in long_segments if round(left) == start_x]
        top, bottom = min(baselines) - 6, max(baselines) + 6
        extents = [(left, right) for left, right, baseline in long_segments if top <= baseline <= bottom]
        gutter_x = start_x - 4
        left_count = sum(right < gutter_x and right - left > 100 for left, right in extents)
        if left_count >= 4 and left_count > 2 * sum(left < gutter_x < right for left, right in extents):
            gutters.append(gutter_x)
    return gutters


def _merge_segments(segments: list[_Segment], page_index: int, gutters: list[float]) -> list[Line]:
    """Merge consecutive `segments` on one baseline into lines, unless they are in different columns."""

    def find_column(words: list[Word]) -> int | None:
        first_column = bisect(gutters, words[0].left + 2)
        return first_column if first_column >= bisect(gutters, words[-1].right - 6) else None

    rows: list[list[Word]] = []
    wide_gap_counts: list[int] = []
    for segment in segments:
        row = rows[-1] if rows else None
        if row and _is_same_line(max(row[-8:], key=lambda word: word.style.font_size), row[-1], segment[0]):
            gap_width = segment[0].left - max(word.right for word in row[-4:])
            font_size = max(word.style.font_size for word in (*row[-4:], segment[0]))
            columns = find_column(row), find_column(segment)
            if columns[0] == columns[1] or None in columns:
                row += segment
                wide_gap_counts[-1] += gap_width > _MIN_WIDE_GAP_EM * font_size
                continue
        rows.append(list(segment))
        wide_gap_counts.append(0)
    return [
        _build_line(row, page_index, wide_gap_count, find_column(row))
        for row, wide_gap_count in zip(rows, wide_gap_counts, strict=True)
    ]


def _build_line(words: list[Word], page_index: int, wide_gap_count: int, column: int | None) -> Line:
    # Both dictionaries are keyed by `id(style)`.
    character_counts: dict[int, int] = {}
    sample_words: dict[int, Word] = {}
    prose_word_count = prose_character_count = 0
    for word in words:
        style_id, length = id(word.style), len(word.text)
        character_counts[style_id] = character_counts.get(style_id, 0) + length
        sample_words[style_id] = word
        if not word.style.is_math and _PROSE_WORD.fullmatch(word.text):
            prose_word_count += 1
            prose_character_count += length
    max_font_size = max(word.style.font_size for word in sample_words.values())
    # Small fonts have less weight, because subscripts can outnumber the characters in the line's main size.
    dominant_word = sample_words[
        max(
            character_counts,
            key=lambda style_id: (
                character_counts[style_id]
                * (1 if sample_words[style_id].style.font_size > 0.85 * max_font_size else 0.15)
            ),
        )
    ]
    text = "".join([word.text if word.is_attached else f" {word.text}" for word in words]).lstrip()
    if text.isupper():
        dominant_word = max(sample_words.values(), key=lambda word: word.style.font_size)
    return Line(
        words,
        text,
        page_index,
        words[0].left,
        max(word.right for word in words[-3:]),
        dominant_word.baseline,
        dominant_word.style,
        prose_word_count,
        prose_character_count / sum(character_counts.values()),
        wide_gap_count,
        column,
    )

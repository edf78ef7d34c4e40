"""Removal of the margin line numbers of review copies."""

from collections import Counter, defaultdict
from itertools import pairwise

from curate.papers.embedded.words import Word

_MIN_NUMBERS_PER_STRIP = 4

# A vertical strip of line numbers: (left edge, right edge, font size), in points.
type _Strip = tuple[int, int, float]


def remove_line_numbers(pages: list[list[Word]]) -> list[list[Word]]:
    """Return the words of `pages` without line numbers.

    Line numbers increase by a constant step down a vertical strip that the text does not overlap.
    """
    numbers_by_page = [[word for word in page if _is_number(word)] for page in pages]
    strips_by_page = [
        _find_number_strips(numbers, page) for numbers, page in zip(numbers_by_page, pages, strict=True)
    ]
    # Every strip is tried on every page: a page of figures, or the last page, can have too few numbers.
    all_strips = {strip for page_strips in strips_by_page for strip in page_strips}
    cleaned_pages = []
    for page, numbers, page_strips in zip(pages, numbers_by_page, strips_by_page, strict=True):
        removed_ids: set[int] = set()
        for strip in all_strips:
            left, right, font_size = strip
            strip_numbers = [
                word
                for word in numbers
                if word.left < right and word.right > left and word.style.font_size == font_size
            ]
            if strip_numbers and (strip in page_strips or _is_outside_text(strip_numbers, page)):
                removed_ids.update(map(id, strip_numbers))
        cleaned_pages.append([word for word in page if id(word) not in removed_ids] if removed_ids else page)
    return cleaned_pages


def _is_number(word: Word) -> bool:
    return word.text.isdecimal() and len(word.text) <= 5


def _find_number_strips(numbers: list[Word], page: list[Word]) -> set[_Strip]:
    """Return the strips in which left- or right-aligned `numbers` of `page` form a line number sequence."""
    numbers_by_alignment: dict[tuple[str, int, float], list[Word]] = defaultdict(list)
    for word in numbers:
        numbers_by_alignment["left", round(word.left / 2), word.style.font_size].append(word)
        numbers_by_alignment["right", round(word.right / 2), word.style.font_size].append(word)
    strips = set()
    for (_, _, font_size), column in numbers_by_alignment.items():
        if len(column) < _MIN_NUMBERS_PER_STRIP:
            continue
        column.sort(key=lambda word: word.baseline)
        step_counts = Counter(int(lower.text) - int(upper.text) for upper, lower in pairwise(column))
        step, step_count = step_counts.most_common(1)[0]
        is_regular = step in (1, 2, 5, 10) and step_count >= 0.7 * (len(column) - 1)
        if is_regular and _is_outside_text(column, page) and not _are_section_numbers(column, page):
            left, right = min(word.left for word in column), max(word.right for word in column)
            strips.add((round(left), round(right), font_size))
    return strips


def _is_outside_text(numbers: list[Word], page: list[Word]) -> bool:
    """Return whether few words of `page` overlap the strip of `numbers`.

    A title or a wide table may overlap it above or below the numbers.
    """
    left, right = min(word.left for word in numbers), max(word.right for word in numbers)
    top, bottom = min(word.baseline for word in numbers), max(word.baseline for word in numbers)
    overlapping_words = [
        word for word in page if word.left < right and word.right > left and not _is_number(word)
    ]
    if len(numbers) < _MIN_NUMBERS_PER_STRIP:
        return len(overlapping_words) <= 2
    return sum(top <= word.baseline <= bottom for word in overlapping_words) <= len(numbers) // 5


def _are_section_numbers(numbers: list[Word], page: list[Word]) -> bool:
    """Return whether `numbers` are bold and each shares its baseline with text in the same style.

    Section numbers can be set in the margin too.
    """
    if not numbers[0].style.is_bold:
        return False
    heading_baselines = {
        round(word.baseline) for word in page if word.style == numbers[0].style and not _is_number(word)
    }
    return all(round(number.baseline) in heading_baselines for number in numbers)

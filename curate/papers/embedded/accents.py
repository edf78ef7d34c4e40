"""Composition of spacing accents with their base letters.

TeX draws an accent as a separate glyph, and PDFium can report that glyph anywhere in the line.
"""

import re
import unicodedata

from curate.papers.embedded.words import Word

_COMBINING_BY_SPACING_ACCENT = {
    "´": "\u0301",
    "`": "\u0300",
    "¨": "\u0308",
    "ˆ": "\u0302",
    "˜": "\u0303",
    "¸": "\u0327",
    "ˇ": "\u030c",
    "˘": "\u0306",
    "˙": "\u0307",
    "˚": "\u030a",
    "˝": "\u030b",
    "¯": "\u0304",
    "˛": "\u0328",
}
_ACCENT = re.compile(f"[{''.join(_COMBINING_BY_SPACING_ACCENT)}]")
_ACCENT_BEFORE_LETTER = re.compile(rf"({_ACCENT.pattern})(\w)")
_ACCENT_AFTER_LETTER = re.compile(r"(\w)([´¨¸ˇ˛˚˝˘])")
# The distance in drawing order between a detached accent and the word that contains its letter.
_MAX_DISTANCE_WORDS = 30


def compose_accents(words: list[Word]) -> list[Word]:
    """Compose the accents in `words` in place, and return the words without the consumed accents."""
    for index in [index for index, word in enumerate(words) if _ACCENT.search(word.text)]:
        word = words[index]
        if word.text in _COMBINING_BY_SPACING_ACCENT:
            neighbours = words[max(0, index - _MAX_DISTANCE_WORDS) : index + _MAX_DISTANCE_WORDS]
            if any(_attach_accent(word, neighbour) for neighbour in neighbours):
                word.text = ""
                _reattach_next_word(words, index)
        elif not word.style.is_monospaced and not word.text.startswith("`"):
            word.text = _ACCENT_BEFORE_LETTER.sub(
                lambda match: _compose_letter(match[2], match[1]) or match[0], word.text
            )
            word.text = _ACCENT_AFTER_LETTER.sub(
                lambda match: _compose_letter(match[1], match[2]) or match[0], word.text
            )
    return [word for word in words if word.text]


def _attach_accent(accent: Word, word: Word) -> bool:
    """If `accent` overlaps `word`, compose it with the nearest letter that accepts it and return True."""
    centre_x = (accent.left + accent.right) / 2
    if (
        not word.left < centre_x < word.right
        or abs(word.baseline - accent.baseline) > 0.5 * word.style.font_size
    ):
        return False
    estimated_index = (centre_x - word.left) / (word.right - word.left) * len(word.text) - 0.5
    candidates = [
        (abs(index - estimated_index), index, composed_letter)
        for index, base_letter in enumerate(word.text)
        if (composed_letter := _compose_letter(base_letter, accent.text))
    ]
    if candidates:
        _, index, composed_letter = min(candidates)
        word.text = word.text[:index] + composed_letter + word.text[index + 1 :]
    return bool(candidates)


def _reattach_next_word(words: list[Word], accent_index: int) -> None:
    """Recompute `is_attached` of the word after a consumed accent from the word positions.

    PDFium inserts spaces around a detached accent, even between a word and its comma.
    """
    preceding_words = words[max(0, accent_index - 4) : accent_index]
    previous_word = next((word for word in reversed(preceding_words) if word.text), None)
    if previous_word and accent_index + 1 < len(words):
        next_word = words[accent_index + 1]
        gap_width = abs(next_word.left - previous_word.right)
        next_word.is_attached = gap_width < 0.1 * previous_word.style.font_size


def _compose_letter(letter: str, accent: str) -> str:
    """Return the precomposed character for `letter` with the spacing `accent`, or "" if there is none."""
    composed = unicodedata.normalize("NFC", letter.replace("ı", "i") + _COMBINING_BY_SPACING_ACCENT[accent])
    return composed if len(composed) == 1 and letter.isalpha() else ""

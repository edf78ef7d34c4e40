"""Character normalisation tables for the tokeniser.

A normalisation function maps one character to a replacement string, in which spaces separate tokens. The
tokeniser's kernel reads the replacements from a table. The table is filled lazily, in blocks of 256 code
points, because filling it for all of Unicode would take longer than a small job.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

CODE_POINT_COUNT = 0x110000
BLOCK_BITS = 8
LENGTH_BITS = 6
# Bounds the ratio of replacement bytes to source bytes. One Arabic ligature expands to four words.
MAX_EXPANSION_FACTOR = 12

# Scripts written without spaces, in which each character is treated as a word.
UNSPACED_SCRIPTS = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
)
_INVISIBLE_CHARACTERS = "\u00ad\u200c\u200d\u2060\ufeff"
# Accented letters that Unicode does not decompose, and the dotless i, which has no case of its own.
_BASE_LETTERS = str.maketrans("øłđħı", "oldhi")


def _is_word_character(character: str) -> bool:
    return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")


def _pad_if_unspaced(character: str) -> str:
    return f" {character} " if UNSPACED_SCRIPTS.match(character) else character


def _fold_character(character: str) -> str:
    """Remove case, accents and invisible characters. Replace all but letters and digits by a space."""
    if character in _INVISIBLE_CHARACTERS or "\ufe00" <= character <= "\ufe0f":  # Variation selectors.
        return ""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    bases = (base for base in decomposed.translate(_BASE_LETTERS) if not unicodedata.combining(base))
    return "".join(_pad_if_unspaced(base) if _is_word_character(base) else " " for base in bases)


def _lowercase_character(character: str) -> str:
    """Convert a word character to lowercase, and make a punctuation character a separate token."""
    if character.isspace() or character < " ":
        return " "
    return (
        _pad_if_unspaced(character.lower())
        if _is_word_character(character) or character == "_"
        else f" {character} "
    )


class NormalizationTable:
    """The results of `normalize_character`, in arrays that a kernel can read.

    Attributes:
        keeps_punctuation: Whether punctuation characters are tokens. The kernel normalises most ASCII
            without the table, so this must agree with `normalize_character`.
        packed_spans: (CODE_POINT_COUNT,) uint32: `start << LENGTH_BITS | length` of each code point's
            bytes in `replacements`, or 0 if its block is not filled yet.
        replacements: uint8, the concatenated UTF-8 replacement strings.
    """

    def __init__(self, normalize_character: Callable[[str], str], *, keeps_punctuation: bool) -> None:
        self.normalize_character = normalize_character
        self.keeps_punctuation = keeps_punctuation
        self.packed_spans = np.zeros(CODE_POINT_COUNT, np.uint32)
        self.replacements = np.zeros(8 * CODE_POINT_COUNT, np.uint8)
        self._next_offset = 1  # Not 0, so that the span of an empty replacement is not 0 either.
        self._lock = threading.Lock()
        self.fill_blocks([0])

    def fill_blocks(self, blocks: Iterable[int]) -> None:
        """Add the code points whose `code_point >> BLOCK_BITS` is in `blocks`. Thread-safe."""
        with self._lock:
            for block in blocks:
                for code_point in range(block << BLOCK_BITS, (block + 1) << BLOCK_BITS):
                    if not self.packed_spans[code_point]:
                        utf8 = self.normalize_character(chr(code_point)).encode(errors="replace")
                        self.replacements[self._next_offset : self._next_offset + len(utf8)] = list(utf8)
                        self.packed_spans[code_point] = self._next_offset << LENGTH_BITS | len(utf8)
                        self._next_offset += len(utf8)


@cache
def get_folding_table() -> NormalizationTable:
    """Return the table for comparing documents and counting words. It drops case, accents and punctuation."""
    return NormalizationTable(_fold_character, keeps_punctuation=False)


@cache
def get_lowercase_table() -> NormalizationTable:
    """Return the table for matching keyphrases. It drops case, but keeps accents and punctuation."""
    return NormalizationTable(_lowercase_character, keeps_punctuation=True)

"""Joining of lines into text, with dehyphenation, character normalisation and footnote marker detection."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from curate.papers.embedded.lines import Line
from curate.papers.embedded.words import Word

# Written before and after each footnote marker in the joined text.
FOOTNOTE_DELIMITER = "\x00"
_INVALID_XML_CHARACTER = re.compile("[\x01-\x1f\x7f-\x9f\ufffe\uffff]")
# A word, or several words joined by hyphens.
_COMPOUND = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_FOOTNOTE_MARKER = re.compile(r"\d{1,3}(?:[,–-]\d{1,3})*,?|[*∗†‡§¶⋆,]+")
_LIGATURE_TABLE = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# First components of hyphenated compounds that are rarely the first syllables of a word.
_HYPHENATED_PREFIXES = {
    "self", "well", "cross", "non", "semi", "quasi", "high", "low", "fine", "long", "zero", "few"
}  # fmt: skip
# First components that usually form a compound without a hyphen, as in "overall".
_UNHYPHENATED_PREFIXES = {"inter", "over", "under", "with", "there", "where", "some", "through", "more"}
_HYPHENATED_SUFFIXES = {
    "based", "specific", "level", "wise", "aware", "driven", "like", "scale", "free", "related"
}  # fmt: skip


class LineJoiner:
    """Joins lines, and keeps or removes each line-end hyphen by how the paper writes the word elsewhere."""

    def __init__(self, lines: Iterable[Line]) -> None:
        """Count the words and the hyphenated word pairs in `lines`, which are all lines of the paper."""
        self._form_counts: Counter[str] = Counter()
        # A word that is hyphenated at a line end is no evidence, so it is tagged with NUL and skipped.
        text = re.sub(r"-\n\S*", "\0", "\n".join(line.text for line in lines))
        for word, count in Counter(text.translate(_LIGATURE_TABLE).lower().split()).items():
            for compound in _COMPOUND.findall("" if "\0" in word else word):
                components = compound.split("-")
                for form in (*components, *map("-".join, pairwise(components))):
                    self._form_counts[form] += count

    def join_lines(self, lines: Iterable[Line]) -> str:
        """Return the text of `lines` without footnote markers."""
        marker_pattern = f" ?{FOOTNOTE_DELIMITER}[^{FOOTNOTE_DELIMITER}]*{FOOTNOTE_DELIMITER}"
        return re.sub(marker_pattern, "", self.join_with_footnote_markers(lines)).strip()

    def join_with_footnote_markers(self, lines: Iterable[Line]) -> str:
        """Return the text of `lines`, with each footnote marker between two `FOOTNOTE_DELIMITER`s."""
        fragments: list[str] = []
        for text in filter(None, map(_format_line, lines)):
            last_word = fragments[-1].rpartition(" ")[2] if fragments else ""
            if len(last_word) > 1 and last_word[-1] in "-‐\xad":
                is_soft_hyphen = last_word[-1] == "\xad"
                if is_soft_hyphen or not self._should_keep_hyphen(last_word[:-1], text.partition(" ")[0]):
                    fragments[-1] = fragments[-1][:-1]
                elif re.match(r"(?:and|or) ", text):
                    fragments.append(" ")
            elif last_word and not (len(last_word) > 1 and last_word[-1] in "—–/"):
                fragments.append(" ")
            fragments.append(text)
        return "".join(fragments)

    def _should_keep_hyphen(self, left_text: str, right_text: str) -> bool:
        """Return whether the line-end hyphen between `left_text` and `right_text` is part of the word."""
        left_compounds, right_compound = _COMPOUND.findall(left_text), _COMPOUND.match(right_text)
        if not left_compounds or not right_compound or not left_text[-1].isalpha():
            return True
        prefix = left_compounds[-1].rpartition("-")[2].lower()
        suffix = right_compound[0].partition("-")[0].lower()
        joined_count = self._form_counts[prefix + suffix]
        hyphenated_count = self._form_counts[f"{prefix}-{suffix}"]
        if joined_count or hyphenated_count:
            return hyphenated_count > joined_count
        if right_text[0].isupper() != left_text[-1].isupper():
            return True
        if suffix in ("and", "or") or suffix in _HYPHENATED_SUFFIXES:
            return True
        are_both_words = self._form_counts[prefix] and self._form_counts[suffix]
        if "-" in left_compounds[-1] or "-" in right_compound[0]:
            return bool(are_both_words)
        return len(suffix) > 3 and (
            prefix in _HYPHENATED_PREFIXES
            or bool(are_both_words and len(prefix) > 3 and prefix not in _UNHYPHENATED_PREFIXES)
        )


def _format_line(line: Line) -> str:
    """Return the NFC text of `line` without ligatures or control characters, footnote markers delimited."""
    fragments = []
    for index, word in enumerate(line.words):
        if _is_footnote_marker(line, index):
            fragments.append(f" {FOOTNOTE_DELIMITER}{word.text}{FOOTNOTE_DELIMITER}")
        elif word.is_attached and not (index and _is_script_boundary(line.words[index - 1], word)):
            fragments.append(word.text.replace(FOOTNOTE_DELIMITER, ""))
        else:
            fragments.append(f" {word.text.replace(FOOTNOTE_DELIMITER, '')}")
    text = "".join(fragments)
    if not text.isascii():
        # The round trip combines surrogate pairs and drops unpaired surrogates.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore").translate(_LIGATURE_TABLE)
    return " ".join(unicodedata.normalize("NFC", _INVALID_XML_CHARACTER.sub("", text)).split())


def _is_script_boundary(previous_word: Word, word: Word) -> bool:
    """Return whether a subscript or superscript starts or ends here. Without a space, 2¹⁴ would read 214."""
    is_shifted = abs(word.baseline - previous_word.baseline) > 0.1 * word.style.font_size
    return is_shifted and previous_word.text[-1].isalnum() and word.text[0].isalnum()


def _is_footnote_marker(line: Line, word_index: int) -> bool:
    """Return whether `line.words[word_index]` is a footnote marker or a superscript citation.

    Those follow a word or punctuation. A superscript number after a symbol is an exponent.
    """
    word = line.words[word_index]
    if (
        word.style.font_size > 0.85 * line.font_size
        or line.baseline - word.baseline < 0.2 * line.font_size
        or not word_index
    ):
        return False
    previous_word = line.words[word_index - 1]
    if not _FOOTNOTE_MARKER.fullmatch(word.text) or (
        previous_word.style.is_math and previous_word.text not in ",."
    ):
        return False
    if previous_word.style == word.style:
        return bool(_FOOTNOTE_MARKER.fullmatch(previous_word.text))
    return bool(re.search(r"(?:[^\W\d_]{3}\w*\)?|[.,;:?!”’\"\]])$", previous_word.text))

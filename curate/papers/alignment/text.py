"""One version of a text as a list of sentences, and sentence segmentation."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import sentencex

from harvest.common.languages import parse_language_tag

# After an abbreviation ("et al.", "Eq."), a bracketed reference or punctuation continues the sentence.
_CONTINUATION = re.compile(r"[(\[]\s*(?:[A-Z]?\.?\d[^\s)\]]*(?:\s\d[^\s)\]]*)*|[A-Z]{3,})[)\]]|[,;:)\]]")
_TRAILING_ABBREVIATION = re.compile(r"\b(?:al|cf|e\.g|i\.e|vs|resp|[A-Z][a-z]{1,3})\.$")


class Version(NamedTuple):
    """The sentences of a text, and the zero-based paragraph index of each."""

    sentences: list[str]
    paragraph_indexes: list[int]

    @classmethod
    def from_sentences(cls, sentences_by_paragraph: Iterable[Iterable[str]]) -> Version:
        version = cls([], [])
        for paragraph_index, sentences in enumerate(sentences_by_paragraph):
            for sentence in sentences:
                version.sentences.append(sentence)
                version.paragraph_indexes.append(paragraph_index)
        return version

    @classmethod
    def from_paragraphs(cls, paragraphs: Iterable[str], language: str) -> Version:
        return cls.from_sentences(split_sentences(paragraph, language) for paragraph in paragraphs)

    def is_paragraph_boundary(self, sentence_index: int) -> bool:
        """Return whether a paragraph starts at `sentence_index`, or the text ends there."""
        return (
            sentence_index in (0, len(self.paragraph_indexes))
            or self.paragraph_indexes[sentence_index - 1] != self.paragraph_indexes[sentence_index]
        )


def split_sentences(paragraph: str, language: str) -> list[str]:
    """Split `paragraph` with sentencex, and undo its false splits, such as those after abbreviations."""
    sentences: list[list[str]] = []
    for segment in sentencex.segment(parse_language_tag(language), " ".join(paragraph.split())):
        if sentences and _is_continuation(sentences[-1][-1].rstrip(), segment):
            sentences[-1].append(segment)
        elif segment.strip():
            sentences.append([segment])
    return ["".join(segments).strip() for segments in sentences]


def _is_continuation(previous_segment: str, segment: str) -> bool:
    if not any(map(str.isalnum, segment)) or (
        previous_segment.endswith("]") and segment.lstrip()[0].islower()
    ):
        return True
    return bool(
        _TRAILING_ABBREVIATION.search(previous_segment[-12:])
        and (segment[0].islower() or segment[0].isdigit() or _CONTINUATION.match(segment))
    )

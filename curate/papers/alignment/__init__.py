"""Alignment of two versions of a text by paragraph and sentence, with word-level edits and their intentions.

`linker` links the sentences, `word_diff` compares linked sentences, `segmentation` divides the differences
into edits, and `intentions` describes each edit for a classifier. `sentences` runs these stages.
"""

from curate.papers.alignment.rows import Edit, SentenceRow
from curate.papers.alignment.sentences import align_paragraphs

__all__ = ["Edit", "SentenceRow", "align_paragraphs"]

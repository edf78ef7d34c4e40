"""Readers that present a corpus in any supported layout as uncompressed UTF-8 JSON Lines files.

`loader` selects the files of a corpus and a reader for each. A reader yields `sources.Table` objects, and
`collector` converts every table into a `Part`.
"""

from curate.readers.loader import open_corpus
from curate.readers.parts import CorpusInput, Fields, InvalidRow, OpenedCorpus, Part
from curate.readers.splits import parse_split_name

__all__ = ["CorpusInput", "Fields", "InvalidRow", "OpenedCorpus", "Part", "open_corpus", "parse_split_name"]

"""The statistics structs of `curate stats --json` and `manifest.json`. Their names are part of the format."""

import msgspec


class Dates(msgspec.Struct):
    first: str
    last: str
    # The number of dated documents, in total and per year.
    documents: int
    years: dict[str, int]


class Figures(msgspec.Struct):
    """The statistics of a set of documents.

    `words` and `keyphrases` are means per document. Percentages are means over the documents that have
    keyphrases. PRMN stands for the keyphrase classes present, reordered, mixed and unseen.
    """

    documents: int
    documents_with_keyphrases: int
    words: float | None
    keyphrases: float | None
    unique_keyphrases: int
    assignments_per_keyphrase: float | None
    # The number of unique keyphrases that are assigned once, twice, and so on.
    assignments: dict[str, int]
    absent_percent: float | None
    prmn: dict[str, float | None]
    prmn_counts: dict[str, int]
    unseen_words_percent: float | None
    categories: dict[str, int]
    dates: Dates | None
    # The number of documents per stemmer.
    stemmers: dict[str, int]

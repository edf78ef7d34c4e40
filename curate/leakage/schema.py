"""The formats of `leaks.jsonl`, `suspects.jsonl`, `novelty.jsonl` and `summary.json`.

The field names are JSON keys, and the class names appear in `schemas/`, so neither can be renamed.
"""

import msgspec

FORMAT_VERSION = 1


class Leak(msgspec.Struct, omit_defaults=True):
    """A matching test and train document. A pair with an exclusion reason is a suspect and is not counted."""

    test_id: str
    train_id: str
    # The names of the document sets.
    test_source: str
    train_source: str
    reasons: list[str]
    jaccard: float
    containment: float
    # The start of the longest shared passage, or the title for a match by title only.
    passage: str
    test_file: str
    test_line: int
    train_file: str
    train_line: int
    # The exclusion reason.
    doubt: str = ""
    # The number of shared shingles that were discounted as boilerplate.
    boilerplate: int = 0
    # Whether the scores are estimated from a fingerprint, so that the match is not verified.
    estimated: bool = False


class Novelty(msgspec.Struct):
    """The fraction of a test document's shingles that occur anywhere in train (`seen`), and 1 - `seen`."""

    test_id: str
    test_source: str
    novelty: float
    seen: float
    # Whether `seen` is estimated from a sample of the shingles.
    sampled: bool
    leaked: bool


class SetFacts(msgspec.Struct):
    """The size of a document set."""

    name: str
    documents: int
    words: int
    # The number of documents without words, which cannot match.
    empty: int
    fingerprint: bool


class TestFacts(SetFacts):
    """The size of a test set, and its counts of leaked and suspect documents."""

    leaked: int
    percent: float
    suspects: int
    # The number of documents whose text mostly occurs in train, but not in a single train document.
    stitched: int
    mean_novelty: float | None


class Cell(msgspec.Struct):
    """The result for one test set and one train set. `leaked` and `suspects` count test documents."""

    test: str
    train: str
    leaked: int
    percent: float
    pairs: int
    suspects: int


class Summary(msgspec.Struct):
    """The settings and totals of an audit."""

    format: int
    rule: str
    thresholds: dict[str, float]
    train_documents: int
    test_documents: int
    # The number and percentage of test documents with at least one leak.
    leaked: int
    percent: float
    # The number of rows in `leaks.jsonl`.
    pairs: int
    # The number of test documents with a suspect pair and no leak.
    suspects: int
    # The number of leaked test documents for each match reason.
    reasons: dict[str, int]
    # Whether any comparison involved a fingerprint.
    estimated: bool
    # The number of invalid input lines that were skipped.
    damaged_lines: int
    train: list[SetFacts]
    test: list[TestFacts]
    matrix: list[Cell]

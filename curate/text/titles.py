"""Title hashing and detection of generic titles.

The hash covers only letters and digits, so it ignores case, accents, punctuation and spacing. Fingerprint
files store it, so the hash function must not change.
"""

from functools import cache

import numpy as np

from curate.common.arrays import Array, is_member, kernel
from curate.common.columns import ColumnBatch
from curate.text.normalization import get_folding_table
from curate.text.tokens import SPACE, Texts, normalize_texts, tokenise

u64 = np.uint64
MAX_PREFIX_WORDS = 40

# A title that consists only of these words and numbers is generic: it names a document type, not a document.
_GENERIC_WORDS = """a an and by for from in of on the to s no not n none unknown untitled available
missing title is yet provided contact text
abstract abstracts acknowledgement acknowledgements acknowledgment acknowledgments address announcement
announcements appendix author authors back bibliography board book books call chair chairs chapter column
comment commentary comments committee conclusion conclusions contents correction corrections corrigendum
cover discussion editor editorial editors errata erratum foreword front guest index information introduction
invited issue keynote letter letters list matter memoriam message news note notes obituary page panel papers
part preface references reply report response retraction review reviewers reviews section special subject
summary table talk volume welcome avant propos compte rendu comptes rendus de du des la le sommaire
presentation resume"""
# A title that starts with one of these phrases is also generic.
_GENERIC_PREFIXES = ("session details",)


class Titles(ColumnBatch, frozen=True):
    """The titles of a batch of documents, one per row."""

    DTYPES = np.uint64, np.int64, np.bool_

    # 0 if the title is empty.
    hashes: Array
    word_counts: Array
    # Also true if the title is empty.
    is_generic: Array


def compute_titles(titles: Texts) -> Titles:
    generic_words, generic_prefixes = _get_generic_hashes()
    tokens = tokenise(titles, get_folding_table())
    word_counts, starts = np.diff(tokens.offsets), tokens.offsets[:-1]
    is_number = tokens.normalized.data[tokens.spans[:, 0]] <= ord("9")
    # The cumulative count of words that are neither generic nor numbers.
    specific_totals = np.concatenate(([0], np.cumsum(~(is_member(tokens.hashes, generic_words) | is_number))))
    is_generic = specific_totals[tokens.offsets[1:]] == specific_totals[starts]
    for prefix in generic_prefixes:
        rows = np.flatnonzero(word_counts >= len(prefix))
        is_generic[rows] |= (tokens.hashes[starts[rows, None] + np.arange(len(prefix))] == prefix).all(axis=1)
    return Titles(_hash_texts(tokens.normalized.data, tokens.normalized.offsets), word_counts, is_generic)


def compute_prefix_hashes(texts: Texts) -> Array:
    """Return (texts, MAX_PREFIX_WORDS) uint64: column `i` is the title hash of the first `i + 1` words.

    It is 0 if the text has fewer words.
    """
    normalized = normalize_texts(texts, get_folding_table())
    return _hash_prefixes(normalized.data, normalized.offsets)


@cache
def _get_generic_hashes() -> tuple[Array, list[Array]]:
    """Return the token hashes of `_GENERIC_WORDS` and of each of `_GENERIC_PREFIXES`."""

    def hash_tokens(text: str) -> Array:
        return tokenise(Texts.from_strings([text]), get_folding_table()).hashes.copy()

    return hash_tokens(_GENERIC_WORDS), list(map(hash_tokens, _GENERIC_PREFIXES))


@kernel
def _mix_byte(state: np.uint64, byte: int) -> np.uint64:
    return (state ^ state >> u64(31) ^ u64(byte)) * u64(0x9E3779B97F4A7C15)


@kernel
def _hash_texts(data: Array, offsets: Array) -> Array:
    """Return (texts,) uint64 hashes of the non-space bytes. The arguments are from `NormalizedTexts`."""
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = u64(0)
        for index in range(u64(offsets[row]), u64(offsets[row + 1])):
            state = state if data[index] == SPACE else _mix_byte(state, data[index])
        hashes[row] = state
    return hashes


@kernel
def _hash_prefixes(data: Array, offsets: Array) -> Array:
    """Return the result of `compute_prefix_hashes`. The arguments are from `NormalizedTexts`."""
    hashes = np.zeros((len(offsets) - 1, MAX_PREFIX_WORDS), np.uint64)
    for row in range(len(hashes)):
        state, word_count = u64(0), 0
        for index in range(offsets[row], offsets[row + 1]):
            if data[index] != SPACE:
                state = _mix_byte(state, data[index])
                if data[index + 1] == SPACE:
                    hashes[row, word_count] = state
                    word_count += 1
                    if word_count == MAX_PREFIX_WORDS:
                        break
    return hashes

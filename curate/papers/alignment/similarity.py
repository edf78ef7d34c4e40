"""Nearest-neighbour search between sentences, by the TF-IDF cosine of hashed character trigrams."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from curate.papers.alignment.chains import IndexPair, split_into_windows
from curate.papers.alignment.noise import normalize_typography, remove_inner_hyphens
from curate.text.normalization import UNSPACED_SCRIPTS

_WINDOW_SENTENCES = 1000
_BUCKET_BITS = 12
_NEIGHBOURS_PER_SENTENCE = 4
_MIN_COSINE = 0.1
# Sentences per side of one cosine matrix. This bounds memory when one side of a window is very long.
_MAX_BATCH_SENTENCES = 2000
_WORD = re.compile(rf"{UNSPACED_SCRIPTS.pattern}|(?:(?!{UNSPACED_SCRIPTS.pattern})\w)+")


def normalize_sentence(sentence: str) -> str:
    """Return the case-folded words of `sentence`, joined by spaces, or `sentence` itself if it has none."""
    text = remove_inner_hyphens(normalize_typography(sentence)).casefold()
    return " ".join(_WORD.findall(text)) or sentence


def find_similar_pairs(old: Sequence[str], new: Sequence[str]) -> dict[IndexPair, float]:
    """Return the cosine of each sentence with its nearest neighbours in its window of the other version."""
    cosines: dict[IndexPair, float] = {}
    for old_range, new_range in split_into_windows(old, new, _WINDOW_SENTENCES, _compute_anchor_keys):
        for old_start in old_range[::_MAX_BATCH_SENTENCES]:
            for new_start in new_range[::_MAX_BATCH_SENTENCES]:
                old_batch, new_batch = (
                    old[old_start : min(old_start + _MAX_BATCH_SENTENCES, old_range.stop)],
                    new[new_start : min(new_start + _MAX_BATCH_SENTENCES, new_range.stop)],
                )
                cosines.update(
                    ((old_start + row, new_start + column), cosine)
                    for row, column, cosine in _find_nearest_neighbours(old_batch, new_batch)
                )
    return cosines


def _compute_anchor_keys(sentence: str) -> list[int]:
    """Return the hashes of `sentence` and of its word trigrams."""
    words = sentence.split()
    return [hash(sentence), *map(hash, zip(words, words[1:], words[2:], strict=False))]


def _find_nearest_neighbours(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, float]]:
    """Return (old index, new index, cosine) for the top-k entries of each row and column of the cosines."""
    # Sentences are deduplicated, or the trigrams of a repeated sentence would have an IDF near zero.
    vector_rows = {sentence: row for row, sentence in enumerate(dict.fromkeys([*old, *new]))}
    vectors = _vectorize_sentences(list(vector_rows))
    old_rows, new_rows = ([vector_rows[sentence] for sentence in side] for side in (old, new))
    # These matrices have shape (len(old), len(new)). Ties are broken by the distance from the diagonal.
    cosines = vectors[old_rows] @ vectors[new_rows].T
    diagonal_offsets = np.subtract.outer(np.linspace(0, 1, len(old)), np.linspace(0, 1, len(new)))
    costs = 1e-4 * np.abs(diagonal_offsets) - cosines.round(4)
    is_selected = np.zeros(cosines.shape, bool)
    for axis in (0, 1):
        neighbour_count = min(_NEIGHBOURS_PER_SENTENCE, cosines.shape[axis])
        nearest_indexes = np.argpartition(costs, neighbour_count - 1, axis).take(range(neighbour_count), axis)
        np.put_along_axis(is_selected, nearest_indexes, True, axis)
    rows, columns = np.nonzero(is_selected & (cosines >= _MIN_COSINE))
    return zip(rows.tolist(), columns.tolist(), cosines[rows, columns].tolist(), strict=True)


def _vectorize_sentences(sentences: Sequence[str]) -> NDArray[np.float32]:
    """Return L2-normalised vectors of binary TF times IDF, with shape (len(sentences), 2**_BUCKET_BITS)."""
    # Each sentence is padded with a space on both sides, and one trigram starts at each of its positions.
    code_points = np.frombuffer(f" {'  '.join(sentences)}   ".encode("utf-32-le", "replace"), np.uint32)
    bigram_hashes = code_points[:-2] * np.uint32(1_000_003) + code_points[1:-1]
    trigram_hashes = bigram_hashes * np.uint32(8191) + code_points[2:]
    buckets = (trigram_hashes * np.uint32(0x9E3779B1)) >> np.uint32(32 - _BUCKET_BITS)
    sentence_indexes = np.repeat(np.arange(len(sentences)), [len(sentence) + 2 for sentence in sentences])
    # Trigrams across a sentence boundary are excluded: they would make a vector depend on the next sentence.
    is_space = code_points == ord(" ")
    is_within_sentence = ~(is_space[1:-1] & (is_space[:-2] | is_space[2:]))
    vectors = np.zeros((len(sentences), 1 << _BUCKET_BITS), np.float32)
    vectors[sentence_indexes[is_within_sentence], buckets[is_within_sentence]] = 1
    vectors *= np.log((len(sentences) + 10) / (vectors.sum(axis=0) + 1))
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-9
    return vectors

"""PRMN classification of keyphrases against a text, shared by splitting, statistics and scoring.

After stemming, a phrase is Present if its words occur contiguously and in order, Reordered if they all occur
otherwise, Mixed if only some occur, and Unseen if none does. A keyphrase has one or more variants, and its
class is that of its best variant: the first with the lowest index in `PRMN`.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from curate.common.arrays import Array, compute_offsets, find_slot, kernel
from curate.text.keyphrases import References
from curate.text.stems import TextStemmer
from curate.text.tokens import Texts

PRMN = ("present", "reordered", "mixed", "unseen")
PRESENT, REORDERED, MIXED, UNSEEN = range(4)
# Encodes a list of phrases as JSON strings, one per line.
encode_phrases = msgspec.json.Encoder().encode_lines


class Presence(NamedTuple):
    """The classified keyphrases of a batch of texts."""

    # (texts + 1,) int64: text `i` has the keyphrases `text_offsets[i]:text_offsets[i + 1]`.
    text_offsets: Array
    # (keyphrases + 1,) int64: keyphrase `j` has the variants `phrase_offsets[j]:phrase_offsets[j + 1]`.
    phrase_offsets: Array
    # (variants,) uint64: the hash of each variant's stem sequence.
    keys: Array
    # (keyphrases,) int8: indices in `PRMN`.
    classes: Array
    # (texts,) float64: the fraction of the best variants' distinct stems that do not occur in the text.
    unseen_fractions: Array


def classify_references(
    stemmed_texts: tuple[Array, Array], references: References, stemmer: TextStemmer
) -> Presence:
    """Classify each document's `references`. `stemmed_texts` is the result of `stemmer.stem_texts`."""
    variants = to_phrase_texts(encode_phrases(references.variants))
    phrase_offsets = compute_offsets(references.variant_counts)
    return classify_phrases(
        stemmed_texts,
        variants,
        phrase_offsets,
        compute_offsets(references.phrase_counts),
        references.is_stemmed,
        stemmer,
    )


def classify_phrases(
    stemmed_texts: tuple[Array, Array],
    variants: Texts,
    phrase_offsets: Array,
    text_offsets: Array,
    is_stemmed: list[bool],
    stemmer: TextStemmer,
) -> Presence:
    """Classify the keyphrases of a batch of texts.

    Args:
        stemmed_texts: The result of `stemmer.stem_texts`.
        variants: All variants of all keyphrases, in order.
        phrase_offsets, text_offsets: As in `Presence`.
        is_stemmed: For each text, whether its keyphrases are already stemmed.
    """
    stemmed_variants = stemmer.stem_phrases(
        variants, np.repeat(np.array(is_stemmed, np.bool_), np.diff(phrase_offsets[text_offsets]))
    )
    classes, unseen_fractions = _classify_stemmed_phrases(
        *stemmed_texts, *stemmed_variants, phrase_offsets, text_offsets
    )
    return Presence(text_offsets, phrase_offsets, _hash_phrases(*stemmed_variants), classes, unseen_fractions)


def to_phrase_texts(encoded_phrases: bytes) -> Texts:
    """Convert the output of `encode_phrases` to one text per phrase, without a Python object per phrase."""
    data = Texts.from_literals([encoded_phrases]).data
    return Texts(data, np.concatenate(([0], np.flatnonzero(data == ord("\n")) + 1)))


@kernel
def _hash_phrases(stems: Array, offsets: Array) -> Array:
    """Return the hash of each sequence `stems[offsets[i]:offsets[i + 1]]`. Stems and hashes are uint64."""
    keys = np.zeros(len(offsets) - 1, np.uint64)
    for phrase in range(len(keys)):
        for stem in stems[offsets[phrase] : offsets[phrase + 1]]:
            keys[phrase] = extend_phrase_key(keys[phrase], stem)
    return keys


@kernel
def extend_phrase_key(key: np.uint64, stem: np.uint64) -> np.uint64:
    """Return the hash of the phrase with hash `key` followed by `stem`. The empty phrase has the hash 0."""
    product = (key ^ stem) * np.uint64(0xD6E8FEB86659FD93)
    return product ^ product >> np.uint64(32)


@kernel
def _classify_stemmed_phrases(
    text_stems: Array,
    stem_offsets: Array,
    variant_stems: Array,
    variant_offsets: Array,
    phrase_offsets: Array,
    text_offsets: Array,
) -> tuple[Array, Array]:
    """Return `Presence.classes` and `Presence.unseen_words`, in one pass over each text.

    Args:
        text_stems, stem_offsets: The uint64 stem hashes of the texts, and their (texts + 1,) offsets.
        variant_stems, variant_offsets: The same for the variants, with (variants + 1,) offsets.
        phrase_offsets, text_offsets: As in `Presence`.
    """
    variant_classes = np.full(len(variant_offsets) - 1, UNSEEN, np.int8)
    phrase_classes = np.empty(len(phrase_offsets) - 1, np.int8)
    unseen_fractions = np.zeros(len(stem_offsets) - 1)
    # Variants with the same first stem form a linked list, from `list_heads[slot]` until -1.
    next_variants = np.empty(len(variant_classes), np.int64)
    for row in range(len(unseen_fractions)):
        first_variant, end_variant = phrase_offsets[text_offsets[row]], phrase_offsets[text_offsets[row + 1]]
        # Build a hash table of the variants' stems, so sparse that most lookups stop at the first slot.
        table_size = 1024
        while table_size < 8 * (variant_offsets[end_variant] - variant_offsets[first_variant]):
            table_size *= 2
        table, is_seen, list_heads = (
            np.zeros(table_size, np.uint64),
            np.zeros(table_size, np.bool_),
            np.full(table_size, -1, np.int32),
        )
        for variant in range(first_variant, end_variant):
            for index in range(variant_offsets[variant], variant_offsets[variant + 1]):
                slot = find_slot(table, variant_stems[index])
                table[slot] = variant_stems[index]
                if index == variant_offsets[variant]:
                    next_variants[variant], list_heads[slot] = list_heads[slot], variant
        # Scan the text: flag the stems that occur, and compare the variants that start with each.
        text_end = stem_offsets[row + 1] if end_variant > first_variant else 0
        for index in range(stem_offsets[row], text_end):
            slot = find_slot(table, text_stems[np.uint64(index)])
            if table[slot] == 0:
                continue
            is_seen[slot] = True
            variant = list_heads[slot]
            while variant >= 0:
                start, length = (
                    variant_offsets[variant],
                    variant_offsets[variant + 1] - variant_offsets[variant],
                )
                match_length = 1
                while (
                    match_length < min(length, text_end - index)
                    and text_stems[index + match_length] == variant_stems[start + match_length]
                ):
                    match_length += 1
                if match_length == length:
                    variant_classes[variant] = PRESENT
                variant = next_variants[variant]
        # Classify the remaining variants by the number of their stems that occur.
        for variant in range(first_variant, end_variant):
            seen_count = 0
            for index in range(variant_offsets[variant], variant_offsets[variant + 1]):
                seen_count += is_seen[find_slot(table, variant_stems[index])]
            if seen_count and variant_classes[variant] != PRESENT:
                variant_classes[variant] = (
                    REORDERED
                    if seen_count == variant_offsets[variant + 1] - variant_offsets[variant]
                    else MIXED
                )
        # Select each keyphrase's best variant, and count the distinct stems of those variants.
        is_counted, distinct_count, unseen_count = np.zeros(table_size, np.bool_), 0, 0
        for phrase in range(text_offsets[row], text_offsets[row + 1]):
            best_variant = phrase_offsets[phrase] + np.argmin(
                variant_classes[phrase_offsets[phrase] : phrase_offsets[phrase + 1]]
            )
            phrase_classes[phrase] = variant_classes[best_variant]
            for index in range(variant_offsets[best_variant], variant_offsets[best_variant + 1]):
                slot = find_slot(table, variant_stems[index])
                distinct_count += not is_counted[slot]
                unseen_count += not (is_counted[slot] or is_seen[slot])
                is_counted[slot] = True
        unseen_fractions[row] = unseen_count / max(distinct_count, 1)
    return phrase_classes, unseen_fractions

"""Per-document scores, from exact matches between the stems of predicted and reference keyphrases."""

from collections.abc import Sequence

import numpy as np

from curate.common.arrays import Array, find_slot, kernel
from curate.corpus import Corpus
from curate.scoring.measures import MEASURES, compute_measures
from curate.scoring.predictions import SystemPredictions
from curate.statistics.measurements import map_language_batches
from curate.text.presence import PRESENT, classify_phrases, classify_references
from curate.text.stems import TextStemmer

# A keyphrase is present if its stems occur consecutively in the text of its document, and absent otherwise.
SUBSETS = ("all", "present", "absent")


def score_documents(gold: Corpus, systems: Sequence[SystemPredictions], default_language: str) -> Array:
    """Return a (systems, `SUBSETS`, documents, `MEASURES`) float64 array of percentages.

    The scores of a document are NaN for a subset in which it has no reference.
    """
    scores = np.empty((len(systems), len(SUBSETS), len(gold), len(MEASURES)))

    def score_batch(rows: Array, stemmer: TextStemmer) -> None:
        texts, references = gold.read_texts_and_references(rows)
        text_stems = stemmer.stem_texts(texts)
        reference_presence = classify_references(text_stems, references, stemmer)
        for system_index, system in enumerate(systems):
            phrases, prediction_offsets, is_stemmed = system.read_phrases(rows)
            # Each prediction has exactly one variant.
            variant_offsets = np.arange(prediction_offsets[-1] + 1)
            prediction_presence = classify_phrases(
                text_stems, phrases, variant_offsets, prediction_offsets, is_stemmed, stemmer
            )
            # A phrase without tokens has the key 0, which the hash table reserves for an empty slot.
            is_correct, is_present, prediction_counts, reference_counts = _match_predictions(
                np.maximum(reference_presence.keys, 1),
                reference_presence.classes == PRESENT,
                reference_presence.phrase_offsets,
                reference_presence.text_offsets,
                np.maximum(prediction_presence.keys, 1),
                prediction_presence.classes == PRESENT,
                prediction_offsets,
            )
            document_indices = np.repeat(np.arange(len(rows)), prediction_counts)
            # (Prediction mask, reference count per document), in the order of `SUBSETS`.
            subsets = (
                (np.ones_like(is_present), reference_counts.sum(axis=0)),
                (is_present, reference_counts[1]),
                (~is_present, reference_counts[0]),
            )
            for subset_index, (mask, subset_reference_counts) in enumerate(subsets):
                scores[system_index, subset_index, rows] = 100 * compute_measures(
                    is_correct[mask], document_indices[mask], subset_reference_counts
                )

    for _ in map_language_batches(gold, default_language, score_batch, "Scoring"):
        pass
    return scores


@kernel
def _match_predictions(
    variant_keys: Array,
    is_reference_present: Array,
    variant_offsets: Array,
    reference_offsets: Array,
    prediction_keys: Array,
    is_prediction_present: Array,
    prediction_offsets: Array,
) -> tuple[Array, Array, Array, Array]:
    """Deduplicate the references and predictions of each document, and match them by key.

    A reference that shares a variant with an earlier one joins its group, which counts as one reference and
    is present if any member is. A prediction is dropped if it repeats a key or an already matched group.

    Args:
        variant_keys: (variants,) nonzero uint64 hashes of the stems of the reference variants.
        is_reference_present: (references,) bool.
        variant_offsets: (references + 1,) int64 offsets of each reference in `variant_keys`.
        reference_offsets: (documents + 1,) int64 offsets of each document in the references.
        prediction_keys: (predictions,) nonzero uint64 hashes of the stems, in rank order.
        is_prediction_present: (predictions,) bool.
        prediction_offsets: (documents + 1,) int64 offsets of each document in the predictions.

    Returns:
        is_correct: (distinct predictions,) bool.
        is_present: (distinct predictions,) bool. A correct prediction has the value of its group.
        prediction_counts: (documents,) int64 number of distinct predictions.
        group_counts: (2, documents) int64 number of absent (row 0) and present (row 1) groups.
    """
    is_correct, is_present = (
        np.empty(len(prediction_keys), np.bool_),
        np.empty(len(prediction_keys), np.bool_),
    )
    prediction_counts, group_counts = (
        np.zeros(len(reference_offsets) - 1, np.int64),
        np.zeros((2, len(reference_offsets) - 1), np.int64),
    )
    # A group is identified by the index of its first reference.
    is_group_present, is_group_matched = (
        np.zeros(len(is_reference_present), np.bool_),
        np.zeros(len(is_reference_present), np.bool_),
    )
    output_count = 0
    for row in range(len(prediction_counts)):
        start, end = reference_offsets[row], reference_offsets[row + 1]
        table_size = 16
        while table_size < 2 * (
            variant_offsets[end]
            - variant_offsets[start]
            + prediction_offsets[row + 1]
            - prediction_offsets[row]
        ):
            table_size *= 2
        # An open-addressing hash table from the key to its group, or to -1 for an incorrect prediction.
        table, slot_groups = np.zeros(table_size, np.uint64), np.full(table_size, -1, np.int32)
        for reference in range(start, end):
            group = reference
            for key in variant_keys[variant_offsets[reference] : variant_offsets[reference + 1]]:
                if group == reference and table[find_slot(table, key)]:
                    group = slot_groups[find_slot(table, key)]
            for key in variant_keys[variant_offsets[reference] : variant_offsets[reference + 1]]:
                slot = find_slot(table, key)
                if not table[slot]:
                    table[slot], slot_groups[slot] = key, group
            # An existing group is counted again, because this reference may change it from absent to present.
            group_counts[int(is_group_present[group]), row] -= group != reference
            is_group_present[group] |= is_reference_present[reference]
            group_counts[int(is_group_present[group]), row] += 1
        for prediction in range(prediction_offsets[row], prediction_offsets[row + 1]):
            slot = find_slot(table, prediction_keys[prediction])
            group = slot_groups[slot]
            if is_group_matched[group] if group >= 0 else table[slot] != 0:
                continue
            table[slot] = prediction_keys[prediction]
            is_correct[output_count], is_present[output_count] = group >= 0, is_prediction_present[prediction]
            if group >= 0:
                is_group_matched[group], is_present[output_count] = True, is_group_present[group]
            output_count += 1
            prediction_counts[row] += 1
    return is_correct[:output_count], is_present[:output_count], prediction_counts, group_counts

"""Precision, recall and F-measure at cutoffs, and MAP, MRR, NDCG and Bpref as defined by trec_eval."""

import numpy as np

from curate.common.arrays import Array

# The cutoff M is the number of predictions of a document, and O is its number of references.
MEASURES = (
    *(f"{prefix}@{cutoff}" for cutoff in ("5", "10", "M", "O") for prefix in "PRF"),
    "MAP",
    "MRR",
    "NDCG",
    "Bpref",
)


def compute_measures(is_correct: Array, document_indices: Array, reference_counts: Array) -> Array:
    """Return a (documents, `MEASURES`) float64 array in [0, 1], with NaN for a document without references.

    Args:
        is_correct: (predictions,) bool for the distinct predictions, ordered by document and then by rank.
        document_indices: (predictions,) int64 document of each prediction.
        reference_counts: (documents,) int64.
    """
    prediction_counts = np.bincount(document_indices, minlength=len(reference_counts))
    # A hit is a correct prediction. Each has a document, a 1-based rank, and a count of hits up to that rank.
    hit_indices = np.flatnonzero(is_correct)
    hit_documents = document_indices[hit_indices]
    ranks = hit_indices - (np.cumsum(prediction_counts) - prediction_counts)[hit_documents] + 1
    cumulative_hits = np.arange(len(hit_indices)) - np.searchsorted(hit_documents, hit_documents) + 1
    # At least 1, to avoid division by zero for the documents that get NaN.
    relevant_counts = np.maximum(reference_counts, 1)

    def sum_by_document(hit_values: Array) -> Array:
        return np.bincount(hit_documents, hit_values, len(reference_counts))

    columns = []
    for cutoffs in (
        np.full_like(prediction_counts, 5),
        np.full_like(prediction_counts, 10),
        np.maximum(prediction_counts, 1),
        relevant_counts,
    ):
        hit_counts = sum_by_document(ranks <= cutoffs[hit_documents])
        columns += [
            hit_counts / cutoffs,
            hit_counts / relevant_counts,
            2 * hit_counts / (cutoffs + relevant_counts),
        ]
    average_precision = sum_by_document(cumulative_hits / ranks) / relevant_counts
    reciprocal_rank = sum_by_document((cumulative_hits == 1) / ranks)
    ideal_dcg = np.cumsum(1 / np.log2(np.arange(relevant_counts.max()) + 2))
    ndcg = sum_by_document(1 / np.log2(ranks + 1)) / ideal_dcg[relevant_counts - 1]
    # For Bpref, every incorrect prediction counts as assessed and non-relevant.
    incorrect_counts = prediction_counts - sum_by_document(ranks > 0)
    bpref_denominators = np.maximum(np.minimum(relevant_counts, incorrect_counts), 1)
    preceding_incorrect_counts = np.minimum(ranks - cumulative_hits, relevant_counts[hit_documents])
    bpref = (
        sum_by_document(1 - preceding_incorrect_counts / bpref_denominators[hit_documents]) / relevant_counts
    )
    columns += [average_precision, reciprocal_rank, ndcg, bpref]
    return np.where(reference_counts[:, None] > 0, np.column_stack(columns), np.nan)

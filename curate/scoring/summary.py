"""Aggregation of per-document scores into means, significance tests and correlations.

The structs define the JSON output of `curate score`, so their field names and order are part of its format.
All scores are percentages. Score arrays are float64, with NaN where a document has no reference in a subset.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.scoring.document_scores import SUBSETS
from curate.scoring.inference import compute_kendall_matrix, compute_margin_of_error, compute_paired_p_value
from curate.scoring.measures import MEASURES
from curate.statistics.summary import compute_stable_mean

FORMAT_VERSION = 1
# The document count under "documents", followed by the mean of each measure.
Means = dict[str, float | None]
# Kendall's tau-b for each pair of measures.
Correlations = dict[str, dict[str, float | None]]


class LeakEffect(msgspec.Struct):
    """The mean of one measure on the leaked documents and on the clean documents.

    Each margin is the half-width of a 95% confidence interval. `difference` is `leaked - clean`, and
    `inflation` is the mean of all documents minus `clean`.
    """

    subset: str
    measure: str
    leaked_documents: int
    clean_documents: int
    leaked: float | None
    leaked_margin: float | None
    clean: float | None
    clean_margin: float | None
    difference: float | None
    difference_margin: float | None
    inflation: float | None


class SystemScores(msgspec.Struct):
    """The results of one system.

    Attributes:
        missing_ids: Gold documents for which the system has no entry. They score zero.
        unknown_ids: Entries that match no gold document.
        scores: Means by subset.
        categories: Means by category, then by subset.
    """

    name: str
    missing_ids: list[str]
    unknown_ids: list[str]
    scores: dict[str, Means]
    categories: dict[str, dict[str, Means]]
    leaks: list[LeakEffect]


class PairedTest(msgspec.Struct):
    """A paired t-test over documents. `difference` is the mean of `system` minus the mean of `other`."""

    system: str
    other: str
    subset: str
    measure: str
    difference: float | None
    p: float | None


class Summary(msgspec.Struct):
    """The results of all systems.

    Attributes:
        documents: The number of scored gold documents.
        without_keyphrases: The number of gold documents that have no references and are not scored.
        leaked: The number of scored documents that leak, or None without an audit.
        kendall: Correlations between the measures, by the unit that they rank: "documents" or "systems".
    """

    format: int
    documents: int
    without_keyphrases: int
    leaked: int | None
    systems: list[SystemScores]
    tests: list[PairedTest]
    kendall: dict[str, Correlations]


def compute_means(scores: Array) -> dict[str, Means]:
    """Return the means by subset of one system's (subsets, documents, measures) `scores`."""
    means_by_subset: dict[str, Means] = {}
    for subset, subset_scores in zip(SUBSETS, map(_drop_unscored_rows, scores), strict=True):
        # `compute_stable_mean` vectorized over the measures, because there may be thousands of categories.
        means = (
            np.sort(subset_scores.T.copy()).mean(axis=1).tolist()
            if len(subset_scores)
            else [None] * len(MEASURES)
        )
        rounded_means = (mean and round(mean, 4) for mean in means)
        means_by_subset[subset] = {
            "documents": len(subset_scores),
            **dict(zip(MEASURES, rounded_means, strict=True)),
        }
    return means_by_subset


def compute_leak_effects(scores: Array, is_leaked: Array) -> Iterator[LeakEffect]:
    """Yield the effect of leaks on each subset and measure of one system.

    Args:
        scores: (subsets, documents, measures).
        is_leaked: (documents,) bool.
    """
    for subset, subset_scores in zip(SUBSETS, scores, strict=True):
        for measure, leaked, clean in zip(
            MEASURES,
            _drop_unscored_rows(subset_scores[is_leaked]).T,
            _drop_unscored_rows(subset_scores[~is_leaked]).T,
            strict=True,
        ):
            difference = float(leaked.mean() - clean.mean()) if len(leaked) and len(clean) else None
            inflation = difference and difference * len(leaked) / (len(leaked) + len(clean))
            statistics = (
                compute_stable_mean(leaked),
                compute_margin_of_error(leaked),
                compute_stable_mean(clean),
                compute_margin_of_error(clean),
                difference,
                compute_margin_of_error(leaked, clean),
                inflation,
            )
            yield LeakEffect(
                subset, measure, len(leaked), len(clean), *(value and round(value, 4) for value in statistics)
            )


def run_paired_tests(system_names: Sequence[str], scores: Array) -> Iterator[PairedTest]:
    """Test each system pair, subset and measure of the (systems, subsets, documents, measures) `scores`."""
    for left, right in combinations(range(len(system_names)), 2):
        for subset, subset_differences in zip(SUBSETS, scores[left] - scores[right], strict=True):
            for measure, differences in zip(MEASURES, _drop_unscored_rows(subset_differences).T, strict=True):
                yield PairedTest(
                    system_names[left],
                    system_names[right],
                    subset,
                    measure,
                    compute_stable_mean(differences),
                    compute_paired_p_value(differences),
                )


def compute_correlations(scores: Array) -> dict[str, Correlations]:
    """Return `Summary.kendall` for the subset "all" of the (systems, subsets, documents, measures) `scores`.

    "documents" pools the documents of all systems, and requires two systems. "systems" requires three,
    because two rankings of two systems can only be equal or reversed.
    """
    overall_scores = scores[:, 0]
    scores_by_unit = {"documents": overall_scores.reshape(-1, len(MEASURES))} if len(scores) > 1 else {}
    if len(scores) > 2:
        scores_by_unit["systems"] = overall_scores.mean(axis=1)
    return {
        ranked_unit: {
            measure: dict(zip(MEASURES, taus, strict=True))
            for measure, taus in zip(MEASURES, compute_kendall_matrix(unit_scores), strict=True)
        }
        for ranked_unit, unit_scores in scores_by_unit.items()
    }


def _drop_unscored_rows(scores: Array) -> Array:
    """Return the rows of the (documents, measures) `scores` that are not NaN."""
    return scores[~np.isnan(scores[:, 0])]

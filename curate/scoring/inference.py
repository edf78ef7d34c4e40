"""Statistical inference: paired t-tests, confidence intervals and Kendall's rank correlation.

None denotes an undefined statistic, as for a sample of one document or the correlation of a constant measure.
"""

import numpy as np
lazy from scipy import special

from curate.common.arrays import Array, kernel
from curate.common.executor import map_in_threads

CONFIDENCE_LEVEL = 0.95


def compute_paired_p_value(differences: Array) -> float | None:
    """Return the two-sided p-value of Student's paired t-test for the (n,) float64 `differences`."""
    if len(differences) < 2:
        return None
    if not (standard_error := np.sqrt(_compute_variance_of_mean(differences))):
        return 0.0 if differences.any() else 1.0
    return float(2 * special.stdtr(len(differences) - 1, -abs(differences.mean()) / standard_error))


def compute_margin_of_error(*samples: Array) -> float | None:
    """Return the half-width of the confidence interval for one or two 1-D float64 `samples`.

    For one sample, it is Student's interval of the mean. For two, it is Welch's interval of the difference
    between the means.
    """
    sample_sizes = np.array(list(map(len, samples)))
    if sample_sizes.min() < 2:
        return None
    variances = np.array(list(map(_compute_variance_of_mean, samples)))
    if not variances.any():
        return 0.0
    # The Welch-Satterthwaite equation, which reduces to n - 1 for one sample.
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / (sample_sizes - 1)).sum()
    return float(special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(variances.sum()))


def compute_kendall_matrix(scores: Array) -> list[list[float | None]]:
    """Return Kendall's tau-b, to 4 decimals, for each column pair of the (n, columns) float64 `scores`."""
    # Round first, so that equal fractions with different floating-point errors have the same dense rank.
    ranks = [np.unique(column.round(9), return_inverse=True)[1].astype(np.int32) for column in scores.T]
    untied_pair_counts = [
        float(len(column_ranks) ** 2 - (np.bincount(column_ranks) ** 2).sum()) / 2 for column_ranks in ranks
    ]
    taus: list[list[float | None]] = [[None] * len(ranks) for _ in ranks]

    def fill_row(left: int) -> None:
        order = np.argsort(ranks[left])
        sorted_ranks = ranks[left][order]
        for right in range(left + 1):
            if squared_denominator := untied_pair_counts[left] * untied_pair_counts[right]:
                numerator = _compute_tau_numerator(
                    sorted_ranks, ranks[right][order], int(ranks[right].max()) + 1
                )
                taus[left][right] = taus[right][left] = round(numerator / squared_denominator**0.5, 4)

    list(map_in_threads(fill_row, range(len(ranks))))
    return taus


@kernel
def _compute_tau_numerator(x_ranks: Array, y_ranks: Array, y_rank_count: int) -> int:
    """Return the number of concordant pairs minus the number of discordant pairs, in O(n log n).

    This runs in less time than SciPy's implementation takes to import.

    Args:
        x_ranks: (n,) int32 dense ranks, in ascending order.
        y_ranks: (n,) int32 dense ranks of the same observations, in [0, `y_rank_count`).
    """
    # Counts by y rank of the inserted observations, which are those with a smaller x rank than the current
    # one: in a Fenwick tree for prefix sums, and in a histogram for ties.
    tree, histogram = np.zeros(y_rank_count + 1, np.int64), np.zeros(y_rank_count, np.int64)
    numerator = inserted_count = 0
    for index in range(len(y_ranks)):
        while x_ranks[inserted_count] != x_ranks[index]:
            histogram[y_ranks[inserted_count]] += 1
            node = y_ranks[inserted_count] + 1
            while node <= y_rank_count:
                tree[node] += 1
                node += node & -node
            inserted_count += 1
        node, concordant_count = np.int64(y_ranks[index]), 0
        while node:
            concordant_count += tree[node]
            node &= node - 1
        # discordant = inserted - concordant - tied
        numerator += 2 * concordant_count + histogram[y_ranks[index]] - inserted_count
    return numerator


def _compute_variance_of_mean(sample: Array) -> float:
    return float(sample.var(ddof=1) / len(sample))

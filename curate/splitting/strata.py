"""Multi-label strata: the class labels of each document, whose proportions a split preserves."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from curate.common.arrays import Array, compute_offsets
from curate.corpus import Corpus
from curate.corpus.corpus import parse_labels
from curate.splitting.settings import DEFAULT_STRATA, SplitSettings
from curate.statistics.measurements import compute_present_fractions

_QUANTILE_BIN_COUNT = 10


class Strata(NamedTuple):
    """Document `i` has the int64 labels `labels[offsets[i]:offsets[i + 1]]`. Every document has label 0."""

    labels: Array
    offsets: Array


def compute_strata(corpus: Corpus, settings: SplitSettings) -> Strata:
    """Label the documents by each name in `settings.stratify`, with a separate range of labels per name."""
    all_rows = np.arange(len(corpus))
    row_arrays, label_arrays = [all_rows], [np.zeros(len(corpus), np.int64)]
    next_label = 1
    for name in settings.stratify:
        if name == "length":
            rows, labels = all_rows, _to_quantile_bins(corpus.words)
        elif name == "present_keyphrases":
            fractions = compute_present_fractions(corpus, settings.language)
            # Label 0 for an undefined fraction, and 1 to 5 for the nearest quarter.
            labels = np.where(np.isnan(fractions), 0, 1 + np.round(4 * fractions)).astype(np.int64)
            rows = all_rows
        else:
            if settings.stratify != DEFAULT_STRATA:
                corpus.require_field(name, "stratify")
            values = corpus.sources.tolist() if name == "source" else corpus.column(name)
            rows, labels = _encode_labels(values)
        row_arrays.append(rows)
        label_arrays.append(labels + next_label)
        next_label += int(labels.max(initial=0)) + 1
    label_rows = np.concatenate(row_arrays)
    offsets = np.concatenate(([0], np.cumsum(np.bincount(label_rows, minlength=len(corpus)))))
    return Strata(np.concatenate(label_arrays)[np.argsort(label_rows, kind="stable")], offsets)


def _to_quantile_bins(values: Array) -> Array:
    quantiles = np.arange(1, _QUANTILE_BIN_COUNT) / _QUANTILE_BIN_COUNT
    bin_edges = np.quantile(values, quantiles) if len(values) else values
    return np.searchsorted(bin_edges, values)


def _encode_labels(values: Sequence[Any]) -> tuple[Array, Array]:
    """Return parallel int64 arrays of rows and label numbers for one field's `values`.

    Numbers are binned by quantile if any is a float. The rows without a label share one label number.
    """
    if all(type(value) in (int, float) for value in values) and any(type(value) is float for value in values):
        return np.arange(len(values)), _to_quantile_bins(np.array(values, float))
    labels_per_row = [parse_labels(value) or ("",) for value in values]
    labels = list(chain.from_iterable(labels_per_row))
    label_numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
    rows = np.repeat(np.arange(len(values)), np.diff(compute_offsets(map(len, labels_per_row))))
    return rows, np.fromiter(map(label_numbers.__getitem__, labels), np.int64, len(labels))

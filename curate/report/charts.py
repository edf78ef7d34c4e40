"""Histogram data for the macros in `templates/charts.html`, which render it as SVG."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array

_LENGTH_BIN_COUNT = 48
_MAX_YEAR_SPAN = 96


class Bar(NamedTuple):
    """One bin of a histogram. The secondary series is stacked on top of the primary one."""

    label: str
    primary_count: int
    secondary_count: int


class Histogram(NamedTuple):
    """Stacked bars of equal width.

    Axis `ticks` and `markers` (dashed vertical lines) are pairs of a label and an x position in [0, 1].
    """

    bars: list[Bar]
    ticks: list[tuple[str, float]]
    markers: list[tuple[str, float]]


def build_length_histogram(word_counts: Array, is_released: Array, cutoffs: dict[str, float]) -> Histogram:
    """Return a histogram of document lengths, with removed documents stacked on released ones.

    The axis is logarithmic, because the upper cut-off is many times the typical length.

    Args:
        word_counts: (documents,) integers.
        is_released: (documents,) bool.
        cutoffs: Word counts to draw as markers, by label.
    """
    word_counts = np.maximum(word_counts, 1)
    log_min = np.log10(min([word_counts.min(), *cutoffs.values()]) / 1.3)
    log_max = np.log10(max([word_counts.max(), *cutoffs.values()]) * 1.3)
    edges = np.logspace(log_min, log_max, _LENGTH_BIN_COUNT + 1)
    series = [np.histogram(word_counts[mask], edges)[0].tolist() for mask in (is_released, ~is_released)]
    labels = [f"{edges[index]:,.0f} to {edges[index + 1]:,.0f} words" for index in range(_LENGTH_BIN_COUNT)]

    def to_position(value: float) -> float:
        return float((np.log10(value) - log_min) / (log_max - log_min))

    mantissas = (1, 2, 5) if log_max - log_min < 3.5 else (1,)
    tick_values = [mantissa * 10**exponent for exponent in range(9) for mantissa in mantissas]
    return Histogram(
        list(map(Bar, labels, *series, strict=True)),
        [(f"{value:,}", to_position(value)) for value in tick_values if 0.02 < to_position(value) < 0.98],
        [(f"{name} {value:,.0f}", to_position(value)) for name, value in cutoffs.items()],
    )


def build_fraction_histogram(primary_values: Array, secondary_values: Array) -> Histogram:
    """Return a 40-bin stacked histogram of two one-dimensional arrays of values in [0, 1]."""
    edges = np.linspace(0, 1, 41)
    series = [np.histogram(values, edges)[0].tolist() for values in (primary_values, secondary_values)]
    labels = [f"{low:.3f} to {high:.3f}" for low, high in pairwise(edges)]
    ticks = [(f"{tenths / 10:g}", tenths / 10) for tenths in range(11)]
    return Histogram(list(map(Bar, labels, *series, strict=True)), ticks, [])


def fill_year_gaps(sorted_years: Sequence[int]) -> Sequence[int]:
    """Return every year from the first to the last of `sorted_years`.

    Above `_MAX_YEAR_SPAN` years, return `sorted_years` unchanged: one mistyped year could add 1,000 bars.
    """
    span = range(sorted_years[0], sorted_years[-1] + 1)
    return span if len(span) <= _MAX_YEAR_SPAN else sorted_years

"""A release's `report.html`: removal examples, lengths, years, categories and the recipe's charts."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from curate.corpus import Corpus
from curate.corpus.corpus import parse_labels
from curate.pipeline.ledger import Ledger, Removal
from curate.release.differences import Change
from curate.release.manifest import Manifest
from curate.release.settings import Chart
from curate.report.charts import Bar, Histogram, build_length_histogram, fill_year_gaps
from curate.report.renderer import render_template
from curate.statistics.schema import Figures
from curate.statistics.tables import build_keyphrase_tables

_MAX_CHANGES = 200
_MAX_EXAMPLES_PER_REASON = 5
_MAX_EXCERPT_CHARACTERS = 280
_MAX_LENGTH_HISTOGRAMS = 8
_MAX_CATEGORIES = 25
_MAX_AXIS_TICKS = 16
# The limits of a recipe's charts, for `show` = "values", "years" and "counts" respectively.
_MAX_CHART_LABELS = 15
_MAX_YEAR_HISTOGRAMS = 6
_MAX_ITEM_COUNT = 30


def render_release_report(
    manifest: Manifest,
    charts: Sequence[Chart],
    ledger: Ledger,
    splits: dict[str, Corpus],
    changes: list[Change],
) -> str:
    """Return the HTML of the report. `manifest.statistics` must be set."""
    category_counts = {split: Counter[str]() for split in splits}
    for split, statistics in manifest.statistics.items():
        category_counts[split].update(statistics.categories)
    totals = sum(category_counts.values(), Counter())
    top_categories = sorted(totals, key=lambda label: (-totals[label], label))[:_MAX_CATEGORIES]
    # The list is truncated, so dev and test precede train, and additions come last within both groups.
    sorted_changes = sorted(changes, key=lambda change: (change.split == "train", change.change == "added"))
    return render_template(
        "release.html",
        manifest=manifest,
        changes=sorted_changes[:_MAX_CHANGES],
        change_count=len(changes),
        examples=_sample_removals(ledger),
        keyphrase_tables=build_keyphrase_tables(manifest.statistics),
        year_histogram=_build_year_histogram(manifest.statistics),
        length_histograms=_build_length_histograms(manifest, ledger),
        categories=[
            (label, {split: counts[label] for split, counts in category_counts.items()})
            for label in top_categories
        ],
        category_count=len(totals),
        charts=[(chart, _build_chart_data(chart, ledger.select_remaining())) for chart in charts],
    )


def _sample_removals(ledger: Ledger) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """Return evenly spaced example removals by (step, reason). Taken-down records are not quoted."""
    removals_by_reason: dict[tuple[str, str], list[Removal]] = defaultdict(list)
    for removal in ledger.removals:
        removals_by_reason[removal.step, removal.reason].append(removal)

    takedown_rows = {removal.row for removal in ledger.removals if removal.step == "takedown"}

    def build_preview(row: int | None) -> dict[str, str] | None:
        if row is None or row in takedown_rows:
            return None
        record = next(ledger.corpus.select(np.array([row])).records())
        body = record["abstract"]
        excerpt = body[:_MAX_EXCERPT_CHARACTERS] + "…" * (len(body) > _MAX_EXCERPT_CHARACTERS)
        return {"id": record["id"], "title": record["title"][:_MAX_EXCERPT_CHARACTERS], "excerpt": excerpt}

    return {
        key: [
            {
                "id": removal.id,
                "evidence": removal.evidence,
                "record": build_preview(removal.row),
                "kept": build_preview(removal.kept_row),
            }
            for removal in removals[:: max(len(removals) // _MAX_EXAMPLES_PER_REASON, 1)][
                :_MAX_EXAMPLES_PER_REASON
            ]
        ]
        for key, removals in removals_by_reason.items()
    }


def _build_year_histogram(statistics_by_split: Mapping[str, Figures]) -> Histogram | None:
    """Return documents per year, with dev and test stacked on train, or None for fewer than two years."""
    train_counts, held_out_counts = Counter[str](), Counter[str]()
    for split, statistics in statistics_by_split.items():
        (train_counts if split == "train" else held_out_counts).update(
            statistics.dates.years if statistics.dates else {}
        )
    if len(document_years := sorted(map(int, train_counts + held_out_counts))) < 2:
        return None
    years = [f"{year:04}" for year in fill_year_gaps(document_years)]
    ticks = [
        (year, (index + 0.5) / len(years))
        for index, year in enumerate(years)
        if index + 0.5 < 0.98 * len(years)
    ]
    bars = [Bar(year, train_counts[year], held_out_counts[year]) for year in years]
    return Histogram(bars, ticks[:: len(years) // _MAX_AXIS_TICKS + 1], [])


def _build_length_histograms(manifest: Manifest, ledger: Ledger) -> dict[str, Histogram]:
    """Return histograms of document length, with the cut-offs of the `length` step as markers.

    If that step ran per source, there is one for each of the largest sources. Otherwise there is one for
    the whole corpus, under the key "".
    """
    metadata_by_source = {
        source: metadata
        for step in manifest.steps
        if step.step == "length"
        for source, metadata in step.findings.items()
    }
    corpus, histograms = ledger.corpus, {}
    is_per_source = any(metadata_by_source)
    for source, _ in (
        Counter(corpus.sources).most_common(_MAX_LENGTH_HISTOGRAMS) if is_per_source else [("", 0)]
    ):
        mask = corpus.sources == source if is_per_source else np.ones(len(corpus), np.bool_)
        metadata = metadata_by_source.get(source, {})
        cutoffs = {
            label: metadata[key]
            for label, key in (("min", "min_words"), ("max", "max_words"))
            if metadata.get(key)
        }
        histograms[source] = build_length_histogram(corpus.words[mask], ledger.is_kept[mask], cutoffs)
    return dict(sorted(histograms.items()))


def _build_chart_data(chart: Chart, records: Corpus) -> dict[str, Any]:
    """Return document counts by label if `chart.show` is "values", otherwise histograms by heading."""
    if chart.show == "counts":
        # The values of a list field can be large, so they are streamed instead of loaded as a column.
        values = (record.get(chart.field) for record in records.records())
        size_counts = Counter(
            min(len(value if isinstance(value, list) else parse_labels(value)), _MAX_ITEM_COUNT)
            for value in values
        )
        return {
            "": _build_count_histogram(size_counts, range(max(size_counts) + 1), overflow_bin=_MAX_ITEM_COUNT)
        }
    label_sets = [set(parse_labels(value)) for value in records.column(chart.field)]
    totals = Counter(label for labels in label_sets for label in labels)
    ranked_labels = sorted(totals, key=lambda label: (-totals[label], label))
    if chart.show == "values":
        return {label: totals[label] for label in ranked_labels[:_MAX_CHART_LABELS]}
    dated_labels = [
        (int(date[:4]), labels)
        for date, labels in zip(records.dates, label_sets, strict=True)
        if labels and date[:4].isdecimal()
    ]
    years = fill_year_gaps(sorted({year for year, _ in dated_labels})) if dated_labels else None
    return {
        label: _build_count_histogram(
            Counter(year for year, labels in dated_labels if label in labels), years
        )
        for label in ranked_labels[:_MAX_YEAR_HISTOGRAMS]
        if years
    }


def _build_count_histogram(
    counts: Counter[int], bins: Sequence[int], overflow_bin: int | None = None
) -> Histogram:
    """Return a histogram with a bar for each value in `bins`. The label of `overflow_bin` ends in "+"."""
    labels = [f"{value}{'+' * (value == overflow_bin)}" for value in bins]
    ticks = [(label, (index + 0.5) / len(labels)) for index, label in enumerate(labels)]
    bars = [Bar(label, counts[value], 0) for label, value in zip(labels, bins, strict=True)]
    return Histogram(bars, ticks[:: len(labels) // _MAX_AXIS_TICKS + 1], [])

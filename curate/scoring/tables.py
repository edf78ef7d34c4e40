"""Builders for the tables that `curate score` prints."""

from collections.abc import Sequence

from curate.report.tables import Table, format_number
from curate.scoring.document_scores import SUBSETS
from curate.scoring.summary import Correlations, Means, Summary
from curate.statistics.tables import MAX_CATEGORIES

_SIGNIFICANCE_LEVEL = 0.05


def build_score_tables(
    summary: Summary, measures: Sequence[str], main_measures: Sequence[str]
) -> list[Table]:
    """Return the nonempty tables. The table of means shows `measures`, and the others `main_measures`."""
    tables = [
        _build_means_table(summary, measures),
        _build_p_value_table(summary, main_measures),
        *(
            _build_kendall_table(ranked_unit, taus, main_measures)
            for ranked_unit, taus in summary.kendall.items()
            if len(main_measures) > 1
        ),
        _build_category_table(summary, main_measures),
        _build_leak_table(summary, main_measures),
    ]
    return [table for table in tables if table.rows]


def _format_means(means: Means, measures: Sequence[str]) -> list[str]:
    """Return the cells for the document count and for each of `measures`."""
    return [
        format_number(means["documents"], ",.0f"),
        *(format_number(means[measure]) for measure in measures),
    ]


def _build_means_table(summary: Summary, measures: Sequence[str]) -> Table:
    """Tabulate the means. An asterisk precedes a mean that is significantly above every other system's."""
    significant_tests = [
        test for test in summary.tests if test.p is not None and test.p < _SIGNIFICANCE_LEVEL
    ]
    wins = [
        (test.system if (test.difference or 0) > 0 else test.other, test.subset, test.measure)
        for test in significant_tests
    ]
    comparison_count = len(summary.systems) - 1
    rows = []
    for subset in SUBSETS:
        for system in summary.systems:
            count_cell, *cells = _format_means(system.scores[subset], measures)
            prefixes = (
                "*" * (0 < comparison_count == wins.count((system.name, subset, measure)))
                for measure in measures
            )
            rows.append((subset, system.name, count_cell, *map(str.__add__, prefixes, cells, strict=True)))
    notes = [f"* above every other system, p < {_SIGNIFICANCE_LEVEL}"] * bool(comparison_count)
    notes += [
        f"{system.name} lacks {len(system.missing_ids):,} documents, which score zero"
        for system in summary.systems
        if system.missing_ids
    ]
    title = "; ".join(["Scores in percent", *notes])
    return Table(title, ("Keyphrases", "System", "Documents", *measures), rows, label_column_count=2)


def _build_p_value_table(summary: Summary, measures: Sequence[str]) -> Table:
    cells_by_pair: dict[tuple[str, str], dict[str, str]] = {}
    for test in summary.tests:
        if test.subset == "all":
            cell = "<0.001" if test.p is not None and test.p < 0.001 else format_number(test.p, ".3f")
            cells_by_pair.setdefault((test.system, test.other), {})[test.measure] = cell
    rows = [(*pair, *(cells[measure] for measure in measures)) for pair, cells in cells_by_pair.items()]
    return Table(
        "Paired t-tests over documents: two-sided p",
        ("System", "Against", *measures),
        rows,
        label_column_count=2,
    )


def _build_kendall_table(ranked_unit: str, taus: Correlations, measures: Sequence[str]) -> Table:
    rows = [
        (row_measure, *(format_number(taus[row_measure][measure], ".2f") for measure in measures))
        for row_measure in measures
    ]
    return Table(f"Kendall's tau between measures, as they rank {ranked_unit}", ("Measure", *measures), rows)


def _build_category_table(summary: Summary, measures: Sequence[str]) -> Table:
    categories = list(summary.systems[0].categories)
    rows = [
        (category, system.name, *_format_means(system.categories[category]["all"], measures))
        for category in categories[:MAX_CATEGORIES]
        for system in summary.systems
    ]
    title_suffix = (
        f" (the {MAX_CATEGORIES} largest of {len(categories):,})" if len(categories) > MAX_CATEGORIES else ""
    )
    return Table(
        f"Scores by category{title_suffix}",
        ("Category", "System", "Documents", *measures),
        rows,
        label_column_count=2,
    )


def _build_leak_table(summary: Summary, measures: Sequence[str]) -> Table:
    rows = [
        (
            system.name,
            effect.measure,
            format_number(system.scores["all"][effect.measure]),
            _format_with_margin(effect.leaked, effect.leaked_margin),
            _format_with_margin(effect.clean, effect.clean_margin),
            _format_with_margin(effect.difference, effect.difference_margin, "+.1f"),
            format_number(effect.inflation, "+.1f"),
        )
        for system in summary.systems
        for effect in system.leaks
        if effect.subset == "all" and effect.measure in measures
    ]
    leaked_count = summary.leaked or 0
    title = (
        f"{leaked_count:,} leaked and {summary.documents - leaked_count:,} clean documents, "
        "with 95% confidence intervals"
    )
    return Table(
        title,
        ("System", "Measure", "All", "Leaked", "Clean", "Difference", "Inflation"),
        rows,
        label_column_count=2,
    )


def _format_with_margin(value: float | None, margin: float | None, format_spec: str = ".1f") -> str:
    return format_number(value, format_spec) + ("" if margin is None else f" ± {margin:.1f}")

"""Tables that compare the statistics of several document sets. `sets` maps a set's label to them."""

from collections import Counter
from collections.abc import Mapping

from curate.report.tables import Table, format_number
from curate.statistics.schema import Figures
from curate.statistics.summary import sort_by_frequency
from curate.text.presence import PRMN

MAX_CATEGORIES = 20


def build_statistics_tables(sets: Mapping[str, Figures]) -> list[Table]:
    """Return the keyphrase, category and date tables, omitting those without rows."""
    return build_keyphrase_tables(sets) + [
        table for table in (_build_category_table(sets), _build_date_table(sets)) if table.rows
    ]


def build_keyphrase_tables(sets: Mapping[str, Figures]) -> list[Table]:
    """Return the overview, PRMN and assignment tables, omitting those without rows."""
    annotated_sets = {name: stats for name, stats in sets.items() if stats.documents_with_keyphrases}
    tables = (
        _build_overview_table(sets),
        _build_prmn_table(annotated_sets),
        _build_assignment_table(annotated_sets),
    )
    return [table for table in tables if table.rows]


def _build_overview_table(sets: Mapping[str, Figures]) -> Table:
    header = ("Set", "Documents", "Words", "Keyphrases", "Unique", "Assignments", "Absent %")
    rows = [
        (
            name,
            f"{stats.documents:,}",
            format_number(stats.words),
            format_number(stats.keyphrases),
            f"{stats.unique_keyphrases:,}",
            format_number(stats.assignments_per_keyphrase),
            format_number(stats.absent_percent),
        )
        for name, stats in sets.items()
    ]
    return Table("Words and keyphrases per document, and assignments per unique keyphrase", header, rows)


def _build_prmn_table(sets: Mapping[str, Figures]) -> Table:
    stemmer_names = sorted({name for stats in sets.values() for name in stats.stemmers})
    rows = [
        (name, *map(format_number, (*stats.prmn.values(), stats.unseen_words_percent)))
        for name, stats in sets.items()
    ]
    title = f"Keyphrases by presence in the text, in percent (stemmer: {', '.join(stemmer_names)})"
    return Table(title, ("Set", *map(str.capitalize, PRMN), "Unseen words"), rows)


def _build_assignment_table(sets: Mapping[str, Figures]) -> Table:
    bin_labels = list(dict.fromkeys(label for stats in sets.values() for label in stats.assignments))
    rows = [(name, *(f"{count:,}" for count in stats.assignments.values())) for name, stats in sets.items()]
    return Table("Unique keyphrases by how often they are assigned", ("Set", *bin_labels), rows)


def _build_category_table(sets: Mapping[str, Figures]) -> Table:
    counts_by_set = {name: Counter(stats.categories) for name, stats in sets.items() if stats.categories}
    labels = list(sort_by_frequency(sum(counts_by_set.values(), Counter())))
    rows = [
        (label, *(f"{counts[label]:,}" for counts in counts_by_set.values()))
        for label in labels[:MAX_CATEGORIES]
    ]
    title_suffix = f" (the {len(rows)} largest of {len(labels):,})" if len(rows) < len(labels) else ""
    return Table(f"Documents by category{title_suffix}", ("Category", *counts_by_set), rows)


def _build_date_table(sets: Mapping[str, Figures]) -> Table:
    rows = [
        (name, stats.dates.first, stats.dates.last, f"{stats.dates.documents:,}")
        for name, stats in sets.items()
        if stats.dates
    ]
    return Table("Dates", ("Set", "First", "Last", "Dated documents"), rows)

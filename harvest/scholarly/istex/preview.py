"""The preview of an Istex query: hit count, facets and sample titles from a single search request."""

from collections import Counter
from dataclasses import dataclass

lazy import pandas as pd

from harvest.common.console import print_table
from harvest.scholarly.istex import api
from harvest.scholarly.istex.fields import get_field_value

_FACET_FIELDS = {
    "year": "publicationDate",
    "language": "language",
    "publisher": "corpusName",
    "journal": "host.title",
}
# Applies to the titles and to every facet except the year.
_MAX_TABLE_ROWS = 10
_MAX_YEAR_ROWS = 25


@dataclass(frozen=True)
class Preview:
    """A summary of the documents that match a query.

    Attributes:
        total: Number of matching documents.
        facets: Document count by facet name and facet value.
        titles: (year, title) of the top-ranked documents.
    """

    total: int
    facets: dict[str, dict[str, int]]
    titles: list[tuple[str, str]]

    def to_pandas(self) -> pd.DataFrame:
        rows = [(facet, *row) for facet, counts in self.facets.items() for row in counts.items()]
        return pd.DataFrame(rows, columns=["facet", "value", "documents"])

    def show(self) -> None:
        print(f"{self.total:,} documents")
        tables = [
            ((facet, "documents"), _build_facet_rows(facet, counts)) for facet, counts in self.facets.items()
        ]
        tables.append((("year", "title"), [*self.titles]))
        for header, rows in tables:
            if rows:
                print()
                print_table(header, rows)


def _build_facet_rows(facet: str, counts: dict[str, int]) -> list[tuple[str, object]]:
    """Return (value, document count) rows. More than `_MAX_YEAR_ROWS` years are grouped by decade."""
    if facet != "year" or len(counts) <= _MAX_YEAR_ROWS:
        return list(counts.items())
    decade_counts = Counter[str]()
    for year, count in counts.items():
        decade_counts[f"{year[:-1]}0s"] += count
    return list(decade_counts.items())


def fetch_preview(query: str) -> Preview:
    facet_parameter = ",".join(
        f"{field}[{'perYear' if name == 'year' else _MAX_TABLE_ROWS}]"
        for name, field in _FACET_FIELDS.items()
    )
    with api.create_session(None) as session:
        page = api.fetch_search_page(
            session, query, size=_MAX_TABLE_ROWS, output="title,publicationDate", facet=facet_parameter
        )
    facets = {
        name: {
            bucket.key_as_string or str(bucket.key): bucket.doc_count
            for bucket in page.aggregations.get(field, api.Facet()).buckets
            if bucket.doc_count
        }
        for name, field in _FACET_FIELDS.items()
    }
    titles = [(get_field_value(hit, "publicationDate"), get_field_value(hit, "title")) for hit in page.hits]
    return Preview(page.total, facets, titles)

"""The `doi_duplicates` step: deduplication by normalised DOI."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.steps.base import Step
from curate.steps.fields import iter_strings

_DOI_PATTERN = re.compile(r"10\.\d+(?:\.\d+)*/\S+")


class DoiDuplicates(Step, frozen=True):
    """Keep one record per DOI in `field`: a published record, or else the earliest."""

    field: str = "doi"

    def get_required_columns(self) -> tuple[str, ...]:
        return self.field, "date"

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        if self.field != "doi":
            corpus.require_field(self.field, "The step doi_duplicates")
        values = corpus.column(self.field)
        kept_rows_by_doi: dict[str, int] = {}
        for row in corpus.sort_rows_by_priority().tolist():
            # A DOI is case-insensitive and may be part of a URL. Values such as "N/A" do not match.
            match = _DOI_PATTERN.search(unquote(" ".join(iter_strings(values[row]))).lower())
            if match and (kept_row := kept_rows_by_doi.setdefault(match[0], row)) != row:
                yield Drop(row, "same_doi", {"doi": match[0]}, kept_row)

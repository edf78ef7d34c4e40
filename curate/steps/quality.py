"""The `quality` step: a filter on the noise metrics of `curate.text.noise`."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta

from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.steps.base import Step
from curate.steps.fields import check_fields, iter_strings, map_records
from curate.text.noise import measure_noise
from harvest.common.records import Record

Fraction = Annotated[float, Meta(ge=0, le=1)]


class Quality(Step, frozen=True):
    """Drop records in which one of `fields` exceeds a maximum fraction of OCR errors or noise."""

    fields: Annotated[tuple[str, ...], Meta(min_length=1)] = ("abstract", "full_text")
    # One limit for each metric of `measure_noise`, under the metric's name.
    split_words: Fraction = 0.03
    garbled_words: Fraction = 0.03
    joined_words: Fraction = 0.1
    symbols: Fraction = 0.6

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        check_fields(corpus, self.fields, "quality")
        for row, violation in enumerate(map_records(self._find_violation, corpus, "Checking quality")):
            if violation:
                yield Drop(row, *violation)

    def _find_violation(self, record: Record) -> tuple[str, dict[str, Any]] | None:
        """Return the name and the evidence of the first metric that exceeds its limit, if any."""
        for field in self.fields:
            for metric, fraction in measure_noise(" ".join(iter_strings(record.get(field)))).items():
                if fraction > (limit := getattr(self, metric)):
                    return metric, {"field": field, "share": round(fraction, 4), "limit": limit}
        return None

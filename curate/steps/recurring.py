"""The `recurring` step: detects article series by their URL slug and the diversity of their keyword sets."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
import numpy as np
from msgspec import Meta

from curate.corpus import Corpus
from curate.corpus.actions import Drop, Finding
from curate.corpus.corpus import parse_labels
from curate.steps.base import Step
from curate.text.keyphrases import parse_keyphrases

Fraction = Annotated[float, Meta(ge=0, le=1)]


class Named(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A pattern for records to drop: the slug includes `contains`, and the record has `category`, if set."""

    contains: Annotated[str, Meta(min_length=1)]
    category: str | None = None


class Recurring(Step, frozen=True):
    """Drop series, such as lottery results, whose articles share a slug and have mostly equal keywords."""

    # The field with the slug. An empty `file_name` falls back to the last segment of `url`.
    by: str = "file_name"
    min_articles: Annotated[int, Meta(ge=2)] = 3
    rule: Literal["distinct_sets", "dominant_set"] = "distinct_sets"
    # "distinct_sets" drops a series whose ratio of distinct keyword sets to articles is below this.
    distinct_below: Fraction = 0.3
    # "dominant_set" drops a series in which more than this fraction of the articles has one keyword set.
    dominant_above: Fraction = 0.7
    named: tuple[Named, ...] = ()

    def get_required_columns(self) -> tuple[str, ...]:
        return self.by, "url", "keyword", "categories"

    def decide(self, corpus: Corpus) -> Iterator[Drop | Finding]:
        slugs = self._read_slugs(corpus)
        yield Finding({"with_slug": sum(map(bool, slugs))})
        for pattern in self.named:
            rows = [row for row, slug in enumerate(slugs) if pattern.contains in slug]
            categories = corpus.select(np.array(rows, np.int64)).column("categories")
            for row, value in zip(rows, categories, strict=True):
                if pattern.category is None or pattern.category in parse_labels(value):
                    yield Drop(row, "named_slug", {"slug": slugs[row]})

        slug_counts = Counter(slugs)
        rows = [row for row, slug in enumerate(slugs) if slug and slug_counts[slug] >= self.min_articles]
        # By slug, the article count of each keyword set. A keyphrase is the set of its variants.
        series: dict[str, Counter[frozenset[frozenset[str]]]] = defaultdict(Counter)
        for row, value in zip(rows, corpus.select(np.array(rows, np.int64)).column("keyword"), strict=True):
            series[slugs[row]][frozenset(map(frozenset, parse_keyphrases(value, corpus.ids[row])))] += 1
        evidence_by_slug = {slug: self._evaluate_series(slug, counts) for slug, counts in series.items()}
        for row in rows:
            if evidence := evidence_by_slug[slugs[row]]:
                yield Drop(row, "recurring", evidence, relative=True)

    def _evaluate_series(self, slug: str, keyword_set_counts: Counter[Any]) -> dict[str, Any] | None:
        """Return the evidence for dropping the series of `slug`, or None if `rule` does not drop it."""
        article_count, max_set_count = keyword_set_counts.total(), max(keyword_set_counts.values())
        if self.rule == "distinct_sets":
            is_recurring = len(keyword_set_counts) / article_count < self.distinct_below
        else:
            is_recurring = max_set_count / article_count > self.dominant_above
        evidence = {
            "slug": slug,
            "articles": article_count,
            "keyword_sets": len(keyword_set_counts),
            "commonest_set": max_set_count,
        }
        return evidence if is_recurring else None

    def _read_slugs(self, corpus: Corpus) -> list[str]:
        """Return the slug of each record, or an empty string if it has none."""
        if self.by != "file_name":
            corpus.require_field(self.by, "`by` of the step recurring")
        slugs = ["" if value is None else str(value).strip() for value in corpus.column(self.by)]
        if self.by == "file_name" and not all(slugs):
            return [slug or _parse_slug(url) for slug, url in zip(slugs, corpus.column("url"), strict=True)]
        return slugs


def _parse_slug(url: object) -> str:
    """Return the last path segment of `url` that is not "index", without ".html", or an empty string."""
    # In a URL with a query string, the last segment may be a script that serves every article.
    if not isinstance(url, str) or "?" in url:
        return ""
    _, *path = url.partition("#")[0].removeprefix("https://").removeprefix("http://").strip("/").split("/")
    stems = [stem for segment in path if (stem := segment.removesuffix(".html")) != "index"]
    return unquote(stems[-1]) if stems else ""

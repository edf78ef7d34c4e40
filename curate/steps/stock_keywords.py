"""The `stock_keywords` step: detects boilerplate keyword sets by their frequency within a site."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.steps.base import Step
from curate.text.keyphrases import parse_keyphrases


class StockKeywords(Step, frozen=True):
    """Drop records whose entire keyword set is boilerplate of their site.

    A set is boilerplate if at least `min_articles` records of the site have it, and these are more than the
    fraction `share` of the site's records.
    """

    columns = ("keyword", "site")

    min_articles: Annotated[int, Meta(ge=2)] = 10
    share: Annotated[float, Meta(ge=0, le=1)] = 0.2

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        sites = list(map(str, corpus.column("site")))
        keyword_sets = [
            frozenset(variant.casefold() for phrase in parse_keyphrases(value) for variant in phrase)
            for value in corpus.column("keyword")
        ]
        keys = list(zip(sites, keyword_sets, strict=True))
        site_counts, key_counts = Counter(sites), Counter(keys)
        for row, (site, keywords) in enumerate(keys):
            article_count = key_counts[site, keywords]
            if (
                keywords
                and article_count >= self.min_articles
                and article_count > self.share * site_counts[site]
            ):
                evidence = {"articles": article_count, "site_articles": site_counts[site]}
                yield Drop(row, "stock_keywords", evidence, relative=True)

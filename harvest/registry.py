"""The registry of sources for recipes and the command line. A source's module is imported on first use."""

from collections import UserDict
from pkgutil import resolve_name
from typing import Any

lazy from harvest.core.source import Source

# Source name: ("module:Class", its description in `harvest --help`).
SOURCE_ENTRIES = {
    "nytimes": ("harvest.news.sources:NYTimes", "Harvest The New York Times."),
    "japantimes": ("harvest.news.sources:JapanTimes", "Harvest The Japan Times."),
    "istex": ("harvest.scholarly.istex.source:Istex", "Harvest scientific documents from Istex."),
    "openreview": (
        "harvest.scholarly.openreview.source:OpenReview",
        "Harvest papers and reviews from OpenReview.",
    ),
    "site": ("harvest.news.sources:Site", "Harvest any news site through its sitemaps and feeds."),
    "pubmed": ("harvest.scholarly.pubmed.source:PubMed", "Harvest abstracts from PubMed."),
    "example": ("harvest.news.sources:Example", "Harvest a fictional newspaper from a local server."),
}


class _SourceRegistry(UserDict[str, Any]):
    """Maps a source name to its class, which is imported on lookup."""

    def __getitem__(self, name: str) -> type[Source]:
        source_type: type[Source] = resolve_name(self.data[name][0])
        return source_type


SOURCES = _SourceRegistry()
SOURCES.data = SOURCE_ENTRIES

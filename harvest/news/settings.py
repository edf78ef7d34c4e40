"""The recipe keys of a news source, its URL scope, and the hooks that discovery and extraction call."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date
from typing import Annotated, ClassVar, Literal, get_args

import msgspec
from msgspec import Meta

from harvest.common.records import Record
from harvest.core.source import Source
from harvest.news.fetcher import Fetcher
from harvest.news.urls import is_in_sections, parse_article_path, source_of
lazy from harvest.news.extract.article import extract
lazy from harvest.news.extract.page import Page, Skip

Route = Literal["saved", "wayback", "live"]
DiscoveryMethod = Literal["cdx", "sitemap", "html_sitemap", "rss"]
NonEmptyString = Annotated[str, Meta(min_length=1)]


class NewsSettings(Source, frozen=True, kw_only=True):
    """The settings of a news source: which articles to harvest, and by which routes."""

    # The default of `start` for discovery.
    earliest_date: ClassVar[date]
    # The first listings of each discovery method on the live site. `{year}` expands to each year.
    seed_urls: ClassVar[dict[DiscoveryMethod, tuple[str, ...]]]
    # Whether a missing, deleted or disallowed listing is skipped instead of failing the run.
    should_skip_unavailable_listings: ClassVar[bool] = False
    PATH_KEYS = ("urls", "saved")
    LIST_KEY = "urls"
    EXTRACTION_KEYS: ClassVar[tuple[str, ...]] = ("routes",)
    ACCESS_KEYS: ClassVar[tuple[str, ...]] = ("permission", "routes")
    FLAGS: ClassVar[dict[str, str]] = {"sections": "--section", "routes": "--route"}

    # The names, order and defaults of the fields, also in subclasses, are part of stored job keys.
    start: Annotated[date | None, Meta(description="The earliest publication date.")] = None
    end: Annotated[date | None, Meta(description="The latest publication date.")] = None
    sections: Annotated[
        list[NonEmptyString], Meta(description="A section, such as world or sports/tennis.")
    ] = msgspec.field(default_factory=list)
    discover: Annotated[list[DiscoveryMethod], Meta(description="A discovery method; default: cdx.")] = (
        msgspec.field(default_factory=lambda: ["cdx"])
    )
    routes: Annotated[list[Route], Meta(description="Fetch routes, in order; default: saved, wayback.")] = (
        msgspec.field(default_factory=lambda: ["saved", "wayback"])
    )
    urls: Annotated[
        list[NonEmptyString], Meta(description="A URL list or a directory of them; replaces discovery.")
    ] = msgspec.field(default_factory=list)
    saved: Annotated[list[NonEmptyString], Meta(description="Saved pages or a WARC file to import.")] = (
        msgspec.field(default_factory=list)
    )

    def __post_init__(self) -> None:
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"`start` ({self.start}) is after `end` ({self.end})")
        _check_choices("routes", self.routes, get_args(Route))
        _check_choices("discover", self.discover, get_args(DiscoveryMethod))
        supported_methods = ["cdx", *self.seed_urls]
        if unsupported_methods := [method for method in self.discover if method not in supported_methods]:
            raise ValueError(
                f"{self.name} does not support {unsupported_methods[0]}: "
                f"`discover` accepts {', '.join(supported_methods)}"
            )
        if not self.routes:
            raise ValueError(f"`routes` is empty: it accepts {', '.join(get_args(Route))}")
        if self.saved and "saved" not in self.routes:
            raise ValueError('`saved` is set, but `routes` does not include "saved"')
        if self.online_routes and not (self.discover or self.urls or self.saved):
            raise ValueError("no articles are selected: specify `discover`, `urls` or `saved`")

    @property
    def host(self) -> str:
        raise NotImplementedError

    @property
    def scheme(self) -> str:
        return "https"

    @property
    def discovery_key(self) -> str:
        """A key that is equal for sources that read the same listings. It is part of stored metadata keys."""
        return self.name

    @property
    def extraction_settings(self) -> object:
        """The settings that `extract` depends on, for the key of the extraction cache."""
        return None

    @property
    def online_routes(self) -> list[Route]:
        return [route for route in self.routes if route != "saved"]

    def matches_url(self, url: str) -> bool:
        return source_of(url) == self.name

    def is_in_date_range(self, day: date) -> bool:
        return (self.start or day) <= day <= (self.end or day)

    def is_in_scope(self, url: str, listing_date: date | None = None) -> bool:
        """Return whether `url` matches the date range and the sections.

        `listing_date` is the publication date in a listing, for subclasses that accept undated URLs.
        """
        path = parse_article_path(url)
        return (
            path is not None
            and self.is_in_date_range(path.date)
            and is_in_sections(path.categories, self.sections)
        )

    async def discover_seed_urls(self, fetcher: Fetcher) -> dict[DiscoveryMethod, list[str]] | None:
        """Return the seed URLs by discovery method, or None to use the static `seed_urls`."""
        return None

    def extract(self, url: str, pages: Sequence[Page]) -> Record | Skip:
        return extract(url, pages)

    def get_path_prefixes(self, year: int) -> tuple[str, ...]:
        """Return the path prefixes between the host and the date in the article URLs of `year`."""
        return ("/",)

    def open_mirrors(self) -> AbstractContextManager[dict[str, str]]:
        """Return a context manager for the source's own mirrors (host to base URL) during a crawl."""
        return nullcontext({})


def _check_choices(key: str, values: list[Route] | list[DiscoveryMethod], choices: tuple[str, ...]) -> None:
    for index, value in enumerate(values):
        if value not in choices:
            raise ValueError(f"`{key}` contains the invalid value {value!r}: it accepts {', '.join(choices)}")
        if value in values[:index]:
            raise ValueError(f"`{key}` contains {value!r} twice")

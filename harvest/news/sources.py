"""The news source classes, whose fields are the keys of a recipe's `[[sources]]` table.

`NewsSource` connects `NewsSettings` to the crawler and the reader. `NYTimes`, `JapanTimes` and `Example` are
specific newspapers, and `Site` is any other news site.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date
from typing import Annotated, ClassVar
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Meta
lazy from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from harvest.common.errors import CheckFailed
from harvest.common.records import FailedInput, Harvested, Record, Selection, Target
from harvest.core.responses import FetchFailure
from harvest.core.source import FetchState, Job, Round, Source
from harvest.http.mirrors import is_loopback
from harvest.http.urls import get_authority
from harvest.news.extract.fields import Selectors
from harvest.news.fetcher import Fetcher
from harvest.news.settings import DiscoveryMethod, NewsSettings, NonEmptyString, Route
from harvest.news.urls import (
    canonical_url,
    get_url_host,
    get_url_path,
    is_in_sections,
    parse_article_path,
    source_of,
    unwrap_wayback_url,
)
lazy from harvest.news import wayback
lazy from harvest.news.crawl.process import fetch_source
lazy from harvest.news.errors import make_access_denied_error
lazy from harvest.news.example.server import serve_example_site
lazy from harvest.news.extract.article import extract
lazy from harvest.news.extract.page import Page, Skip
lazy from harvest.news.reader import get_fetch_state, iter_article_outcomes
lazy from harvest.news.seeds import find_seed_urls
lazy from harvest.news.selection import iter_unmatched_inputs, select_targets

_SELECTOR_KEYS = tuple(f"{name}_selector" for name in Selectors._fields)
_HOST = re.compile(r"(?:(?:[a-z0-9_-]+\.)+[a-z0-9-]+|localhost)(?::\d+)?")
# The path of a feed, a sitemap or a file, which does not restrict a `Site` to a section.
_NON_SECTION_PATH = re.compile(r"\b(?:feeds?|rss|atom|sitemap\w*)\b|\.\w+(?:\.gz)?$", re.I)


class NewsSource(NewsSettings, frozen=True, kw_only=True):
    """A news site that is crawled with Scrapy. Subclass it to add a newspaper."""

    def fetch(self, run: Round) -> None:
        fetch_source(self, run)

    def iter_outcomes(self, job: Job, targets: Sequence[Target]) -> Iterator[Harvested | FailedInput]:
        return iter_article_outcomes(self, job.store.data_directory, targets)

    def get_selection(self, job: Job) -> Selection | None:
        return select_targets(job.store, self, job.limit)

    def get_fetch_state(self, job: Job, target: Target) -> FetchState:
        return get_fetch_state(job.store, self, target)

    def get_target_key(self, target: Target) -> str:
        return canonical_url(target.url)

    def make_access_error(self, failure: FetchFailure) -> CheckFailed:
        return make_access_denied_error(
            wayback.HOST if self.online_routes[0] == "wayback" else self.host, failure
        )

    def iter_unmatched_inputs(self, sources: Sequence[Source]) -> Iterator[FailedInput]:
        return iter_unmatched_inputs(self, [source for source in sources if isinstance(source, NewsSource)])

    @classmethod
    def for_imported_pages(cls) -> Source | None:
        return cls(routes=["saved"])


class NYTimes(NewsSource, frozen=True, kw_only=True):
    """The New York Times."""

    name = "nytimes"
    host = "www.nytimes.com"
    earliest_date = date(1996, 1, 1)
    terms = (
        "The New York Times owns these articles and offers them for personal, non-commercial use. Without "
        "its written permission, its terms forbid automated collection, text and data mining, developing "
        "machine-learning software, and making or supplying archived data sets. Taking the pages from a web "
        "archive does not lift those terms. Check that your use is allowed, and do not pass the text on. "
        "Terms: https://help.nytimes.com/hc/en-us/articles/115014893428-Terms-of-Service"
    )
    seed_urls: ClassVar[dict[DiscoveryMethod, tuple[str, ...]]] = {
        "sitemap": ("https://www.nytimes.com/sitemaps/new/sitemap.xml.gz",),
        "html_sitemap": ("https://www.nytimes.com/sitemap/{year}/",),
        "rss": ("https://rss.nytimes.com/services/xml/rss/nyt/HomePage.xml",),
    }


class JapanTimes(NewsSource, frozen=True, kw_only=True):
    """The Japan Times."""

    name = "japantimes"
    host = "www.japantimes.co.jp"
    earliest_date = date(1997, 1, 1)
    terms = (
        "The Japan Times and its news agencies own these articles, and the site keeps many behind a paywall. "
        "We found no terms that address crawlers, which is not a permission: read the current terms at "
        "https://www.japantimes.co.jp, check that your use is allowed, and do not pass the text on."
    )
    seed_urls: ClassVar[dict[DiscoveryMethod, tuple[str, ...]]] = {
        "sitemap": ("https://www.japantimes.co.jp/sitemap.xml",),
        "rss": ("https://www.japantimes.co.jp/feed/topstories/",),
    }

    def get_path_prefixes(self, year: int) -> tuple[str, ...]:
        return ("/news/", "/business/", "/community/") if year >= 2023 else ("/news/",)


class Example(NewsSource, frozen=True, kw_only=True):
    """An invented newspaper, served from this machine."""

    name = "example"
    host = "gazette.example"
    earliest_date = date(2016, 1, 1)
    terms = (
        "This newspaper is invented: its articles, people and places are made up to show the toolkit at "
        "work. It is served from your own machine, and you may use it as you like."
    )
    seed_urls: ClassVar[dict[DiscoveryMethod, tuple[str, ...]]] = {
        "sitemap": ("https://gazette.example/sitemap.xml",)
    }

    discover: list[DiscoveryMethod] = msgspec.field(default_factory=lambda: ["sitemap"])
    routes: list[Route] = msgspec.field(default_factory=lambda: ["saved", "live"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if "wayback" in self.routes or "cdx" in self.discover:
            raise ValueError('the invented newspaper is not archived: omit "wayback" and "cdx"')

    @contextmanager
    def open_mirrors(self) -> Iterator[dict[str, str]]:
        with serve_example_site() as base_url:
            yield {self.host: base_url}


class Site(NewsSource, frozen=True, kw_only=True):
    """Any news site."""

    name = "site"
    earliest_date = date(1996, 1, 1)
    terms = (
        "These articles belong to their publisher. That robots.txt allows a crawl is no licence: read the "
        "site's terms, check that your use is allowed, and do not pass the text on without permission."
    )
    seed_urls: ClassVar[dict[DiscoveryMethod, tuple[str, ...]]] = {"sitemap": (), "rss": ()}
    should_skip_unavailable_listings = True
    ACCESS_KEYS = (*NewsSource.ACCESS_KEYS, *_SELECTOR_KEYS)
    EXTRACTION_KEYS = (*NewsSource.EXTRACTION_KEYS, "url", *_SELECTOR_KEYS)
    FLAGS: ClassVar[dict[str, str]] = NewsSource.FLAGS | {"url": "URL", "listing_urls": "--listing"}

    url: Annotated[str, Meta(description="The URL of the front page, a section, a sitemap or a feed.")]
    discover: Annotated[list[DiscoveryMethod], Meta(description="Default: sitemap, rss.")] = msgspec.field(
        default_factory=lambda: ["sitemap", "rss"]
    )
    routes: Annotated[list[Route], Meta(description="Fetch routes, in order; default: saved, live.")] = (
        msgspec.field(default_factory=lambda: ["saved", "live"])
    )
    listing_urls: Annotated[
        list[NonEmptyString], Meta(description="A sitemap or feed; replaces the detected ones.")
    ] = msgspec.field(default_factory=list)
    body_selector: Annotated[str, Meta(description="CSS selector of the article text.")] = ""
    drop_selector: Annotated[str, Meta(description="CSS selector of elements to exclude from the text.")] = ""
    title_selector: Annotated[str, Meta(description="CSS selector of the title.")] = ""
    keyword_selector: Annotated[str, Meta(description="CSS selector of the keywords.")] = ""
    author_selector: Annotated[str, Meta(description="CSS selector of the authors.")] = ""
    date_selector: Annotated[str, Meta(description="CSS selector of the publication date.")] = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _HOST.fullmatch(self.host):
            # The value is not quoted, because it may contain a password.
            raise ValueError("`url` must be an http(s) URL with no password, such as https://news.example")
        if source_name := source_of(self.front_url):
            raise ValueError(
                f"{self.host} has a dedicated source, with its terms and parser: use {source_name}"
            )
        for name, selector in self.selectors._asdict().items():
            try:
                LexborHTMLParser("").css(selector or "p")
            except SelectolaxError:
                raise ValueError(f"`{name}_selector` is not a valid CSS selector: {selector!r}") from None

    @property
    def front_url(self) -> str:
        """`url` normalised for requests, or "" if it is malformed."""
        try:
            parts = urlsplit(unwrap_wayback_url(self.url)[0])
            netloc = parts.netloc.lower().encode("idna").decode()
        except ValueError:
            return ""
        return parts._replace(netloc=netloc, path=parts.path or "/", fragment="").geturl()

    @property
    def host(self) -> str:
        return get_authority(self.front_url) or ""

    @property
    def scheme(self) -> str:
        return self.front_url.partition(":")[0]

    @property
    def discovery_key(self) -> str:
        return " ".join([self.front_url, *self.listing_urls])

    @property
    def selectors(self) -> Selectors:
        return Selectors(*(getattr(self, key) for key in _SELECTOR_KEYS))

    @property
    def extraction_settings(self) -> object:
        return self.selectors, self.start, self.end, bool(self.urls)

    def matches_url(self, url: str) -> bool:
        """Return whether `url` is on the site's host, with or without `www.`, or on a subdomain of it."""
        return f".{get_url_host(url)}".endswith(
            f".{get_url_host(self.front_url).removeprefix('www.')}"
        ) and not source_of(url)

    def is_in_scope(self, url: str, listing_date: date | None = None) -> bool:
        """Return whether `url` matches the date range, the section in `self.url`, and `sections`.

        If neither `url` nor `listing_date` has a date, `extract` checks the date in the page.
        """
        path, segments = parse_article_path(url), unquote(get_url_path(url)).strip("/").split("/")
        day, section = path.date if path else listing_date, unquote(get_url_path(self.front_url)).strip("/")
        return (
            (day is None or self.is_in_date_range(day))
            and is_in_sections(
                segments, [section] if section and not _NON_SECTION_PATH.search(section) else []
            )
            and (
                is_in_sections(segments, self.sections)
                or bool(path and is_in_sections(path.categories, self.sections))
            )
        )

    async def discover_seed_urls(self, fetcher: Fetcher) -> dict[DiscoveryMethod, list[str]]:
        return await find_seed_urls(fetcher, self, self.front_url, self.listing_urls)

    def extract(self, url: str, pages: Sequence[Page]) -> Record | Skip:
        record = extract(url, pages, self.selectors)
        if isinstance(record, Skip) or self.urls or not (self.start or self.end):
            return record
        if not record["date"]:
            return Skip("no_date", "The page gives no day of publication to compare with the range.")
        if not self.is_in_date_range(date.fromisoformat(record["date"].replace("/", "-"))):
            return Skip("out_of_range", f"The article is of {record['date']}.")
        return record

    def open_mirrors(self) -> AbstractContextManager[dict[str, str]]:
        """Make a loopback site its own mirror, which disables rate limits and proxies for it."""
        return nullcontext({self.host: f"{self.scheme}://{self.host}"} if is_loopback(self.front_url) else {})

    @classmethod
    def for_imported_pages(cls) -> None:
        return None

"""Parsers for listings: XML sitemaps, HTML sitemaps, RSS and Atom feeds, and the Wayback CDX index."""

import calendar
import datetime
import email.utils
import io
import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from lxml import etree

from harvest.common.compression import DecompressingReader, DecompressionError
from harvest.common.errors import CheckFailed
from harvest.common.safe_xml import parse_safe_xml
from harvest.news.extract.fields import parse_date
from harvest.news.extract.page import MAX_PAGE_BYTES, Document, HtmlNestingError, Page
from harvest.news.urls import get_url_host, get_url_path, parse_article_path, resolve_link

_HTML_SITEMAP_PATH = re.compile(
    r"(?:/sitemap/\d{4}(?:/\d\d){0,2}/?"
    r"|/(?:free_|pay_)?\d{4}/(?:index\.html|articles_\d{4}_\d\d_\d+\.html)?)$"
)
# A year, month or day in a URL. After an underscore, a third number is a part number and not a day:
# articles_2016_01_00000.html.
_PERIOD = re.compile(
    r"(?<![A-Za-z0-9])((?:18|19|20)\d\d)(?:[-_/](0[1-9]|1[0-2])(?:[-/](\d\d))?)?(?![A-Za-z0-9])"
)
# The names of the WordPress, Yoast and Ghost sitemaps that list no articles.
_NON_ARTICLE_SITEMAP = re.compile(
    r"/(?:(?:page|category|post_tag|author|attachment)-sitemap\d*|sitemap-(?:pages|tags|authors)"
    r"|wp-sitemap-(?:taxonomies|users|posts-page)-[\w-]+)\.xml$"
)
_TIMESTAMP = re.compile(r"\d{14}")
_STATUS = re.compile(r"[1-5]\d\d")


class InvalidListingError(CheckFailed):
    """A response is not the requested listing, but a block page, an error page or a truncated file."""

    def __init__(self, message: str, hint: str = "Try again later, or use another discovery method.") -> None:
        super().__init__(message, hint)


class ListingSizeError(InvalidListingError):
    """A listing exceeds `MAX_PAGE_BYTES` after decompression."""


class ArticleLink(msgspec.Struct, frozen=True):
    """An article URL in a listing.

    Attributes:
        date: The date in the URL, or else the publication date that the listing states.
        timestamp: The capture time, if the listing is a CDX result.
    """

    url: str
    date: datetime.date | None = None
    timestamp: str | None = None


class Listing(msgspec.Struct, frozen=True):
    """The articles in one listing, and the URLs of the listings that it links to."""

    articles: list[ArticleLink]
    listing_urls: list[str]
    # Each article's modification time, if the listing states one. It is not parsed, but used as a version
    # token.
    version_by_url: dict[str, str] = {}


def parse_sitemap(body: bytes, url: str) -> Listing:
    """Parse a sitemap, a news sitemap or a sitemap index. Relative links are resolved against `url`."""
    root = _parse_xml(body, url, "sitemap", ("urlset", "sitemapindex"))
    # lastmod is not a publication date: it changes for old articles whenever the site is rebuilt.
    articles = [
        (
            entry.findtext("{*}loc"),
            entry.findtext("{*}news/{*}publication_date"),
            entry.findtext("{*}lastmod"),
        )
        for entry in root.iterfind("{*}url")
    ]
    return _build_listing(url, articles, (entry.findtext("{*}loc") for entry in root.iterfind("{*}sitemap")))


def parse_feed(body: bytes, url: str) -> Listing:
    """Parse an RSS or Atom feed. The link to its next page is returned in `Listing.listings`."""
    root = _parse_xml(body, url, "feed", ("rss", "RDF", "feed"))
    articles = [
        (
            _get_entry_link(entry),
            entry.findtext("{*}pubDate") or entry.findtext("{*}published") or _get_dublin_core_date(entry),
            # The publication date is not a version token: it does not change with a correction.
            entry.findtext("{*}updated") or entry.findtext("{*}modified"),
        )
        for entry in root.iter("{*}item", "{*}entry")
    ]
    links = (*root.iterfind("{*}link"), *root.iterfind("{*}channel/{*}link"))
    return _build_listing(url, articles, (link.get("href") for link in links if link.get("rel") == "next"))


def parse_html_sitemap(body: bytes, url: str) -> Listing:
    """Parse a page of nytimes.com/sitemap/ or spiderbites.nytimes.com.

    Only links to sitemap pages below `url` are returned in `Listing.listings`.
    """
    try:
        tree = Document(Page(_decompress(body, url)), strip_bulk=False).tree
    except HtmlNestingError:
        raise InvalidListingError(f"{url} is nested too deeply to be an HTML sitemap.") from None
    tree.strip_tags(["header", "footer"])
    current_path = re.sub(r"/(?:index\.html)?$", "", get_url_path(url)) + "/"
    # Relative links such as "01/" assume the trailing slash that the site would have redirected to.
    base_url = url if get_url_path(url).endswith(("/", ".html")) else url.partition("?")[0] + "/"

    def select_links(selector: str) -> list[str]:
        return [resolve_link(base_url, link.attributes.get("href") or "") for link in tree.css(selector)]

    child_urls = [
        link_url
        for link_url in select_links("a[href]")
        if get_url_host(link_url) == get_url_host(url)
        and _HTML_SITEMAP_PATH.match(path := get_url_path(link_url))
        and path.startswith(current_path)
        and path.rstrip("/") + "/" != current_path
    ]
    article_urls = select_links("#headlines a[href]") or [
        link_url for link_url in select_links("li a[href]") if parse_article_path(link_url)
    ]
    if not (child_urls or article_urls or tree.css_first("ul#headlines")):
        raise InvalidListingError(
            f"{url} is not an HTML sitemap: it links to no article and to no other sitemap page."
        )
    return _build_listing(url, ((article_url, None, None) for article_url in article_urls), child_urls)


def parse_cdx(body: bytes) -> tuple[list[ArticleLink], str | None]:
    """Parse a CDX response in text or JSON format. Return its captures, and its resume key or None.

    Captures of redirects and errors are omitted. The key is returned verbatim, and must be URL-encoded again.
    """
    text = body.decode(errors="replace").rstrip()
    if text.lstrip().startswith("["):
        try:
            rows = msgspec.json.decode(text, type=list[list[str]])
        except msgspec.DecodeError as error:
            raise InvalidListingError(f"The CDX index returned malformed JSON ({error}).") from None
        if rows and "original" in rows[0]:
            del rows[0]
    else:
        rows = [line.split() for line in text.splitlines()]
    resume_key = None
    if len(rows) >= 2 and not rows[-2] and len(rows[-1]) == 1:
        resume_key = rows.pop()[0]
    rows = [row for row in rows if row]
    captures = []
    for row in rows:
        timestamp = next((cell for cell in row if _TIMESTAMP.fullmatch(cell)), None)
        original_url = next((cell for cell in row if cell.lower().startswith(("http://", "https://"))), None)
        if (
            not timestamp
            or not original_url
            or (row is rows[-1] and len(row) < min(map(len, rows[:-1] or rows)))
        ):
            raise InvalidListingError(
                f"The CDX index returned an invalid capture row: {' '.join(row)[:200]!r}."
            )
        # The last field of a full row is a length, which can look like a status code.
        status = next((cell for cell in row[:5] if _STATUS.fullmatch(cell)), "200")
        if status == "200":
            captures.append(_make_article_link(original_url, None, timestamp))
    return captures, resume_key


def detect_listing_type(body: bytes) -> Literal["sitemap", "rss"] | None:
    """Return the discovery method that the start of `body` indicates, or None. The rest is not validated."""
    if body.startswith(b"\x1f\x8b"):
        return "sitemap"
    root = re.search(rb"<(?:\w+:)?(urlset|sitemapindex|rss|RDF|feed|html|HTML)[\s>]", body[:10_000])
    if not root or root[1].lower() == b"html":
        return None
    return "sitemap" if root[1] in (b"urlset", b"sitemapindex") else "rss"


def may_cover_range(listing_url: str, start: datetime.date | None, end: datetime.date | None) -> bool:
    """Return False if the name or the period in `listing_url` excludes articles from `start` to `end`."""
    if _NON_ARTICLE_SITEMAP.search(get_url_path(listing_url)):
        return False
    periods = _PERIOD.findall(get_url_path(listing_url))
    if not periods:
        return True
    year, month, day = (int(part or 0) for part in max(periods, key=lambda parts: len("".join(parts))))
    try:
        first_day = datetime.date(year, month or 1, day or 1)
    except ValueError:
        return True
    last_day = (
        first_day if day else datetime.date(year, month or 12, calendar.monthrange(year, month or 12)[1])
    )
    # Listings use the online publication date. An article's URL often has the print date, one day later.
    return (end is None or first_day <= end) and (
        start is None or start <= last_day + datetime.timedelta(days=1)
    )


def _decompress(body: bytes, url: str) -> bytes:
    try:
        body = io.BufferedReader(DecompressingReader.from_bytes(body)).read(MAX_PAGE_BYTES + 1)
    except DecompressionError as error:
        raise InvalidListingError(f"{url} {error}.") from None
    if len(body) > MAX_PAGE_BYTES:
        raise ListingSizeError(f"{url} is over {MAX_PAGE_BYTES >> 20} MB.", "Use a smaller listing.")
    return body


def _parse_xml(body: bytes, url: str, listing_type: str, root_names: tuple[str, ...]) -> Any:
    """Return the root element of `body`, whose name must be in `root_names`."""
    try:
        root = parse_safe_xml(_decompress(body, url).lstrip())
    except etree.XMLSyntaxError as error:
        raise InvalidListingError(
            f"{url} is not a {listing_type}: its XML is malformed ({error.msg})."
        ) from None
    if (root_name := etree.QName(root).localname) not in root_names:
        raise InvalidListingError(f"{url} is not a {listing_type}: its root element is <{root_name}>.")
    if any(
        etree.QName(entity.getparent()).localname in ("loc", "link") for entity in root.iter(etree.Entity)
    ):
        raise InvalidListingError(f"{url} contains a URL with an XML entity, and entities are never loaded.")
    return root


def _get_entry_link(entry: Any) -> str | None:
    for link in entry.iterfind("{*}link"):
        href = link.get("href") if link.get("rel", "alternate") == "alternate" else None
        if href := (link.text or "").strip() or href:
            return str(href)
    guid = entry.find("{*}guid")
    return guid.text if guid is not None and (guid.text or "").strip().startswith("http") else None


def _get_dublin_core_date(entry: Any) -> Any:
    return entry.findtext("{http://purl.org/dc/elements/1.1/}date")


def _make_article_link(url: str, date_text: str | None, timestamp: str | None = None) -> ArticleLink:
    if path := parse_article_path(url):
        return ArticleLink(url, path.date, timestamp)
    date_text = (date_text or "").strip()
    try:
        return ArticleLink(
            url, parse_date(date_text) or email.utils.parsedate_to_datetime(date_text).date(), timestamp
        )
    except ValueError, OverflowError:
        return ArticleLink(url, None, timestamp)


def _build_listing(
    url: str,
    articles: Iterable[tuple[str | None, str | None, str | None]],
    listing_hrefs: Iterable[str | None],
) -> Listing:
    """Return a `Listing` of unique, absolute HTTP(S) URLs, resolved against `url`.

    `articles` contains (href, publication date, modification time) tuples.
    """
    dates_by_url = {resolve_link(url, href): dates for href, *dates in articles if href and href.strip()}
    listing_urls = dict.fromkeys(resolve_link(url, href) for href in listing_hrefs if href and href.strip())
    return Listing(
        [
            _make_article_link(link_url, date_text)
            for link_url, (date_text, _) in dates_by_url.items()
            if get_url_host(link_url)
        ],
        [link_url for link_url in listing_urls if get_url_host(link_url)],
        {link_url: version.strip() for link_url, (_, version) in dates_by_url.items() if version},
    )

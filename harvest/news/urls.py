"""Parsing, canonicalisation and classification of article URLs, and hash-based sampling by URL."""

import datetime
import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes, urlencode, urljoin

from harvest.common.records import Target

SOURCE_BY_DOMAIN = {"nytimes.com": "nytimes", "japantimes.co.jp": "japantimes", "gazette.example": "example"}

_HOST_ALIASES = {
    "nytimes.com": "www.nytimes.com",
    "mobile.nytimes.com": "www.nytimes.com",
    "japantimes.co.jp": "www.japantimes.co.jp",
}
_REPLAY_PATTERN = r"/web/(\d{1,14})(?:[a-z]{2}_)?/(.+)"
_REPLAY_PATH = re.compile(_REPLAY_PATTERN)
_WAYBACK_URL = re.compile(
    r"(?:(?:https?:)?//)?(?:(?:web|wayback|www)\.)?archive\.org(?::\d+)?" + _REPLAY_PATTERN, re.I
)
_SIMPLE_ORIGIN = re.compile(r"https?://[a-z0-9.-]+/")
# Proxies and the Wayback Machine collapse the two slashes of an embedded URL into one.
_HTTP_SCHEME = re.compile(r"(https?):/+", re.I)
_ANY_SCHEME = re.compile(r"[a-z][a-z0-9+-]*:(?!\d)", re.I)
# Groups: host, port, path, query. Browsers end the host at a backslash, so a backslash before an "@" must not
# be read as part of the user name.
_URL_PARTS = re.compile(r"https?://(?:[^/\\?#]*@)?([^/\\?#]*?)\.?(?::(\d*))?(?=[/\\?#]|$)([^?#]*)\??([^#]*)")
_DATED_PATH = re.compile(r"(.*?)/(\d{4})/(\d\d)/(\d\d)/(.+)")
_NON_ARTICLE_DIRECTORY = re.compile(r"(?:/[a-z]{2})?/(interactive|slideshow|video|live|imagepages|recipes)/")
_PAGE_NUMBER = re.compile(r"[?&]pagewanted=(\d{1,4})(?!\d)")
_TRACKING_PARAMETER = re.compile(
    r"utm_.*|_r|action|contentCollection|emc|fbclid|gclid|hp|hpw|module|partner|pgtype|ref|region|smid|smtyp|src"
)
# Paths that are not articles even if dated: files, and WordPress's auxiliary pages of a post.
_NON_ARTICLE_SUFFIX = re.compile(
    r"\.(?:amp\.html|jpe?g|png|gif|pdf|xml|js|css|json)$"
    r"|/(?:amp|feed|trackback|embed|page/\d+|comment-page-\d+|attachment/[^/]+)/?$"
)
# On a generic site, the only paths that are excluded: front pages, archives, tag and author pages, assets.
_INDEX_OR_ASSET_PATH = re.compile(
    r"^/*$|^/index\.\w+$|/(?:tags?|topics?|category|authors?)/[^/]*/?$|^/(?:19|20)\d\d(?:/\d\d){0,2}/?$"
    r"|\.(?:webp|svg|ico|mp[34]|zip|txt|gz|woff2?)$"
)
_CAMPAIGN_PARAMETER = re.compile(r"(?<=[?&])(?:utm_\w+|at_medium|at_campaign|xtor|fbclid|gclid)=[^&]*&?")


class ArticlePath(NamedTuple):
    """The components of the path `/PREFIX/YYYY/MM/DD/CATEGORY/.../SLUG`."""

    date: datetime.date
    categories: list[str]
    slug: str


def unwrap_wayback_url(url: str) -> tuple[str, str | None]:
    """Return the original URL, with a scheme, and the capture timestamp if `url` is a Wayback URL."""
    url, timestamp = url.strip(), None
    while wayback_match := _WAYBACK_URL.match(url):
        url, timestamp = wayback_match[2], wayback_match[1]
    if scheme_match := _HTTP_SCHEME.match(url):
        return f"{scheme_match[1].lower()}://{url[scheme_match.end() :]}", timestamp
    return url if _ANY_SCHEME.match(url) else "https://" + url.removeprefix("//"), timestamp


def resolve_link(base_url: str, href: str) -> str:
    """Return the original URL that `href` points to, undoing Wayback rewriting; "" if it is malformed."""
    href = href.strip()
    if replay_match := _REPLAY_PATH.match(href):
        return unwrap_wayback_url(replay_match[2])[0]
    try:
        return unwrap_wayback_url(urljoin(unwrap_wayback_url(base_url)[0], href))[0]
    except ValueError:
        return ""


def get_url_path(url: str) -> str:
    """Return the path of the original URL, or "" unless it is HTTP(S)."""
    parts = _URL_PARTS.match(unwrap_wayback_url(url)[0])
    return parts[3] if parts else ""


def get_url_host(url: str) -> str:
    """Return the lower-case host of the original URL, or "" unless it is HTTP(S)."""
    parts = _URL_PARTS.match(unwrap_wayback_url(url)[0])
    return parts[1].lower() if parts else ""


def source_of(url: str) -> str | None:
    """Return the name of the newspaper whose domain or subdomain `url` is on, or None."""
    # Looking up only the origin, where it suffices, lets all URLs of a host share a cache entry.
    origin = _SIMPLE_ORIGIN.match(url)
    return _lookup_source_name(origin[0] if origin and "archive.org" not in origin[0] else url)


@lru_cache(maxsize=4096)
def _lookup_source_name(url: str) -> str | None:
    host = get_url_host(url)
    while host and host not in SOURCE_BY_DOMAIN:
        host = host.partition(".")[2]
    return SOURCE_BY_DOMAIN.get(host)


def get_page_number(url: str) -> int:
    """Return the 1-based number of the page of a multi-page article that `url` requests."""
    match = _PAGE_NUMBER.search(url)
    return int(match[1]) if match else 1


def get_slug(url: str) -> str:
    """Return the last path segment of `url`, without `.html`."""
    return unquote(get_url_path(url).rstrip("/").rpartition("/")[2]).removesuffix(".html")


def parse_article_path(url: str) -> ArticlePath | None:
    """Return the date, categories and slug in `url`, or None if it is undated or an index page."""
    match = _DATED_PATH.match(get_url_path(url))
    if not match:
        return None
    try:
        date = datetime.date(int(match[2]), int(match[3]), int(match[4]))
    except ValueError:
        return None
    segments = [unquote(segment) for segment in match[5].split("/") if segment]
    if not segments or segments[-1] == "index.html":
        return None
    categories, prefix = segments[:-1], match[1].strip("/")
    # Since 2023, the Japan Times may have the section only before the date: /business/2024/01/05/slug/.
    if not categories and prefix not in ("", "news") and source_of(url) == "japantimes":
        categories = [prefix]
    return ArticlePath(date, categories, segments[-1].removesuffix(".html"))


def canonical_url(url: str) -> str:
    """Return a URL that is equal for all variants of `url`, and for all pages of a multi-page article."""
    original_url = unwrap_wayback_url(url)[0]
    parts = _URL_PARTS.match(original_url)
    if not parts:
        return original_url
    host, port, path, query = parts.groups("")
    host = _HOST_ALIASES.get(host.lower(), host.lower())
    if port not in ("", "80", "443"):
        host = f"{host}:{port}"
    path = quote(unquote_to_bytes(path.encode(errors="replace")), safe="/:@!$&'()*+,;=").rstrip("/")
    if not query or (source_of(original_url) and _DATED_PATH.match(path)):
        return f"https://{host}{path}"
    # Without a dated path, only the query may identify the article: /gst/fullpage.html?res=...
    query_pairs = sorted(
        pair
        for pair in parse_qsl(query, keep_blank_values=True)
        if not _TRACKING_PARAMETER.fullmatch(pair[0])
    )
    return f"https://{host}{path}?{urlencode(query_pairs, errors='replace')}".removesuffix("?")


def get_page_key(url: str) -> str:
    """Return a key that is equal for all URL variants of one page of an article."""
    return f"{canonical_url(url)} {get_page_number(url)}"


def get_article_url(url: str) -> str:
    """Return `url` without the port, page number and tracking parameters that a capture's URL may have.

    On a generic site, only the fragment and campaign parameters are removed.
    """
    if not source_of(url):
        return _CAMPAIGN_PARAMETER.sub("", url.partition("#")[0]).rstrip("?&")
    if not parse_article_path(url):
        return url
    return f"{url.partition(':')[0]}://{get_url_host(url)}{get_url_path(url)}"


def get_non_article_directory(url: str) -> str | None:
    """Return the directory of `url` that indicates non-article content, such as "video", or None."""
    match = _NON_ARTICLE_DIRECTORY.match(get_url_path(url))
    return match[1] if match else None


def is_in_sections(segments: list[str], sections: list[str]) -> bool:
    """Return whether the path `segments` start with one of `sections`. An empty `sections` matches all."""
    path = f"{'/'.join(segments)}/"
    return not sections or any(path.startswith(f"{section.strip('/')}/") for section in sections)


def may_be_article(url: str) -> bool:
    """Return False if `url` is known not to be an article, so that it need not be requested."""
    path = get_url_path(url)
    if _NON_ARTICLE_SUFFIX.search(path):
        return False
    if source_of(url):
        return parse_article_path(url) is not None and not get_non_article_directory(url)
    return "?" in url or not _INDEX_OR_ASSET_PATH.search(path)


def sample_targets(targets: Iterable[Target], limit: int | None) -> list[Target]:
    """Return at most `limit` targets that may be articles, in their input order; all targets if it is None.

    Those with the smallest URL hashes are selected, which is repeatable and uniform over dates and sections.
    """
    if limit is None:
        return list(targets)
    articles = [target for target in targets if may_be_article(target.url)]
    sorted_by_hash = sorted(
        articles, key=lambda target: hashlib.sha256(canonical_url(target.url).encode()).digest()
    )
    selected = set(sorted_by_hash[:limit])
    return [target for target in articles if target in selected]

"""The search for a site's seed URLs: sitemaps in robots.txt, feeds on the front page, and default paths."""

from collections.abc import Iterable
from functools import partial

from protego import Protego

from harvest.common.errors import CheckFailed, InputError
from harvest.core.responses import TOO_LARGE, Response
from harvest.news import robots, wayback
from harvest.news.discovery import check_listing_host, record_listing_failure, validate_listing
from harvest.news.errors import make_access_denied_error
from harvest.news.extract.page import Document, HtmlNestingError, Page
from harvest.news.fetcher import Fetcher, follow_redirects
from harvest.news.listings import detect_listing_type, may_cover_range
from harvest.news.routes import is_on_site, validate_live_page
from harvest.news.settings import DiscoveryMethod, NewsSettings
from harvest.news.urls import get_url_path, resolve_link

_DEFAULT_LISTING_PATHS: dict[DiscoveryMethod, tuple[str, ...]] = {
    "sitemap": ("/sitemap.xml", "/sitemap_index.xml", "/wp-sitemap.xml", "/news-sitemap.xml"),
    "rss": ("/feed/", "/rss.xml", "/rss", "/feed.xml", "/atom.xml"),
}
_FEED_LINK_SELECTOR = 'link[rel~=alternate i]:is([type*="rss" i], [type*="atom" i], [type*="rdf" i])'


async def find_seed_urls(
    fetcher: Fetcher, site: NewsSettings, front_url: str, listing_urls: list[str]
) -> dict[DiscoveryMethod, list[str]]:
    """Return the seed URLs of `site` by discovery method. Raise if there are none.

    Explicit `listing_urls` replace the search that starts at `front_url`.
    """
    search = _SeedSearch(fetcher, site, front_url)
    if "cdx" in site.discover:
        search.seed_urls["cdx"] = [wayback.build_prefix_query(f"{site.host}/")]
    for url in listing_urls:
        if not await search.try_add_url(resolve_link(front_url, url)):
            raise search.access_error or InputError(
                f"{url} is not a sitemap or feed on {site.host}.", "Check the URL."
            )
    if not listing_urls and site.discover != ["cdx"]:
        await search.search_site()
    if not search.seed_urls:
        raise search.access_error or CheckFailed(
            f"No sitemap or feed was found for {front_url}",
            "Specify one with --listing (`listing_urls` in a recipe), or list the articles with --urls.",
        )
    return search.seed_urls


class _SeedSearch:
    """Collects valid listings in `seed_urls`, and the first access denial in `access_error`."""

    def __init__(self, fetcher: Fetcher, site: NewsSettings, front_url: str) -> None:
        self._fetcher, self._site, self._front_url = fetcher, site, front_url
        self.seed_urls: dict[DiscoveryMethod, list[str]] = {}
        self.access_error: CheckFailed | None = None

    async def search_site(self) -> None:
        """Add the front URL if it is a listing, else the declared listings, else one at a default path."""
        site, front_response = self._site, await self._fetch(self._front_url)
        if self._try_add_response(front_response):
            return
        if front_response.failure and front_response.failure.cause == "off_site":
            raise InputError(
                f"{self._front_url} redirects to another site: {front_response.failure}.",
                "Specify that URL instead.",
            )
        declared_urls = {
            "sitemap": await self._list_robots_sitemaps({self._front_url, front_response.url}),
            "rss": self._list_linked_feeds(front_response),
        }
        for method in (method for method in site.discover if method in _DEFAULT_LISTING_PATHS):
            candidate_urls = [
                url for url in declared_urls[method] if may_cover_range(url, site.start, site.end)
            ]
            if not any([await self.try_add_url(url) for url in candidate_urls]):
                await self._add_first_valid_url(
                    resolve_link(self._front_url, path) for path in _DEFAULT_LISTING_PATHS[method]
                )

    async def try_add_url(self, url: str) -> bool:
        """Fetch `url`, and add it if it is a listing on the site. Return whether it is."""
        return check_listing_host(self._fetcher, self._site, url) and self._try_add_response(
            await self._fetch(url)
        )

    async def _add_first_valid_url(self, urls: Iterable[str]) -> None:
        for url in urls:
            if await self.try_add_url(url):
                return

    def _try_add_response(self, response: Response) -> bool:
        method = None if response.failure else detect_listing_type(self._fetcher.store.read_body(response))
        if method:
            self.seed_urls[method] = list(dict.fromkeys([*self.seed_urls.get(method, ()), response.url]))
        return method is not None

    async def _fetch(self, url: str) -> Response:
        response = await follow_redirects(
            self._fetcher.fetch, url, _validate_candidate, partial(is_on_site, self._site)
        )
        if response.failure and (response.failure.category == "transient" or response.failure == TOO_LARGE):
            raise record_listing_failure(self._fetcher, url, response)
        if response.failure and response.failure.category == "refused":
            self.access_error = self.access_error or make_access_denied_error(
                self._site.host, response.failure
            )
        return response

    async def _list_robots_sitemaps(self, page_urls: set[str]) -> list[str]:
        """Return the sitemaps in the robots.txt of the hosts of `page_urls`.

        The store suffices, because the crawl fetches robots.txt before the first page of a host.
        """
        store, urls = self._fetcher.store, []
        for url in sorted({resolve_link(page_url, "/robots.txt") for page_url in page_urls}):
            response = await follow_redirects(
                Fetcher(store).fetch, url, robots.validate_response, partial(is_on_site, self._site)
            )
            if response.status == 200 and not response.failure:
                rules = Protego.parse(store.read_body(response).decode("utf-8-sig", "replace"))
                urls += [resolve_link(url, sitemap) for sitemap in rules.sitemaps]
        return list(dict.fromkeys(urls))

    def _list_linked_feeds(self, front_response: Response) -> list[str]:
        if front_response.failure:
            return []
        try:
            tree = Document(
                Page(self._fetcher.store.read_body(front_response), front_response.content_type)
            ).tree
        except HtmlNestingError:
            return []
        urls = (
            resolve_link(front_response.url, link.attributes.get("href") or "")
            for link in tree.css(_FEED_LINK_SELECTOR)
        )
        return [url for url in dict.fromkeys(urls) if "/comments/" not in get_url_path(url)]


def _validate_candidate(response: Response, body: bytes) -> Response:
    """Validate `response` as a listing if `body` starts like one, and otherwise as a page.

    A guessed URL may be an ordinary page or missing, but a truncated listing is a failure.
    """
    method = detect_listing_type(body) if response.status == 200 else None
    return (
        validate_listing(method, response, body, allow_unavailable=True)
        if method
        else validate_live_page(response, body)
    )

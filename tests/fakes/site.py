"""A fake live site of a newspaper. Its sitemaps, HTML sitemap and feed list the pages that were added."""

import gzip
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from html import escape
from urllib.parse import urlsplit

from tests.fakes.service import HTML, FakeService, get_url_key, parse_url_date

XML = {"Content-Type": "application/xml"}
ROBOTS_BANNING_SCRAPY = "User-agent: *\nDisallow: /ads/\n\nUser-agent: Scrapy\nDisallow: /\n"
_SITEMAP_TEMPLATE = '<?xml version="1.0"?><{0} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{1}</{0}>'


class Site(FakeService):
    def __init__(self, host):
        super().__init__(host)
        # As in the real files, nytimes.com bans Scrapy, and japantimes.co.jp disallows only a few paths.
        self.robots = ROBOTS_BANNING_SCRAPY if "nytimes" in host else "User-agent: *\nDisallow: /wp-admin/\n"
        self._pages = {}
        self._date_by_listed_url = {}
        # These and `etags` enable the three types of change detection. All are off by default.
        self.last_modified = False
        self.lastmod = False
        self._clock = datetime(2020, 1, 1, tzinfo=UTC)
        self._modification_times = {}

    def add(self, url, body=b"", *, status=200, redirect=None, headers=None):
        """Publish or update the page at `url`."""
        self._clock += timedelta(seconds=1)
        self._modification_times[get_url_key(url)] = self._clock
        if redirect:
            status, headers = 301, {"Location": redirect}
        self._pages[get_url_key(url)] = (status, HTML | (headers or {}), body)
        if parse_url_date(url) and "?" not in url:
            self._date_by_listed_url[url] = parse_url_date(url)

    def unlist(self, url):
        """Remove `url` from the listings, but keep serving it."""
        self._date_by_listed_url.pop(url, None)

    def remove(self, url, status=404):
        """Unlist `url` and respond to it with `status`: 404 for a dead link, 410 for a deletion notice."""
        self.add(url, b"<html><title>Not found</title></html>", status=status)
        self.unlist(url)

    def respond(self, url):
        path = urlsplit(url).path
        if get_url_key(url) in self._pages:
            status, headers, body = self._pages[get_url_key(url)]
            if self.last_modified:
                headers = headers | {
                    "Last-Modified": format_datetime(self._modification_times[get_url_key(url)], usegmt=True)
                }
            return status, headers, body
        if path == "/robots.txt":
            return 200, {"Content-Type": "text/plain"}, self.robots.encode()
        if match := re.fullmatch(r"(/sitemaps/new)?/sitemap(?:-(\d{4})-(\d\d))?\.xml(\.gz)?", path):
            body = self._render_sitemap(path, match[2], match[3]).encode()
            return (
                (200, {"Content-Type": "application/gzip"}, gzip.compress(body, mtime=0))
                if match[4]
                else (200, XML, body)
            )
        if match := re.fullmatch(r"/sitemap/([\d/]+)/", path):
            return 200, HTML, self._render_html_sitemap(tuple(match[1].split("/"))).encode()
        if path in ("/feed/topstories/", "/services/xml/rss/nyt/HomePage.xml"):
            items = "".join(f"<item><link>{escape(url)}</link></item>" for url in self._date_by_listed_url)
            return 200, XML, f'<rss version="2.0"><channel>{items}</channel></rss>'.encode()
        return 404, HTML, b"<html><title>Not found</title></html>"

    def _list_urls_in_period(self, period):
        return [url for url, date in self._date_by_listed_url.items() if date[: len(period)] == period]

    def _render_lastmod(self, url):
        return (
            f"<lastmod>{self._modification_times[get_url_key(url)].isoformat()}</lastmod>"
            if self.lastmod
            else ""
        )

    def _render_sitemap(self, path, year, month):
        if year:
            urls = (
                f"<url><loc>{escape(url)}</loc>{self._render_lastmod(url)}</url>"
                for url in self._list_urls_in_period((year, month))
            )
            return _SITEMAP_TEMPLATE.format("urlset", "".join(urls))
        months = sorted({date[:2] for date in self._date_by_listed_url.values()})
        paths = (path.replace("sitemap.xml", f"sitemap-{year}-{month}.xml") for year, month in months)
        entries = (f"<sitemap><loc>https://{self.host}{path}</loc></sitemap>" for path in paths)
        return _SITEMAP_TEMPLATE.format("sitemapindex", "".join(entries))

    def _render_html_sitemap(self, period):
        links = self._list_urls_in_period(period)
        if len(period) < 3:
            links = sorted({f"{self._date_by_listed_url[url][len(period)]}/" for url in links})
        items = "".join(f'<li><a href="{escape(link)}">{escape(link)}</a></li>' for link in links)
        return f"<html><title>Site Map</title><body><ol>{items}</ol></body></html>"

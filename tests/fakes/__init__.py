"""Fake servers on loopback for the Wayback Machine and both newspapers. The `web` fixture starts them.

url = make_nytimes_url(1)
web.publish(url, make_article(url))         # in the archive and on the live site, listings included
web.archive.inject("story-1", 429, times=2, headers={"Retry-After": "1"})
with web.archive.stall("story-7") as reached:
    ...                                     # start a command, reached.wait(), kill it
web.archive.find_requests("story-1")        # the logged requests whose URL contains that text

site = web.japantimes
site.etags = site.last_modified = site.lastmod = True    # each enables one type of change detection
site.add(url, new_body)                     # change a page
site.unlist(url); site.remove(url); site.remove(url, 410)
site.inject_outage(); site.clear_injected_errors()
site.sent_urls                              # the URLs whose body was sent; site.clear_logs() clears the logs
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.fakes.archive import Archive
from tests.fakes.pages import CHALLENGE_PAGE, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.site import Site

__all__ = [
    "CHALLENGE_PAGE",
    "Archive",
    "Site",
    "make_article",
    "make_japantimes_url",
    "make_nytimes_url",
    "start_news_fakes",
]


@dataclass
class NewsFakes:
    archive: Archive
    nytimes: Site
    japantimes: Site

    @property
    def mirrors(self):
        """The value for HARVEST_MIRRORS."""
        hosts = {
            "web.archive.org": self.archive,
            "nytimes.com": self.nytimes,
            "japantimes.co.jp": self.japantimes,
        }
        return ",".join(f"{host}={service.base_url}" for host, service in hosts.items())

    @property
    def requests(self):
        return [*self.archive.requests, *self.nytimes.requests, *self.japantimes.requests]

    def publish(self, url, body):
        """Add the page to the archive and to its newspaper's live site."""
        self.archive.add(url, body)
        (self.japantimes if "japantimes.co.jp/" in url else self.nytimes).add(url, body)


@contextmanager
def start_news_fakes():
    with ExitStack() as stack:
        services = Archive(), Site("www.nytimes.com"), Site("www.japantimes.co.jp")
        yield NewsFakes(*(stack.enter_context(service.serve()) for service in services))

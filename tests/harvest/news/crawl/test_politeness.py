"""robots.txt, rate limits, pauses, and termination when a service fails or denies access."""

import asyncio
import socket
import sys
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

import harvest
from harvest.common.processes import start_child_process
from harvest.core.responses import Response
from harvest.core.source import Round
from harvest.core.store import lock_store
from harvest.http import mirrors
from harvest.http.retry import parse_retry_after
from harvest.news import robots, wayback
from harvest.news.crawl.fetcher import CrawlFetcher
from tests.fakes import CHALLENGE_PAGE, Site, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.runs import MARCH, fetch_outcomes, get_failure_reasons, make_list_source, raise_audit_event
from tests.fakes.tls import create_tls_context
from tests.shared import require_shared_path


def publish_articles(web, count, make_url=make_nytimes_url):
    urls = [make_url(number) for number in range(count)]
    for url in urls:
        web.publish(url, make_article(url))
    return urls


def test_crawl_stops_at_scrapy_ban_until_permission_is_stated(web, tmp_path, caplog):
    urls = [*publish_articles(web, 2), "https://www.nytimes.com/ads/2016/03/05/offer.html"]
    for source in (
        make_list_source(tmp_path, urls, routes=["live"]),
        harvest.NYTimes(discover=["sitemap"], **MARCH),
    ):
        with pytest.raises(harvest.CheckFailed, match=r"robots\.txt bans Scrapy.*written permission"):
            harvest.fetch(source, tmp_path)
    assert [request.url for request in web.requests] == ["https://www.nytimes.com/robots.txt"]
    assert harvest.NYTimes.terms in caplog.text

    permitted_source = make_list_source(tmp_path, urls, routes=["live"], permission="Letter of 5 March")
    assert get_failure_reasons(fetch_outcomes(permitted_source, tmp_path)) == {urls[2]: "robots_disallowed"}


def test_crawl_warns_once_and_skips_fallback_route_when_banned(web, tmp_path, caplog):
    urls = [*publish_articles(web, 1), make_nytimes_url("a"), make_nytimes_url("b")]
    results = fetch_outcomes(make_list_source(tmp_path, urls, routes=["wayback", "live"]), tmp_path)

    assert results[urls[1]].evidence["live"] == "robots_refused (robots.txt bans Scrapy)"
    assert caplog.text.count("denied access to the crawler") == 1
    assert len(web.nytimes.requests) == 1


def test_robots_rules_apply_real_robots_files():
    def load_rules(name, host, has_permission=False):
        return robots.RobotsRules(
            require_shared_path(f"news/api/robots_{name}.txt").read_text(encoding="utf-8"),
            host,
            has_permission,
        )

    assert not load_rules("nytimes_recent", "www.nytimes.com").can_fetch(make_nytimes_url(1))
    permitted_rules = load_rules("nytimes_recent", "www.nytimes.com", has_permission=True)
    assert permitted_rules.can_fetch(make_nytimes_url(1)) and not permitted_rules.can_fetch(
        f"{make_nytimes_url(1)}?smid=x"
    )
    assert load_rules("japantimes_2019", "www.japantimes.co.jp").can_fetch(make_japantimes_url(1))


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [(503, b"", "cannot be read"), (403, b"", "withheld"), (200, CHALLENGE_PAGE, "withheld")],
    ids=["down", "forbidden", "challenge"],
)
def test_crawl_fetches_nothing_when_robots_file_is_unreadable(web, tmp_path, status, body, message):
    source = make_list_source(
        tmp_path, publish_articles(web, 2, make_japantimes_url), harvest.JapanTimes, routes=["live"]
    )
    web.japantimes.inject("robots.txt", status, body=body)

    with pytest.raises(harvest.CheckFailed, match=message):
        harvest.fetch(source, tmp_path)
    assert not web.japantimes.find_requests("story")


def test_crawl_obeys_crawl_delay(web, tmp_path):
    web.japantimes.robots = "User-agent: Scrapy\nCrawl-delay: 0.4\n"
    harvest.fetch(
        make_list_source(
            tmp_path, publish_articles(web, 4, make_japantimes_url), harvest.JapanTimes, routes=["live"]
        ),
        tmp_path,
    )

    first_request, *_, last_request = web.japantimes.find_requests("story")
    assert last_request.time - first_request.time > 1.0


def test_retry_after_pauses_entire_host(web, tmp_path):
    urls = publish_articles(web, 60)
    web.archive.inject("story-", 429, times=1, headers={"Retry-After": "2"})

    assert not get_failure_reasons(fetch_outcomes(make_list_source(tmp_path, urls), tmp_path))
    throttled_request, *later_requests = web.archive.find_requests("story-")
    # Only requests that were in flight at the time of the 429 can arrive during the pause.
    assert (
        sum(request.time < throttled_request.time + 2 for request in later_requests)
        < 32
        < len(later_requests)
    )


def test_long_pause_fails_run_and_persists_for_next_run(web, tmp_path):
    source = make_list_source(tmp_path, publish_articles(web, 1))
    web.archive.inject(
        "story", 429, times=1, headers={"Retry-After": formatdate(time.time() + 3600, usegmt=True)}
    )

    for _ in range(2):
        with pytest.raises(harvest.CheckFailed, match="pause of 60 minutes"):
            harvest.fetch(source, tmp_path)
    assert len(web.archive.find_requests("story")) == 1


@pytest.mark.parametrize("header", ["", "soon", "-5", "²", "Wed, 99 Foo 99999999999 07:28:00 GMT"])
def test_parse_retry_after_returns_none_when_header_is_invalid(header):
    assert parse_retry_after(header) is None


def test_crawl_fetcher_enforces_rate_limits_when_host_is_remote(tmp_path):
    request_times = {}

    class FakeRemoteDownloader:
        def is_loopback_host(self, host):
            return False

        async def download(self, url, timeout, headers):
            request_times[url] = time.monotonic()
            return Response(url, 200, fetch_time=time.time()), b"", ""

    urls_by_interval = {
        60 / 24: [wayback.build_prefix_query(str(number)) for number in range(2)],
        60 / 480: [wayback.build_replay_url(make_nytimes_url(number), "2016") for number in range(9)],
        1: [make_nytimes_url(number) for number in range(2)],
    }

    async def fetch_concurrently(store):
        fetcher = CrawlFetcher(
            Round(store, harvest.NYTimes(), None), harvest.NYTimes(), FakeRemoteDownloader(), print
        )
        await fetcher.gather(
            [
                fetcher.fetch(url, lambda response, _: response)
                for urls in urls_by_interval.values()
                for url in urls
            ]
        )

    with lock_store(tmp_path) as store:
        asyncio.run(fetch_concurrently(store))
    for interval, urls in urls_by_interval.items():
        assert (
            min(later - earlier for earlier, later in pairwise(sorted(request_times[url] for url in urls)))
            > interval * 0.9
        )
    assert request_times[urls_by_interval[60 / 480][-1]] < request_times[urls_by_interval[60 / 24][-1]]


def test_is_loopback_accepts_only_loopback_urls():
    urls = [
        "http://127.0.0.1:1",
        "http://[::1]:1",
        "http://localhost:1",
        "http://127.0.0.1.example",
        None,
    ]
    assert [mirrors.is_loopback(url) for url in urls] == [True, True, True, False, False]


def test_crawl_stops_when_site_sends_only_challenges(web, tmp_path):
    source = make_list_source(
        tmp_path, publish_articles(web, 200, make_japantimes_url), harvest.JapanTimes, routes=["live"]
    )
    web.japantimes.inject("story", 503, body=CHALLENGE_PAGE)

    with pytest.raises(
        harvest.CheckFailed, match=r"denied access to the crawler: challenge.*does not bypass"
    ):
        harvest.fetch(source, tmp_path)
    assert len(web.japantimes.requests) < 50


@pytest.mark.parametrize(("count", "message"), [(3, "3 of 3 articles"), (200, "16 consecutive URLs")])
def test_outage_fails_run_and_next_run_recovers(web, tmp_path, count, message):
    source = make_list_source(tmp_path, publish_articles(web, count))
    web.archive.inject("story", 503)

    with pytest.raises(harvest.CheckFailed, match=f"{message}.*server_error"):
        harvest.fetch(source, tmp_path)
    assert len(web.archive.requests) < 120
    web.archive.clear_injected_errors()
    assert harvest.fetch(source, tmp_path).fetched == count


def test_crawl_fails_when_site_is_excluded_from_archive(web, tmp_path):
    source = make_list_source(tmp_path, publish_articles(web, 3))
    web.archive.is_excluded = True

    with pytest.raises(
        harvest.CheckFailed, match=r"web\.archive\.org denied access to the crawler: not_a_capture"
    ):
        harvest.fetch(source, tmp_path)


def test_rerun_succeeds_when_few_urls_always_fail(web, tmp_path):
    source = make_list_source(
        tmp_path, [*publish_articles(web, 400), *(make_nytimes_url(f"bad-{number}") for number in range(20))]
    )
    web.archive.inject("story-bad-1", 503)
    web.archive.inject("story-bad", 200)
    first_summary = harvest.fetch(source, tmp_path)
    web.archive.clear_injected_errors()
    web.archive.inject("story-bad", 503)

    assert first_summary.missing == {"not_a_capture": 9, "server_error": 11}
    assert harvest.fetch(source, tmp_path).fetched == 400


def test_crawl_verifies_certificates(tmp_path, monkeypatch):
    certificate_path, url = tmp_path / "localhost.pem", make_japantimes_url(1)
    source = make_list_source(tmp_path, [url], harvest.JapanTimes, routes=["live"])
    with Site("www.japantimes.co.jp").serve(create_tls_context(certificate_path)) as site:
        site.add(url, make_article(url))
        monkeypatch.setenv("HARVEST_MIRRORS", f"japantimes.co.jp={site.base_url}")
        with pytest.raises(harvest.CheckFailed, match="network_error"):
            harvest.fetch(source, tmp_path)
        assert not site.requests

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        assert harvest.fetch(source, tmp_path).fetched == 1


def test_crawl_fails_when_connection_is_refused(tmp_path, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "HARVEST_MIRRORS", f"web.archive.org=http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        )
        with pytest.raises(harvest.CheckFailed, match=r"network_error.*Check your connection"):
            harvest.fetch(harvest.NYTimes(**MARCH), tmp_path)


def test_network_guard_applies_in_child_processes():
    # Only the audit event is raised: nothing is looked up, even if the guard were missing.
    event = ("socket.getaddrinfo", "name.invalid", 80, 0, 0, 0)
    with pytest.raises(OSError, match="only reach loopback"):
        sys.audit(*event)
    with start_child_process() as child, pytest.raises(harvest.CheckFailed, match="only reach loopback"):
        child.submit(raise_audit_event, *event)
        child.wait_for_result()

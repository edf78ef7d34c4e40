"""Article discovery by date range and section."""

import gzip
import json
from datetime import date, timedelta
from urllib.parse import urlsplit

import pytest

import harvest
from tests.fakes import CHALLENGE_PAGE, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.runs import MARCH, fetch_outcomes, get_failure_reasons
from tests.shared import require_shared_path


@pytest.mark.parametrize("method", ["cdx", "sitemap", "html_sitemap", "rss"])
def test_discovery_filters_by_date_and_section(web, tmp_path, method):
    expected_urls = [
        make_nytimes_url(1, "2016/03/01", "sports/tennis"),
        make_nytimes_url(2, "2016/03/09"),
        make_nytimes_url(3, "2016/03/31"),
    ]
    excluded_urls = [
        make_nytimes_url(4, "2016/02/29"),
        make_nytimes_url(5, "2016/04/01"),
        make_nytimes_url(6, "2015/07/04"),
    ]
    excluded_urls += [make_nytimes_url(7, section="worldly"), make_nytimes_url(8, section="sports/golf")]
    excluded_urls += ["https://www.nytimes.com/2016/03/05/world/index.html", make_nytimes_url("9.amp")]
    excluded_urls += [make_nytimes_url(10, "interactive/2016/03/05")]
    for url in (*excluded_urls, *reversed(expected_urls)):
        web.publish(url, make_article(url))
    web.archive.rows_per_page = 2
    source = harvest.NYTimes(
        discover=[method], sections=["world", "sports/tennis"], permission="Letter", **MARCH
    )

    results = fetch_outcomes(source, tmp_path)

    assert list(results) == expected_urls and not get_failure_reasons(results)
    assert not [request for request in web.requests if "2015" in request.url]


def test_cdx_discovery_selects_capture_to_replay(web, tmp_path):
    untracked, tracked, second_page_only = (make_nytimes_url(number) for number in range(3))
    web.archive.add(untracked.replace("https", "http").replace(".com", ".com:80"), make_article(untracked))
    web.archive.add(
        f"{untracked}?ref=world", make_article(untracked, text="Tracked."), timestamp="20160305010000"
    )
    web.archive.add(f"{tracked}?_r=0", make_article(tracked))
    web.archive.add(f"{second_page_only}?pagewanted=2", make_article(f"{second_page_only}?pagewanted=2"))
    web.archive.add(make_nytimes_url("redirect"), redirect=untracked)

    results = fetch_outcomes(harvest.NYTimes(**MARCH), tmp_path)

    assert list(results) == [untracked.replace("https", "http"), tracked, second_page_only]
    assert get_failure_reasons(results) == {second_page_only: "not_archived"}
    assert len(web.archive.find_requests("story-0")) == len(web.archive.find_requests("story-1")) == 1


def test_limited_discovery_is_short_uniform_and_repeatable(web, tmp_path):
    start, end = date(2006, 1, 1), date(2017, 12, 31)
    for offset in range((end - start).days + 1):
        url = make_nytimes_url(offset, f"{start + timedelta(offset):%Y/%m/%d}")
        web.archive.add(url, make_article(url))
    source = harvest.NYTimes(start=start, end=end)

    results = fetch_outcomes(source, tmp_path / "first", limit=20)

    assert len(results) == 20 and not get_failure_reasons(results)
    assert len({record["date"][:4] for record in results.values()}) >= 10
    assert len(web.archive.find_requests("/cdx/")) == 24
    assert fetch_outcomes(source, tmp_path / "second", limit=20) == results


def test_limited_discovery_reads_every_month_when_archive_is_sparse(web, tmp_path):
    urls = [make_japantimes_url(1, "2013/08/17"), make_japantimes_url(2, "2019/02/03")]
    for url in urls:
        web.publish(url, make_article(url))
    source = harvest.JapanTimes(start=date(2013, 1, 1), end=date(2019, 12, 31))

    assert list(fetch_outcomes(source, tmp_path, limit=500)) == urls
    with pytest.raises(harvest.InputError, match="no finished discovery"):
        list(harvest.outcomes(source, tmp_path))


@pytest.mark.parametrize(("status", "body"), [(404, b""), (200, b"<urlset><url><loc>https://www.jap")])
def test_failed_listing_fails_run_and_is_only_listing_refetched(web, tmp_path, status, body):
    urls = [make_japantimes_url(1, "2019/04/02"), make_japantimes_url(2, "2019/05/02")]
    for url in urls:
        web.publish(url, make_article(url))
    web.japantimes.inject("sitemap-2019-05", status, body=body)
    source = harvest.JapanTimes(discover=["sitemap"])

    with pytest.raises(harvest.CheckFailed, match=r"sitemap-2019-05\.xml cannot be read"):
        harvest.fetch(source, tmp_path)
    assert harvest.status(tmp_path).sources["japantimes"].discovering
    web.japantimes.clear_injected_errors()
    assert list(fetch_outcomes(source, tmp_path)) == urls
    assert (
        len(web.japantimes.find_requests("/sitemap.xml"))
        == len(web.japantimes.find_requests("sitemap-2019-04"))
        == 1
    )


def test_discovery_ignores_off_site_and_cyclic_listings(web, tmp_path):
    index_url, url = "https://www.japantimes.co.jp/sitemap.xml", make_japantimes_url(1)
    listing_urls = [
        index_url,
        "https://www.nytimes.com/sitemap.xml",
        index_url.replace(".xml", "-2019-05.xml"),
    ]
    entries = "".join(f"<sitemap><loc>{listing_url}</loc></sitemap>" for listing_url in listing_urls)
    web.japantimes.add(index_url, f"<sitemapindex>{entries}</sitemapindex>".encode())
    web.publish(url, make_article(url))
    web.japantimes.add(make_nytimes_url(1, "2019/05/02"))

    assert list(fetch_outcomes(harvest.JapanTimes(discover=["sitemap"]), tmp_path)) == [url]
    assert not web.nytimes.requests


def test_discovery_reports_cause_when_access_is_denied(web, tmp_path):
    web.archive.is_excluded = True
    web.japantimes.inject("/feed/", 403, body=CHALLENGE_PAGE)

    for method, message in (("cdx", "excluded"), ("rss", "challenge")):
        with pytest.raises(harvest.CheckFailed, match=f"denied access to the crawler: {message}"):
            harvest.fetch(harvest.JapanTimes(discover=[method], **MARCH), tmp_path)


def test_cdx_discovery_follows_recorded_resume_keys(web, tmp_path):
    with gzip.open(require_shared_path("news/api/wayback_exchanges.jsonl.gz")) as lines:
        pages = [page for page in map(json.loads, lines) if page["case"] == "cdx_resume_key"]
    for page in pages:
        web.archive.inject("/cdx/", 200, times=1, headers=page["headers"], body=page["body"].encode())

    assert harvest.fetch(harvest.NYTimes(**MARCH), tmp_path).selected == 0

    def get_resume_keys(urls):
        return [urlsplit(url).query.partition("&resumeKey=")[2] for url in urls]

    assert get_resume_keys(request.url for request in web.archive.find_requests("/cdx/")) == get_resume_keys(
        page["url"] for page in pages
    )

"""Refreshing a news source: which URLs are requested again, and which records survive a failure."""

import subprocess
from collections import Counter
from datetime import UTC, date, datetime

import pytest
from msgspec.structs import replace

import harvest
from harvest.core.responses import Response
from harvest.core.source import open_round
from harvest.core.store import lock_store
from tests.fakes import CHALLENGE_PAGE, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.runs import HARVEST_COMMAND, make_list_source, wait_until

LIVE_SOURCE = harvest.JapanTimes(discover=["sitemap"], routes=["live"])


def load_outcomes(source, data_directory, limit=None):
    return {
        outcome.url if isinstance(outcome, harvest.FailedInput) else outcome.record["url"]: outcome
        for outcome in harvest.outcomes(source, data_directory, limit=limit)
    }


def refresh_outcomes(source, data_directory, limit=None):
    harvest.fetch(source, data_directory, limit=limit, refresh=True)
    return load_outcomes(source, data_directory, limit)


def publish_articles(site, count, text=None):
    urls = [make_japantimes_url(number) for number in range(count)]
    for url in urls:
        site.add(url, make_article(url, text=text))
    return urls


def filter_story_urls(urls):
    return sorted(url for url in urls if "story" in url)


def get_first_line(outcome):
    return outcome.record["abstract"].splitlines()[0]


@pytest.mark.parametrize("change_detection", ["etags", "last_modified", "lastmod"])
def test_refresh_downloads_only_new_and_changed_bodies(web, tmp_path, change_detection):
    site = web.japantimes
    setattr(site, change_detection, True)
    changed_url, *unchanged_urls = publish_articles(site, 5)
    harvest.fetch(LIVE_SOURCE, tmp_path)
    before = load_outcomes(LIVE_SOURCE, tmp_path)
    site.add(changed_url, make_article(changed_url, text="Corrected."))
    site.add(new_url := make_japantimes_url("new", day="2019/06/01"), make_article(new_url))
    site.clear_logs()

    after = refresh_outcomes(LIVE_SOURCE, tmp_path)

    assert (
        filter_story_urls(site.sent_urls) == [changed_url, new_url]
        and get_first_line(after[changed_url]) == "Corrected."
    )
    assert [after[url] for url in unchanged_urls] == [before[url] for url in unchanged_urls] and after[
        new_url
    ].route == "live"
    assert len(site.find_requests("story")) == (2 if change_detection == "lastmod" else 6)
    if change_detection == "etags":
        site.clear_logs()
        assert (
            refresh_outcomes(LIVE_SOURCE, tmp_path) == after
            and site.find_requests("sitemap")
            and not site.sent_urls
        )


def test_refresh_removes_article_only_after_deletion_notice(web, tmp_path):
    site = web.japantimes
    unlisted, dead, deleted, failing, blocked, soft_404, front_redirect, incomplete, _ = publish_articles(
        site, 9
    )
    source = harvest.JapanTimes(discover=["rss"], routes=["live", "wayback"])
    for url in (dead, deleted):
        web.archive.add(url, make_article(url, text="The archive's copy."))
    harvest.fetch(source, tmp_path)
    before = load_outcomes(source, tmp_path)
    site.unlist(unlisted)
    site.remove(dead)
    site.remove(deleted, 410)
    site.inject(failing, 503)
    site.add(blocked, CHALLENGE_PAGE)
    site.remove(soft_404, 200)
    site.add(front_redirect, redirect="/")
    site.add("https://www.japantimes.co.jp/", make_article(make_japantimes_url("front")))
    site.add(
        incomplete,
        make_article(incomplete, text="Half.").replace(b"</body>", b'<a href="?pagewanted=2">2</a>'),
    )

    for _ in range(2):
        after = refresh_outcomes(source, tmp_path)
        assert after[deleted].reason == "deleted" and after | {deleted: before[deleted]} == before
        # The deletion notice applies until the article is published again.
        site.remove(deleted)
    assert [failure.url for failure in harvest.status(tmp_path).missing] == [deleted]

    site.add(deleted, make_article(deleted))
    assert refresh_outcomes(source, tmp_path) == before


@pytest.mark.parametrize("failing_url_part", ["", "story"])
def test_refresh_fails_and_preserves_store_during_outage(web, tmp_path, failing_url_part):
    publish_articles(web.japantimes, 6)
    before = refresh_outcomes(LIVE_SOURCE, tmp_path)
    publish_articles(web.japantimes, 6, "Second.")
    web.japantimes.inject(failing_url_part, 503)

    with pytest.raises(harvest.CheckFailed, match="503"):
        harvest.fetch(LIVE_SOURCE, tmp_path, refresh=True)
    assert load_outcomes(LIVE_SOURCE, tmp_path) == before
    web.japantimes.clear_injected_errors()
    assert set(map(get_first_line, refresh_outcomes(LIVE_SOURCE, tmp_path).values())) == {"Second."}


def test_killed_refresh_resumes_and_repeats_only_in_flight_requests(web, tmp_path):
    site = web.japantimes
    publish_articles(site, 20)
    harvest.fetch(LIVE_SOURCE, tmp_path)
    publish_articles(site, 20, "Second.")
    site.clear_logs()
    command = [
        *HARVEST_COMMAND,
        "japantimes",
        "--discover",
        "sitemap",
        "--route",
        "live",
        "--refresh",
        "--data",
        tmp_path,
    ]

    with site.stall("story-7/") as reached, subprocess.Popen(command) as process:
        assert reached.wait(30)
        wait_until(
            lambda: (
                sum(
                    get_first_line(outcome) == "Second."
                    for outcome in load_outcomes(LIVE_SOURCE, tmp_path).values()
                )
                == 19
            )
        )
        process.kill()

    assert set(map(get_first_line, refresh_outcomes(LIVE_SOURCE, tmp_path).values())) == {"Second."}
    # The crawler process may have stored the stalled page just before it exited.
    assert {url for url, count in Counter(request.url for request in site.requests).items() if count > 1} <= {
        make_japantimes_url(7)
    }


def test_refresh_requests_only_articles_without_capture(web, tmp_path):
    captured, captured_later, archived_404 = urls = [make_nytimes_url(number) for number in range(3)]
    web.archive.add(captured, make_article(captured), timestamp="20160401000000")
    web.archive.add(archived_404, status=404)
    source = make_list_source(tmp_path, urls)
    harvest.fetch(source, tmp_path)
    web.archive.add(captured, make_article(captured, text="A nearer capture."))
    for url in (captured_later, archived_404):
        web.archive.add(url, make_article(url), timestamp="20200101000000")
    web.archive.clear_logs()

    after = refresh_outcomes(source, tmp_path)

    assert [(outcome.route, outcome.captured[:6]) for outcome in after.values()] == [
        ("wayback", "201604"),
        *[("wayback", "202001")] * 2,
    ]
    assert not web.archive.find_requests("story-0") and not web.archive.find_requests(
        f"20160305120000id_/{archived_404}"
    )


def test_refresh_extends_open_range_to_today_and_keeps_captures(web, tmp_path):
    new_url = make_nytimes_url(2, day=f"{date.today():%Y/%m/%d}")
    source = harvest.NYTimes(start=date(date.today().year - 1, 12, 1))
    old_url = make_nytimes_url(1, day=f"{source.start:%Y/%m/%d}")
    web.archive.add(old_url, make_article(old_url))
    before = refresh_outcomes(source, tmp_path)
    web.archive.add(
        old_url, make_article(old_url, text="Found later."), timestamp=f"{source.start:%Y%m%d}000000"
    )
    web.archive.add(new_url, make_article(new_url))

    after = refresh_outcomes(source, tmp_path)

    assert list(after) == [old_url, new_url] and after[old_url] == before[old_url]


def test_refresh_keeps_sample_when_limit_is_set(web, tmp_path):
    publish_articles(web.japantimes, 4)
    before = refresh_outcomes(LIVE_SOURCE, tmp_path, limit=3)
    publish_articles(web.japantimes, 40)
    assert refresh_outcomes(LIVE_SOURCE, tmp_path, limit=3) == before and len(before) == 3


@pytest.mark.parametrize(
    ("version", "should_fetch"), [("2020-01-01", False), ("2020-01-02", True), ("2020-01-02T08:00Z", False)]
)
def test_date_only_version_is_trusted_only_after_that_day(tmp_path, version, should_fetch):
    fetch_time = datetime(2020, 1, 2, 13, tzinfo=UTC).timestamp()
    with lock_store(tmp_path) as store:
        store.add_responses(
            [(Response(make_japantimes_url(1), 200, fetch_time=fetch_time, version=version), b"page")]
        )
        with open_round(store, LIVE_SOURCE, None, refresh=True) as run:
            assert run.needs_fetch(make_japantimes_url(1), version) == should_fetch


def test_example_is_rebuilt_from_list_of_ids_and_urls(tmp_path):
    harvest.fetch(harvest.Example(), tmp_path, limit=4)
    original_outcomes = list(harvest.outcomes(harvest.Example(), tmp_path, limit=4))
    url_prefixes = ["", f"https://web.archive.org/web/{original_outcomes[0].captured}/"] * 2
    rows = [
        f"{outcome.record['id']}\t{prefix}{outcome.record['url']}"
        for outcome, prefix in zip(original_outcomes, url_prefixes, strict=True)
    ]

    rebuilt = refresh_outcomes(make_list_source(tmp_path, rows, harvest.Example), tmp_path / "elsewhere")

    assert [outcome.record for outcome in rebuilt.values()] == [
        outcome.record for outcome in original_outcomes
    ]
    assert harvest.canonical_url(rows[1].split()[1] + "?utm_source=x") == original_outcomes[1].record["url"]


def test_refresh_does_not_redownload_unlisted_article(web, tmp_path):
    site = web.japantimes
    site.lastmod = True
    unlisted_url, _ = publish_articles(site, 2)
    harvest.fetch(LIVE_SOURCE, tmp_path)
    site.unlist(unlisted_url)
    for expected_downloads in ([unlisted_url], []):
        site.clear_logs()
        assert (
            refresh_outcomes(LIVE_SOURCE, tmp_path)[unlisted_url].record
            and filter_story_urls(site.sent_urls) == expected_downloads
        )

    with lock_store(tmp_path) as store:
        stored_response = store.get_latest(unlisted_url)
        store.add_responses(
            [(replace(stored_response, fetch_time=stored_response.fetch_time - 31 * 24 * 3600), b"")]
        )
    site.remove(unlisted_url, 410)
    assert refresh_outcomes(LIVE_SOURCE, tmp_path)[unlisted_url].reason == "deleted"


def test_extraction_fails_when_extractor_raises_stop_iteration(tmp_path, monkeypatch):
    source = harvest.Example()
    harvest.fetch(source, tmp_path, limit=3)
    monkeypatch.setattr("harvest.news.settings.extract", lambda *_: next(iter(())))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(harvest.outcomes(source, tmp_path, limit=3))

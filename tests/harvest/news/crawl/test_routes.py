"""The saved, wayback and live routes, against a fake archive and fake sites."""

import gzip
import json
import subprocess

import pytest

import harvest
from tests.fakes import CHALLENGE_PAGE, Site, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.runs import fetch_outcomes, get_failure_reasons, make_list_source
from tests.shared import require_shared_path

LOGIN_PAGE = b"<html><title>Log In - The New York Times</title><form><input type=password></form></html>"


def make_preview(url):
    return make_article(url).replace(b'id="jtarticle"', b'id="jtarticle" class="blurred-text"')


@pytest.fixture
def foreign_site(web, monkeypatch):
    """A fake site that no source may request."""
    with Site("elsewhere.example").serve() as site:
        monkeypatch.setenv("HARVEST_MIRRORS", f"{web.mirrors},elsewhere.example={site.base_url}")
        yield site


def test_wayback_route_returns_record_or_failure_for_each_url(web, foreign_site, tmp_path):
    urls = [make_nytimes_url(number) for number in range(11)]
    (
        regular,
        moved,
        partly_blocked,
        always_blocked,
        unarchived,
        archived_404,
        throttled,
        off_site,
        front_redirect,
        redirect_loop,
        oversized,
    ) = urls
    add_capture = web.archive.add
    add_capture(regular, make_article(regular, text="As first published."), timestamp="20160306010000")
    add_capture(regular, make_article(regular, text="As served years later."), timestamp="20240101000000")
    add_capture(moved, redirect=make_nytimes_url("new"))
    add_capture(make_nytimes_url("new"), make_article(moved), timestamp="20160401000000")
    add_capture(partly_blocked, LOGIN_PAGE)
    add_capture(partly_blocked, CHALLENGE_PAGE, timestamp="20160501000000")
    add_capture(partly_blocked, make_article(partly_blocked), timestamp="20160601000000")
    add_capture(always_blocked, CHALLENGE_PAGE, status=403)
    add_capture(archived_404, b"Gone", status=404)
    add_capture(throttled, b"Too many requests", status=429, headers={"Retry-After": "3000"})
    add_capture(throttled, make_article(throttled), timestamp="20170101000000")
    add_capture(off_site, redirect="https://elsewhere.example/2016/03/05/a.html")
    add_capture("https://elsewhere.example/2016/03/05/a.html", make_article(off_site))
    add_capture(front_redirect, redirect="https://www.nytimes.com/section/world")
    add_capture(
        "https://www.nytimes.com/section/world", make_article(front_redirect), timestamp="20160305120000"
    )
    add_capture(redirect_loop, redirect=redirect_loop)
    add_capture(oversized, gzip.compress(b" " * (32 * 2**20 + 1), 1), headers={"Content-Encoding": "gzip"})

    results = fetch_outcomes(make_list_source(tmp_path, urls), tmp_path)

    assert list(results) == urls
    assert get_failure_reasons(results) == {
        always_blocked: "challenge",
        unarchived: "not_archived",
        archived_404: "not_found",
        off_site: "off_site",
        front_redirect: "redirected_away",
        redirect_loop: "redirect_loop",
        oversized: "too_large",
    }
    assert results[regular]["abstract"].startswith("As first published.")
    assert results[archived_404].evidence == {"saved": "not_saved", "wayback": "not_found (HTTP 404)"}
    assert (
        not web.archive.find_requests("elsewhere.example")
        and not foreign_site.requests
        and not web.nytimes.requests
    )
    assert "127.0.0.1" not in repr(results)
    assert len({request.url for request in web.requests}) == len(web.requests)


def test_live_route_is_fallback_and_stays_on_site_without_cookies(web, foreign_site, tmp_path):
    urls = [make_japantimes_url(number) for number in range(10)]
    (
        archived,
        live,
        archived_preview,
        paywalled,
        dead,
        disallowed,
        off_site_redirect,
        file_redirect,
        userinfo_redirect,
        moved,
    ) = urls
    site = web.japantimes
    site.robots = "User-agent: *\nDisallow: /wp-admin/\n\nUser-agent: harvest-curate\nDisallow: /*story-5/\n"
    web.publish(archived, make_article(archived))
    site.add(live, make_article(live), headers={"Set-Cookie": "meter=1"})
    web.archive.add(archived_preview, make_preview(archived_preview))
    site.add(archived_preview, make_article(archived_preview))
    site.add(paywalled, make_preview(paywalled))
    site.add(disallowed, make_article(disallowed))
    site.add(off_site_redirect, redirect="https://elsewhere.example/news/2019/05/21/national/a/")
    local_file = tmp_path / "secret.html"
    local_file.write_bytes(make_article(file_redirect))
    site.add(file_redirect, redirect=local_file.as_uri())
    site.add(userinfo_redirect, redirect="https://www.japantimes.co.jp@elsewhere.example/")
    site.add(moved, redirect=site.base_url + "/news/2019/05/21/national/story-new/")
    site.add(make_japantimes_url("new"), make_article(moved))

    results = fetch_outcomes(
        make_list_source(tmp_path, urls, harvest.JapanTimes, routes=["wayback", "live"]), tmp_path
    )

    assert {url: results[url].evidence["live"].split()[0] for url in get_failure_reasons(results)} == {
        paywalled: "paywall",
        dead: "not_found",
        disallowed: "robots_disallowed",
        off_site_redirect: "off_site",
        file_redirect: "off_site",
        userinfo_redirect: "off_site",
    }
    assert (
        not site.find_requests("story-0") and not site.find_requests("story-5") and not foreign_site.requests
    )
    for request in web.requests:
        assert "Cookie" not in request.headers
        assert request.headers["User-Agent"].startswith("harvest-curate/")


def test_multi_page_article_is_complete_or_fails(web, tmp_path):
    complete, incomplete, recaptured = urls = [make_nytimes_url(number) for number in range(3)]
    for url in urls:
        web.archive.add(url, make_article(url, text="Page one.", next_url="?pagewanted=2"))
    second_page_url, third_page_url = f"{complete}?pagewanted=2", f"{complete}?pagewanted=3"
    web.archive.add(
        second_page_url,
        make_article(second_page_url, text="Page two.", next_url=third_page_url),
        timestamp="20160307000000",
    )
    web.archive.add(third_page_url, make_article(third_page_url, text="Page three."))
    web.archive.add(recaptured, make_article(recaptured, text="All on one page."), timestamp="20170101000000")

    results = fetch_outcomes(make_list_source(tmp_path, [second_page_url, incomplete, recaptured]), tmp_path)

    lines = results[complete]["abstract"].splitlines()
    assert [line for line in lines if line.startswith("Page")] == ["Page one.", "Page two.", "Page three."]
    assert results[incomplete].evidence["wayback"] == "incomplete (page 2: not_archived)"
    assert results[recaptured]["abstract"].startswith("All on one page.")


def test_rerun_retries_only_transient_failures(web, tmp_path, monkeypatch):
    healthy, flaky, unavailable, disconnected, truncated, dead, *remaining_urls = urls = [
        make_nytimes_url(number) for number in range(10)
    ]
    for url in (healthy, flaky, unavailable, disconnected, truncated, *remaining_urls):
        web.publish(url, make_article(url))
    web.archive.inject(flaky, 502, times=2)
    web.archive.inject(unavailable, 503)
    web.archive.inject(disconnected, None)
    web.archive.inject(truncated, 200, body=make_article(truncated), headers={"Content-Length": "99999"})
    source = make_list_source(tmp_path, urls)

    assert get_failure_reasons(fetch_outcomes(source, tmp_path)) == {
        unavailable: "server_error",
        disconnected: "network_error",
        truncated: "network_error",
        dead: "not_archived",
    }
    web.archive.clear_injected_errors()
    web.archive.requests.clear()
    summary = harvest.fetch(source, tmp_path)
    assert {request.url.partition("id_/")[2] for request in web.requests} == {
        unavailable,
        disconnected,
        truncated,
    }
    assert summary.to_pandas().values.tolist() == [["nytimes", "fetched", 9], ["nytimes", "not_archived", 1]]

    monkeypatch.setattr(subprocess, "Popen", None)
    assert harvest.fetch(source, tmp_path) == summary


def test_url_lists_preserve_ids_and_splits_with_one_outcome_per_row(web, tmp_path):
    duplicated_url, non_ascii_url, nytimes_url = (
        make_japantimes_url(1),
        make_japantimes_url("¥5"),
        make_nytimes_url(1),
    )
    web.archive.add(duplicated_url, make_article(duplicated_url, text="The nearest capture."))
    web.archive.add(
        duplicated_url, make_article(duplicated_url, text="The listed capture."), timestamp="20190701000000"
    )
    web.archive.add(non_ascii_url, make_article(non_ascii_url))
    (tmp_path / "webarchive.txt").write_text(
        f"jp0000001\thttp://web.archive.org/web/20190701000000/{duplicated_url}\n"
    )
    rows = [f"jp0000001\t{duplicated_url[:-1]}", f"jp0000002\t{non_ascii_url}", f"ny0000001\t{nytimes_url}"]
    (tmp_path / "test.txt").write_text("\n".join(rows), encoding="utf-8")
    (tmp_path / "train.txt").write_text(f"jp0000002\t{make_japantimes_url(3)}\n")
    paths = [str(tmp_path / name) for name in ("webarchive.txt", "test.txt", "train.txt")]
    source = harvest.JapanTimes(urls=paths, sections=["sports"])

    harvest.fetch(source, tmp_path)
    first, second, repeated, conflicting = harvest.outcomes(source, tmp_path)

    assert (first.record["id"], first.split, second.record["id"]) == ("jp0000001", "test", "jp0000002")
    assert first.record["abstract"].startswith("The listed capture.")
    assert (repeated.step, repeated.reason, conflicting.reason) == ("list", "repeated_row", "repeated_id")
    assert repeated.evidence == {"file": "webarchive.txt", "line": 1, "kept_id": "jp0000001"}
    assert [(failure.id, failure.reason) for failure in harvest.unclaimed([source])] == [
        ("ny0000001", "no_source")
    ]
    assert not list(harvest.unclaimed([source, harvest.NYTimes(urls=paths)]))


def test_published_lists_select_thirty_thousand_articles(tmp_path):
    paths = [str(require_shared_path("news/kptimes"))]
    sources = [
        source_type(urls=paths, routes=["saved"]) for source_type in (harvest.NYTimes, harvest.JapanTimes)
    ]

    assert [harvest.fetch(source, tmp_path).selected for source in sources] == [20_000, 10_000]
    failure_steps = [failure.step for failure in harvest.outcomes(sources[1], tmp_path)]
    assert (failure_steps.count("fetch"), failure_steps.count("list")) == (10_000, 487 + 12)
    assert not list(harvest.unclaimed(sources))


def test_wayback_route_classifies_recorded_responses(web, tmp_path):
    with gzip.open(require_shared_path("news/api/wayback_exchanges.jsonl.gz")) as lines:
        exchange_by_case = {exchange["case"]: exchange for exchange in map(json.loads, lines)}
    expected_causes = {"replay_blocked": "not_a_capture", "replay_missing": "not_archived"}
    expected_causes |= {"replay_archived_429": "http_error"}
    for case in expected_causes:
        exchange = exchange_by_case[case]
        replay_path = f"id_/{make_nytimes_url(case)}"
        web.archive.inject(
            replay_path, exchange["status"], headers=exchange["headers"], body=exchange["body"].encode()
        )

    results = fetch_outcomes(make_list_source(tmp_path, map(make_nytimes_url, expected_causes)), tmp_path)

    assert get_failure_reasons(results) == {
        make_nytimes_url(case): cause for case, cause in expected_causes.items()
    }
    assert len(web.archive.find_requests(f"id_/{make_nytimes_url('replay_archived_429')}")) == 1


def test_example_crawl_ignores_proxy(web, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", web.nytimes.base_url)
    results = fetch_outcomes(harvest.Example(), tmp_path)

    assert len(results) - len(get_failure_reasons(results)) > 20
    assert all(url.startswith("https://gazette.example/") for url in results)
    assert not web.requests


def test_urls_directory_selects_its_list_files(tmp_path):
    (list_directory := tmp_path / "lists").mkdir()
    for name in ("README.md", "train_sample.jsonl.gz", ".DS_Store"):
        (list_directory / name).write_text("no list")
    source = harvest.NYTimes(urls=[str(list_directory)], routes=["saved"])
    with pytest.raises(harvest.InputError, match="contains no URL list"):
        harvest.fetch(source, tmp_path)

    (list_directory / "test.txt").write_text(make_nytimes_url(1))
    (list_directory / "valid.url.filelist").write_text(f"{make_nytimes_url(2)}\n{make_japantimes_url(1)}")
    assert list(fetch_outcomes(source, tmp_path)) == [make_nytimes_url(1), make_nytimes_url(2)]
    assert [failure.url for failure in harvest.unclaimed([source])] == [make_japantimes_url(1)]

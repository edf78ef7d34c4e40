"""The `site` source, against a fake generic news site."""

import json
from datetime import date

import pytest

import curate
import harvest
from harvest import CheckFailed, InputError, Site
from tests.curate import helpers
from tests.fakes import CHALLENGE_PAGE
from tests.fakes.any_site import (
    AnySite,
    make_feed,
    make_paragraphs,
    make_sitemap_index,
    make_story,
    make_urlset,
)
from tests.fakes.runs import fetch_outcomes, get_failure_reasons, run_harvest


@pytest.fixture
def site(monkeypatch):
    with AnySite().serve() as service:
        monkeypatch.setenv("HARVEST_MIRRORS", f"courrier.example={service.base_url}")
        yield service


def test_site_discovers_articles_from_robots_sitemaps_and_linked_feed(site, tmp_path, caplog):
    first_url, second_url, third_url, disallowed_url = site.publish(1, 2, 3, 4)
    robots_text = f"User-agent: *\nDisallow: /ville/pont-4\nSitemap: {site.front_url}plans.xml\n"
    site.pages |= {
        "/robots.txt": robots_text.encode(),
        "/plans.xml": make_sitemap_index(
            "/a.xml", "/dead.xml", "/author-sitemap.xml", "https://other.example/a.xml"
        ),
        "/a.xml": make_urlset(
            first_url,
            second_url,
            disallowed_url,
            site.front_url,
            "/tag/ponts/",
            "/photo.jpg",
            "/ville",
            "https://other.example/a",
        ),
        "/": b'<link rel="alternate" type="application/rss+xml" href="/une.rss">',
        "/une.rss": make_feed(f"{second_url}?utm_source=rss", f"{third_url}#xtor=RSS", "/?p=5"),
        "/?p=5": make_story(5),
        "/ville": b"<title>Ville</title>"
        + b"<div><p>Un bref extrait de notre article du jour.</p></div>" * 40,
    }
    results = fetch_outcomes(Site(url=site.front_url), tmp_path)
    assert get_failure_reasons(results) == {
        disallowed_url: "robots_disallowed",
        f"{site.front_url}ville": "not_article",
    }
    assert results.keys() - get_failure_reasons(results).keys() == {
        first_url,
        second_url,
        third_url,
        f"{site.front_url}?p=5",
    }
    assert results[first_url]["abstract"].splitlines() == make_paragraphs(1)
    assert not any(map(site.find_requests, ("pont-4", "author-", "/tag/", "photo", "sitemap.xml")))
    assert len(site.find_requests("robots.txt")) == len(site.find_requests("plans.xml")) == 1
    warnings = caplog.text
    assert "dead.xml is skipped" in warnings and "other.example/a.xml is skipped" in warnings

    site.clear_logs()
    selector_results = fetch_outcomes(
        Site(url=site.front_url, author_selector=".texte p:first-child", drop_selector="p + p"), tmp_path
    )
    assert (
        selector_results[first_url]["author"]
        == selector_results[first_url]["abstract"]
        == make_paragraphs(1)[0]
    )
    assert not site.requests


def test_site_refresh_fetches_new_and_changed_pages_and_detects_deletion(site, tmp_path):
    source, (first_url, second_url, third_url, fourth_url) = (
        Site(url="courrier.example"),
        site.publish(1, 2, 3, 4),
    )
    site.pages |= {"/sitemap_index.xml": make_sitemap_index("/a.xml", "/b.xml")}
    site.pages |= {
        "/a.xml": make_urlset(first_url, lastmod="2024-01-01"),
        "/b.xml": make_urlset(second_url, third_url, lastmod="2024-01-01"),
    }
    harvest.fetch(source, tmp_path)
    site.pages |= {
        "/b.xml": make_urlset(second_url, fourth_url, lastmod="2024-02-02"),
        "/ville/pont-2": make_story(22),
    }
    site.inject("pont-3", 410)
    site.clear_logs()
    harvest.fetch(source, tmp_path, refresh=True)
    results = fetch_outcomes(source, tmp_path)
    assert get_failure_reasons(results) == {third_url: "deleted"}
    assert [results[url]["title"][-2:] for url in (first_url, second_url, fourth_url)] == [" 1", "22", " 4"]
    assert not site.find_requests("pont-1")


def test_site_filters_by_section_and_date_range(site, tmp_path):
    recent_url, old_url, undated_url = site.publish(1, 2, 3)
    site.pages |= {
        "/ville/pont-2": make_story(2, datePublished="2019-01-01T10:00:00Z"),
        "/ville/pont-3": make_story(3, datePublished=None),
        "/sitemap.xml": make_urlset(
            recent_url, old_url, undated_url, "/sport/match", "/ville/2019/01/01/pont"
        ),
    }
    results = fetch_outcomes(Site(url=f"{site.front_url}ville/", start=date(2024, 1, 1)), tmp_path)
    assert get_failure_reasons(results) == {old_url: "out_of_range", undated_url: "no_date"}
    assert len(results) == 3


def test_site_accepts_loopback_feed_url_and_stays_on_its_port(site, tmp_path, monkeypatch):
    monkeypatch.delenv("HARVEST_MIRRORS")
    with AnySite().serve() as second_server:
        urls = site.publish(1, 2, 3, root=f"{site.base_url}/")
        site.pages["/feed/"] = make_feed(*urls, *second_server.publish(4, root=f"{second_server.base_url}/"))
        assert run_harvest("site", f"{site.base_url}/feed/", "--data", tmp_path).returncode == 0
        assert not second_server.requests
    harvest.export(tmp_path, tmp_path / "out.jsonl")
    assert [record["url"] for record in helpers.read_jsonl(tmp_path / "out.jsonl")] == urls


@pytest.mark.parametrize(
    ("pages", "failing_path", "message"),
    [
        ({}, None, "No sitemap or feed"),
        ({"/robots.txt": b"User-agent: *\nDisallow: /"}, None, "robots.txt bans"),
        ({"/": CHALLENGE_PAGE}, None, "challenge"),
        (
            {"/sitemap.xml": make_urlset("/a")[:-4], "/feed/": make_feed("/a")},
            None,
            "sitemap.xml cannot be read",
        ),
        ({"/sitemap.xml": make_sitemap_index("/a.xml")}, "a.xml", "a.xml cannot be read"),
    ],
)
def test_site_crawl_fails_when_listings_are_unavailable(site, tmp_path, pages, failing_path, message):
    site.pages |= pages
    if failing_path:
        site.inject(failing_path, 503)
    with pytest.raises(CheckFailed, match=message):
        harvest.fetch(Site(url=site.front_url), tmp_path)


def test_site_can_be_fetched_from_archive(web, tmp_path):
    url = "https://www.courrier.example/ville/pont-1"
    web.archive.add(url, make_story(1), timestamp="20240306000000")
    results = fetch_outcomes(Site(url="www.courrier.example", discover=["cdx"], routes=["wayback"]), tmp_path)
    assert results[url]["abstract"].splitlines() == make_paragraphs(1)


def test_site_sends_no_request_for_saved_pages(site, tmp_path):
    (url,) = site.publish(1)
    (tmp_path / "a.html").write_bytes(make_story(1, head=f'<link rel="canonical" href="{url}">'))
    source = Site(url=site.front_url, saved=[str(tmp_path / "a.html")], routes=["saved"])
    assert fetch_outcomes(source, tmp_path)[url]["title"] == "Le pont numéro 1"
    assert not (site.requests or list(harvest.unclaimed([source])))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "https://www.nytimes.com"}, "use nytimes"),
        ({"url": "ftp://courrier.example"}, "http"),
        ({"url": "https://me:secret@courrier.example"}, "no password"),
        ({"url": "le courrier"}, "http"),
        ({"url": "courrier.example", "body_selector": "div >>["}, "not a valid CSS selector"),
    ],
)
def test_site_rejects_invalid_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Site(**settings)


def test_init_writes_recipe_that_builds_refreshes_and_rehydrates(site, tmp_path):
    site.pages["/sitemap.xml"] = make_urlset(*site.publish(*range(1, 22)))
    site.pages["/ville/pont-21"] = make_story(21, keywords=[])
    result = helpers.run_curate("init", "www.courrier.example", "--language", "fr", cwd=tmp_path)
    recipe = tmp_path / result.stdout.strip()
    assert (recipe.name, len(recipe.read_text().splitlines())) == ("courrier-example.toml", 10)
    with pytest.raises(InputError, match="already exists"):
        curate.init("other.example", recipe)
    release = curate.build(recipe, data=tmp_path)
    assert list(helpers.read_removal_reasons(release.path).values()) == ["no_keyword"]
    initial_splits = helpers.read_splits(release.path)
    assert len(initial_splits) == 20

    site.pages["/sitemap.xml"] = make_urlset(*site.publish(22))
    refreshed = curate.refresh(recipe, data=tmp_path)
    splits = helpers.read_splits(refreshed.path)
    assert len(splits) == 21 and initial_splits.items() <= splits.items()
    curate.export(refreshed.path, tmp_path / "links", links_only=True)
    assert curate.rehydrate(tmp_path / "links", data=tmp_path).statuses["identical"] == 21


def test_init_accepts_language_tag_with_region(tmp_path):
    assert '["pt"]' in curate.init("a.example", tmp_path / "a.toml", language="pt-BR").read_text()
    with pytest.raises(InputError, match="--language"):
        curate.init("a.example", tmp_path / "b.toml", language="french")


def test_extract_command_accepts_any_host(tmp_path):
    (tmp_path / "a.html").write_bytes(make_story(1))
    result = run_harvest("extract", tmp_path / "a.html", "--url", "https://courrier.example/a")
    record = json.loads(result.stdout)
    assert not result.stderr
    assert (record["keyword"], record["site"]) == ([["ponts"], ["sujet 1"]], "courrier.example")

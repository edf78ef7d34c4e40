"""Parsing and canonicalisation of article URLs."""

import datetime

import pytest

from harvest.news.urls import canonical_url, parse_article_path, resolve_link, source_of, unwrap_wayback_url

STORY_URL = "https://www.nytimes.com/2016/03/01/us/politics/tolls.html"
NON_ASCII_URL = "https://www.japantimes.co.jp/news/2015/11/27/business/a-¥5-toll"


@pytest.mark.parametrize(
    ("url", "source"),
    [
        (STORY_URL, "nytimes"),
        ("NYTimes.com:80/x", "nytimes"),
        ("http://city.blogs.nytimes.com./2011/03/09/x/", "nytimes"),
        (f"http://web.archive.org/web/20190526231859id_/{NON_ASCII_URL}", "japantimes"),
        ("https://gazette.example", "example"),
        ("https://notnytimes.com/x", None),
        ("https://nytimes.com.other.example/x", None),
        ("https://www.nytimes.com@other.example/x", None),
        ("https://other.example\\@www.nytimes.com/x", None),
        (f"https://other.example/web/2019/{STORY_URL}", None),
        (f"https://other.example/?from={STORY_URL}", None),
        ("ftp://www.nytimes.com/x", None),
        ("mailto:desk@nytimes.com", None),
        ("", None),
    ],
)
def test_source_of_matches_only_newspaper_domains(url, source):
    assert source_of(url) == source


@pytest.mark.parametrize(
    "variant",
    [
        NON_ASCII_URL + "/",
        NON_ASCII_URL.removeprefix("https://"),
        NON_ASCII_URL.replace("¥", "%c2%a5"),
        NON_ASCII_URL.replace("https://www.japantimes.co.jp", "HTTP://JapanTimes.co.jp:80"),
        NON_ASCII_URL + "/?utm_source=feed&anything=else#comments",
        f"http://web.archive.org/web/20190526231859/{NON_ASCII_URL}/",
        "https://web.archive.org/web/2019id_/" + NON_ASCII_URL.replace("//", "/"),
    ],
)
def test_canonical_url_is_equal_for_variants(variant):
    assert canonical_url(variant) == canonical_url(NON_ASCII_URL) == canonical_url(canonical_url(variant))


def test_canonical_url_differs_between_articles():
    undated_prefix = "http://query.nytimes.com/gst/fullpage.html?res="
    urls = [
        STORY_URL,
        STORY_URL.replace("tolls", "Tolls"),
        STORY_URL.replace(".com", ".com:8080"),
        undated_prefix + "1",
        undated_prefix + "2",
    ]
    assert len(set(map(canonical_url, urls))) == len(urls)
    assert canonical_url(undated_prefix + "1&smid=tw") == canonical_url(undated_prefix + "1")
    assert canonical_url(STORY_URL + "?pagewanted=2") == STORY_URL


def test_unwrap_wayback_url_returns_original_and_timestamp():
    assert unwrap_wayback_url(f"http://web.archive.org/web/20190526231859/{NON_ASCII_URL}/") == (
        NON_ASCII_URL + "/",
        "20190526231859",
    )
    assert unwrap_wayback_url(" www.nytimes.com:80/x ") == ("https://www.nytimes.com:80/x", None)
    assert unwrap_wayback_url("http://www.nytimes.com/x") == ("http://www.nytimes.com/x", None)


def test_resolve_link_undoes_wayback_rewriting():
    assert resolve_link(STORY_URL, f"/web/20160302000000/{NON_ASCII_URL}") == NON_ASCII_URL
    assert (
        resolve_link(f"https://web.archive.org/web/2016/{STORY_URL}", "/a.html")
        == "https://www.nytimes.com/a.html"
    )
    assert resolve_link(STORY_URL, "http://[broken") == ""


@pytest.mark.parametrize(
    ("url", "date", "categories", "slug"),
    [
        (STORY_URL + "?hp", "2016-03-01", ["us", "politics"], "tolls"),
        ("www.nytimes.com/iht/2005/12/13/arts/13a.ready.html", "2005-12-13", ["arts"], "13a.ready"),
        ("http://city.blogs.nytimes.com/2011/03/09/tolls/", "2011-03-09", [], "tolls"),
        (
            f"web.archive.org/web/2019/{NON_ASCII_URL.replace('¥', '%C2%A5')}/",
            "2015-11-27",
            ["business"],
            "a-¥5-toll",
        ),
        ("https://www.japantimes.co.jp/business/2024/01/05/tolls/", "2024-01-05", ["business"], "tolls"),
    ],
)
def test_parse_article_path_returns_date_categories_and_slug(url, date, categories, slug):
    assert parse_article_path(url) == (datetime.date.fromisoformat(date), categories, slug)


@pytest.mark.parametrize(
    "path",
    [
        "/es/",
        "/2016/02/30/us/a.html",
        "/sitemap/2016/01/05/",
        "/2016/01/05/us/index.html",
        "/?u=/2016/01/05/a",
    ],
)
def test_parse_article_path_returns_none_for_undated_and_index_urls(path):
    assert parse_article_path("https://www.nytimes.com" + path) is None

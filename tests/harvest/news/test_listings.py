"""The parsers for sitemaps, feeds and the CDX index."""

import gzip
import json
from datetime import date
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest

from harvest.news.listings import (
    ArticleLink,
    InvalidListingError,
    Listing,
    may_cover_range,
    parse_cdx,
    parse_feed,
    parse_html_sitemap,
    parse_sitemap,
)
from tests.shared import require_shared_path

NYTIMES_URL = "https://www.nytimes.com"
SPIDERBITES_URL = "http://spiderbites.nytimes.com"
STORY_URL = f"{NYTIMES_URL}/2016/01/05/us/tolls.html"
STORY_LINK = ArticleLink(STORY_URL, date(2016, 1, 5))
URLSET = f"""
<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:n="urn:news">
<url><loc> {STORY_URL} </loc><lastmod>2021-01-01</lastmod></url><url><loc><![CDATA[{STORY_URL}]]></loc></url>
<url><loc>{NYTIMES_URL}/a?b&amp;c</loc><n:news><n:publication_date>2020-05-11T09:00Z</n:publication_date></n:news></url>
<url><loc>{NYTIMES_URL}/undated</loc><lastmod>2021-01-01</lastmod></url><url><loc>file:///x</loc></url><url/>
</urlset>""".encode()
BLOCK_PAGE = b'<html><head><title>nytimes.com</title></head><body><p id="cmsg">Enable JS</p></body></html>'


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_parse_sitemap_returns_unique_articles_and_versions(encode):
    expected = [
        STORY_LINK,
        ArticleLink(f"{NYTIMES_URL}/a?b&c", date(2020, 5, 11)),
        ArticleLink(f"{NYTIMES_URL}/undated"),
    ]
    assert parse_sitemap(encode(URLSET), NYTIMES_URL) == Listing(
        expected, [], {f"{NYTIMES_URL}/undated": "2021-01-01"}
    )


def test_parse_sitemap_returns_listing_urls_of_index():
    index = b"<sitemapindex><sitemap><loc>/sitemap-2016-01.xml.gz</loc></sitemap></sitemapindex>"
    assert parse_sitemap(index, NYTIMES_URL) == Listing([], [f"{NYTIMES_URL}/sitemap-2016-01.xml.gz"])


def test_parsers_read_real_sitemap_and_feed():
    for parse, name, tag in (
        (parse_sitemap, "nyt_news_sitemap_2020_excerpt.xml", b"<url>"),
        (parse_feed, "nyt_rss_homepage_2023.xml", b"<item>"),
    ):
        body = require_shared_path(f"news/api/{name}").read_bytes()
        articles = parse(body, NYTIMES_URL).articles
        assert len(articles) == body.count(tag)
        assert all(
            article.date and article.url.startswith(NYTIMES_URL) and " " not in article.url
            for article in articles
        )


def test_parse_feed_reads_rss_and_atom():
    rss = f"""<rss><channel><link>{NYTIMES_URL}</link><item><guid>{STORY_URL}</guid></item>
    <item><link>{NYTIMES_URL}/x</link><pubDate>Sat, 21 Oct 2023 19:19:46 +0000</pubDate></item>
    </channel></rss>"""
    assert parse_feed(rss.encode(), NYTIMES_URL) == Listing(
        [STORY_LINK, ArticleLink(f"{NYTIMES_URL}/x", date(2023, 10, 21))], []
    )
    atom = f"""<feed xmlns="http://www.w3.org/2005/Atom"><link rel="next" href="/feed?page=2"/>
    <entry><link rel="enclosure" href="/a.jpg"/><link href="{STORY_URL}"/></entry></feed>"""
    assert parse_feed(atom.encode(), NYTIMES_URL) == Listing([STORY_LINK], [f"{NYTIMES_URL}/feed?page=2"])


@pytest.mark.parametrize(
    ("url", "links", "expected_urls"),
    [
        (f"{NYTIMES_URL}/sitemap/", ["2016/", "/section/us"], [f"{NYTIMES_URL}/sitemap/2016/"]),
        (
            f"{NYTIMES_URL}/sitemap/2016/01",
            ["05/", "../", "../02/", "./"],
            [f"{NYTIMES_URL}/sitemap/2016/01/05/"],
        ),
        (
            f"{SPIDERBITES_URL}/",
            ["2016/", "/free_2015/index.html", "https://other.example/2014/"],
            [f"{SPIDERBITES_URL}/2016/", f"{SPIDERBITES_URL}/free_2015/index.html"],
        ),
        (
            f"{SPIDERBITES_URL}/2016/index.html",
            [f"/web/20190101000000/{SPIDERBITES_URL}/2016/articles_2016_01_00000.html"],
            [f"{SPIDERBITES_URL}/2016/articles_2016_01_00000.html"],
        ),
    ],
)
def test_parse_html_sitemap_returns_only_descendant_listings(url, links, expected_urls):
    body = "<ol>" + "".join(f'<li><a href="{link}">x</a></li>' for link in links)
    assert parse_html_sitemap(body.encode(), url) == Listing([], expected_urls)


@pytest.mark.parametrize("list_tag", ['<ul id="headlines">', "<ul>"])
def test_parse_html_sitemap_returns_articles_outside_footer(list_tag):
    body = f"""{list_tag}<li><a href="{STORY_URL}">Tolls</a></ul>
    <footer><ul><li><a href="/2019/01/01/help/privacy.html">Privacy</a></ul></footer>"""
    assert parse_html_sitemap(body.encode(), f"{NYTIMES_URL}/sitemap/2016/01/05/") == Listing(
        [STORY_LINK], []
    )


@pytest.mark.parametrize(
    "parse", [parse_sitemap, parse_feed, parse_html_sitemap, lambda body, _: parse_cdx(body)]
)
@pytest.mark.parametrize(
    "body", [BLOCK_PAGE, URLSET[:-30], gzip.compress(URLSET)[:-30], b"Too many requests"]
)
def test_parsers_raise_when_body_is_not_listing(parse, body):
    with pytest.raises(InvalidListingError):
        parse(body, NYTIMES_URL)


def test_parse_sitemap_limits_decompressed_size():
    with pytest.raises(InvalidListingError, match="over 32 MB"):
        parse_sitemap(gzip.compress(b"<urlset>" + b" " * 2**25 + b"</urlset>", 1), NYTIMES_URL)


def test_parse_sitemap_rejects_xml_entities(tmp_path):
    (tmp_path / "slug").write_text("tolls")
    body = f"""<!DOCTYPE urlset [<!ENTITY slug SYSTEM "{(tmp_path / "slug").as_uri()}">]>
    <urlset><url><loc>{NYTIMES_URL}/&slug;</loc></url></urlset>"""
    with pytest.raises(InvalidListingError, match="never loaded"):
        parse_sitemap(body.encode(), NYTIMES_URL)


def test_parse_cdx_reads_text_and_json():
    rows = [
        ["com,nytimes)/", "20160106000000", STORY_URL, "text/html", "200", "DIGEST", "404"],
        ["com,nytimes)/", "20160107000000", STORY_URL, "text/html", "301", "DIGEST", "200"],
        [],
        ["the%2Ckey"],
    ]
    expected = ([ArticleLink(STORY_URL, date(2016, 1, 5), "20160106000000")], "the%2Ckey")
    text = "\n".join(map(" ".join, rows)).encode()
    assert (
        parse_cdx(text)
        == parse_cdx(json.dumps([["urlkey", "timestamp", "original"], *rows]).encode())
        == expected
    )
    assert parse_cdx(b"") == parse_cdx(b"[]") == ([], None)
    for truncated_body in (text[: text.rindex(b"tolls")], json.dumps(rows).encode()[:-5]):
        with pytest.raises(InvalidListingError):
            parse_cdx(truncated_body)


def test_parse_cdx_reads_recorded_responses():
    with gzip.open(require_shared_path("news/api/wayback_exchanges.jsonl.gz")) as lines:
        exchanges = [json.loads(line) for line in lines]
    paginated_exchanges = [exchange for exchange in exchanges if exchange["case"] == "cdx_resume_key"]
    assert len(paginated_exchanges) > 10
    for exchange, next_exchange in pairwise(paginated_exchanges):
        captures, resume_key = parse_cdx(exchange["body"].encode())
        assert len(captures) == exchange["body"].count(" text/html 200 ")
        assert [resume_key] == parse_qs(urlsplit(next_exchange["url"]).query)["resumeKey"]
    assert parse_cdx(paginated_exchanges[-1]["body"].encode()) == ([], None)
    with pytest.raises(InvalidListingError, match="Blocked Site"):
        parse_cdx(
            next(exchange["body"] for exchange in exchanges if exchange["case"] == "cdx_blocked").encode()
        )


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/sitemaps/new/sitemap.xml.gz", True),
        ("/news-sitemap2001.xml", True),
        ("/sitemaps/new/sitemap-2016-03.xml.gz", True),
        ("/sitemaps/new/sitemap-2016-02.xml.gz", False),
        ("/sitemaps/new/sitemap-1851-09.xml.gz", False),
        ("/sitemap/2016/", True),
        ("/sitemap/2016/03/08/", False),
        ("/sitemap/2016/03/09/", True),  # Published online the evening before the date in its URL.
        ("/sitemap/2016/04/20/", True),
        ("/sitemap/2016/04/21/", False),
        ("/2016/articles_2016_03_00001.html", True),
        ("/2016/articles_2016_05_00000.html", False),
        ("/free_2017/index.html", False),
    ],
)
def test_may_cover_range_compares_period_in_url(path, expected):
    assert may_cover_range(NYTIMES_URL + path, date(2016, 3, 10), date(2016, 4, 20)) is expected
    assert may_cover_range(NYTIMES_URL + path, None, None)

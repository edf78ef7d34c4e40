"""Extraction from the pages of the two newspapers."""

import gzip
import json
import re

import pytest

from harvest.news.extract import Page, Skip, extract
from harvest.news.extract.article import MARKUP_FAILURES, find_next_page_url, generate_article_id
from harvest.news.extract.blocking import detect_block_page
from tests.shared import require_shared_path

NYTIMES_URL = "https://www.nytimes.com/2016/03/01/us/politics/tolls.html"
BLOG_URL = "http://city.blogs.nytimes.com/2007/03/01/tolls/"
JAPANTIMES_URL = "https://www.japantimes.co.jp/news/2020/02/18/national/tolls/"

INTRO = "QUILLWICK — The town’s bridge toll will rise in May, the council said, for the first time in years."
OUTRO = "Ferry owners welcomed the news, and said that they would add a crossing on market days."
INTRO_HTML = INTRO.replace("town’s", '<a href="/town">town</a>’s').replace(" will", "\n   will")
HEAD = '<meta property="og:title" content="Tolls to Rise"><meta name="byl" content="By The City Desk">'
STORY_CLASS = 'class="story-body-text story-content"'

# Each body contains INTRO, a subheading, a quotation, a list item and OUTRO. All JUNK must be removed.
MIDDLE = "<h3>Why</h3><blockquote><p>Rust.</p></blockquote><ul><li>Paint</li></ul>"
LAYOUTS = {
    "2006-2009": (
        NYTIMES_URL,
        f"""<div id="articleBody"><NYT_TEXT><p>(Page 1 of 2)</p><p><b>Correction Appended</b></p>
        <p>{INTRO_HTML}
        <div id="articleInline"><a class="jumpLink">JUNK</a><p>JUNK</p></div>{MIDDLE}<p/>{OUTRO}
        <p><span class="bold">Correction: March 3, 2007</span></p><p>JUNK</p>
        <NYT_AUTHOR_ID><div id="authorId"><p>JUNK</p></div></NYT_AUTHOR_ID></NYT_TEXT></div>""",
    ),
    "2010-2013": (
        NYTIMES_URL,
        f"""<div class="articleBody"><NYT_TEXT><p>{INTRO_HTML}</p></div>
        <div class="articleInline"><p>JUNK</p></div>
        <div class="articleBody">{MIDDLE}<p>{OUTRO}</p>
        <div class="articleCorrection"><p>JUNK</p></div></div>""",
    ),
    "old archive": (
        NYTIMES_URL,
        f"""<div id="mod-a-body-first-para"><p>{INTRO_HTML}</p></div><div id="mod-ads"><p>JUNK</p></div>
        <div id="mod-a-body-after-first-para">{MIDDLE}<p>{OUTRO}</p></div>""",
    ),
    "2014-2017": (
        NYTIMES_URL,
        f"""<div class="story-body"><p {STORY_CLASS}>{INTRO_HTML}</p>
        <figure><p {STORY_CLASS}>JUNK</p></figure>
        <div class="newsletter-signup"><h2>JUNK</h2></div><a class="visually-hidden">JUNK</a>{MIDDLE}
        <div class="listy"><div><p {STORY_CLASS}>{OUTRO}</p></div></div><footer><p>JUNK</p></footer></div>
        <aside><div class="story-body"><p {STORY_CLASS}>JUNK</p></div></aside>""",
    ),
    "early 2018": (
        NYTIMES_URL,
        f"""<div class="StoryBodyCompanionColumn"><div class="css-1"><p>{INTRO_HTML}</p>
        {MIDDLE}<p>{OUTRO}</p></div>
        <aside>JUNK</aside></div><div class="bottom-of-article"><p>JUNK</p></div>""",
    ),
    "2018 on": (
        NYTIMES_URL,
        f"""<section name="articleBody"><div class="css-1 StoryBodyCompanionColumn"><div class="css-2">
        <p><em>[JUNK <a href="/n">here</a>.]</em></p><p>{INTRO_HTML}</p>
        <div class="css-3"><p>JUNK</p></div></div></div>
        <div><p>JUNK</p></div><div class="StoryBodyCompanionColumn"><div class="css-2">
        {MIDDLE.replace("<ul>", '<ul class="css-4">')}<p>{OUTRO}</p><p class="css-5 etfikam0">JUNK</p>
        <p><em>Follow JUNK on Twitter.</em></p><p>JUNK contributed reporting.</p></div></div></section>""",
    ),
    "blog": (
        BLOG_URL,
        f"""<div class="entry-content"><div class="w190 module"><blockquote>JUNK</blockquote></div>
        <p>{INTRO_HTML}</p>
        {MIDDLE}<blockquote class="twitter-tweet">JUNK</blockquote><p>{OUTRO}<br><em>JUNK</em></p><hr>
        <p><em><a href="/bio">JUNK</a> writes</em>.</p></div><div class="entry-content"><p>JUNK</p></div>""",
    ),
    "blog of 2007": (
        BLOG_URL,
        f"""<div class="post-content"><p><img src="a.jpg"><span class="caption">JUNK</span>{INTRO_HTML}</p>
        {MIDDLE}<p>{OUTRO}</p><p class="post-tags">JUNK</p></div>""",
    ),
    "Japan Times 2013-2022": (
        JAPANTIMES_URL,
        f"""<div id="jtarticle"><p>{INTRO_HTML}</p><div class="content-related-stories"><h3>JUNK</h3></div>
        {MIDDLE}<p>{OUTRO}<script>JUNK</script></p><ul class="single-sns-area"><li>JUNK</li></ul></div>""",
    ),
    "Japan Times 2023 on": (
        JAPANTIMES_URL,
        f"""<article>JUNK</article><div id="jtarticle"><div class="article-body"><p>{INTRO_HTML}
        <div class="jt_content_ad">JUNK</div></p>{MIDDLE}<p>{OUTRO}</p></div><p>JUNK</p></div>""",
    ),
}
SIMPLE_BODY = f'<div class="articleBody"><p>{INTRO}</p></div>'


def make_page(body=SIMPLE_BODY, head=HEAD):
    return Page(f"<html><head>{head}</head><body>{body}</body></html>".encode())


def make_meta(name, content):
    return f'<meta name="{name}" content="{content}">'


def load_saved_pages(*file_prefixes):
    directory = require_shared_path("news/pages")
    rows = map(json.loads, (directory / "expected.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        (row, Page(gzip.decompress((directory / row["file"]).read_bytes())))
        for row in rows
        if row["file"].startswith(file_prefixes)
    ]


def test_extract_matches_labels_of_real_articles():
    articles = load_saved_pages("nyt-", "jt-")
    assert len(articles) == 25
    for row, page in articles:
        record = extract(row["url"], [page])
        for field in ("url", "title", "headline", "author", "date", "published", "categories", "keyword"):
            assert (record.get(field) or None) == (row.get(field) or None), (row["file"], field)
        text = record["abstract"].replace("\n", " ")
        assert text.startswith(row["first_sentence"]) and text.endswith(row["last_sentence"]), row["file"]
        assert len(text.split()) == pytest.approx(row["word_count"], abs=1), row["file"]
        assert [fragment for fragment in row["must_not_contain"] if fragment in text] == []
        assert record["language"] == "en"


def test_extract_skips_real_non_articles():
    reasons = {
        row["kind"]: extract(row["url"], [page]).reason for row, page in load_saved_pages("not-article")
    }
    assert reasons == {
        **dict.fromkeys(("interactive", "wayback-rewritten", "live-blog", "section-front"), "not_article"),
        **dict.fromkeys(("recipe", "podcast"), "not_article"),
        "syndicated-copy": "syndicated",
        "registration-wall": "login",
    }


def test_detect_block_page_flags_only_registration_form_among_real_pages():
    all_pages = load_saved_pages("")
    assert [row["kind"] for row, page in all_pages if detect_block_page(page)] == ["registration-wall"]
    assert not any(find_next_page_url(row["url"], page) for row, page in all_pages)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_extract_returns_only_body_text_for_each_layout(layout):
    url, body = LAYOUTS[layout]
    assert extract(url, [make_page(body)])["abstract"] == f"{INTRO}\nWhy\nRust.\nPaint\n{OUTRO}"


def test_extract_returns_full_record_for_wayback_capture():
    head = (
        make_meta("og:title", "Tolls &amp;amp; Fares (Published 2016)")
        + make_meta("og:description", "Up  again.")
        + make_meta("byl", "By THE CITY DESK")
        + make_meta("pdate", "20160229")
        + make_meta("keywords", "Index Term")
        + make_meta(
            "news_keywords", "null,Bridges;Spans,,Tolls, Fares,Fog (Jan, 2016),10,000 Oars,Bridges;Spans"
        )
    )
    assert extract(f"https://web.archive.org/web/20160302000000/{NYTIMES_URL}", [make_page(head=head)]) == {
        "id": generate_article_id(NYTIMES_URL),
        "title": "Tolls & Fares",
        "headline": "Up again.",
        "abstract": INTRO,
        "keyword": [["Bridges", "Spans"], ["Tolls, Fares"], ["Fog (Jan, 2016)"], ["10,000 Oars"]],
        "author": "THE CITY DESK",
        "date": "2016/03/01",
        "published": "2016/02/29",
        "categories": ["us", "politics"],
        "file_name": "tolls",
        "url": NYTIMES_URL,
        "language": "en",
        "source": "nytimes",
    }


@pytest.mark.parametrize(
    ("head", "terms"),
    [
        (make_meta("keywords", "Quill  Town,Tolls"), ["Quill Town", "Tolls"]),
        (make_meta("keywords", "Quill, Town,Tolls"), ["Quill, Town", "Tolls"]),
        (make_meta("keywords", "tolls, fares"), ["tolls", "fares"]),
        (make_meta("keywords", "Quill, Town") + make_meta("article:tag", "Quill, Town"), ["Quill, Town"]),
        (make_meta("keywords", "Tolls") + make_meta("news_keywords", ""), []),
    ],
)
def test_extract_splits_keywords_meta_tag(head, terms):
    assert extract(NYTIMES_URL, [make_page(head=HEAD + head)])["keyword"] == [[term] for term in terms]


def test_extract_reads_early_blog_without_meta_tags():
    body = (
        '<h2 class="post-title">Tolls</h2><p class="post-author">By The Desk</p>' + LAYOUTS["blog of 2007"][1]
    )
    record = extract(BLOG_URL, [make_page(body, "<title>Tolls - City - New York Times Blog</title>")])
    assert (record["title"], record["author"], record["keyword"]) == ("Tolls", "The Desk", [])


def test_extract_reads_japantimes_fields():
    body = LAYOUTS["Japan Times 2013-2022"][1]
    head = (
        make_meta("og:title", "Tolls | The Japan Times")
        + make_meta("author", "No Author")
        + make_meta("keywords", "a, b;c")
    )
    record = extract(JAPANTIMES_URL, [make_page(body, head)])
    assert (record["title"], record["author"], record["keyword"]) == ("Tolls", "", [["a"], ["b", "c"]])
    body = (
        '<h1 class="title-article">Fares</h1><a class="author">The Desk</a>'
        + LAYOUTS["Japan Times 2023 on"][1]
    )
    record = extract(
        JAPANTIMES_URL, [make_page(body, make_meta("article:published_time", "2020-02-17T23:00:00+09:00"))]
    )
    assert (record["title"], record["author"], record["published"]) == ("Fares", "The Desk", "2020/02/17")


def test_extract_requires_article_metadata_when_url_is_undated():
    url = "https://www.nytimes.com/article/tolls.html"
    assert extract(url, [make_page()]).reason == "not_article"
    record = extract(
        url, [make_page(head=HEAD + make_meta("PT", "article") + make_meta("pdate", "20210405"))]
    )
    assert (record["date"], record["categories"], record["file_name"]) == ("2021/04/05", [], "tolls")


@pytest.mark.parametrize(
    "line",
    [
        "Sign up for the ferry and you get a free newsletter, the owners said.",
        "[Laughter.]",
        "She contributed research to the toll inquiry.",
        "<em>An italic last line, outside a blog.</em>",
    ],
)
def test_extract_keeps_prose_that_resembles_promo(line):
    record = extract(NYTIMES_URL, [make_page(f'<div class="articleBody"><p>{INTRO}</p><p>{line}</p></div>')])
    assert record["abstract"] == INTRO + "\n" + re.sub("</?em>", "", line)


def test_extract_keeps_post_entirely_in_italics():
    assert (
        extract(BLOG_URL, [make_page(f'<div class="entry-content"><p><i>{INTRO}</i></p></div>')])["abstract"]
        == INTRO
    )


@pytest.mark.parametrize(
    ("content_type", "declaration"),
    [("text/html; charset=ISO-8859-1", ""), ("", '<meta charset="iso-8859-1">')],
)
def test_extract_decodes_cp1252_declared_as_latin_1(content_type, declaration):
    body = make_page(head=declaration + HEAD).body.decode().encode("cp1252")
    assert extract(NYTIMES_URL, [Page(body, content_type)])["abstract"] == INTRO


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        ("<!-- <script src=old.js> -->", "</script>"),
        ("<script>a()</SCRIPT>", "<script>b()</script>"),
        ("<svg />", "<svg></svg>"),
        (f"<script><!-- write('<script>{'x' * 3000}') --></script>", ""),
    ],
)
def test_script_stripping_preserves_article(prefix, suffix):
    assert extract(NYTIMES_URL, [make_page(prefix + SIMPLE_BODY + " " * 3000 + suffix)])["abstract"] == INTRO


def test_extract_joins_pages_without_duplicates():
    second_page = make_page(f'<div class="articleBody"><p>(Page 2 of 2)</p><p>{OUTRO}</p></div>')
    assert extract(NYTIMES_URL, [make_page(), second_page, second_page])["abstract"] == f"{INTRO}\n{OUTRO}"
    assert extract(NYTIMES_URL, [make_page(), make_page("<p>Oops</p>")]).reason == "no_body"


@pytest.mark.parametrize(
    ("url", "href", "expected"),
    [
        (NYTIMES_URL + "?hp", "tolls.html?pagewanted=2&amp;_r=1", NYTIMES_URL + "?pagewanted=2"),
        (NYTIMES_URL + "?pagewanted=2", "?pagewanted=3", NYTIMES_URL + "?pagewanted=3"),
        (
            f"https://web.archive.org/web/2016/{NYTIMES_URL}",
            f"/web/2016/{NYTIMES_URL}?pagewanted=2",
            NYTIMES_URL + "?pagewanted=2",
        ),
        (NYTIMES_URL + "?pagewanted=3", "?pagewanted=2", None),
        (NYTIMES_URL + "?pagewanted=all", "?pagewanted=2", None),
        (NYTIMES_URL, "?pagewanted=20", None),
        (NYTIMES_URL, "other.html?pagewanted=2", None),
        (NYTIMES_URL, NYTIMES_URL.replace("www.nytimes.com", "other.example") + "?pagewanted=2", None),
    ],
)
def test_find_next_page_url_follows_only_next_page_of_same_article(url, href, expected):
    assert find_next_page_url(url, make_page(f'{SIMPLE_BODY}<a href="{href}">Next</a>')) == expected


BLOCK_PAGE_CASES = [
    (
        "challenge",
        NYTIMES_URL,
        "nytimes.com",
        '<p>Enable JS</p><script src="//ct.captcha-delivery.com/c.js"></script>',
    ),
    ("challenge", JAPANTIMES_URL, "Just a moment...", "<p>Checking your browser</p>"),
    ("login", NYTIMES_URL, "Log In - The New York Times", '<input type="password">'),
    (
        "paywall",
        NYTIMES_URL,
        "Tolls",
        LAYOUTS["2018 on"][1] + '<div data-testid="optimistic-truncator-message"></div>',
    ),
    (
        "paywall",
        NYTIMES_URL,
        "Tolls",
        SIMPLE_BODY + "<p>To continue reading this article, you must be a subscriber.</p>",
    ),
    (
        "paywall",
        JAPANTIMES_URL,
        "Tolls",
        f'<div id="jtarticle"><div class="article-body blurred-text"><p>{INTRO}</div></div>',
    ),
]


@pytest.mark.parametrize(("block_type", "url", "title", "body"), BLOCK_PAGE_CASES)
def test_block_page_is_detected_and_skipped(block_type, url, title, body):
    block_page = make_page(body, f"<title>{title}</title>")
    assert detect_block_page(block_page) == extract(url, [block_page]).reason == block_type


def test_detect_block_page_ignores_article_that_mentions_markers():
    head = f"{HEAD}<title>Sign In - The New York Times</title><style>.blurred-text {{}}</style>"
    marker_html = '<p>optimistic-truncator-message</p><script src="//ct.captcha-delivery.com/c.js"></script>'
    article = make_page(SIMPLE_BODY + marker_html + '<input type="password">', head)
    assert detect_block_page(article) is None
    assert extract(NYTIMES_URL, [article])["abstract"] == INTRO
    assert (
        detect_block_page(Page(b"<urlset><url><loc>https://gazette.example/px-captcha</loc></url></urlset>"))
        is None
    )


def test_extract_skips_podcast_only_when_player_is_outside_body():
    body, player = LAYOUTS["2018 on"][1], '<div data-testid="transcript-playback-controls"></div>'
    assert extract(NYTIMES_URL, [make_page(player + body)]).reason == "not_article"
    assert (
        extract(NYTIMES_URL, [make_page(body.replace("</section>", player + "</section>"))])["title"]
        == "Tolls to Rise"
    )


SKIP_CASES = [
    ("unsupported_site", "ftp://other.example/2016/03/01/us/tolls.html", make_page),
    ("not_article", NYTIMES_URL.replace(".com", ".com/slideshow"), make_page),
    ("not_article", NYTIMES_URL, lambda: make_page(head=HEAD + make_meta("PT", "Multimedia"))),
    ("not_article", NYTIMES_URL, lambda: Page(b"%PDF-1.4", "application/pdf")),
    (
        "not_found",
        NYTIMES_URL,
        lambda: make_page("<p>Sorry</p>", "<title>Page Not Found - The New York Times</title>"),
    ),
    ("empty_page", NYTIMES_URL, lambda: Page(b" \n")),
    ("too_large", NYTIMES_URL, lambda: Page(make_page().body + b" " * 2**25)),
    ("too_deep", NYTIMES_URL, lambda: make_page("<div>" * 200_000)),
    ("too_deep", NYTIMES_URL, lambda: make_page('<div class="articleBody">' + "<span>" * 2000)),
    ("no_body", NYTIMES_URL, lambda: make_page(f'<div class="redesigned"><p>{INTRO}</p></div>')),
    ("no_title", NYTIMES_URL, lambda: make_page(head="")),
]


@pytest.mark.parametrize(("reason", "url", "build_page"), SKIP_CASES)
def test_extract_returns_skip_reason(reason, url, build_page):
    skip = extract(url, [build_page()])
    assert isinstance(skip, Skip) and skip.reason == reason and skip.detail
    assert (reason in MARKUP_FAILURES) == reason.startswith("no_")


def test_generate_article_id_depends_on_canonical_url():
    assert re.fullmatch("ny-[0-9a-f]{16}", generate_article_id(NYTIMES_URL))
    assert (
        generate_article_id(NYTIMES_URL.removeprefix("https://") + "?hp")
        == generate_article_id(NYTIMES_URL)
        != generate_article_id(BLOG_URL)
    )


@pytest.mark.parametrize(
    "page_names", [("start", "full"), ("full", "end"), ("start", "end", "full"), ("start", "end")]
)
def test_extract_repeats_no_text_when_page_contains_full_article(page_names):
    first_lines = [
        "The harbour's new ferry left at dawn with the mayor on board.",
        "It carried forty sheep and a choir.",
    ]
    last_lines = ["By noon the engine had failed twice off the northern quarry."]
    lines_by_page_name = {
        "start": first_lines,
        "end": last_lines,
        "full": [first_lines[0].replace("'", "’"), first_lines[1], *last_lines],
    }
    pages = [
        make_page(f"<nyt_text><p>{'</p><p>'.join(lines_by_page_name[name])}</p></nyt_text>")
        for name in page_names
    ]

    assert extract(NYTIMES_URL, pages)["abstract"].replace("’", "'").splitlines() == first_lines + last_lines

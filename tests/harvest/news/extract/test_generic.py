"""Extraction from the pages of generic sites."""

import json
from statistics import mean

import pytest

from harvest.news.extract import Page, extract
from harvest.news.extract.fields import Selectors
from tests.benchmarks.any_site import iter_body_scores
from tests.fakes import CHALLENGE_PAGE
from tests.fakes.any_site import make_paragraphs, make_story
from tests.shared import require_shared_path

URL = "https://www.courrier.example/ville/pont"
LINES = make_paragraphs(1)
PARAGRAPH_TAGS = [f"<p>{line}</p>" for line in LINES]
BODY_HTML = "".join(PARAGRAPH_TAGS)


def extract_html(page, url=URL, **selectors):
    return extract(url, [Page(page if isinstance(page, bytes) else page.encode())], Selectors(**selectors))


def make_minimal_page(head, body=BODY_HTML):
    return (
        f"<html><head><title>Le pont - Le Courrier</title>{head}</head><body><div>{body}</div></body></html>"
    )


def make_meta(name, content):
    return f'<meta property="{name}" content="{content}">'


def test_extract_reads_fields_from_json_ld_graph():
    article = {
        "@type": ["schema:NewsArticle"],
        "headline": "L&#039;eau <i>monte</i>\ud83d",
        "author": [{"@id": "#a"}, "Agence B"],
        "keywords": "crue, Loire，20,000 lieues, Crue",
        "datePublished": "2024-03-06T01:00:00Z",
        "articleSection": ["Ville"],
        "inLanguage": "fr-BE",
    }
    graph = json.dumps({"@graph": [7, {"@id": "#a", "name": "Agence A"}, article]})
    scripts = "".join(
        f'<script type="application/ld+json">{text}</script>' for text in ("{", f"/*<![CDATA[*/{graph};")
    )
    record = extract_html(
        make_minimal_page(scripts + make_meta("article:published_time", "2024-03-05T20:00:00-05:00"))
    )
    assert record["keyword"] == [["crue"], ["Loire"], ["20,000 lieues"]]
    fields = [record[name] for name in ("title", "author", "date", "categories", "language")]
    assert fields == ["L'eau monte?", "Agence A, Agence B", "2024/03/05", ["Ville"], "fr"]


def test_extract_reads_fields_from_meta_tags():
    tags = (
        make_meta("article:tag", "Paris, Texas")
        + make_meta("article:tag", "ponts")
        + make_meta("keywords", "actualité")
    )
    record = extract_html(
        make_minimal_page(
            tags + make_meta("og:site_name", "Le Courrier") + make_meta("article:author", "https://a.example")
        )
    )
    assert record["keyword"] == [["Paris, Texas"], ["ponts"]]
    assert (record["title"], record["author"], record["date"]) == ("Le pont", "", "")


@pytest.mark.parametrize(
    "boilerplate",
    [
        '<p>Lire aussi : <a href="/b">Le maire promet un autre pont pour la fin de son mandat</a></p>',
        '<p><b><a href="/b">大桥将于明年重新开放，市长在记者会上表示</a></b></p>',
        '<p class="image_caption">Le pont, vu de la rive gauche au printemps dernier.</p>',
        '<div class="NewsletterBox"><p>Recevez chaque matin nos meilleurs articles.</p></div>',
        "<p hidden>Votre inscription a bien été prise en compte, merci.</p>",
        "<h2>Le pont numéro 1</h2>",
        PARAGRAPH_TAGS[0],
    ],
)
def test_extract_removes_boilerplate(boilerplate):
    body = "".join([*PARAGRAPH_TAGS[:2], boilerplate, *PARAGRAPH_TAGS[2:], "<p>© 2024 Le Courrier</p>"])
    assert extract_html(make_story(1, body=body))["abstract"].splitlines() == LINES


def test_extract_keeps_prose_that_resembles_boilerplate():
    extra_lines = [
        "Un sous-titre",
        "- Oui, dit-elle.",
        "Le maire a publié son rapport complet hier.",
        "Un point de la liste",
    ]
    markup = (
        "<h2>{}</h2><p>{}</p>".format(*extra_lines)
        + '<p>Le maire a publié <a href="/r">son rapport complet</a> hier.</p>'
    )
    body = (
        f'<div class="share-wrapper">{PARAGRAPH_TAGS[0]}{markup}<ul><li>{extra_lines[3]}</li></ul>'
        f"{''.join(PARAGRAPH_TAGS[1:])}</div>"
    )
    assert extract_html(make_story(1, body=body))["abstract"].splitlines() == [
        LINES[0],
        *extra_lines,
        *LINES[1:],
    ]


def test_selectors_override_heuristics():
    before = '<ul><li class="k">eau, air</li><li class="k">feu</li></ul><i>Agence C</i><b>7 février 2021</b>'
    page = make_story(
        1, before=before, body='<div>Un<br>deux <em>trois</em></div><p class="x">Non</p>', datePublished=""
    )
    record = extract_html(page, body=".texte, .texte div", drop=".x", keyword=".k", author="i", date="b")
    assert (record["abstract"], record["keyword"]) == ("Un\ndeux trois", [["eau, air"], ["feu"]])
    assert (record["author"], record["date"]) == ("Agence C", "2021/02/07")
    assert extract_html(make_story(1), body=".absent").reason == "no_body"


def test_extract_ignores_text_hidden_by_paywall():
    assert extract_html(make_story(1, isAccessibleForFree=False))["abstract"].splitlines() == LINES
    body = f'{PARAGRAPH_TAGS[0]}<div class="paid" style="display: none">{"".join(PARAGRAPH_TAGS[1:])}</div>'
    page = make_story(1, body=body, isAccessibleForFree="False", articleBody=" ".join(LINES))
    assert extract_html(page).reason == extract_html(page, body=".texte").reason == "paywall"


@pytest.mark.parametrize(
    ("reason", "page"),
    [
        ("not_article", make_story(1, **{"@type": "LiveBlogPosting"})),
        ("not_article", make_story(1, **{"@type": "CollectionPage"})),
        ("not_article", make_minimal_page(make_meta("og:type", "video.other"))),
        (
            "not_article",
            make_minimal_page(
                make_meta("og:type", "article"), "".join(f"<div>{line}</div>" for line in PARAGRAPH_TAGS)
            ),
        ),
        (
            "syndicated",
            make_story(1, head='<link rel="canonical" href="https://www.nytimes.com/2020/01/01/a.html">'),
        ),
        ("paywall", make_story(1, isAccessibleForFree=False, wordCount=2000)),
        ("challenge", CHALLENGE_PAGE),
        ("no_body", make_story(1, body="")),
        ("too_deep", make_story(1, body="<div>" * 100_000)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_extract_returns_skip_reason(reason, page):
    assert extract_html(page).reason == reason


def test_extract_outperforms_trafilatura_on_real_pages():
    require_shared_path("news/pages")
    _, scores, baseline_scores = zip(*iter_body_scores(), strict=True)
    assert len(scores) == 28
    assert mean(scores) > mean(baseline_scores)
    assert (
        max(baseline_score - score for score, baseline_score in zip(scores, baseline_scores, strict=True)) < 3
    )


@pytest.mark.parametrize(
    ("keywords", "head"),
    [
        ('["eau", "air"]', ""),
        (["Tag:eau", "Lite:true", "Tag:air"], ""),
        ("eau, -, undefined, /article, air", ""),
        ([], make_meta("news_keywords", "eau") + make_meta("news_keywords", "air")),
        ([], make_meta("keywords", "eau, air") * 2),
        ([], make_meta("DC.subject", "eau; air")),
        ([], '<meta itemprop="keywords" content="eau, air">'),
    ],
)
def test_extract_parses_cms_keyword_formats(keywords, head):
    record = extract_html(
        make_story(1, head=head, keywords=keywords, datePublished="Tue, 05 Mar 2024 00:30:00 +0100")
    )
    assert (record["keyword"], record["date"]) == ([["eau"], ["air"]], "2024/03/05")

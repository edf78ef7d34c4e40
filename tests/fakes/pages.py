"""Builders for synthetic article pages and URLs of both newspapers."""

import random

CHALLENGE_PAGE = (
    b'<html><head><title>nytimes.com</title></head><body><p id="cmsg">Please enable JS and disable any ad '
    b'blocker</p><script src="https://ct.captcha-delivery.com/c.js"></script></body></html>'
)

_VOCABULARY = """harbour council ferry orchard budget lantern bridge weaver market river tunnel school choir
granite festival engine meadow ledger signal baker island winter vote repair garden mayor quarry station"""
_WORDS = _VOCABULARY.split()


def make_nytimes_url(number, day="2016/03/05", section="world"):
    return f"https://www.nytimes.com/{day}/{section}/story-{number}.html"


def make_japantimes_url(number, day="2019/05/21", section="national"):
    return f"https://www.japantimes.co.jp/news/{day}/{section}/story-{number}/"


def make_article(url, *, text=None, next_url=None):
    """Return an article page that is deterministic for `url`.

    `text` becomes its first paragraph. With `next_url`, it has the layout of a multi-page article.
    """
    rng = random.Random(url)
    title = " ".join(rng.sample(_WORDS, 5)).title()
    paragraphs = [text] if text else []
    paragraphs += [f"{' '.join(rng.choices(_WORDS, k=40)).capitalize()}." for _ in range(5)]
    paragraphs_html = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    if "japantimes" in url:
        body = f'<div id="jtarticle">{paragraphs_html}</div>'
    elif next_url or "pagewanted" in url:
        link = f'<a class="next" title="Next Page" href="{next_url}">Next Page</a>' if next_url else ""
        body = f'<div class="articleBody">{paragraphs_html}</div><div id="pageLinks">{link}</div>'
    else:
        body = paragraphs_html.replace("<p>", '<p class="story-body-text story-content">')
    return (
        f'<!DOCTYPE html><html><head><meta charset="utf-8"><title>{title}</title>'
        f'<link rel="canonical" href="{url}"><meta property="og:type" content="article">'
        f'<meta property="og:title" content="{title}"><meta property="og:description" content="A summary.">'
        f'<meta name="author" content="Staff"><meta name="keywords" content="{rng.choice(_WORDS)}">'
        f"</head><body><article>{body}</article></body></html>"
    ).encode()

"""The parser for japantimes.co.jp, in its layouts of 2013 to 2022 and since 2023."""

import re

from harvest.news.extract.body import Line, read_lines
from harvest.news.extract.fields import (
    ANY_COMMA,
    ArticleFields,
    parse_date,
    split_keywords,
    strip_byline_prefix,
)
from harvest.news.extract.page import Document

_BODY_SELECTORS = ("#jtarticle .article-body", "#jtarticle", ".article-info > .article-body")
_BYLINE_SELECTORS = ("a.author", ".jt-article-details .article-byline")
_TITLE_SUFFIX = re.compile(r"\s*[-|] The Japan Times$")


def extract_lines(document: Document) -> list[Line]:
    """Return the body lines of `document`, from the first layout that matches."""
    for selector in _BODY_SELECTORS:
        if lines := read_lines(document.tree.css(selector)):
            return lines
    return []


def has_italic_notes(url: str, document: Document) -> bool:
    """Return True: columns end with the author's biography and contact details in italics."""
    return True


def is_declared_article(document: Document) -> bool:
    """Return whether the metadata marks `document` as an article. Static pages have no publication time."""
    return bool(document.get_meta("article:published_time"))


def get_non_article_reason(url: str, document: Document, body_lines: list[Line]) -> str | None:
    """Return a `Skip.detail` if the markup shows that `document` is not an article, and otherwise None."""
    if not body_lines and document.tree.css_first("body.archive, body.home, body.search"):
        return "The page is an index of articles."
    return None


def extract_fields(document: Document) -> ArticleFields:
    title = (
        document.get_text("h1.title-article")
        or document.get_meta("og:title")
        or document.get_text("article h1")
    )
    author = strip_byline_prefix(document.get_meta("author") or document.get_text(*_BYLINE_SELECTORS))
    keyword_text = document.get_meta("keywords", "news_keywords") or ",".join(
        document.meta_tags.get("article:tag", ())
    )
    return ArticleFields(
        title=_TITLE_SUFFIX.sub("", title),
        headline=document.get_meta("og:description", "description"),
        author="" if author.lower() == "no author" else author,
        keyword=split_keywords(keyword_text, ANY_COMMA),
        published=parse_date(document.get_meta("article:published_time")),
    )

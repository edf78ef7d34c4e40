"""The parser for nytimes.com. A page's layout depends on its capture date, not on its publication date."""

import re
from collections.abc import Callable

from selectolax.lexbor import LexborHTMLParser, LexborNode

from harvest.news.extract.body import Line, read_lines
from harvest.news.extract.fields import (
    ANY_COMMA,
    UNSPACED_COMMA,
    ArticleFields,
    parse_date,
    split_keywords,
    strip_byline_prefix,
)
from harvest.news.extract.page import Document
from harvest.news.urls import get_non_article_directory, get_url_host

_NON_ARTICLE_PAGE_TYPES = {
    "multimedia",
    "collection",
    "recipe",
    "video",
    "homepage",
    "section front",
    "topic",
}
_TITLE_SUFFIX = re.compile(
    r"(?: \(Published \d{4}\))?(?: [-|] (?:(?:The )?New York Times(?: Blog)?|NYTimes\.com))?$"
)
_TITLE_SELECTORS = ("nyt_headline", ".entry-title", ".post-title", "article h1", "title")
_BYLINE_SELECTORS = ("nyt_byline .byline", "address.byline", ".post-author")
_MAX_SHOW_NOTES_CHARACTERS = 6000


def _select_parents(tree: LexborHTMLParser, selector: str) -> list[LexborNode]:
    return [parent for node in tree.css(selector) if (parent := node.parent)]


def _select_columns(tree: LexborHTMLParser) -> list[LexborNode]:
    """Return the div that wraps the paragraphs of each column, which excludes the aside next to it."""
    columns = tree.css("div.StoryBodyCompanionColumn")
    first_children = (
        next((node for node in column.iter() if node.is_element_node), None) for column in columns
    )
    return [
        child if child and child.tag == "div" else column
        for child, column in zip(first_children, columns, strict=True)
    ]


# (marker, function that selects the body containers) per layout. A page without the marker bytes skips the
# CSS query.
_LAYOUTS: list[tuple[bytes, Callable[[LexborHTMLParser], list[LexborNode]]]] = [
    # Since 2018.
    (b"StoryBodyCompanionColumn", _select_columns),
    # 2014 to 2017.
    (b"story-content", lambda tree: _select_parents(tree, "p.story-body-text.story-content")),
    # The archive of articles from before 2006, as it was served until 2013.
    (b"mod-a-body", lambda tree: tree.css("div[id^=mod-a-body]")),
    # 2006 to 2009, and 2010 to 2013, when the text was split across several div.articleBody.
    (b"", lambda tree: tree.css("nyt_text, div#articleBody, div.articleBody")),
    # Blogs. Later elements of the class are other posts or comments.
    (b"-content", lambda tree: tree.css("div.entry-content, div.post-content")[:1]),
    # Since 2018, without columns.
    (b"articleBody", lambda tree: _select_parents(tree, "section[name=articleBody] p")[:1]),
]


def extract_lines(document: Document) -> list[Line]:
    """Return the body lines of `document`, from the first layout that matches."""
    for marker, select_containers in _LAYOUTS:
        if marker in document.markup and (lines := read_lines(select_containers(document.tree))):
            return lines
    return []


def has_italic_notes(url: str, document: Document) -> bool:
    """Return whether the page is a blog post, whose closing notes are marked only by italics."""
    return ".blogs." in get_url_host(url) or document.get_meta("pt").lower() == "blogs"


def is_declared_article(document: Document) -> bool:
    """Return whether the metadata marks `document` as an article. Section fronts have that og:type too."""
    return document.get_meta("pt").lower() == "article" or document.get_meta("pst").lower() == "blog post"


def get_non_article_reason(url: str, document: Document, body_lines: list[Line]) -> str | None:
    """Return a `Skip.detail` if `url` or the markup shows that the page is not an article, else None."""
    if directory := get_non_article_directory(url):
        return f"The address is under /{directory}/."
    page_type, page_subtype = document.get_meta("pt"), document.get_meta("pst")
    if page_type.lower() in _NON_ARTICLE_PAGE_TYPES or page_subtype.lower() == "blog main":
        return f"The page's type is {page_type} {page_subtype}".rstrip() + "."
    if (
        _is_podcast_episode(url, document)
        and sum(len(line.text) for line in body_lines) < _MAX_SHOW_NOTES_CHARACTERS
    ):
        return "The page is a podcast episode, and its text is show notes."
    return None


def _is_podcast_episode(url: str, document: Document) -> bool:
    """Return whether the page is an episode. A player inside the article body is only an embed."""
    if "/podcasts/" in url and document.tree.css_first("audio"):
        return True
    if b"transcript-playback-controls" not in document.markup:
        return False
    player_selector = "[data-testid=transcript-playback-controls]"
    return len(document.tree.css(player_selector)) > len(
        document.tree.css(f"section[name=articleBody] {player_selector}")
    )


def _extract_keywords(document: Document) -> list[list[str]]:
    # The two tags use different vocabularies, so an empty news_keywords does not fall back to keywords.
    if "news_keywords" in document.meta_tags:
        return split_keywords(document.get_meta("news_keywords"), UNSPACED_COMMA)
    content = document.get_meta("keywords")
    # A comma followed by a space is part of a term ("Gore, Al"), except on early blogs, where it separates.
    uses_unspaced_commas = UNSPACED_COMMA.search(content) or content in (
        document.get_meta("article:tag"),
        document.get_meta("per"),
    )
    return split_keywords(content, UNSPACED_COMMA if uses_unspaced_commas else ANY_COMMA)


def extract_fields(document: Document) -> ArticleFields:
    title = document.get_meta("og:title", "hdl") or document.get_text(*_TITLE_SELECTORS)
    # An empty byl tag means that the article is unsigned: a byline element belongs to other content.
    byline = document.get_meta("author", "byl", "clmst") or (
        "" if "byl" in document.meta_tags else document.get_text(*_BYLINE_SELECTORS)
    )
    return ArticleFields(
        title=_TITLE_SUFFIX.sub("", title),
        headline=document.get_meta("og:description", "description"),
        author=strip_byline_prefix(byline),
        keyword=_extract_keywords(document),
        published=parse_date(document.get_meta("pdate")),
    )

"""The extractor for generic sites, based on structured metadata, heuristics and optional CSS selectors."""

import datetime
from collections import Counter

import htmldate
from selectolax.lexbor import LexborHTMLParser
lazy from dateparser import parse

from harvest.common.records import Record
from harvest.news.extract.fields import Selectors
from harvest.news.extract.generic_body import (
    extract_body_lines,
    extract_selected_lines,
    remove_hidden_nodes,
    remove_nodes,
)
from harvest.news.extract.metadata import Metadata, format_authors, normalize_keywords, parse_first_date
from harvest.news.extract.page import Document, Skip, collapse_whitespace
from harvest.news.urls import (
    get_slug,
    get_url_host,
    get_url_path,
    parse_article_path,
    resolve_link,
    source_of,
    unwrap_wayback_url,
)

_NON_ARTICLE_TYPES = {"LiveBlogPosting", "PodcastEpisode"}
# An article may embed a video or a recipe, so these types count only if the page declares no article.
_WEAK_NON_ARTICLE_TYPES = {
    "CollectionPage",
    "ProfilePage",
    "SearchResultsPage",
    "AboutPage",
    "ContactPage",
    "Recipe",
}
# In UTF-8 bytes, which are more comparable across scripts than characters or words.
_MIN_ARTICLE_BYTES, _MIN_UNDECLARED_ARTICLE_BYTES, _MAX_PREVIEW_BYTES = 100, 500, 1_000


def extract_generic_record(url: str, document: Document, selectors: Selectors) -> Record | Skip:
    """Return the article's record without its id, or a `Skip`.

    `document` must be parsed with `strip_bulk=False`, and is modified.
    """
    tree, metadata, path = document.tree, Metadata(document), parse_article_path(url)
    declared_date = (
        parse_first_date(_select_texts(tree, selectors.date))
        or metadata.get_publication_date()
        or (path and path.date)
    )
    if skip := _detect_non_article(
        url, document, metadata, has_date_or_body=bool(declared_date or _select_texts(tree, selectors.body))
    ):
        return skip
    site = get_url_host(url).removeprefix("www.")
    date = declared_date or _find_date_in_markup(url, tree, selectors)
    title = "".join(_select_texts(tree, selectors.title)[:1]) or metadata.get_title(site)
    record: Record = {
        "title": title,
        "headline": metadata.get_summary(),
        "abstract": "",
        "keyword": normalize_keywords(_select_texts(tree, selectors.keyword)) or metadata.get_keywords(),
        "author": format_authors(_select_texts(tree, selectors.author)) or metadata.get_author(),
        "date": date.isoformat().replace("-", "/") if date else "",
        # A path segment with many hyphens is the article's slug, followed by its number, and not a category.
        "categories": metadata.get_sections()
        or [segment for segment in (path.categories if path else []) if segment.count("-") < 3],
        "file_name": get_slug(url),
        "url": unwrap_wayback_url(url)[0],
        "language": metadata.get_language(),
        "source": "site",
        "site": site,
    }
    titles = {title, *(node.text() for node in tree.css("h1")[:1])}
    remove_nodes(tree.css(selectors.drop) if selectors.drop else [])
    if metadata.is_paywalled:
        # Text that the page hides from non-subscribers must not be extracted.
        remove_hidden_nodes(tree)
    lines = (
        extract_selected_lines(tree.css(selectors.body))
        if selectors.body
        else extract_body_lines(tree, titles)
    )
    text = "\n".join(lines)
    byte_count = len(text.encode())
    # Metered sites also mark complete articles as paid, so the text must be short too. `byte_count / 9`
    # estimates the word count in scripts without spaces.
    is_truncated = (
        byte_count < _MAX_PREVIEW_BYTES
        or max(len(text.split()), byte_count / 9) < metadata.get_word_count() / 2
    )
    if metadata.is_paywalled and is_truncated:
        return Skip("paywall", "The page is marked as for subscribers, and shows only a preview.")
    if byte_count < (1 if selectors.body else _MIN_ARTICLE_BYTES):
        location = f"under {selectors.body}" if selectors.body else "in its markup"
        return Skip("no_body", f"The page has no article text {location}.")
    if not title:
        return Skip("no_title", "The page has article text, but no title.")
    return record | {"abstract": text}


def _select_texts(tree: LexborHTMLParser, selector: str) -> list[str]:
    """Return the non-empty `content`, `datetime` or text of each element that matches `selector`."""
    nodes = tree.css(selector) if selector else []
    texts = (
        node.attributes.get("content") or node.attributes.get("datetime") or node.text() for node in nodes
    )
    return list(filter(None, map(collapse_whitespace, texts)))


def _find_date_in_markup(url: str, tree: LexborHTMLParser, selectors: Selectors) -> datetime.date | None:
    """Return a human-readable date in any language, from `selectors.date` or else found by htmldate.

    The fixed `max_date` makes the result independent of the current date.
    """
    date_text = "".join(_select_texts(tree, selectors.date)[:1])
    if date_text:
        parsed_time = parse(date_text, settings={"PARSERS": ["absolute-time"], "STRICT_PARSING": True})
        return parse_first_date([parsed_time.isoformat()] if parsed_time else [])
    iso_date = htmldate.find_date(
        tree.html or "", extensive_search=False, original_date=True, url=url, max_date="2100-01-01"
    )
    return parse_first_date([iso_date or ""])


def _detect_non_article(
    url: str, document: Document, metadata: Metadata, *, has_date_or_body: bool
) -> Skip | None:
    """Return a `Skip` if the page is a syndicated copy or not an article, and otherwise None.

    `has_date_or_body` is true if the page has a publication date or matches the body selector.
    """
    canonical_link = document.tree.css_first('link[rel="canonical" i]')
    original_url = resolve_link(url, (canonical_link and canonical_link.attributes.get("href")) or "")
    # A known newspaper's terms also apply to copies, and its own source would yield a duplicate.
    if source_of(original_url):
        return Skip("syndicated", f"The page is a copy of {original_url[:200]}.")
    if not get_url_path(url).strip("/") and "?" not in url:
        return Skip("not_article", "The address is the site's front page.")
    excluded_types = (
        _NON_ARTICLE_TYPES if metadata.is_declared_article else _NON_ARTICLE_TYPES | _WEAK_NON_ARTICLE_TYPES
    )
    if matched_types := sorted(metadata.types & excluded_types):
        return Skip("not_article", f"The page's type is {matched_types[0]}.")
    if metadata.is_declared_article:
        return None
    og_type = document.get_meta("og:type").lower()
    if og_type.startswith(("video", "music", "profile", "product")):
        return Skip("not_article", f"The page's type is {og_type[:40]}.")
    # Section fronts also have the og:type "article", but no publication date.
    if (
        not (has_date_or_body and og_type != "website")
        and _measure_largest_text_block(document.tree) < _MIN_UNDECLARED_ARTICLE_BYTES
    ):
        return Skip("not_article", "The page is not marked as an article, and has no running text.")
    return None


def _measure_largest_text_block(tree: LexborHTMLParser) -> int:
    """Return the most bytes of prose directly within one element.

    This is small on a section front, where each teaser has its own container.
    """
    byte_counts = Counter[int]()
    for node in tree.css("p, :has(> br)"):
        if container := node.parent if node.tag == "p" else node:
            byte_counts[container.mem_id] += len(
                collapse_whitespace(node.text(deep=node.tag == "p")).encode()
            )
    return max(byte_counts.values(), default=0)

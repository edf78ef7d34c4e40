"""The extraction entry point: from an article's pages to its record, without network, clock or store access.

Known newspapers use the parser modules `nytimes` and `japantimes`, which define the same five functions. All
other sites use `generic`.
"""

import hashlib
import re
from collections.abc import Sequence

from harvest.common.records import Record
from harvest.news.extract import japantimes, nytimes
from harvest.news.extract.blocking import classify_block_page, detect_block_page
from harvest.news.extract.body import Line, clean_paragraphs
from harvest.news.extract.fields import NO_SELECTORS, Selectors
from harvest.news.extract.page import (
    MAX_DEPTH,
    MAX_PAGE_BYTES,
    Document,
    HtmlNestingError,
    Page,
    Skip,
    contains_bytes,
)
from harvest.news.urls import (
    canonical_url,
    get_page_number,
    get_slug,
    get_url_host,
    parse_article_path,
    resolve_link,
    source_of,
    unwrap_wayback_url,
)
lazy from harvest.news.extract.generic import extract_generic_record

# Skip reasons for a page that looks like an article but has unrecognised markup.
MARKUP_FAILURES = frozenset({"no_body", "no_title"})

_ID_PREFIXES = {"nytimes": "ny", "japantimes": "jp", "example": "ex"}
_NOT_FOUND_TITLE = re.compile(
    r"(?:^|[-|>] )(?:(?:Error )?404|(?:404 )?(?:Page )?Not Found)(?: [-|] |$)", re.I
)
_NON_HTML_CONTENT_TYPE = re.compile(r"\s*(?:image/|audio/|video/|application/(?:pdf|json|zip))", re.I)
_NOT_FOUND_SKIP = Skip("not_found", "The site sent its page for a missing address.")
_BLOCK_PAGE_DETAILS = {
    "challenge": "The site sent a challenge page in place of the article.",
    "login": "The site asks for a login or a registration.",
    "paywall": "The page is a preview; the rest is for subscribers.",
}


def generate_article_id(url: str) -> str:
    """Return a stable id derived from `url`. The hyphen distinguishes it from KPTimes' ids."""
    digest = hashlib.blake2b(canonical_url(url).encode(errors="replace"), digest_size=8).hexdigest()
    return f"{_ID_PREFIXES.get(source_of(url) or '', 'web')}-{digest}"


def find_next_page_url(url: str, page: Page) -> str | None:
    """Return the URL of the page after `page`, without Wayback prefix or tracking parameters, or None."""
    next_page_number = get_page_number(url) + 1
    page_parameter = f"pagewanted={next_page_number}"
    if len(page.body) > MAX_PAGE_BYTES or not contains_bytes(page.body, page_parameter.encode()):
        return None
    if re.search(r"[?&]pagewanted=(?:all|print)", url):
        return None
    try:
        links = Document(page, strip_bulk=False).tree.css(f"a[href*='{page_parameter}']")
    except HtmlNestingError:
        return None
    article_key = canonical_url(url)
    for link in links:
        link_url = resolve_link(url, link.attributes.get("href") or "")
        if get_page_number(link_url) == next_page_number and canonical_url(link_url) == article_key:
            return (
                f"{re.split('[?#]', unwrap_wayback_url(url)[0])[0]}?{page_parameter}"
                if parse_article_path(url)
                else link_url
            )
    return None


def extract(url: str, pages: Sequence[Page], selectors: Selectors = NO_SELECTORS) -> Record | Skip:
    """Return the record of the article at `url`, or a `Skip` with the reason why there is none.

    `pages` are the article's pages in order. On a generic site only the first is read, and `selectors`
    override the heuristics.
    """
    source_name = source_of(url)
    if not get_url_host(url):
        return Skip("unsupported_site", f"{url} is not a web address.")
    if not pages or not all(page.body and not page.body.isspace() for page in pages):
        return Skip("empty_page", "The response has no content.")
    for page in pages:
        if len(page.body) > MAX_PAGE_BYTES:
            return Skip("too_large", f"The page is over {MAX_PAGE_BYTES >> 20} MB.")
        if _NON_HTML_CONTENT_TYPE.match(page.content_type):
            return Skip("not_article", f"The response is {page.content_type}.")
    try:
        return (
            _extract_newspaper_article(url, source_name, pages)
            if source_name
            else _extract_generic_article(url, pages[0], selectors)
        )
    except HtmlNestingError, RecursionError:
        return Skip("too_deep", f"The page nests its elements more than {MAX_DEPTH} deep.")


def _extract_newspaper_article(url: str, source_name: str, pages: Sequence[Page]) -> Record | Skip:
    parser = japantimes if source_name == "japantimes" else nytimes
    path = parse_article_path(url)
    documents = [Document(page) for page in pages]
    first_document = documents[0]
    article_lines: list[Line] = []
    for page_number, (page, document) in enumerate(zip(pages, documents, strict=True), 1):
        lines = parser.extract_lines(document)
        if block_type := classify_block_page(page, document, lines):
            return Skip(block_type, _BLOCK_PAGE_DETAILS[block_type])
        if page_number == 1 and (detail := parser.get_non_article_reason(url, document, lines)):
            return Skip("not_article", detail)
        if _NOT_FOUND_TITLE.search(document.get_text("title")) and not parser.is_declared_article(document):
            return _NOT_FOUND_SKIP
        if path is None and not parser.is_declared_article(first_document):
            return Skip("not_article", "The address has no date, and the page is not marked as an article.")
        if not lines:
            return Skip("no_body", f"Page {page_number} has no article text in any known markup.")
        article_lines = _merge_page_lines(article_lines, lines) if article_lines else lines

    text = "\n".join(
        clean_paragraphs(article_lines, has_italic_notes=parser.has_italic_notes(url, first_document))
    )
    fields = parser.extract_fields(first_document)
    if not text:
        return Skip("not_article", "The page holds only promos.")
    if not fields.title:
        return Skip("no_title", "The page has article text, but no title in any known markup.")
    date = path.date if path else fields.published
    record: Record = {
        "id": generate_article_id(url),
        "title": fields.title,
        "headline": fields.headline,
        "abstract": text,
        "keyword": fields.keyword,
        "author": fields.author,
        "date": date.isoformat().replace("-", "/") if date else "",
        "categories": path.categories if path else [],
        "file_name": path.slug if path else get_slug(url),
        "url": unwrap_wayback_url(url)[0],
        "language": first_document.language,
        "source": source_name,
    }
    if fields.published:
        record["published"] = fields.published.isoformat().replace("-", "/")
    return record


def _extract_generic_article(url: str, page: Page, selectors: Selectors) -> Record | Skip:
    if block_type := detect_block_page(page):
        return Skip(block_type, _BLOCK_PAGE_DETAILS[block_type])
    document = Document(page, strip_bulk=False)
    if document.is_too_deep():
        raise HtmlNestingError
    if _NOT_FOUND_TITLE.search(document.get_text("title")):
        return _NOT_FOUND_SKIP
    record = extract_generic_record(url, document, selectors)
    return record if isinstance(record, Skip) else {"id": generate_article_id(url)} | record


def _merge_page_lines(previous_lines: list[Line], page_lines: list[Line]) -> list[Line]:
    """Append `page_lines` to `previous_lines`, unless one of them already contains the other.

    A site that no longer paginates returns the full text, in new markup, for any page number. Containment is
    measured on shingles.
    """
    previous_shingles, page_shingles = _compute_shingles(previous_lines), _compute_shingles(page_lines)
    shared_count = len(previous_shingles & page_shingles)
    if shared_count > 0.9 * len(page_shingles) and len(page_shingles) <= len(previous_shingles):
        return previous_lines
    return (
        page_lines
        if shared_count > 0.6 * len(previous_shingles) and len(page_shingles) > len(previous_shingles)
        else previous_lines + page_lines
    )


def _compute_shingles(lines: list[Line]) -> set[tuple[str, ...]]:
    """Return the word 5-grams of `lines`, which are unaffected by quotation marks and paragraph breaks."""
    words = re.findall(r"\w+", " ".join(line.text for line in lines).casefold())
    return {tuple(words[index : index + 5]) for index in range(max(1, len(words) - 4))}

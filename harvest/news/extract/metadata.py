"""Article metadata from JSON-LD, meta tags and microdata."""

import datetime
import html
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from harvest.common.languages import parse_language_tag
from harvest.common.sequences import ensure_list
from harvest.news.extract.fields import parse_date, strip_byline_prefix
from harvest.news.extract.page import Document, collapse_whitespace

_ARTICLE_TYPE = re.compile(r"\w*(?:Article|BlogPosting)|Report|Review")
_KEYWORD_SEPARATOR = re.compile(r"[;|，、،；]|,(?!(?<=\d,)\d{3}\b)")
_LIST_LITERAL = re.compile(r"""\[ ?["'](.*)["'] ?\]""")
_PREFIXED_TOPIC = re.compile(r"(?:tag|topic|subject):(\S.*)", re.I)
_NON_KEYWORD = re.compile(r"\W*|null|undefined|None|/\S+")
_TITLE_SEPARATOR = r"\s+[-–—|·•»/:]{1,2}\s+|\s*[|｜]\s*"
# Longer items are headlines that were added for search engines.
_MAX_KEYWORD_CHARACTERS = 80
_HTML_TAG = re.compile(r"</?[a-z][^<>]*>")
_DATE_TAGS = (
    *("article:published_time", "og:article:published_time", "og:published_time", "parsely-pub-date"),
    *("pubdate", "publishdate", "publish-date", "dc.date.issued", "dcterms.issued", "dc.date", "date"),
)


class Metadata:
    """The metadata of `document`, which must be read before the tree is pruned. Missing strings are empty.

    Attributes:
        types: The schema.org type names of the page's top-level entities.
        is_declared_article: Whether the JSON-LD contains an article entity.
        is_paywalled: Whether the page is marked as for subscribers only.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        entities = list(_iter_json_ld_entities(document))
        self._entities_by_id = {
            entity["@id"]: entity for entity in entities if isinstance(entity.get("@id"), str)
        }
        self.types = {name for entity in entities for name in _get_type_names(entity)}
        top_level_items = document.tree.css("[itemscope][itemtype]:not([itemprop])")
        self.types |= {
            name
            for node in top_level_items
            for name in _get_type_names({"@type": node.attributes["itemtype"]})
        }
        articles = [
            entity for entity in entities if any(map(_ARTICLE_TYPE.fullmatch, _get_type_names(entity)))
        ]
        self._article: dict[str, Any] = articles[0] if articles else {}
        self.is_declared_article = bool(articles)
        free_access_flags = [entity.get("isAccessibleForFree") for entity in entities]
        self.is_paywalled = document.get_meta("article:content_tier").lower() == "locked" or any(
            str(flag).lower().endswith("false") for flag in free_access_flags
        )

    def get_title(self, site: str) -> str:
        """Return the h1 heading that a declared title confirms, or else a title without the site's name.

        Declared titles often include the site's name, and a heading may be a logo. `site` is the host name.
        """
        document = self._document
        declared_titles = [
            document.get_meta("og:title"),
            *self._get_article_values("headline"),
            document.get_meta("twitter:title"),
        ]
        declared_titles = [title for title in (*declared_titles, document.get_text("title")) if title]
        site_names = {
            name.casefold()
            for name in (site, document.get_meta("og:site_name"), *self._get_article_values("publisher"))
        }
        headings = [collapse_whitespace(node.text()) for node in document.tree.css("h1")]
        headings = [heading for heading in headings if heading and heading.casefold() not in site_names]
        for title in declared_titles:
            max_part_length = max(map(len, re.split(_TITLE_SEPARATOR, title)))
            for heading in headings:
                if heading in title and len(heading) >= 0.75 * max_part_length:
                    return heading
        title = next(
            (
                candidate
                for candidate in (*declared_titles, *headings)
                if candidate.casefold() not in site_names
            ),
            "",
        )
        for name in filter(None, sorted(site_names)):
            title = re.sub(f"(?:{_TITLE_SEPARATOR}){re.escape(name)}$", "", title, flags=re.I)
        return title

    def get_summary(self) -> str:
        return self._document.get_meta("og:description", "description") or "".join(
            self._get_article_values("description")[:1]
        )

    def get_keywords(self) -> list[list[str]]:
        """Return the keywords of the first location that has any, because their vocabularies differ.

        The `keywords` meta tag has low priority: it may describe the site instead of the article.
        """
        tree = self._document.tree
        candidate_lists = (
            *map(self._get_meta_values, ("news_keywords", "article:tag", "og:article:tag")),
            self._get_article_values("keywords"),
            *map(
                self._get_meta_values,
                ("keywords", "parsely-tags", "sailthru.tags", "dc.subject", "dcterms.subject"),
            ),
            [
                _to_plain_text(node.attributes.get("content") or "")
                for node in tree.css("meta[itemprop~=keywords]")
            ],
            [link.text() for link in tree.css("article a[rel~=tag]:not([rel~=category])")],
        )
        return next(filter(None, map(normalize_keywords, candidate_lists)), [])

    def get_author(self) -> str:
        tags = ("author", "parsely-author", "dc.creator", "sailthru.author", "byl", "article:author")
        for names in (
            self._get_article_values("author"),
            *(self._document.meta_tags.get(tag, []) for tag in tags),
        ):
            if authors := format_authors(name for name in names if not name.startswith(("http", "/", "@"))):
                return authors
        return format_authors(
            [self._document.get_text("[itemprop=author] [itemprop=name]", "a[rel~=author]")]
        )

    def get_publication_date(self) -> datetime.date | None:
        """Return the publication date, in the site's time zone if any tag has a non-UTC offset."""
        date_nodes = self._document.tree.css("[itemprop~=datePublished], time[pubdate]")
        date_texts = [
            node.attributes.get("content") or node.attributes.get("datetime") or "" for node in date_nodes
        ]
        date_texts = [
            *self._get_article_values("datePublished"),
            *map(self._document.get_meta, _DATE_TAGS),
            *date_texts[:1],
        ]
        if not (day := parse_first_date(date_texts)):
            return None
        local_day = parse_first_date(
            text for text in date_texts if re.search(r"T.*[+-](?!00:?00)\d\d:?\d\d$", text)
        )
        return local_day if local_day and abs((local_day - day).days) == 1 else day

    def get_sections(self) -> list[str]:
        names = self._get_article_values("articleSection") or [self._document.get_meta("article:section")]
        return list(dict.fromkeys(filter(None, names)))

    def get_language(self) -> str:
        root = self._document.tree.root
        language_tags = [
            root and root.attributes.get("lang"),
            *self._get_article_values("inLanguage"),
            self._document.get_meta("og:locale"),
        ]
        codes = (parse_language_tag(text or "") for text in language_tags)
        return next((code for code in codes if re.fullmatch("[a-z]{2,3}", code)), "")

    def get_word_count(self) -> int:
        count = str(self._article.get("wordCount"))
        return int(count) if count.isdecimal() and len(count) < 9 else 0

    def _get_meta_values(self, name: str) -> list[str]:
        return [_to_plain_text(html.unescape(text)) for text in self._document.meta_tags.get(name, ())]

    def _get_article_values(self, key: str) -> list[str]:
        """Return the strings of the article entity's property `key`.

        A JSON-LD value may be a string, an entity with a name, a reference to one, or a list of these.
        """
        texts = []
        for value in ensure_list(self._article.get(key)):
            if isinstance(value, dict):
                value = value.get("name") or self._entities_by_id.get(str(value.get("@id")), {}).get("name")
            texts += [_to_plain_text(text) for text in ensure_list(value) if isinstance(text, str)]
        return list(filter(None, texts))


def normalize_keywords(texts: list[str]) -> list[list[str]]:
    """Return the unique keywords in `texts`, each as a list of one variant.

    A single text is split at separators. Among several texts, one with at most two separators is one term.
    """
    texts = list(dict.fromkeys(filter(None, map(collapse_whitespace, texts))))
    terms: list[str] = []
    for text in texts:
        # A template may render a list as a literal of its programming language.
        list_match = _LIST_LITERAL.fullmatch(text)
        parts = re.split(r"""["'], ?["']""", list_match[1]) if list_match else _KEYWORD_SEPARATOR.split(text)
        terms += map(
            collapse_whitespace, parts if list_match or len(texts) == 1 or len(parts) > 3 else [text]
        )
    # If topics have a prefix, the other items are internal flags of the CMS.
    terms = [topic[1] for topic in map(_PREFIXED_TOPIC.fullmatch, terms) if topic] or terms
    unique_keywords: dict[str, list[str]] = {}
    for term in terms:
        if len(term) <= _MAX_KEYWORD_CHARACTERS and not _NON_KEYWORD.fullmatch(term):
            unique_keywords.setdefault(term.casefold(), [term])
    return list(unique_keywords.values())


def format_authors(names: Iterable[str]) -> str:
    return ", ".join(
        dict.fromkeys(filter(None, (strip_byline_prefix(_to_plain_text(name)) for name in names)))
    )


def parse_first_date(texts: Iterable[str]) -> datetime.date | None:
    """Return the first valid date in `texts`, or None."""
    days = (parse_date(text.strip().replace("/", "-")) or _parse_rfc_2822_date(text) for text in texts)
    # A CMS may write the year 1 or the Unix epoch for a missing date.
    return next((day for day in days if day and day.year > 1600 and day != datetime.date(1970, 1, 1)), None)


def _parse_rfc_2822_date(text: str) -> datetime.date | None:
    """Parse a date such as "Tue, 05 Mar 2024 10:00:00 +0100". Return None if `text` is invalid."""
    try:
        return parsedate_to_datetime(text).date()
    except ValueError, OverflowError:
        return None


def _iter_json_ld_entities(document: Document) -> Iterator[dict[str, Any]]:
    """Yield the top-level JSON-LD entities, their `@graph` members, and the `mainEntity` of each.

    Other nested entities, such as the teasers of a list, do not describe the page.
    """
    for script in document.tree.css('script[type^="application/ld+json" i]'):
        with suppress(ValueError, RecursionError):
            # Sites leave line breaks inside strings, and wrap the JSON in comments or CDATA.
            text = script.text()
            start = re.search(r"(?:\[\s*)?\{", text)
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start() if start else 0)
            for root_entity in _filter_dicts(value):
                for entity in (root_entity, *_filter_dicts(root_entity.get("@graph"))):
                    yield from (entity, *_filter_dicts(entity.get("mainEntity")))


def _filter_dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in ensure_list(value) if isinstance(item, dict)]


def _get_type_names(entity: dict[str, Any]) -> list[str]:
    return [re.split("[/:]", name)[-1] for name in ensure_list(entity.get("@type")) if isinstance(name, str)]


def _to_plain_text(text: str) -> str:
    """Unescape `text`, strip its tags, and replace lone surrogates, which JSON allows but UTF-8 does not."""
    return collapse_whitespace(_HTML_TAG.sub("", html.unescape(text))).encode(errors="replace").decode()

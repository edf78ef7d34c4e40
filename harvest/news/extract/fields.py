"""The article field and CSS selector types, and the field parsers that the extractors share."""

import datetime
import re
from typing import NamedTuple

# A thousands separator, as in "20,000 Leagues", does not separate keywords.
_NOT_THOUSANDS = r"(?!(?<=\d,)(?<!\d{4},)\d{3}\b)"
ANY_COMMA = re.compile("," + _NOT_THOUSANDS)
# A comma that is not followed by a space.
UNSPACED_COMMA = re.compile(r",(?! )" + _NOT_THOUSANDS)


class ArticleFields(NamedTuple):
    """The metadata of an article. Missing strings are empty, and each keyword is a list of variants."""

    title: str
    headline: str
    author: str
    keyword: list[list[str]]
    published: datetime.date | None


class Selectors(NamedTuple):
    """A recipe's CSS selectors for a generic site. A field with an empty selector uses the heuristics."""

    body: str = ""
    drop: str = ""
    title: str = ""
    keyword: str = ""
    author: str = ""
    date: str = ""


NO_SELECTORS = Selectors()


def split_keywords(content: str, separator: re.Pattern[str]) -> list[list[str]]:
    """Split `content` at `separator` into unique keywords, and each keyword at ";" into variants.

    Empty and `null` items, which the newspapers' tags contain, are dropped.
    """
    keywords = dict.fromkeys(
        tuple(
            variant
            for raw_variant in term.split(";")
            if (variant := raw_variant.strip(" ,")) not in ("", "null")
        )
        for term in separator.split(content)
    )
    return [list(variants) for variants in keywords if variants]


def strip_byline_prefix(byline: str) -> str:
    """Return `byline` without a leading "By"."""
    return re.sub(r"^by\b:?\s*", "", byline, flags=re.I)


def parse_date(text: str) -> datetime.date | None:
    """Parse the date of `20160317` or `2016-03-17T09:00:00+09:00`. Return None if `text` is invalid."""
    try:
        return datetime.date.fromisoformat(text[:10])
    except ValueError:
        return None

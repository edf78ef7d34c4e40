"""Normalisation and comparison of dates in any format, at a precision of one day."""

import re
import warnings
from datetime import datetime
from functools import lru_cache

lazy from dateutil.parser import parse

_YEAR_FIRST_PATTERN = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_YEAR_OR_MONTH_PATTERN = re.compile(r"(\d{4})(?:\.0|[-/](\d\d))?")


def normalize_date(value: object) -> str:
    """Return `value` as YYYY-MM-DD, YYYY-MM or YYYY.

    A value that cannot be parsed is returned case-folded if it contains a digit, and otherwise as "".
    """
    return "" if value is None else _normalize_date_string(str(value).strip())


def are_different_dates(left: str, right: str) -> bool:
    """Return whether two normalised dates conflict. "" matches any date, and a year or month its days."""
    return not (left.startswith(right) or right.startswith(left))


@lru_cache(maxsize=1 << 16)
def _normalize_date_string(text: str) -> str:
    if match := _YEAR_FIRST_PATTERN.match(text):
        return f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}"
    if match := _YEAR_OR_MONTH_PATTERN.fullmatch(text):
        return "-".join(filter(None, match.groups()))
    try:
        with warnings.catch_warnings(action="ignore"):
            # Without a fixed default, dateutil takes missing components from the current date.
            return str(parse(text, default=datetime(1, 1, 1), ignoretz=True).date())
    except ValueError, OverflowError:
        return text.casefold() if any(map(str.isdigit, text)) else ""  # A placeholder such as "n.d."

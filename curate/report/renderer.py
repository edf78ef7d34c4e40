"""Jinja rendering. Every interpolated value is escaped for the template's format, HTML or Markdown."""

import re
from functools import cache
from typing import Any

from markupsafe import Markup
lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from harvest.common.console import sanitize_text

_MARKDOWN_SYNTAX_PATTERN = re.compile(
    r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#=+-]"
    # Characters that trigger autolinks and emoji shortcodes on GitHub and Hugging Face.
    r"|:(?=//|[\w+-]+:)|(?<=www)\.",
    re.IGNORECASE,
)
_ORDERED_LIST_PATTERN = re.compile(r"^(\d+)([.)])(?= |$)")


def render_template(template_name: str, **context: Any) -> str:
    return _get_environment(template_name.endswith(".html")).get_template(template_name).render(**context)


def escape_markdown(value: object) -> str:
    """Return `value` as one line of literal Markdown text. A `Markup` value is returned unchanged."""
    if isinstance(value, Markup):
        return value
    line = " ".join(sanitize_text(value).split())
    return _ORDERED_LIST_PATTERN.sub(r"\1\\\2", _MARKDOWN_SYNTAX_PATTERN.sub(r"\\\g<0>", line))


def _format_autolink(url: str) -> str:
    """Return an HTTP(S) `url` as a Markdown autolink. Anything else stays text, and is escaped later."""
    is_safe_url = re.fullmatch(r"https?://[^\s<>]+", url) and url.isprintable()
    return Markup(f"<{url}>") if is_safe_url else url


def _sanitize_html_value(value: object) -> object:
    """Sanitise `value`. Autoescaping keeps bidirectional controls, which would reorder the page's text."""
    return value if isinstance(value, Markup) else sanitize_text(value)


@cache
def _get_environment(is_html: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("curate.report"),
        autoescape=is_html,
        finalize=_sanitize_html_value if is_html else escape_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["n"] = lambda number: f"{number:,.0f}"
    environment.filters["percent"] = lambda count, total: f"{100 * count / (total or 1):.1f}%"
    environment.filters["humanize"] = lambda identifier: identifier.replace("_", " ")
    environment.filters["format_column_type"] = _format_column_type
    environment.filters["autolink"] = _format_autolink
    return environment


def _format_column_type(column_type: Any) -> str:
    """Return the data card's description of a column type from the manifest."""
    if isinstance(column_type, list):
        return f"list of {_format_column_type(column_type[0])}"
    descriptions = {
        "date": "string (ISO date)",
        "day": "string (YYYY/MM/DD)",
        "time": "string (ISO time)",
        "json": "mixed",
    }
    return "object" if isinstance(column_type, dict) else str(descriptions.get(column_type, column_type))

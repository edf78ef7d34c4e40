"""The public `init` function, which generates a starter recipe for a news site."""

import json
import re
from pathlib import Path

import harvest
from curate.common.files import write_file
from curate.common.validation import validate_choice
from harvest.common.errors import InputError
from harvest.common.files import check_outside_release
from harvest.common.languages import list_known_languages, parse_language_tag

_RECIPE_TEMPLATE = """\
name = "{name}"
sources = [{{ use = "site", url = {url} }}]
steps = [
    {{ use = "required", fields = ["keyword"] }},  # Remove this for a site without keywords.
    {{ use = "language"{keep_setting} }},
    {{ use = "length", min_words = 100, iqr = 10 }},
    {{ use = "exact_duplicates" }}, {{ use = "near_duplicates" }},
    {{ use = "stock_keywords" }},  # Removes pages that have only the site-wide default keywords.
]
split = {{ dev = 0.1, test = 0.1 }}
"""


def init(url: str, out: str | Path | None = None, *, language: str | None = None) -> Path:
    """Write a recipe for the news site at `url`, and return its path. No request is sent.

    `out` defaults to a file named after the host. With `language`, the recipe keeps only that language.
    """
    try:
        site = harvest.Site(url=url)
    except ValueError as error:
        raise InputError(f"{error}.", "Specify the URL of a news site's front page.") from None
    name = re.sub(r"[^a-z0-9]+", "-", site.host.removeprefix("www.")).strip("-")[:80]
    keep_setting = (
        f', keep = ["{validate_choice(parse_language_tag(language), list_known_languages(), "--language")}"]'
        if language
        else ""
    )
    path = Path(out or f"{name}.toml").expanduser()
    check_outside_release(path)
    if path.exists():
        raise InputError(f"{path} already exists.", "Specify a different file with --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    # A JSON string is a valid TOML string unless it contains escaped surrogates.
    text = _RECIPE_TEMPLATE.format(
        name=name, url=json.dumps(site.front_url, ensure_ascii=False), keep_setting=keep_setting
    )
    write_file(path, [text.encode()])
    return path

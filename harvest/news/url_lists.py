"""A reader for URL lists: KPTimes' `id TAB url` files, and text or CSV lists with an optional header."""

import csv
import os
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from harvest.common.errors import InputError
from harvest.common.files import list_visible_files
from harvest.common.list_files import SEPARATORS, infer_split_from_name, iter_numbered_rows
from harvest.common.records import Split
from harvest.news.urls import unwrap_wayback_url

_URL = re.compile(
    r"(?:https?://[\w-]+(?:\.[\w-]+)*\.?(?::\d+)?(?=[/?#]|$)|(?://)?(?:[\w-]+\.)+[a-z]{2,}(?::\d+)?(?=/))"
    r"[^\s\"<>\x00-\x1f]*",
    re.I,
)
_KPTIMES_ID = re.compile(r"(?:ny|jp)\d{7}")
_DATA_FRAGMENT = re.compile(rf"{_KPTIMES_ID.pattern}|:/|www\.|/\d{{4}}/\d\d/\d\d/|\x00")
_URL_COLUMN_NAME = re.compile(r"(?:\w+[ _-])?(?:url|link|address)s?", re.I)
_ID_COLUMN_NAME = re.compile(r"(?:\w+[ _-])?id", re.I)
_NON_LIST_FILE = re.compile(
    r"\.(jsonl?|md|rst|html?|xml|warc|pdf|py|sh|ipynb|toml|ya?ml|log|zip|tar|parquet|md5|sha256)(\.gz)?$"
    r"|^(readme|licen[cs]e|thumbs\.db|desktop\.ini)\b|~$",
    re.I,
)
_ROW_HINT = "Write each row as a URL, or as an id, a tab and a URL; start a row with # to skip it."


class ListEntry(msgspec.Struct, frozen=True):
    """A row of a URL list. For a Wayback URL, `url` is the original and `timestamp` the capture time."""

    id: str | None
    url: str
    timestamp: str | None
    split: Split | None
    file: str
    line: int


class _Header(NamedTuple):
    separator: str
    column_names: list[str]
    url_index: int
    id_index: int | None


class _MalformedRowError(ValueError):
    """A row cannot be parsed. `read_url_list` adds the file and line number to the message."""


def find_list_files(path: Path) -> list[Path]:
    """Return `path`, or the URL lists in it if it is a directory.

    A file of unknown type counts as a list, so that no list is silently ignored.
    """
    if not path.is_dir():
        return [path]
    files = [file for file in list_visible_files(path) if not _NON_LIST_FILE.search(file.name)]
    if not files:
        raise InputError(
            f"{path} contains no URL list.", "Specify a text file of URLs, or a directory of such files."
        )
    return files


def read_url_list(path: str | os.PathLike[str]) -> list[ListEntry]:
    """Return the entries of the URL list at `path`, in order. Raise `InputError` at a malformed row."""
    path = Path(path)
    split = infer_split_from_name(path)
    entries: list[ListEntry] = []
    header = None
    for line_number, line in iter_numbered_rows(path):
        if new_header := _parse_header(line):
            header = new_header
            continue
        if not (entries or header) and _is_title(line):
            continue
        try:
            article_id, url = (
                _parse_row_with_header(line, header) if header else _parse_row_without_header(line)
            )
        except _MalformedRowError as error:
            raise InputError(f"{path}, line {line_number}: {error}: {line[:200]!r}.", _ROW_HINT) from None
        entries.append(ListEntry(article_id, *unwrap_wayback_url(url), split, str(path), line_number))
    if not entries:
        raise InputError(f"{path} lists no URL.", _ROW_HINT)
    return entries


def _split_cells(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise _MalformedRowError(f"the row cannot be split into columns ({error})") from None
    cells = map(str.strip, row)
    return [cell[1:-1] if len(cell) > 1 and cell[0] + cell[-1] in ("''", "<>") else cell for cell in cells]


def _split_on_any_separator(line: str) -> list[str]:
    """Return the non-empty cells of `line`, whose separator is unknown."""
    # A comma or semicolon is a separator unless it is quoted or in the query of a URL.
    matches = re.findall(r"\"([^\"]*)\"|'([^'\s]*)'|<([^>]*)>|([^\s,;|?]+(?:\?\S*[^\s,;|])?)", line)
    return [cell for groups in matches if (cell := "".join(groups).strip())]


def _is_title(line: str) -> bool:
    """Return whether `line` is a title. A line with a fragment of an id or URL is a (malformed) row."""
    return not _DATA_FRAGMENT.search(line) and not any(map(_URL.fullmatch, _split_on_any_separator(line)))


def _parse_header(line: str) -> _Header | None:
    if "/" in line or len(line) > 1000:
        return None
    separator = next((candidate for candidate in SEPARATORS if candidate in line.strip(" ")), "\t")
    column_names = _split_cells(line, separator)
    url_index = next(
        (index for index, name in enumerate(column_names) if _URL_COLUMN_NAME.fullmatch(name)), None
    )
    id_index = next(
        (index for index, name in enumerate(column_names) if _ID_COLUMN_NAME.fullmatch(name)), None
    )
    # "url" alone and "My list of URLs" are titles: they do not define columns.
    if url_index is None or sum(map(bool, column_names)) < 2 or (separator == " " and id_index is None):
        return None
    return _Header(separator, column_names, url_index, id_index)


def _parse_row_with_header(line: str, header: _Header) -> tuple[str | None, str]:
    """Return the (id or None, URL) of `line`, from the columns that `header` defines."""
    cells = _split_cells(line, header.separator)
    if any(cells[len(header.column_names) :]):
        raise _MalformedRowError(
            "the row has more columns than the header (quote a URL that contains the separator)"
        )
    cells += [""] * len(header.column_names)
    if not _URL.fullmatch(cells[header.url_index]):
        raise _MalformedRowError(
            f"the column {header.column_names[header.url_index]!r} contains no http(s) URL"
        )
    return None if header.id_index is None else cells[header.id_index] or None, cells[header.url_index]


def _parse_row_without_header(line: str) -> tuple[str | None, str]:
    """Return the (id or None, URL) of `line`, identifying the columns by their content."""
    cells = (
        [cell for cell in _split_cells(line, "\t") if cell] if "\t" in line else _split_on_any_separator(line)
    )
    urls = [cell for cell in cells if _URL.fullmatch(cell)]
    if len(urls) != 1:
        raise _MalformedRowError(
            "the row contains several URLs" if urls else "the row contains no http(s) URL"
        )
    if len(re.findall(r"https?://", unwrap_wayback_url(urls[0])[0].partition("?")[0])) > 1:
        raise _MalformedRowError("two rows are concatenated")
    if len(cells) == 1:
        return None, urls[0]
    # A URL cannot contain a tab, so text after a tab is another column and not the rest of the URL.
    if cells[1] == urls[0] and (len(cells) == 2 or "\t" in line):
        return cells[0], urls[0]
    if len(cells) == 2 and _KPTIMES_ID.fullmatch(cells[1]):
        return cells[1], urls[0]
    raise _MalformedRowError(
        "the row contains more than an id and a URL (name the columns id and url in a header row, "
        "quote a URL that contains a comma, and write a space in a URL as %20)"
    )

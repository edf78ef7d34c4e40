"""Reader for the SGML files of Reuters-21578, with the standard ModApte split. Keywords are topic codes."""

import html
import re
from collections.abc import Iterator

from curate.readers.input_files import InputFile, Row, Table
from curate.readers.parts import InvalidRow
from curate.readers.published.documents import collapse_whitespace, find_common_directory, to_keyphrases
from curate.readers.published.file_set import FileSet
from curate.readers.splits import parse_split_name
from harvest.common.records import Record, Split

_STORY_START_PATTERN = re.compile(r"<REUTERS ([^<>]*)>")
# Control characters except tab, LF and CR, as character references or literals.
_CONTROL_CHARACTER_PATTERN = re.compile(
    r"&#(?:[0-8]|1[124-9]|2\d|3[01]|127);|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DATE_PATTERN = re.compile(rf"(\d\d?)-({'|'.join(_MONTHS)})-(\d{{4}})")


def read_tables(file_set: FileSet) -> Iterator[Table]:
    """Yield the train and test tables, and a table without a split for the stories that ModApte omits."""
    files = [
        file_set.claim_file(file)
        for file in file_set.list_unclaimed(".sgm", ".sgml")
        if b"<REUTERS " in file.read_head()
    ]
    present_splits = {split for file in files for split, *_ in _iter_stories(file)}
    splits: tuple[Split | None, ...] = ("train", "test", None)
    for split in splits:
        if split in present_splits:
            root_name = files[0].name if len(files) == 1 else find_common_directory(files)
            yield Table(f"{root_name}/{split or 'unused'}", "reuters-sgml", split, _iter_rows(files, split))


def _iter_stories(file: InputFile) -> Iterator[tuple[Split | None, str | None, int, str]]:
    """Yield (split, id, line number, markup after the start tag) for each story in `file`."""
    prologue, *segments = _STORY_START_PATTERN.split(file.path.read_text(encoding="latin-1"))
    line_number = prologue.count("\n") + 1
    for attribute_text, markup in zip(segments[::2], segments[1::2], strict=True):
        attributes = dict(re.findall(r'(\w+)="([^"]*)"', attribute_text))
        split = (
            parse_split_name(attributes.get("LEWISSPLIT", "")) if attributes.get("TOPICS") == "YES" else None
        )
        yield split, attributes.get("NEWID"), line_number, markup
        line_number += attribute_text.count("\n") + markup.count("\n")


def _iter_rows(files: list[InputFile], requested_split: Split | None) -> Iterator[Row | InvalidRow]:
    for file in files:
        for split, story_id, line_number, markup in _iter_stories(file):
            if split == requested_split and "</REUTERS>" in markup:
                yield Row(file.name, line_number, {"id": story_id, **_parse_story(markup)})
            elif split == requested_split:
                yield InvalidRow(file.name, line_number, "the story is cut short before </REUTERS>")


def _parse_story(markup: str) -> Record:
    topics, locations = (
        re.findall("<D>([^<]*)</D>", _extract_element(tag, markup)) for tag in ("TOPICS", "PLACES")
    )
    # An unprocessed story has its text directly in TEXT, without a BODY element.
    body = _extract_element("TEXT" if '<TEXT TYPE="UNPROC"' in markup else "BODY", markup)
    record: Record = {
        "title": _clean_text(_extract_element("TITLE", markup)),
        "abstract": _clean_text(body),
        "keyword": to_keyphrases(topics),
        "categories": topics,
        "places": locations,
    }
    if date := _DATE_PATTERN.search(_extract_element("DATE", markup)):
        record["date"] = f"{date[3]}-{_MONTHS.index(date[2]) + 1:02}-{date[1]:0>2}"
    return record


def _extract_element(tag: str, markup: str) -> str:
    """Return the content of the first `tag` element in `markup`, or "" if there is none."""
    return markup.partition(f"<{tag}")[2].partition(">")[2].partition(f"</{tag}>")[0]


def _clean_text(text: str) -> str:
    return collapse_whitespace(html.unescape(_CONTROL_CHARACTER_PATTERN.sub("", text)))

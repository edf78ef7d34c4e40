"""Reading of list files, such as URL and PMID lists: their rows, and the split in their file name."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from harvest.common.errors import InputError
from harvest.common.files import open_input
from harvest.common.limits import MAX_RECORD_BYTES
from harvest.common.records import SPLIT_WORDS, Split

SEPARATORS = "\t;,| "
# A comment, a Markdown code fence or Excel's `sep=` line. A spreadsheet error value, such as #N/A, is not a
# comment: it starts an invalid row.
_COMMENT = re.compile(r"#(?!N/A\b|(?:DIV/0|NAME|NULL|NUM|REF|VALUE)[!?])|```|sep=?$")
# A quoted cell that is not closed at the end of the line.
_UNCLOSED_CELL = re.compile(r'(?:^|[\t;,|]) *"(?:[^"]|"")*+$')
# The next line of such a cell: it has no closing quote, or one that ends the cell.
_CELL_CONTINUATION = re.compile(r'(?:[^"]|"")*+(?:$|" *(?:$|[\t;,|]))')


def infer_split_from_name(path: Path) -> Split | None:
    """Return the split that the file name denotes, if any. Raise `InputError` if it is ambiguous."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path.name)
    splits = {SPLIT_WORDS[word] for word in map(str.lower, words) if word in SPLIT_WORDS}
    if len(splits) > 1:
        raise InputError(
            f"{path}: the file name determines the split, but it names {' and '.join(sorted(splits))}.",
            "Rename the file so that it contains at most one of the words train, dev and test.",
        )
    return splits.pop() if splits else None


def iter_numbered_rows(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (first line number, text) for each row that is neither blank nor a comment.

    A line break inside a quoted cell becomes a space.
    """
    lines = _iter_numbered_lines(path)
    for line_number, line in lines:
        content = line.strip().strip(SEPARATORS + "\"'")
        if not content or _COMMENT.match(content):
            continue
        row_lines, is_in_quotes = [line], bool(line.count('"') % 2 and _UNCLOSED_CELL.search(line))
        while is_in_quotes:
            _, next_line = next(lines, (0, None))
            if next_line is None or not _CELL_CONTINUATION.match(next_line):
                raise InputError(f"{path}, line {line_number}: a quote is not closed.", "Close or remove it.")
            row_lines.append(next_line)
            is_in_quotes = next_line.count('"') % 2 == 0
        yield line_number, " ".join(row_lines)


def _iter_numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_input(path) as stream:
        stream.set_read_limit(MAX_RECORD_BYTES, "a line")
        # Latin-1 preserves the bytes. Each line is decoded separately, so that an error has a line number.
        for line_number, raw_line in enumerate(io.TextIOWrapper(io.BufferedReader(stream), "latin-1"), 1):
            stream.set_read_limit(MAX_RECORD_BYTES, "a line")
            try:
                yield line_number, raw_line.removesuffix("\n").encode("latin-1").decode("utf-8-sig")
            except UnicodeDecodeError:
                raise InputError(
                    f"{path}, line {line_number}: not UTF-8 text.", "Save the list as UTF-8."
                ) from None

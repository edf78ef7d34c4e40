"""Reader for the line-aligned source and target files of sequence-to-sequence models.

A source line is "title <eos> abstract", and a target line is "a;b;<peos>;c".
"""

import re
from collections.abc import Iterator
from itertools import zip_longest

from curate.readers.input_files import InputFile, Row, Table, iter_bounded_lines
from curate.readers.limits import SIZE_LIMIT_MESSAGE
from curate.readers.parts import InvalidRow
from curate.readers.published.documents import collapse_whitespace, to_keyphrases
from curate.readers.published.file_set import FileSet
from harvest.common.errors import InputError
from harvest.common.limits import MAX_RECORD_BYTES

# The name of a target file is that of its source file, with the source word replaced by a target word.
_SOURCE_WORD_PATTERN = re.compile(r"(?<![a-z])(src|source|context)(?![a-z])")
_TARGET_WORDS = ("trg", "tgt", "target", "allkeywords")


def read_tables(file_set: FileSet) -> Iterator[Table]:
    """Yield a table for each source file that has a target file, or has the word "src" and a split."""
    for source_file in file_set.list_unclaimed(".txt", ".src", ".source"):
        file_name = source_file.name.rpartition("/")[2]
        if not (source_word := _SOURCE_WORD_PATTERN.search(file_name)):
            continue
        candidates = (
            file_set.claim_sidecar(source_file, _SOURCE_WORD_PATTERN.sub(word, file_name, count=1))
            for word in _TARGET_WORDS
        )
        target_file = next(filter(None, candidates), None)
        if target_file or (source_word[0] == "src" and source_file.inferred_split):
            rows = _iter_rows(file_set.claim_file(source_file), target_file)
            yield Table(source_file.name, "src-trg", source_file.inferred_split, rows)


def _iter_rows(source_file: InputFile, target_file: InputFile | None) -> Iterator[Row | InvalidRow]:
    """Yield a row per nonblank line pair. Its id is the 0-based line index, as in tools for this layout."""
    line_pairs = zip_longest(_iter_lines(source_file), _iter_lines(target_file) if target_file else ())
    for index, (source_line, target_line) in enumerate(line_pairs):
        if not (source_line or "").strip() and not (target_line or "").strip():
            continue
        if target_file and (source_line is None or target_line is None):
            shorter_file, longer_file = (
                (source_file, target_file) if source_line is None else (target_file, source_file)
            )
            raise InputError(
                f"{longer_file.name}:{index + 1}: {shorter_file.name} has no corresponding line, so the "
                "files are not aligned.",
                hint="Download both files again.",
            )
        if len(source_line) + len(target_line or "") > MAX_RECORD_BYTES:
            yield InvalidRow(source_file.name, index + 1, SIZE_LIMIT_MESSAGE)
            continue
        title, abstract = source_line.split("<eos>", 1) if "<eos>" in source_line else ("", source_line)
        keyphrases = to_keyphrases((target_line or "").replace("<peos>", ";").split(";"))
        record = {
            "id": str(index),
            "title": collapse_whitespace(title),
            "abstract": collapse_whitespace(abstract),
            "keyword": keyphrases,
        }
        yield Row(source_file.name, index + 1, record)


def _iter_lines(file: InputFile) -> Iterator[str]:
    # Universal newlines are disabled, because a carriage return inside a text would misalign later lines.
    with file.open_text(newline="\r" if file.has_cr_newlines else "\n") as stream:
        yield from iter_bounded_lines(stream)

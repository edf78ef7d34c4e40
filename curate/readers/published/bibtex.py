"""Reader for BibTeX, as exported by the ACM Digital Library and the ACL Anthology. LaTeX is not decoded."""

import re
from collections.abc import Iterator

from curate.readers.input_files import InputFile, Row, Table, iter_bounded_lines
from curate.readers.limits import SIZE_LIMIT_MESSAGE
from curate.readers.parts import InvalidRow
from curate.readers.published.documents import MalformedDocumentError, collapse_whitespace, to_keyphrases
from curate.readers.published.file_set import FileSet
from harvest.common.limits import MAX_RECORD_BYTES
from harvest.common.records import Record

# Group 1 is the entry type.
_ENTRY_START_PATTERN = re.compile(r"\s*@\s*(\w+)\s*[{(]")
_CITATION_KEY_PATTERN = re.compile(r"\s*([^,\s}]*)\s*")
# Group 1 is the next field name, or None at the end of the entry.
_FIELD_START_PATTERN = re.compile(r"(?:[\s,]|%.*\n)*+(?:([\w.:+-]+)\s*=|[})])")
# Group 1 is an opening brace or quote, or else a macro name or number.
_OPERAND_PATTERN = re.compile(r'\s*([{"]|[^\s,#})]+)')
_CONCATENATION_PATTERN = re.compile(r"\s*#")
_DELIMITER_PATTERN = re.compile(r'\\.|[{}"]')
# A @string macro can concatenate earlier macros, so its length could double with every line.
_MAX_MACRO_CHARACTERS = 4096


def read_tables(file_set: FileSet) -> Iterator[Table]:
    for file in file_set.list_unclaimed(".bib", ".bibtex"):
        decompressed_file = file_set.claim_file(file)
        rows = _iter_rows(decompressed_file)
        yield Table(file.name, "bibtex", file.inferred_split, rows, decompressed_file.get_expansion_counter())


def _iter_rows(file: InputFile) -> Iterator[Row | InvalidRow]:
    macros: dict[str, str] = {}
    for line_number, text in _iter_entry_chunks(file):
        position = 0
        try:
            if len(text) > MAX_RECORD_BYTES:
                raise MalformedDocumentError(SIZE_LIMIT_MESSAGE)
            while entry := _ENTRY_START_PATTERN.match(text, position):
                entry_type = entry[1].lower()
                if entry_type in ("comment", "preamble"):
                    break
                if entry_type == "string":
                    definitions, position = _parse_fields(text, entry.end(), macros)
                    if any(len(value) > _MAX_MACRO_CHARACTERS for value in definitions.values()):
                        raise MalformedDocumentError(
                            f"a @string of over {_MAX_MACRO_CHARACTERS:,} characters"
                        )
                    macros.update(definitions)
                elif citation_key := _CITATION_KEY_PATTERN.match(text, entry.end()):
                    fields, position = _parse_fields(text, citation_key.end(), macros)
                    yield Row(file.name, line_number, _build_record(citation_key[1], fields))
        except MalformedDocumentError as error:
            yield InvalidRow(file.name, line_number, error.cause)


def _iter_entry_chunks(file: InputFile) -> Iterator[tuple[int, str]]:
    """Split `file` before each line that starts an entry, and yield (first line number, text).

    An unclosed brace therefore invalidates only its chunk. A chunk over `MAX_RECORD_BYTES` is truncated.
    """
    first_line_number, chunk_length = 1, 0
    lines: list[str] = []
    with file.open_text() as stream:
        for line_number, line in enumerate(iter_bounded_lines(stream), 1):
            if _ENTRY_START_PATTERN.match(line):
                yield first_line_number, "".join(lines)
                first_line_number, chunk_length, lines = line_number, 0, []
            if chunk_length <= MAX_RECORD_BYTES:
                chunk_length += len(line)
                lines.append(line)
    yield first_line_number, "".join(lines)


def _parse_fields(text: str, position: int, macros: dict[str, str]) -> tuple[dict[str, str], int]:
    """Parse the fields from `position` on. Return them by lowercase name, and the end of the entry."""
    fields: dict[str, str] = {}
    remaining_characters = MAX_RECORD_BYTES
    while field := _FIELD_START_PATTERN.match(text, position):
        if field[1] is None:
            return fields, field.end()
        value, position = _parse_value(text, field.end(), macros, remaining_characters)
        fields[field[1].lower()] = value
        remaining_characters -= len(value)
    raise MalformedDocumentError("the entry is cut short, or its braces do not balance")


def _parse_value(text: str, position: int, macros: dict[str, str], max_characters: int) -> tuple[str, int]:
    """Parse the operands joined by "#" at `position`. Return the macro-expanded value and its end."""
    value = ""
    while operand := _OPERAND_PATTERN.match(text, position):
        if operand[1] in ("{", '"'):
            position = _find_string_end(text, operand.end(), "}" if operand[1] == "{" else '"')
            value += text[operand.end() : position - 1]
        else:
            position = operand.end()
            value += macros.get(operand[1].lower(), operand[1])
        if len(value) > max_characters:
            raise MalformedDocumentError(SIZE_LIMIT_MESSAGE)
        if not (operator := _CONCATENATION_PATTERN.match(text, position)):
            break
        position = operator.end()
    return value, position


def _find_string_end(text: str, position: int, closing_delimiter: str) -> int:
    """Return the index after the first unescaped `closing_delimiter` that is outside nested braces."""
    depth = 0
    for delimiter in _DELIMITER_PATTERN.finditer(text, position):
        if depth == 0 and delimiter[0] == closing_delimiter:
            return delimiter.end()
        depth += (delimiter[0] == "{") - (delimiter[0] == "}")
    raise MalformedDocumentError("a brace or quote is never closed")


def _build_record(citation_key: str, fields: dict[str, str]) -> Record:
    extra_fields = {
        name: collapse_whitespace(value) for name, value in fields.items() if name not in ("id", "keyword")
    }
    keywords = extra_fields.pop("keywords", fields.get("keyword", ""))
    record: Record = {
        "id": citation_key or None,
        "title": extra_fields.pop("title", ""),
        "abstract": extra_fields.pop("abstract", ""),
        "keyword": to_keyphrases(keywords.split(";" if ";" in keywords and "," not in keywords else ",")),
    }
    if "year" in extra_fields and "date" not in extra_fields:
        record["date"] = extra_fields.pop("year")
    return record | extra_fields

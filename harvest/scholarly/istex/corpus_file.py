"""Parser for `.corpus` files: a free-text header, an `[ISTEX]` line, then an identifier or query per line."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from harvest.common.errors import InputError

DOCUMENT_ID_PATTERN = re.compile(r"[0-9A-F]{40}", re.I)
_VALUE_PATTERNS = {
    "id": DOCUMENT_ID_PATTERN,
    "ark": re.compile(r"ark:/67375/[\w-]+"),
    "doi": re.compile(r"10\.\d+(\.\d+)*/\S+"),
    "query": re.compile(r".+"),
}
# The metadata field for each identifier type.
IDENTIFIER_FIELDS = {"id": "id", "ark": "arkIstex", "doi": "doi"}
_ENTRY_PATTERN = re.compile(r"(\w+)(?:\s*=\s*|\s+)(.*)")
_MAX_IDENTIFIERS_PER_QUERY = 40


class CorpusEntry(NamedTuple):
    """One line of a `.corpus` file. `type` is "id", "ark", "doi" or "query"."""

    type: str
    value: str


def read_corpus_file(path: Path) -> list[CorpusEntry]:
    """Return the entries below `[ISTEX]`. Blank lines, `#` comments and `field` lines are skipped."""
    content = path.read_bytes()
    # The header may be in any encoding and is not used, so a decoding error matters only in an entry.
    lines = [line.strip() for line in content.decode(json.detect_encoding(content), "replace").splitlines()]
    normalized_lines = [line.partition("#")[0].strip().upper() for line in lines]
    if "[ISTEX]" not in normalized_lines:
        raise InputError(f"{path} has no [ISTEX] line.", "Add that line above the identifiers.")
    start = normalized_lines.index("[ISTEX]") + 1
    entries = []
    for line_number, line in enumerate(lines[start:], start + 1):
        match = _ENTRY_PATTERN.fullmatch(line)
        entry_type, value = (match[1].lower(), match[2]) if match else ("", "")
        if not line or line.startswith("#") or entry_type == "field":
            continue
        # Strip a trailing comment. An older DOI or a query may itself contain "#".
        value = re.split({"doi": r"\s#", "query": r'\s#[^"]*$'}.get(entry_type, "#"), value)[0].strip()
        if (
            entry_type not in _VALUE_PATTERNS
            or not _VALUE_PATTERNS[entry_type].fullmatch(value)
            or "\ufffd" in value
        ):
            raise InputError(
                f"{path}, line {line_number}: {line[:100]!r} is not a valid identifier or query.",
                "Use `id` with 40 hexadecimal digits, `ark ark:/67375/...`, `doi 10...` or `query = ...`, "
                "and save the file as UTF-8.",
            )
        entries.append(CorpusEntry(entry_type, value.upper() if entry_type == "id" else value))
    if not entries:
        raise InputError(f"{path} has no entries.", "Add identifiers or a query below [ISTEX].")
    return entries


def build_queries(entries: Sequence[CorpusEntry]) -> Iterator[tuple[str, list[CorpusEntry]]]:
    """Yield (Lucene query, identifier entries that it should match) pairs that cover `entries`.

    Identifiers of one type are looked up in batches. A "query" entry is yielded unchanged, with no entries.
    """
    for entry_type, group in groupby(sorted(set(entries)), key=lambda entry: entry.type):
        group_entries = list(group)
        if entry_type == "query":
            yield from ((entry.value, []) for entry in group_entries)
            continue
        for start in range(0, len(group_entries), _MAX_IDENTIFIERS_PER_QUERY):
            batch = group_entries[start : start + _MAX_IDENTIFIERS_PER_QUERY]
            # DOIs are case-insensitive, but Istex's exact search is case-sensitive.
            case_converters = (str, str.lower, str.upper) if entry_type == "doi" else (str,)
            quoted_values = {
                json.dumps(convert_case(entry.value), ensure_ascii=False)
                for entry in batch
                for convert_case in case_converters
            }
            search_field = f"{IDENTIFIER_FIELDS[entry_type]}{'' if entry_type == 'id' else '.raw'}"
            yield f"{search_field}:({' '.join(sorted(quoted_values))})", batch

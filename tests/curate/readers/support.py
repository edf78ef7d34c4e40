"""Helpers that write small corpora and parse the result of `open_corpus`."""

import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from msgspec.structs import asdict

from curate.readers import Fields, open_corpus
from harvest.common.errors import InputError

RECORDS = [
    {"id": "007", "title": "Café prices", "abstract": 'Beans rose, again; the "market" shrugged.'},
    {"id": "008", "title": "Tide tables", "abstract": "The harbour opens at dawn.\nBoats wait."},
]


def make_jsonl(records=RECORDS):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def to_bytes(content):
    return content.encode() if isinstance(content, str) else content


def write_tree(path, content):
    """Write text or bytes as a file, or a dict of names and contents as a directory. Return `path`."""
    if isinstance(content, dict):
        path.mkdir(parents=True, exist_ok=True)
        for name, child_content in content.items():
            write_tree(path / name, child_content)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_bytes(content))
    return path


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def make_tar(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(to_bytes(content))
            archive.addfile(member, io.BytesIO(to_bytes(content)))
    return buffer.getvalue()


class ParsedCorpus:
    """Opens `corpus` with the field `overrides`, and parses the lines of all parts.

    Attributes:
        core_records: The records with only their core fields, under the canonical names.
        splits: The split of each part, by its name relative to the parent directory of `corpus`.
        part_sizes: The (split, record count) of each part.
        ignored_files: Names relative to the parent directory of `corpus`.
        line_numbers: The input line number of each record in a converted part.
    """

    def __init__(self, corpus, **overrides):
        prefix = f"{corpus.parent}/" if isinstance(corpus, Path) else ""
        with tempfile.TemporaryDirectory() as temp_directory:
            opened = open_corpus(corpus, Path(temp_directory), Fields(**overrides))
            texts = [part.path.read_bytes().decode("utf-8-sig") for part in opened.parts]
        self.parts = opened.parts
        part_records = [[json.loads(line) for line in text.split("\n") if line.strip()] for text in texts]
        self.records = [record for records in part_records for record in records]
        self.core_records = [
            {field: record.get(key) for field, key in asdict(part.fields).items() if key is not None}
            for part, records in zip(self.parts, part_records, strict=True)
            for record in records
        ]
        self.splits = {part.name.removeprefix(prefix): part.split for part in self.parts}
        self.part_sizes = [
            (part.split, len(records)) for part, records in zip(self.parts, part_records, strict=True)
        ]
        self.ignored_files = [name.removeprefix(prefix) for name in opened.ignored_files]
        self.invalid_rows = [row for part in self.parts for row in part.invalid_rows]
        self.line_numbers = [line for part in self.parts for _, line in part.origins or []]


def capture_error(corpus, **overrides):
    """Assert that opening `corpus` raises an `InputError` with a hint, and return its message and hint."""
    with pytest.raises(InputError) as error_info:
        ParsedCorpus(corpus, **overrides)
    assert error_info.value.hint
    return str(error_info.value)

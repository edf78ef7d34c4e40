"""The argument and result types of `open_corpus`."""

import os
from pathlib import Path

import msgspec
lazy import pandas

from curate.readers.origins import Origins
from harvest.common.records import Split

type CorpusInput = str | os.PathLike[str] | pandas.DataFrame


class Fields(msgspec.Struct, frozen=True):
    """The record key that stores each core field.

    In a `Part`, None means that the field is absent. In overrides, None means that the key is detected.
    """

    id: str | None = None
    title: str | None = None
    abstract: str | None = None
    keyword: str | None = None


class OptionalFields(Fields, frozen=True):
    """Overrides shared by several corpora. If a corpus lacks a key, the field is detected without error."""


class InvalidRow(msgspec.Struct, frozen=True):
    """A row or document that cannot be converted to a JSON line.

    `cause` is written to output files such as `removed.jsonl`, so rewording it changes their content.
    """

    file: str
    line: int
    cause: str


class Part(msgspec.Struct, frozen=True):
    """One file, sheet or directory of documents, available as uncompressed UTF-8 JSON Lines at `path`.

    Attributes:
        name: The name by which the user knows the input.
        layout: The input format, such as "csv" or "inspec".
        origins: The input (file name, line or row number) of each line of `path`. None if line n of `path`
            is line n of `name`.
        invalid_rows: The input rows that are omitted from `path`.
        aliases: The record key of each known non-core field that is not stored under its canonical name,
            such as {"date": "Date"}.
    """

    name: str
    path: Path
    layout: str
    split: Split | None
    fields: Fields
    origins: Origins | list[tuple[str, int]] | None = None
    invalid_rows: list[InvalidRow] = []
    aliases: dict[str, str] = {}


class OpenedCorpus(msgspec.Struct, frozen=True):
    """The parts of a corpus, and the names of its files and sheets that were not read."""

    parts: list[Part]
    ignored_files: list[str]

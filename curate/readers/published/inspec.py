"""Reader for Inspec (Hulth 2003): ID.abstr, with keyphrases in ID.uncontr and thesaurus terms in ID.contr."""

import re
from collections.abc import Iterator

from curate.readers.input_files import InputFile, Table
from curate.readers.published.documents import collapse_whitespace, read_document_tables, to_keyphrases
from curate.readers.published.file_set import FileSet
from harvest.common.records import Record

# A line that starts with a tab continues the previous line.
_LINE_END_PATTERN = re.compile(r"\n(?!\t)")


def read_tables(file_set: FileSet) -> Iterator[Table]:
    def parse_document(file: InputFile) -> Record:
        title, *body_lines = _LINE_END_PATTERN.split(file.read_text())
        record: Record = {
            "title": collapse_whitespace(title),
            "abstract": collapse_whitespace(" ".join(body_lines)),
        }
        for field, suffix in (("keyword", "uncontr"), ("keyword_controlled", "contr")):
            if keyphrase_file := file_set.claim_sidecar(file, f"{file.stem}.{suffix}"):
                record[field] = to_keyphrases(keyphrase_file.read_text().split(";"))
        return record

    return read_document_tables("inspec", file_set, file_set.list_unclaimed(".abstr"), parse_document)

"""Reader for Istex exports, which have one directory of metadata and text files per document."""

from collections import defaultdict
from collections.abc import Iterator

import harvest
from curate.readers.input_files import InputFile, Table
from curate.readers.published.documents import MalformedDocumentError, read_document_tables
from curate.readers.published.file_set import FileSet
from harvest.common.records import Record


def read_tables(file_set: FileSet) -> Iterator[Table]:
    # The metadata is stored in ID/ID.json, where ID has 40 hexadecimal digits.
    metadata_files = [
        file
        for file in file_set.list_unclaimed(".json")
        if len(file.stem) == 40 and file.directory.endswith(file.stem)
    ]
    if not any(b'"ark:/67375/' in file.read_head(2**20) for file in metadata_files):  # Istex's ARK prefix.
        return iter(())

    # By document id, then by component, such as the metadata or the TEI.
    component_files = defaultdict[str, dict[str, InputFile]](dict)
    for file in file_set.list_unclaimed(".json", ".txt", ".ocr", ".tei", ".xml"):
        if parsed_name := harvest.parse_istex_file_name(file.name):
            document_id, component = parsed_name
            component_files[document_id][component] = file_set.claim_file(file)

    def parse_document(metadata_file: InputFile) -> Record:
        document_id = metadata_file.stem.upper()
        try:
            contents = {name: file.path.read_bytes() for name, file in component_files[document_id].items()}
            return harvest.build_istex_record(document_id, contents, {})
        except ValueError as error:
            raise MalformedDocumentError(f"damaged Istex metadata ({error})") from error

    document_files = [file for file in metadata_files if harvest.parse_istex_file_name(file.name)]
    return read_document_tables("istex-export", file_set, document_files, parse_document)

"""The `pdf` step: converts the PDFs that records refer to, and stores their text in the records."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, tee
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from curate.common.executor import parallel_map_python
from curate.corpus import Corpus
from curate.corpus.actions import Drop, Finding, Update
from curate.papers.tei import Paper, read_tei
from curate.steps.base import Step
from harvest.common.errors import InputError
from harvest.common.progress import track_progress
from harvest.common.records import Record
from harvest.common.redaction import redact_emails
lazy from curate.papers.conversion import Conversion, convert_pdfs
lazy from curate.papers.grobid import connect_to_grobid

_RECORDS_PER_TASK = 8

# A row, its record, and the conversion of each of its PDFs.
type _ConvertedRecord = tuple[int, Record, list[Conversion]]


class Pdf(Step, frozen=True):
    """Replace the PDF path in `field`, which is relative to the data directory, with the extracted text.

    By default a record has one PDF, whose text is stored in `text_field`. If `within` is set, it names a list
    of objects, such as versions, each of which has a PDF and receives its sections.
    """

    local_keys = ("grobid",)
    # A record that this step drops has no text to release.
    evicts_published = True

    field: str = "pdf"
    text_field: str = "full_text"
    within: str = ""
    # The minimum number of converted PDFs. A record with fewer is dropped.
    at_least: Annotated[int, Meta(ge=0)] = 1
    # The URL of a GROBID server. If empty, the embedded converter is used.
    grobid: str = ""

    def check_ready(self) -> None:
        if self.grobid:
            connect_to_grobid(self.grobid)

    def decide(self, corpus: Corpus) -> Iterator[Drop | Update | Finding]:
        # The converter reads ahead in one iterator, and its results are matched to the records of the other.
        submitted_records, received_records = tee(
            (row, record) for row, record in enumerate(corpus.records()) if self._needs_conversion(record)
        )
        paths = (
            _resolve_pdf_path(corpus.workspace, pdf_object.get(self.field), record)
            for _, record in submitted_records
            for pdf_object in self._get_pdf_objects(record)
        )
        conversions = convert_pdfs(paths, corpus.workspace / "cache", self.grobid or None)
        converter_counts, failure_counts = Counter[str](), Counter[str]()

        def iter_converted_records() -> Iterator[_ConvertedRecord]:
            for row, record in received_records:
                record_conversions = list(islice(conversions, len(self._get_pdf_objects(record))))
                converter_counts.update(conversion.converter for conversion in record_conversions)
                yield row, record, record_conversions

        with track_progress("Converting", len(corpus)) as progress:
            for action, failure_reasons in parallel_map_python(
                self._process_record, iter_converted_records(), items_per_task=_RECORDS_PER_TASK
            ):
                failure_counts.update(failure_reasons)
                yield action
                progress.advance()
        next(conversions, None)  # Exhausts the generator, which shuts down its workers.
        yield Finding({"pdfs": dict(converter_counts), "not_converted": dict(sorted(failure_counts.items()))})

    def _needs_conversion(self, record: Record) -> bool:
        """Return false if `record` has no PDF path, because its text is from a source or a previous release.

        An empty `within` list is processed, so that `at_least` applies to it.
        """
        pdf_objects = self._get_pdf_objects(record)
        return not pdf_objects or any(pdf_object.get(self.field) for pdf_object in pdf_objects)

    def _get_pdf_objects(self, record: Record) -> list[Record]:
        """Return the objects that may have a PDF path: the list `within`, or else `record` itself."""
        return get_object_list(record, self.within) if self.within else [record]

    def _process_record(self, converted_record: _ConvertedRecord) -> tuple[Drop | Update, list[str]]:
        """Return the action for one record, and the failure reason of each of its PDFs without text."""
        row, record, conversions = converted_record
        results = list(map(_read_paper, conversions))
        action = (
            self._make_list_action(row, record, results)
            if self.within
            else self._make_single_action(row, results[0])
        )
        return action, [result for result in results if isinstance(result, str)]

    def _make_single_action(self, row: int, result: Paper | str) -> Drop | Update:
        if isinstance(result, Paper):
            text = redact_emails("\n\n".join(result.paragraphs()))
            return Update(row, {self.text_field: text}, without=(self.field,))
        if self.at_least:
            return Drop(row, "not_converted", {"cause": result})
        return Update(row, {"not_converted": result}, without=(self.field,))

    def _make_list_action(self, row: int, record: Record, results: list[Paper | str]) -> Drop | Update:
        """Merge each paper into its object of the `within` list, and move failures to `missing_<within>`."""
        missing_field = f"missing_{self.within}"
        converted_objects, missing_objects = [], get_object_list(record, missing_field)
        for pdf_object, result in zip(self._get_pdf_objects(record), results, strict=True):
            if isinstance(result, Paper):
                retained_fields = {key: value for key, value in pdf_object.items() if key != self.field}
                converted_objects.append(retained_fields | redact_emails(msgspec.to_builtins(result)))
            else:
                missing_objects.append({"id": pdf_object.get("id"), "reason": result})
        if len(converted_objects) < self.at_least:
            return Drop(
                row,
                f"too_few_{self.within}",
                {self.within: len(converted_objects), missing_field: missing_objects},
            )
        return Update(row, {self.within: converted_objects, missing_field: missing_objects})


def get_object_list(record: Record, field: str) -> list[Record]:
    """Return the objects in `field`, if any. Raise `InputError` if its value is not a list of objects."""
    value = record.get(field) or []
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise InputError(
            f"Record {record['id']}: `{field}` is not a list of objects.",
            "Fix the record, or specify a different field.",
        )
    return value


def _resolve_pdf_path(data_directory: Path, value: Any, record: Record) -> Path:
    """Return the relative path `value` under `data_directory`.

    Absolute paths and ".." raise `InputError`, so that an untrusted record cannot copy arbitrary local files
    into a release.
    """
    path = PurePosixPath(value.replace("\\", "/")) if isinstance(value, str) and value else None
    if path is None or ".." in path.parts or Path(path).anchor:
        raise InputError(
            f"Record {record['id']}: {value!r} is invalid as the path of a PDF.",
            f"Move the PDFs into {data_directory}, and specify their paths relative to that directory.",
        )
    return data_directory / path


def _read_paper(conversion: Conversion) -> Paper | str:
    """Return the converted paper, or a failure reason. Details are omitted: they may contain local paths."""
    if conversion.tei is None:
        return conversion.reason
    paper = read_tei(conversion.tei.read_bytes(), str(conversion.tei))
    return paper if paper.paragraphs() else "no_text"

"""Conversion of one PDF inside a child process, with a timeout and a memory limit.

The process isolates the caller from a PDF that makes PDFium hang or crash.
"""

import faulthandler
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
lazy import resource

from curate.papers.embedded import convert_to_tei
from curate.papers.embedded.words import open_pdf
from curate.papers.errors import ConversionError
from curate.papers.tei import read_tei
from harvest.common.errors import InputError
lazy from curate.papers.grobid import GrobidServer

# faulthandler writes this to stderr before it terminates the process.
TIMEOUT_MESSAGE_PREFIX = "Timeout ("

# A type alias is evaluated lazily, so a field of this type does not import the GROBID client.
type _Server = GrobidServer | None


class ConversionTask(NamedTuple):
    """A `server` of None selects the embedded converter. `timeout_seconds` applies only to PDFium."""

    pdf: Path
    server: _Server
    timeout_seconds: float
    max_memory_bytes: int


def run_conversion(task: ConversionTask) -> bytes | ConversionError:
    """Return the validated TEI for `task`, or the error. A raised error would terminate the child process."""
    pdf, server, timeout_seconds, max_memory_bytes = task
    _limit_memory(max_memory_bytes)
    try:
        if server:
            with _exit_on_timeout(timeout_seconds):
                _check_page_count(pdf)
            tei = server.convert_to_tei(pdf)
        else:
            with _exit_on_timeout(timeout_seconds):
                tei = convert_to_tei(pdf)
        try:
            paper = read_tei(tei, "the answer")
        except InputError as error:
            raise ConversionError("not_tei", error.message) from error
        if not paper.paragraphs():
            raise ConversionError("no_text", "neither an abstract nor a paragraph was found in it")
    except ConversionError as error:
        return error
    return tei


def _check_page_count(pdf: Path) -> None:
    try:
        open_pdf(pdf).close()
    except ConversionError as error:
        # Other errors are ignored, because GROBID's parser may accept a file that PDFium rejects.
        if error.reason == "too_many_pages":
            raise


@contextmanager
def _exit_on_timeout(timeout_seconds: float) -> Iterator[None]:
    """Terminate the process if the block exceeds `timeout_seconds`, even during a call into PDFium."""
    faulthandler.dump_traceback_later(timeout_seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _limit_memory(max_bytes: int) -> None:
    """Limit the data segment to `max_bytes`. A small PDF can decompress to more than the machine's memory."""
    if sys.platform != "win32":
        # The call fails if a lower hard limit is already set.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))

"""Progress bars on a terminal, and progress records elsewhere."""

import io
import logging
import re
import sys

import pytest

from harvest.common import progress
from harvest.common.progress import iter_with_progress, track_progress


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("level", "has_bar"), [(logging.NOTSET, True), (logging.WARNING, False)])
@pytest.mark.parametrize("logger_name", ["harvest", progress.logger.name])
def test_logger_level_disables_bar(monkeypatch, caplog, logger_name, level, has_bar):
    caplog.set_level(level, logger_name)
    monkeypatch.setattr(sys, "stderr", terminal := FakeTerminal())
    with track_progress("Reading", 2) as task:
        task.advance()
    assert ("Reading" in terminal.getvalue()) == has_bar


def test_progress_is_logged_once_per_interval_when_task_has_unit(monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_LOG_DELAY_SECONDS", 0)
    with track_progress("Reading", 2) as task:
        task.advance()
    assert list(iter_with_progress("abc", "example", "documents")) == ["a", "b", "c"]
    with track_progress("crawl", 4, "articles") as task:
        task.advance()
    listing_message, crawl_message = caplog.messages
    assert listing_message == "example: 1 documents"
    assert re.fullmatch(r"crawl: 1/4 articles, [\d,.]+/s, 0:00:\d\d left", crawl_message)


def test_notebook_bar_appears_when_total_becomes_known(monkeypatch):
    notebook_stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", notebook_stream)
    with track_progress("crawl") as task:
        task.update(1, 4, "articles")
    assert re.search(r"crawl ━+ +25%", notebook_stream.getvalue())

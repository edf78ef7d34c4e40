"""The library only logs; the application, or the command line, decides what is printed."""

import subprocess
import sys

import pytest

from tests.curate.helpers import CURATE, write_jsonl

CONVERT = "import curate, logging, sys; {setup}; curate.convert(sys.argv[1])"
IGNORED_FILE_NAME = "notes\x1b[2J.md"


@pytest.fixture
def corpus(tmp_path):
    """Reading it logs the field mapping at INFO, and an ignored file at WARNING."""
    write_jsonl(tmp_path / "corpus/train.jsonl", [{"id": "1", "text": "Tides rise."}])
    (tmp_path / "corpus" / IGNORED_FILE_NAME).write_text("Notes")
    return tmp_path / "corpus"


def get_stderr(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "\x1b" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("setup", "has_info", "has_warning"),
    [
        ("pass", False, True),
        ("logging.basicConfig(level='INFO')", True, True),
        ("logging.getLogger('curate').setLevel('ERROR')", False, False),
    ],
)
def test_library_output_follows_logging_configuration(corpus, setup, has_info, has_warning):
    stderr = get_stderr(sys.executable, "-c", CONVERT.format(setup=setup), corpus)
    assert ("'text' as abstract" in stderr, "[2J.md" in stderr) == (has_info, has_warning)


def test_command_prints_each_record_once(corpus, tmp_path):
    stderr = get_stderr(CURATE, "convert", corpus, "--out", tmp_path / "records.jsonl")
    assert stderr.count("'text' as abstract") == stderr.count("[2J.md") == 1

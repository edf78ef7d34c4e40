"""`curate pdf` and `convert_pdfs` with the embedded converter: failures, caching and output names."""

import json
import shutil
import subprocess
import sys

import pytest

import curate
from curate.papers import conversion
from curate.papers.conversion import convert_pdfs
from curate.papers.tei import read_tei
from tests.fakes.papers import make_prose, write_blank_pdf, write_endless_pdf, write_short_pdf


def run_python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=120)


def run_pdf_command(*arguments):
    return run_python("-c", "from curate.cli import main; main()", "pdf", *arguments)


def read_last_paragraphs(directory):
    return {
        path.name: read_tei(path.read_bytes(), "").paragraphs()[-1] for path in directory.glob("*.tei.xml")
    }


def test_pdf_command_reports_each_invalid_pdf_and_converts_the_rest(tmp_path):
    input_directory, output_directory = tmp_path / "in", tmp_path / "out"
    valid_pdf = write_short_pdf(input_directory / "Good one.PDF")
    write_short_pdf(input_directory / "locked.pdf", encrypt="password")
    write_blank_pdf(input_directory / "scan.pdf")
    write_blank_pdf(input_directory / "long.pdf", 2001)
    (input_directory / "truncated.pdf").write_bytes(valid_pdf.read_bytes()[:-300])
    (input_directory / "empty.pdf").touch()
    (input_directory / "page.pdf").write_text("<html>Please log in</html>")
    with (input_directory / "huge.pdf").open("wb") as stream:
        stream.truncate(201 << 20)
    process = run_pdf_command(input_directory, "--out", output_directory)
    assert process.returncode == 1
    assert "8 read = 1 converted + 7 failed" in process.stdout
    assert "Traceback" not in process.stderr
    failures = map(json.loads, (output_directory / "failures.jsonl").read_text().splitlines())
    assert {row["pdf"].removeprefix(str(input_directory))[1:-4]: row["reason"] for row in failures} == {
        "truncated": "damaged",
        "empty": "damaged",
        "huge": "too_large",
        "locked": "encrypted",
        "long": "too_many_pages",
        "page": "damaged",
        "scan": "scanned",
    }
    assert read_last_paragraphs(output_directory) == {"Good one.tei.xml": make_prose(0)}


@pytest.mark.parametrize(
    ("limit_name", "limit_value", "expected_reason"),
    [
        ("PARSE_TIMEOUT_SECONDS", 1.5, "timeout"),
        pytest.param(
            "MAX_WORKER_MEMORY_BYTES",
            200 << 20,
            "crashed",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux"),
        ),
    ],
)
def test_convert_pdfs_continues_when_pdf_hangs_or_crashes_worker(
    tmp_path, monkeypatch, limit_name, limit_value, expected_reason
):
    monkeypatch.setattr(conversion, limit_name, limit_value)
    monkeypatch.setattr(conversion, "MAX_PROCESSES", 1)
    pdfs = [write_endless_pdf(tmp_path / "endless.pdf"), write_short_pdf(tmp_path / "good.pdf")]
    failure, success = convert_pdfs(pdfs, tmp_path / "cache")
    assert (failure.pdf, failure.tei, failure.reason) == (pdfs[0], None, expected_reason)
    assert read_tei(success.tei.read_bytes(), "").paragraphs()[-1] == make_prose(0)


def test_cache_is_keyed_by_content_and_converter_version(tmp_path, monkeypatch):
    pdfs = [write_short_pdf(tmp_path / name, seed) for name, seed in (("a", 1), ("b", 2), ("c", 1))]
    first, second, duplicate, missing = convert_pdfs([*pdfs, tmp_path / "missing"], tmp_path / "cache")
    assert first.tei == duplicate.tei != second.tei
    assert missing.reason == "unreadable"
    first.tei.write_bytes(b"from the cache")
    assert next(convert_pdfs(pdfs, tmp_path / "cache")).tei.read_bytes() == b"from the cache"
    monkeypatch.setattr("curate.papers.embedded.VERSION", "next")
    assert next(convert_pdfs(pdfs, tmp_path / "cache")).tei.read_bytes().startswith(b"<?xml")


def test_pdf_assigns_distinct_names_when_stems_collide(tmp_path):
    output_directory = tmp_path / "out"
    names = ["a/v1.pdf", "b/v1.pdf", "c/a/V1.pdf", "2505.07105v1"]
    pdfs = [write_short_pdf(tmp_path / name, seed) for seed, name in enumerate(names)]
    frame = curate.pdf([*pdfs, pdfs[0]], output_directory).to_pandas()
    assert list(frame.tei) == ["a-v1.tei.xml", "b-v1.tei.xml", "V1-2.tei.xml", "2505.07105v1.tei.xml"]
    assert read_last_paragraphs(output_directory) == {
        name: make_prose(seed) for seed, name in enumerate(frame.tei)
    }


def test_pdf_rerun_replaces_only_output_of_same_pdf(tmp_path):
    output_directory = tmp_path / "out"
    first_pdf = write_short_pdf(tmp_path / "a/paper.pdf", 1)
    curate.pdf(first_pdf, output_directory)
    shutil.copy(output_directory / "paper.tei.xml", output_directory / "mine.tei.xml")
    curate.pdf(
        [write_short_pdf(tmp_path / "b/paper.pdf", 2), write_short_pdf(tmp_path / "b/mine.pdf", 3)],
        output_directory,
    )
    curate.pdf(write_short_pdf(first_pdf, 4), output_directory)
    unaffected_outputs = {
        "mine.tei.xml": make_prose(1),
        "b-paper.tei.xml": make_prose(2),
        "b-mine.tei.xml": make_prose(3),
    }
    assert read_last_paragraphs(output_directory) == unaffected_outputs | {"paper.tei.xml": make_prose(4)}
    assert curate.pdf(write_blank_pdf(first_pdf), output_directory).counts == {"converted": 0, "failures": 1}
    assert read_last_paragraphs(output_directory) == unaffected_outputs


def test_pdf_command_writes_nothing_when_path_is_missing(tmp_path):
    process = run_pdf_command(
        write_short_pdf(tmp_path / "a.pdf"), tmp_path / "typo.pdf", "--out", tmp_path / "out"
    )
    assert process.returncode == 2
    assert "typo.pdf does not exist" in process.stderr
    assert not (tmp_path / "out").exists()


def test_pdf_runs_script_without_main_guard_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, sys, curate\n"
        "multiprocessing.set_start_method('spawn')\n"
        "print(curate.pdf(sys.argv[1]).counts)\n"
    )
    assert (
        run_python(script, write_short_pdf(tmp_path / "a.pdf")).stdout == "{'converted': 1, 'failures': 0}\n"
    )

"""Tests for the JSON and JSON Lines readers, and for compressed files."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
import threading
import tracemalloc

import pandas as pd
import pytest

from curate.readers import Fields, open_corpus
from curate.readers.compression import zstd
from tests.curate.readers.support import RECORDS, ParsedCorpus, capture_error, make_jsonl, write_tree

COMPRESSORS = {"gz": gzip.compress, "zst": zstd.compress, "bz2": bz2.compress, "xz": lzma.compress}
RECORDS_BY_ID = {
    record["id"]: {"title": record["title"], "abstract": record["abstract"]} for record in RECORDS
}
EQUIVALENT_FILES = {
    "bom.jsonl": "\ufeff" + make_jsonl(),
    "powershell.jsonl": make_jsonl().replace("\n", "\r\n").encode("utf-16"),
    "classic-mac.jsonl": make_jsonl().replace("\n", "\r"),
    "unpacked-by-browser.jsonl.gz": make_jsonl(),
    "lines.json": make_jsonl(),
    "lines.txt": make_jsonl(),
    "array.json": json.dumps(RECORDS),
    "array.jsonl": json.dumps(RECORDS, indent=2),
    "array-of-lines.json": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
    "utf16.json": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "array.json.gz": gzip.compress(json.dumps(RECORDS).encode()),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"title": "Mine", "info": {"description": "Notes"}, "data": RECORDS}),
    "custom-wrapper.json": json.dumps({"stats": {"n": 2}, "labels": ["a"], "stories": RECORDS}),
    "deep-wrapper.json": json.dumps({"response": {"found": 2, "docs": RECORDS}}),
    "by-id.json": json.dumps(RECORDS_BY_ID),
    "pandas-default.json": pd.DataFrame(RECORDS).to_json(),
    "pandas-split.json": pd.DataFrame(RECORDS).to_json(orient="split"),
    "lists.json": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    **{f"a.jsonl.{suffix}": compress(make_jsonl().encode()) for suffix, compress in COMPRESSORS.items()},
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_json_variants_give_same_records(tmp_path, name):
    parsed = ParsedCorpus(write_tree(tmp_path / name, EQUIVALENT_FILES[name]))
    assert (parsed.records, parsed.invalid_rows, parsed.ignored_files) == (RECORDS, [], [])


def test_json_lines_file_is_not_copied_despite_invalid_line(tmp_path):
    path = write_tree(tmp_path / "test.jsonl", '{"id": \n' + make_jsonl())
    [part] = open_corpus(path, tmp_path / "spool").parts
    assert (part.path, part.origins, part.split) == (path, None, "test")
    assert part.fields == Fields("id", "title", "abstract")


def test_open_corpus_reads_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "stdin")
    threading.Thread(target=pipe.write_bytes, args=[make_jsonl().encode()], daemon=True).start()
    assert ParsedCorpus(pipe).records == RECORDS


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_error_names_truncated_compressed_file(tmp_path, suffix):
    path = write_tree(tmp_path / f"a.jsonl.{suffix}", COMPRESSORS[suffix](make_jsonl().encode())[:-12])
    assert f"a.jsonl.{suffix}: the file is corrupt or truncated" in capture_error(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", make_jsonl() * 9000),
        ("a.json", json.dumps(RECORDS * 9000, indent=1)),
        ("a.csv", "text\n" + "Boats wait\n" * 9000),
    ],
    ids=["jsonl", "json", "csv"],
)
def test_error_names_utf16_file_truncated_within_character(tmp_path, name, text):
    path = write_tree(tmp_path / name, text.encode("utf-16")[:-1])
    assert f"{name}: the file is corrupt or truncated" in capture_error(path)


def test_split_is_inferred_from_json_key(tmp_path):
    content = {"unused": RECORDS_BY_ID, "train": RECORDS, "validation": RECORDS_BY_ID, "test": RECORDS[:1]}
    parsed = ParsedCorpus(write_tree(tmp_path / "a.json", json.dumps(content)))
    assert parsed.part_sizes == [(None, 2), ("train", 2), ("dev", 2), ("test", 1)]


def test_record_with_nested_objects_is_not_treated_as_wrapper(tmp_path):
    record = {"references": [{"title": "Cited"}], "title": "Citing", "abstract": "Text"}
    assert ParsedCorpus(write_tree(tmp_path / "a.json", json.dumps(record, indent=1))).records == [record]


def test_json_number_literals_are_preserved(tmp_path):
    path = write_tree(
        tmp_path / "a.json", '[{"id": 1.10,\n"text": "a", "n": 123456789012345678901234, "x": NaN}]'
    )
    [part] = open_corpus(path, tmp_path).parts
    assert part.path.read_text() == '{"id": 1.10,"text": "a", "n": 123456789012345678901234, "x": NaN}\n'


def test_non_object_element_is_invalid_row_numbered_by_position(tmp_path):
    parsed = ParsedCorpus(
        write_tree(tmp_path / "a.json", json.dumps([RECORDS[0], "string", RECORDS[1], None]))
    )
    assert (parsed.records, parsed.line_numbers, [row.line for row in parsed.invalid_rows]) == (
        RECORDS,
        [1, 3],
        [2, 4],
    )


@pytest.mark.parametrize("wrap_records", [list, lambda records: {"stories": records}])
def test_json_array_is_read_across_buffer_boundaries(tmp_path, wrap_records):
    records = [{"text": "é\\ " * 2000 + str(index), "n": index / 7, "ok": True} for index in range(300)]
    assert ParsedCorpus(write_tree(tmp_path / "a.json", json.dumps(wrap_records(records)))).records == records


def test_json_array_is_read_in_bounded_memory(tmp_path):
    path = write_tree(tmp_path / "a.json", json.dumps([{"text": "word " * 2000}] * 4000))
    tracemalloc.start()
    open_corpus(path, tmp_path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 3


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.json", '[\n{"text": "a"},\n{"text": oops}\n]', "a.json:3: invalid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text": "cut', "a.json:3: invalid JSON"),
        ("a.json", '[\n{"text": "a"}', "invalid JSON (unexpected end of file)"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '["just", "strings"]', "no records"),
        ("a.json", "[]", "the corpus is empty"),
        ("a.jsonl", "\n\n", "the corpus is empty"),
        ("a.jsonl", "\n<html>Not found</html>\n", "a.jsonl:2: not a JSON record"),
        ("a.jsonl.gz", "version https://git-lfs.example/spec/v1\noid sha256:00\n", "git lfs pull"),
        ("paper.txt", "A paper\n\nAbstract\nWe show things.\n", "unknown layout"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_json_file_raises_specific_error(tmp_path, name, content, expected_message):
    assert expected_message in capture_error(write_tree(tmp_path / name, content))


def test_json_lines_reader_does_not_import_heavy_libraries(tmp_path):
    code = (
        "import pathlib, sys; from curate.readers import open_corpus;"
        "open_corpus(sys.argv[1], pathlib.Path(sys.argv[2]));"
        "print([m for m in ('pandas', 'pyarrow', 'lxml', 'openpyxl', 'bs4') if m in sys.modules])"
    )
    command = [sys.executable, "-c", code, write_tree(tmp_path / "a.jsonl", make_jsonl()), tmp_path]
    assert subprocess.check_output(command, text=True).strip() == "[]"


def test_zstandard_long_window_is_supported(tmp_path):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    content = compressor.compress(make_jsonl().encode()) + compressor.flush()
    assert ParsedCorpus(write_tree(tmp_path / "a.jsonl.zst", content)).records == RECORDS


def test_syntax_error_reports_line_number_beyond_first_buffer(tmp_path):
    content = "[\n" + '{"text": "été"},\n' * 50_000 + "oops]"
    assert "a.json:50002: invalid JSON" in capture_error(write_tree(tmp_path / "a.json", content))

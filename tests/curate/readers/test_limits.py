"""Tests for the size, nesting and expansion limits of the readers.

The bombs are scaled down here. tests/benchmarks/reader_limits.py runs them at full size.
"""

import json
import sys

import pandas as pd
import pytest

import curate
from tests.curate.helpers import read_jsonl
from tests.curate.readers.limits import (
    MB,
    TEI_TEMPLATE,
    THREE_RECORD_BUILDERS,
    make_bombs,
    make_nested_files,
    make_pathological_files,
    run_with_memory_limit,
    write_case,
)
from tests.curate.readers.support import ParsedCorpus, write_tree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")

EXPANSION_LIMIT_MB = 16
BOMBS, PATHOLOGICAL_FILES = make_bombs(EXPANSION_LIMIT_MB), make_pathological_files(EXPANSION_LIMIT_MB)
# Arguments: the expansion limit in MB, then corpus paths. Prints the outcome of each as JSON.
OPEN_CORPORA_SCRIPT = f"""
import json, pathlib, tempfile
from curate.readers import open_corpus
from harvest.common import compression
from harvest.common.errors import InputError
compression.MAX_DECOMPRESSED_BYTES = int(sys.argv[1]) * {MB}
outcomes = {{}}
for path in map(pathlib.Path, sys.argv[2:]):
    with tempfile.TemporaryDirectory() as temp_directory:
        try:
            parts = open_corpus(path, pathlib.Path(temp_directory)).parts
            record_count = sum(len(part.origins or ()) for part in parts)
            causes = {{row.cause for part in parts for row in part.invalid_rows}}
            outcomes[path.name] = f"{{record_count}} records; " + "; ".join(causes)
        except InputError as error:
            outcomes[path.name] = str(error)
print(json.dumps(outcomes))
"""


def open_with_memory_limit(paths, expansion_limit_mb=1024):
    """Return, by file name, the error message, or else the record count and the causes of invalid rows."""
    return json.loads(run_with_memory_limit(1000, OPEN_CORPORA_SCRIPT, expansion_limit_mb, *paths).stdout)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    builders = BOMBS | {name: build for name, (build, _) in PATHOLOGICAL_FILES.items()}
    return open_with_memory_limit(
        [write_case(directory, name, build) for name, build in builders.items()], EXPANSION_LIMIT_MB
    )


@pytest.mark.parametrize("name", BOMBS)
def test_decompression_bomb_is_rejected(outcomes, name):
    assert name in outcomes[name]
    assert "200 times its compressed size" in outcomes[name]


@pytest.mark.parametrize("name", PATHOLOGICAL_FILES)
def test_pathological_file_terminates_with_expected_message(outcomes, name):
    assert PATHOLOGICAL_FILES[name][1] in outcomes[name]


def test_size_limit_invalidates_only_oversized_record(tmp_path):
    names, text = ["c.json", "c.csv", "c.parquet", "c.bib", "test_src.txt", "txt"], "a" * (64 * MB + 1)
    outcomes_by_name = open_with_memory_limit(
        write_case(tmp_path, name, THREE_RECORD_BUILDERS[name](text)) for name in names
    )
    assert outcomes_by_name == dict.fromkeys(names, "2 records; it is longer than the limit of 64 MB")
    parsed = ParsedCorpus(pd.DataFrame({"text": ["first", text, "last"]}))
    assert (parsed.line_numbers, [row.line for row in parsed.invalid_rows]) == ([1, 3], [2])


def test_xml_text_node_of_11_mb_is_accepted(tmp_path):
    [record] = ParsedCorpus(write_tree(tmp_path / "a.xml", TEI_TEMPLATE % ("a" * 11 * MB))).records
    assert len(record["abstract"]) == 11 * MB


@pytest.mark.parametrize("name", make_nested_files(200))
@pytest.mark.parametrize(("depth", "expected_count"), [(200, 3), (201, 2), (2000, 2)])
def test_nesting_limit_invalidates_only_nested_record(tmp_path, name, depth, expected_count):
    output_path = tmp_path / "out.jsonl"
    curate.convert(write_case(tmp_path, name, make_nested_files(depth)[name]), output_path, skip_bad=True)
    assert len(read_jsonl(output_path)) == expected_count
    if expected_count == 2:
        [removal] = read_jsonl(tmp_path / "out.removed.jsonl")
        assert "limit of 200" in removal["cause"]


@pytest.mark.parametrize("depth", [201, 5_000, 500_000])
@pytest.mark.parametrize("template", ['{"text": "deep", "more": %s}', "%s"])
def test_json_wrapper_rejects_only_the_element_over_the_nesting_limit(tmp_path, template, depth):
    # The decoder's own recursion limit depends on the Python version and the stack size.
    element = template % ("[" * depth + "]" * depth)
    path = write_tree(
        tmp_path / "a.json", f'{{"data": [{{"text": "first"}}, {element}, {{"text": "last"}}]}}'
    )
    result = curate.convert(path, skip_bad=True)
    assert [record["abstract"] for record in result.records("records")] == ["first", "last"]
    [removal] = result.records("removed")
    assert removal["line"] == 2 and "limit of 200" in removal["cause"]

"""Fuzz tests: a mutated file gives records or an `InputError`, and no record is lost silently."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import shutil
import zipfile
from contextlib import suppress

import pandas as pd
import pytest

from curate.pipeline.recipe import read_recipe
from curate.readers import json_cursor, open_corpus
from curate.readers.compression import zstd
from curate.recipes import find_bundled_table, list_bundled_recipes
from curate.steps.terminology import read_terms
from curate.text.terms import TermMatcher
from harvest.common.errors import InputError
from tests.curate.fuzzing import iter_rngs, mutate_bytes
from tests.curate.readers.limits import THREE_RECORD_BUILDERS
from tests.curate.readers.support import (
    RECORDS,
    ParsedCorpus,
    make_jsonl,
    make_tar,
    make_zip,
    to_bytes,
    write_tree,
)
from tests.fakes.papers import make_tei
from tests.shared import REPOSITORY_ROOT

SIX_RECORDS = [
    record | {"id": str(index), "keyword": ["a", "b c"]} for index, record in enumerate(RECORDS * 3)
]
FRAME = pd.DataFrame(SIX_RECORDS)
ISTEX_ID = "A" * 40


def capture_bytes(write_to):
    """Return the bytes that `write_to` writes to its stream argument."""
    buffer = io.BytesIO()
    write_to(buffer)
    return buffer.getvalue()


def make_workbook_members():
    with zipfile.ZipFile(io.BytesIO(capture_bytes(FRAME.to_excel))) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.startswith("docProps")}


CHECKSUMMED_SAMPLES = {
    "c.jsonl.gz": gzip.compress(make_jsonl(SIX_RECORDS).encode(), mtime=0),
    "c.jsonl.bz2": bz2.compress(make_jsonl(SIX_RECORDS).encode()),
    "c.jsonl.xz": lzma.compress(make_jsonl(SIX_RECORDS).encode(), preset=0),
    "c.jsonl.zst": zstd.compress(
        make_jsonl(SIX_RECORDS).encode(), options={zstd.CompressionParameter.checksum_flag: 1}
    ),
    "c.zip": make_zip(
        {
            zipfile.ZipInfo("a.jsonl"): make_jsonl(SIX_RECORDS[:3]),
            zipfile.ZipInfo("b.jsonl"): make_jsonl(SIX_RECORDS[3:]),
        }
    ),
}
SAMPLES = {
    **{
        name: build_corpus("second")
        for name, build_corpus in THREE_RECORD_BUILDERS.items()
        if name != "c.xlsx"
    },
    "c.tar": make_tar({"a.jsonl": make_jsonl(), "é" * 60 + "/b.jsonl": make_jsonl()}, "w")[:4608],
    "utf16.csv": FRAME.to_csv().encode("utf-16"),
    "lists.csv": FRAME.to_csv(index=False),
    "lists.parquet": capture_bytes(FRAME.to_parquet),
    "splits.json": json.dumps({"info": {"a": 1}, "train": SIX_RECORDS, "test": {"7": RECORDS[0]}}, indent=1),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "morfitt.tsv": "identifier\tabstract\tspecialities\n1\tUn texte\ta|b\n2\tUn autre\tc\n",
    "strings.bib": '@string{j = "J"}\n@article{k, title = j # " of {T}ides", year=1,\n keywords={a, b}}\n',
    "sheet.xlsx": make_workbook_members(),
    "grobid": {"a.tei.xml": make_tei("<div><head>One</head><p>Text</p></div>", abstract="<p>Short</p>")},
    "keys": {"a.txt": "Text", "a.key": "one;two", "t_src.txt": "A <eos> b\nc\n", "t_trg.txt": "a;b\nc\n"},
    "references": THREE_RECORD_BUILDERS["corenlp"]("second")
    | {"references/test.author.json": '{"0": [["a", "b"]]}'},
    "istex": {
        f"{ISTEX_ID}/{ISTEX_ID}.json": json.dumps(
            {
                "arkIstex": "ark:/67375/X",
                "title": "T",
                "abstract": "A",
                "language": ["fre"],
                "doi": ["10.1/a"],
            }
            | {
                "author": [{"name": "N"}],
                "host": {"title": "J"},
                "subject": [{"value": "s", "lang": ["fre"]}],
            }
        ),
        f"{ISTEX_ID}/{ISTEX_ID}.tei": make_tei("<p>Text</p>"),
    },
}


def mutate_sample(content, rng):
    """Mutate a file, or one random file of a dict of files."""
    if not isinstance(content, dict):
        return mutate_bytes(to_bytes(content), rng)
    name = rng.choice(list(content))
    return content | {name: mutate_sample(content[name], rng)}


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_corpus_gives_parts_or_input_error(tmp_path, name):
    part_count = 0
    for rng in iter_rngs(name, 30):
        content = mutate_sample(SAMPLES[name], rng)
        path = write_tree(tmp_path / name, make_zip(content) if name.endswith(".xlsx") else content)
        try:
            for part in open_corpus(path, tmp_path / "temp").parts:
                part_count += 1
                assert part.origins is None or len(part.origins) == part.path.read_bytes().count(b"\n")
        except InputError as error:
            assert name in error.message and error.hint
        shutil.rmtree(tmp_path / "temp", ignore_errors=True)
    assert part_count or name.endswith((".parquet", ".tar"))


@pytest.mark.parametrize("name", CHECKSUMMED_SAMPLES)
def test_mutated_checksummed_file_never_gives_altered_records(tmp_path, name):
    for rng in iter_rngs(name, 60):
        content = mutate_bytes(CHECKSUMMED_SAMPLES[name], rng)
        # Without its signature, the file is read as uncompressed text, whose lines are validated later.
        if content[:6] == CHECKSUMMED_SAMPLES[name][:6]:
            with suppress(InputError):
                parsed = ParsedCorpus(write_tree(tmp_path / name, content))
                assert parsed.records == SIX_RECORDS or parsed.ignored_files


def test_mutated_json_array_matches_standard_library(tmp_path, monkeypatch):
    records = [record | {"cites": [{"id": "},{"}, {"id": 2}]} for record in SIX_RECORDS]
    for rng in iter_rngs("array", 300):
        monkeypatch.setattr(json_cursor, "_BLOCK_CHARACTERS", rng.choice([1, 50, 700, 10_000]))
        content = b"[" + mutate_bytes(json.dumps(records, indent=rng.choice([None, 1])).encode()[1:], rng)
        try:
            expected = json.loads(content.decode())
        except ValueError, RecursionError:
            continue
        parsed = ParsedCorpus(write_tree(tmp_path / "a.json", content))
        assert json.dumps(parsed.records) == json.dumps(
            [element for element in expected if isinstance(element, dict)]
        )
        assert sorted(parsed.line_numbers + [row.line for row in parsed.invalid_rows]) == list(
            range(1, len(expected) + 1)
        )


@pytest.mark.parametrize("separator", ",\t")
def test_mutated_table_loses_no_row_silently(tmp_path, separator):
    rows = [
        [f"row{index}", f'Title "{index}"', f"Text,\t{index}" + "\nmore" * (index % 2)] for index in range(8)
    ]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(rows)
    for rng in iter_rngs(separator, 150):
        body = mutate_bytes(buffer.getvalue().encode(), rng)
        parsed = ParsedCorpus(
            write_tree(
                tmp_path / "a.csv",
                f"id{separator}title{separator}text\n".encode()
                + body
                + b"\n"
                + separator.join("abc").encode(),
            )
        )
        records_json = json.dumps(parsed.records)
        assert parsed.invalid_rows or all(row[0] in records_json for row in rows if row[0].encode() in body)


RECIPE_SCHEMA_PATH = REPOSITORY_ROOT / "schemas/recipe.schema.json"
TOML_VALUES = [
    *["0", "-1", "1.5", "nan", "inf", "9" * 30, "9" * 400, "true", "[]", "{}", "2016-12-31", "12:00:00"],
    *['""', '"a"', '"("', '"~nobody-here/a"', '"\\u0000"', '".:a"', '":"', f'"{"a" * 5000}"', '"http://["'],
]


def check_recipe(path):
    """Assert that the recipe at `path` loads, or raises an `InputError` with a hint."""
    try:
        assert read_recipe(path).to_dict()["name"]
    except InputError as error:
        assert error.hint


@pytest.mark.parametrize("name", list_bundled_recipes())
def test_mutated_recipe_loads_or_raises_input_error(tmp_path, name):
    content = list_bundled_recipes()[name].read_bytes()
    for rng in iter_rngs(name, 60):
        check_recipe(write_tree(tmp_path / "r.toml", mutate_bytes(content, rng)))


@pytest.mark.parametrize("name", list_bundled_recipes())
def test_recipe_with_arbitrary_value_loads_or_raises_input_error(tmp_path, name):
    content = list_bundled_recipes()[name].read_text(encoding="utf-8")
    settings = list(re.finditer(r"(?m)^([\w.]+) = (.*)$", content))
    keys = re.findall(r"\w+", RECIPE_SCHEMA_PATH.read_text(encoding="utf-8"))
    for rng in iter_rngs(name, 40):
        setting, value = rng.choice(settings), rng.choice(TOML_VALUES)
        value = rng.choice(["%s", "%s", "[%s]", "{a = %s}", "[{a = %s}]"]) % value
        line = rng.choice([f"{setting[1]} = {value}", f"{setting[0]}\n{rng.choice(keys)} = {value}"])
        check_recipe(
            write_tree(tmp_path / "r.toml", content[: setting.start()] + line + content[setting.end() :])
        )


def test_mutated_term_table_loads_or_raises_input_error(tmp_path):
    content = find_bundled_table("machine-translation-terms.csv").read_bytes()[:400]
    for rng in iter_rngs("terms", 150):
        try:
            terms = read_terms(write_tree(tmp_path / "t.csv", mutate_bytes(content, rng)))
        except InputError as error:
            assert "t.csv" in error.message and error.hint
        else:
            matcher = TermMatcher(terms)
            assert all(term in matcher.find_terms(term.name) for term in terms)

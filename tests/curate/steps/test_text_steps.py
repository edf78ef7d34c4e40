"""The `quality`, `doi_duplicates`, `stock_keywords` and `terminology` steps."""

import gzip
import json
import re

import openpyxl
import pytest

import curate
from harvest.common.errors import InputError
from tests.curate.helpers import make_record, read_jsonl, write_jsonl
from tests.shared import require_shared_path

CLEAN_TEXT = (
    "The history of the harbour is told with the help of letters which sailors wrote to their homes. " * 12
)
TERM_TABLE = "term,variants,group\nneural translation,NMT; traduction neuronale,neural\nrègle,,rules\nC++,,\n"


def run_step(tmp_path, step_name, records, settings=""):
    """Build with one step and its TOML `settings`. Return the kept records and the removals, each by id."""
    recipe_path = tmp_path / "steps.toml"
    recipe_path.write_text(f'[split]\ndev = 0\ntest = 0\n[[steps]]\nuse = "{step_name}"\n{settings}\n')
    curate.build(recipe_path, write_jsonl(tmp_path / "in.jsonl", records), tmp_path)
    release_directory = tmp_path / "releases" / "steps" / "1.0.0"
    return (
        {row["id"]: row for row in read_jsonl(release_directory / f"{part}.jsonl")}
        for part in ("train", "removed")
    )


def test_quality_reports_exceeded_metric_as_reason(tmp_path):
    noisy_texts = {
        "split_words": CLEAN_TEXT.replace(" of ", " o f "),
        "garbled_words": CLEAN_TEXT.replace("help", "he1ps").replace("told", "to~d"),
        "joined_words": CLEAN_TEXT[:300] + CLEAN_TEXT.replace(" ", ""),
        "symbols": "|| 1 -- ;; ~a " * 50,
    }
    clean_texts = {
        "english": CLEAN_TEXT,
        "french": "Il y a à l’hôpital 12 cas d’hépatite B (p < 0,05), dont l’un a été suivi. " * 9,
        "maths": "Let x be a point, and f a map from S to T, so that f(x) = y for n > 2. " * 9,
        "hindi": "यह बंदरगाह का इतिहास है। " * 40,
        "chinese": "这是港口的历史，由水手写给家人的信件讲述。" * 20,
        "empty": "",
    }
    records = [make_record(name, full_text=text) for name, text in (noisy_texts | clean_texts).items()]
    misdecoded_record = make_record("misdecoded", "caf\ufffd " * 5 + CLEAN_TEXT[:200])
    kept, removed = run_step(tmp_path, "quality", [*records, misdecoded_record])
    assert set(kept) == set(clean_texts)
    assert removed.pop("misdecoded")["field"] == "abstract"
    assert {name: row["reason"] for name, row in removed.items()} == {name: name for name in noisy_texts}


@pytest.mark.parametrize("name", ["morfitt", "termith-fr", "wikinews-fr", "inspec", "duc2001", "nus"])
def test_quality_removes_under_1_percent_of_clean_corpora(tmp_path, name):
    paths = sorted(require_shared_path(f"corpora/{name}").glob("*.jsonl.gz"))
    lines = [line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]
    # An evenly spaced sample of about one megabyte. The benchmark reads the entire corpus.
    lines = lines[:: 1 + sum(map(len, lines)) // 2**20]
    records = [make_record(number, json.loads(line)["abstract"]) for number, line in enumerate(lines)]
    kept, removed = run_step(tmp_path, "quality", records)
    assert len(removed) < len(kept) / 100


def test_quality_removes_real_ocr_text_with_split_words(tmp_path):
    names = "tei-flat-no-namespace", "tei-structured-fr"
    bodies = [
        require_shared_path(f"apis/istex/{name}.xml").read_text("utf-8").partition("<body>")[2]
        for name in names
    ]
    records = [
        make_record(name, re.sub("<[^>]*>", " ", body)) for name, body in zip(names, bodies, strict=True)
    ]
    _, removed = run_step(tmp_path, "quality", records)
    assert {name: row["reason"] for name, row in removed.items()} == {names[0]: "split_words"}


def test_quality_rejects_unknown_field(tmp_path):
    with pytest.raises(InputError, match="'ful_text', which no record has"):
        run_step(tmp_path, "quality", [make_record(1)], 'fields = ["ful_text"]')


def test_doi_duplicates_keeps_earliest_record_per_normalised_doi(tmp_path):
    dois = ["10.1000/Ab(1)", "https://doi.org/10.1000/ab%281%29", ["doi:10.1000/AB(1)"], "10.1000/ab"]
    records = [
        make_record(number, doi=doi, date=str(2010 - number))
        for number, doi in enumerate([*dois, "N/A", "N/A", "", None])
    ]
    _, removed = run_step(tmp_path, "doi_duplicates", records)
    assert {record_id: row["kept_id"] for record_id, row in removed.items()} == {"0": "2", "1": "2"}


def test_stock_keywords_drops_only_keyword_sets_frequent_within_site(tmp_path):
    stock_records = [
        make_record(f"s{number}", keyword=["Info", "actualité"][:: number % 2 or -1], site="a")
        for number in range(10)
    ]
    unique_records = [
        make_record(f"a{number}", keyword=["info", f"sujet {number}"], site="a") for number in range(20)
    ]
    infrequent_records = [
        make_record(f"b{number}", keyword=["météo" if number < 10 else f"sujet {number}"], site="b")
        for number in range(60)
    ]
    _, removed = run_step(tmp_path, "stock_keywords", stock_records + unique_records + infrequent_records)
    assert {record_id: row["reason"] for record_id, row in removed.items()} == {
        record["id"]: "stock_keywords" for record in stock_records
    }


def run_terminology_step(tmp_path, table_name, settings=""):
    """Return the (terms, term groups) of each kept record by id."""
    records = [
        make_record("variant", "Les TRADUCTIONS neuronales et les regles."),
        make_record("hyphen", title="Neural-translation in C++"),
        make_record("acronym", full_text="Two NMTs."),
        make_record(
            "none", "nmt, C and neural. Translation is réglementée.", keyword=["neural", "translation"]
        ),
    ]
    kept, _ = run_step(tmp_path, "terminology", records, f'tables = ["{table_name}"]\n{settings}')
    return {record_id: (record["terms"], record["term_groups"]) for record_id, record in kept.items()}


@pytest.mark.parametrize("table_format", ["plain", "excel-csv", "workbook"])
def test_terminology_matches_term_variants(tmp_path, table_format):
    path, table_rows = tmp_path / "terms.csv", [line.split(",") for line in TERM_TABLE.splitlines()]
    if table_format == "workbook":
        workbook, path = openpyxl.Workbook(), path.with_suffix(".xlsx")
        for row in table_rows:
            workbook.active.append(row)
        workbook.save(path)
    elif table_format == "excel-csv":
        rows = [["My terms", "", ""], ["Term", "Variants", "Groups"], *table_rows[1:], ["", "", ""]]
        path.write_bytes("".join('"' + '";"'.join(row) + '"\r\n' for row in rows).encode("utf-8-sig"))
    else:
        path.write_text(TERM_TABLE, encoding="utf-8")
    assert run_terminology_step(tmp_path, path.name) == {
        "variant": (["neural translation", "règle"], ["neural", "rules"]),
        "hyphen": (["C++", "neural translation"], ["neural"]),
        "acronym": (["neural translation"], ["neural"]),
        "none": ([], []),
    }


def test_terminology_drops_records_without_term_when_required(tmp_path):
    (tmp_path / "terms.csv").write_text(TERM_TABLE, encoding="utf-8")
    kept_ids = set(run_terminology_step(tmp_path, "terms.csv", "required = true"))
    assert kept_ids == {"variant", "hyphen", "acronym"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TERM_TABLE.encode("cp1252"), "line 3 is not UTF-8"),
        (b"word,group\ntide,sea\n", "has no terms"),
        (b"term,variants\n,tides\n", "line 2 has no term"),
        (b"term,group\ntide,ebb,sea\n", "line 2: the header has 2 cells"),
    ],
)
def test_terminology_rejects_invalid_table(tmp_path, content, message):
    (tmp_path / "terms.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        run_terminology_step(tmp_path, "terms.csv")

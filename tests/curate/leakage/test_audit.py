"""Text matching, input handling and the report of `curate.audit`, and its results on public corpora."""

import csv
import itertools
import json

import pandas as pd
import pytest
from hypothesis import given

import curate
from tests.curate.browser import evaluate_in_browser
from tests.curate.helpers import (
    compute_containment,
    compute_jaccard,
    compute_shingle_set,
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    make_words,
    read_jsonl,
    run_curate,
    write_jsonl,
)
from tests.curate.leakage.support import audit_records, read_leak_reasons
from tests.curate.strategies import generate_corpora, quick_settings
from tests.shared import require_shared_path


def require_corpus_path(name):
    return require_shared_path(f"corpora/{name}.jsonl.gz")


@quick_settings
@given(train=generate_corpora(prefix="train"), test=generate_corpora(prefix="test"))
def test_audit_reports_same_test_documents_as_brute_force(tmp_path_factory, train, test):
    result = audit_records(tmp_path_factory.mktemp("audit"), train, test)
    shingles = {record["id"]: compute_shingle_set(record) for record in train + test}
    expected_pairs = {
        (test_id, train_id)
        for test_id, train_id in itertools.product(
            [record["id"] for record in test], [record["id"] for record in train]
        )
        if compute_jaccard(shingles[test_id], shingles[train_id]) >= 0.5
        or (
            compute_containment(shingles[test_id], shingles[train_id]) >= 0.6
            and min(len(shingles[test_id]), len(shingles[train_id])) >= 20
        )
    }
    rows = [*result.records("leaks"), *result.records("suspects")]
    assert {(row["test_id"], row["train_id"]) for row in rows} <= expected_pairs
    assert {row["test_id"] for row in rows} == {test_id for test_id, _ in expected_pairs}
    texts = {record["id"]: record["abstract"] for record in train + test}
    for row in rows:
        assert row["jaccard"] == pytest.approx(
            compute_jaccard(shingles[row["test_id"]], shingles[row["train_id"]]), abs=1e-4
        )
        assert row["passage"] and row["passage"] in texts[row["test_id"]]
    train_shingles = set().union(*(shingles[record["id"]] for record in train))
    for row in result.records("novelty"):
        assert (row["seen"] == 1) == (shingles[row["test_id"]] <= train_shingles)
        assert (row["seen"] == 0) == shingles[row["test_id"]].isdisjoint(train_shingles)


def test_audit_reports_every_match_reason_with_evidence(tmp_path):
    paper = make_record("paper", make_text("paper", 3000))
    train = [
        make_record("same"),
        make_record("edited"),
        paper,
        make_record("abstract", make_text("inner", 60)),
        make_record("titled", ""),
    ]
    test = [
        make_record("same") | {"id": "t-same"},
        make_record("t-edited", make_partial_copy("edited", 120)),
        make_record("t-inside", " ".join(make_words("paper", 3000)[900:960])),
        make_record(
            "t-around", f"{make_text('x', 900)} « {make_text('inner', 60).upper()} »\n{make_text('y', 900)}"
        ),
        make_record("t-titled", title=make_record("titled")["title"].title() + "!"),
        make_record("t-opens", f"{make_record('titled')['title']} {make_text('z')}", title=""),
        make_record("t-cites", f"{make_text('c', 500)} {make_record('titled')['title']}"),
        make_record("same", make_text("only the id is equal"), title=""),
    ]
    result = audit_records(tmp_path, train, test)
    assert read_leak_reasons(result) == {
        ("t-same", "same"): ["identical", "jaccard", "containment", "title"],
        ("t-edited", "edited"): ["jaccard", "containment"],
        ("t-inside", "paper"): ["containment"],
        ("t-around", "abstract"): ["containment"],
        ("t-titled", "titled"): ["title"],
        ("t-opens", "titled"): ["title"],
    }
    leak = next(row for row in result.records("leaks") if row["test_id"] == "t-around")
    assert leak["passage"] == make_text("inner", 60).upper()
    assert (leak["test_source"], leak["test_line"], leak["train_line"]) == ("b/test", 4, 4)
    assert (result.summary["test_documents"], result.summary["train_documents"], result.leaked) == (8, 5, 6)


def test_audit_finds_all_texts_contained_in_very_large_document(tmp_path):
    chapters = make_records(30)
    book = make_record(
        "book", " ".join(f"{record['abstract']} {make_text(record['id'] * 2, 8000)}" for record in chapters)
    )
    result = audit_records(tmp_path, [book, chapters[4]], chapters)
    leaks = {(row["test_id"], row["train_id"]): row for row in result.records("leaks")}
    assert leaks.keys() == {("doc-4", "doc-4"), *((record["id"], "book") for record in chapters)}
    assert all(record["abstract"].startswith(leaks[record["id"], "book"]["passage"]) for record in chapters)
    assert all(leaks[record["id"], "book"]["containment"] > 0.9 for record in chapters)


def test_novelty_detects_text_composed_of_several_train_documents(tmp_path):
    composite_text = " ".join(word for number in range(5) for word in make_words(f"doc-{number}")[20:70])
    result = audit_records(
        tmp_path, make_records(5), [make_record("stitched", composite_text, title=""), make_record("new")]
    )
    assert (result.leaked, result.summary["test"][0]["stitched"]) == (0, 1)
    assert result.to_pandas("novelty")["novelty"].tolist() == pytest.approx([16 / 246, 1], abs=1e-4)


def test_matrix_compares_splits_of_single_corpus_and_all_pairs_of_several(tmp_path):
    common_record = make_record("everywhere")
    paths = [
        write_jsonl(tmp_path / f"one/{name}.jsonl", [*make_records(2, name), common_record])
        for name in ("train", "valid", "test")
    ]
    cells = curate.audit(tmp_path / "one").to_pandas("matrix")[["test", "train", "leaked"]].values.tolist()
    assert cells == [["one/dev", "one/train", 1], ["one/test", "one/train", 1], ["one/test", "one/dev", 1]]
    process = run_curate("audit", "--train", *paths, "--test", *paths, "--out", tmp_path / "out")
    assert process.returncode == 0, process.stderr
    matrix = json.loads((tmp_path / "out/summary.json").read_text())["matrix"]
    assert [cell["leaked"] for cell in matrix] == [1] * 6
    assert {row["novelty"] for row in read_jsonl(tmp_path / "out/novelty.jsonl")} == {0, 1}


def test_audit_reads_split_field_and_rejects_empty_test_split(tmp_path):
    write_jsonl(tmp_path / "in/train.jsonl", make_records(3))
    write_jsonl(tmp_path / "in/test.jsonl", make_records(1))
    converted_path = curate.convert(tmp_path / "in", tmp_path / "one.jsonl").output_path
    [leak] = curate.audit(converted_path).records("leaks")
    assert (leak["test_source"], leak["train_source"]) == ("one/test", "one/train")
    write_jsonl(tmp_path / "in/valid.jsonl", make_records(1, "dev"))
    write_jsonl(tmp_path / "in/test.jsonl", [])
    with pytest.raises(curate.InputError, match="in/test: no record"):
        curate.audit(tmp_path / "in")


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ([], "train"),
        ([{"id": "a", "prose": "words"}], "no text field"),
        ([{"id": "a", "text": ""}], "no record has any text"),
    ],
)
def test_audit_raises_when_train_has_no_text(tmp_path, train, message):
    with pytest.raises(curate.InputError, match=message):
        audit_records(tmp_path, train, make_records(2))


def test_text_field_option_applies_only_to_corpora_with_that_field(tmp_path):
    test = [{"title": "Another title", "story": make_text("doc-0")}]
    with pytest.raises(curate.InputError, match="--text-field story"):
        audit_records(tmp_path, make_records(2), test)
    assert audit_records(tmp_path, make_records(2), test, fields=curate.Fields(abstract="story")).leaked == 1
    with pytest.raises(curate.InputError, match="No corpus has the field 'stroy'"):
        audit_records(tmp_path, make_records(2), make_records(2), fields=curate.Fields(abstract="stroy"))


def test_audit_accepts_and_returns_dataframes():
    result = curate.audit(pd.DataFrame(make_records(3)), pd.DataFrame(make_records(1)))
    assert result.to_pandas()[["test_id", "train_id", "jaccard"]].values.tolist() == [["doc-0", "doc-0", 1]]
    result = curate.audit(pd.DataFrame(make_records(1)), pd.DataFrame(make_records(1, "x")))
    assert result.to_pandas()["test_id"].empty


def test_report_searches_20000_leaks_without_executing_corpus_text(tmp_path):
    markup = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
    records = [make_record(number, make_text(number, 30)) for number in range(20_000)] + [
        make_record("trap", title=markup)
    ]
    result = audit_records(tmp_path, records, records)
    assert result.report.stat().st_size < 20e6
    script = """
        const initial = [document.querySelectorAll("details").length, getElement("count").textContent];
        getElement("search").value = "ONERROR";
        getElement("search").dispatchEvent(new Event("input"));
        const highlights = [...document.querySelectorAll("mark")];
        const hasMarkup = highlights.map((highlight) => highlight.textContent.includes("<script>"));
        return [...initial, document.querySelector("summary span").textContent, hasMarkup, window.ran ?? 0];
    """
    assert evaluate_in_browser(result.report, script, tmp_path) == [
        25,
        "1 to 25 of 20,001 pairs",
        markup,
        [True, True],
        0,
    ]


@pytest.mark.parametrize(
    ("train_name", "test_name", "min_leaked", "max_leaked"),
    [
        ("semeval2010/train", "nus/test", 14, 14),
        ("inspec/test", "inspec-corenlp/test", 500, 500),
        ("semeval2010-raw/test", "semeval2010/test", 98, 99),
        ("wikinews-fr/test", "wikinews-fr-corenlp/test", 100, 100),
        ("acm-cr/all", "kdd/test", 730, 755),
        ("acm-cr/all", "semeval2010-raw/test", 24, 26),
        ("kdd/test", "www/test", 0, 0),
        ("inspec/train", "inspec/test", 0, 0),
    ],
)
def test_audit_finds_expected_leak_count_in_public_corpora(train_name, test_name, min_leaked, max_leaked):
    result = curate.audit(require_corpus_path(train_name), require_corpus_path(test_name))
    assert min_leaked <= result.leaked <= max_leaked


def test_audit_reaches_precision_and_recall_on_dblp_acm():
    with require_shared_path("corpora/dblp-acm/gold.tsv").open() as file:
        gold_pairs = {(row["acm"], row["dblp"]) for row in csv.DictReader(file, delimiter="\t")}
    result = curate.audit(require_corpus_path("dblp-acm/dblp"), require_corpus_path("dblp-acm/acm"))
    predicted_pairs = read_leak_reasons(result).keys()
    assert len(predicted_pairs & gold_pairs) / len(predicted_pairs) >= 0.97
    assert len(predicted_pairs & gold_pairs) / len(gold_pairs) >= 0.91


def test_audit_separates_true_and_false_matches_in_reference_examples():
    examples = json.loads(require_shared_path("corpora/reference.json").read_text())["notes"]["examples"]
    # Templates that are filled in for another bank or auction are skipped: their texts do overlap.
    for example in (example for example in examples if "another" not in example["what"]):
        (test_name, test_id), (train_name, train_id) = example["a"].split(), example["b"].split()
        result = curate.audit(require_corpus_path(train_name), require_corpus_path(test_name))
        is_leak = (test_id, train_id) in read_leak_reasons(result)
        assert is_leak == ("FALSE" not in example["what"]), example["what"]


def test_title_rule_reproduces_reference_pairs_on_inspec():
    with require_shared_path("corpora/pairs/title.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    set_names = {"inspec/test", "inspec-corenlp/test"}
    expected_ids = {
        row["id_a"] for row in rows if {row["set_a"], row["set_b"]} == set_names and row["thesis"] == "1"
    }
    result = curate.audit(
        require_corpus_path("inspec/test"), require_corpus_path("inspec-corenlp/test"), rule="title"
    )
    assert {test_id for test_id, _ in read_leak_reasons(result)} == expected_ids


def test_audit_skips_invalid_line_when_splits_come_from_a_field(tmp_path):
    rows = [*make_records(3, split="train"), make_record("copy", make_text("doc-1"), split="test")]
    path = write_jsonl(tmp_path / "all.jsonl", rows)
    path.write_text(path.read_text() + '{"id": "truncated\n')
    with pytest.raises(curate.InputError, match=r"line 5.*--skip-bad"):
        curate.audit(path)
    result = curate.audit(path, skip_bad=True)
    assert (result.leaked, [row["line"] for row in result.records("damaged")]) == (1, [5])


def test_audit_raises_input_error_when_every_line_is_skipped(tmp_path):
    (path := tmp_path / "all.jsonl").write_bytes('{"text": "Café", "split": "train"}\n'.encode("latin-1") * 2)
    with pytest.raises(curate.InputError, match="not UTF-8"):
        curate.audit(path, skip_bad=True)

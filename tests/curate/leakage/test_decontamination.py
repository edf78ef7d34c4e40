"""Removal of leaking records: `audit --clean`, the `leaks` step and the audit in every build."""

import pytest

import curate
from tests.curate.helpers import (
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    read_ids,
    read_jsonl,
    read_removal_reasons,
    run_curate,
    write_jsonl,
)
from tests.curate.leakage.support import audit_records


def test_audit_command_applies_fail_above_and_writes_clean_copy(tmp_path):
    train_path = write_jsonl(
        tmp_path / "train.jsonl",
        [{"id": "007", "text": make_text(1), "extra": 1.5}, {"id": "b", "text": make_text(2)}],
    )
    test_path = write_jsonl(
        tmp_path / "test.jsonl", [make_record("t", make_text(2), title=""), *make_records(3)]
    )
    command = ["audit", "--train", train_path, "--test", test_path, "--out", tmp_path / "out"]
    assert run_curate(*command, "--fail-above", 25).returncode == 0
    assert run_curate(*command, "--clean", tmp_path).returncode == 2
    process = run_curate(*command, "--fail-above", 24, "--clean", tmp_path / "clean")
    assert (process.returncode, "25%" in process.stderr) == (1, True)
    assert read_jsonl(tmp_path / "clean/train.jsonl") == read_jsonl(train_path)[:1]
    removals = read_jsonl(tmp_path / "clean/removed.jsonl")
    assert [(row["id"], row["test_id"]) for row in removals] == [("b", "t")]
    assert (len(read_jsonl(train_path)), len(read_jsonl(test_path))) == (2, 4)


@pytest.mark.parametrize("variation", ["none", "title", "ending"])
def test_clean_removes_all_5000_copies_of_leaking_document(tmp_path, variation):
    def make_copies(prefix, count):
        return [
            make_record(
                f"{prefix}{number}",
                make_text("wire", 90) + f" {prefix} {number}" * (variation == "ending"),
                title=f"{prefix} {number}" * (variation == "title"),
            )
            for number in range(count)
        ]

    train = [*make_copies("a", 5000), make_record("other")]
    result = audit_records(tmp_path, train, make_copies("b", 300), clean=tmp_path / "clean")
    assert result.leaked == 300
    assert result.counts["leaks"] < 40_000
    assert read_ids(tmp_path / "clean/train.jsonl") == ["other"]


def test_clean_output_passes_audit_and_omits_test_split(tmp_path):
    paper = make_record("paper")
    write_jsonl(
        tmp_path / "in/train.jsonl",
        [
            paper,
            make_record("bare", "", title=paper["title"]),
            make_record("stub", "See above.", title=paper["title"]),
            make_record("other"),
        ],
    )
    write_jsonl(tmp_path / "in/test.jsonl", [paper])
    test_path = write_jsonl(tmp_path / "benchmark.jsonl", [paper])
    assert list(curate.audit(tmp_path / "in", test_path, clean=tmp_path / "clean").cleaned.values()) == [1, 3]
    assert curate.audit(tmp_path / "clean", test_path).leaked == 0


def test_build_removes_leaks_into_external_and_internal_test_sets(tmp_path):
    write_jsonl(tmp_path / "benchmark.jsonl", [make_record("b", make_partial_copy("doc-4", 140))])
    (tmp_path / "r.toml").write_text(
        "[[steps]]\nuse = 'leaks'\ntest = ['benchmark.jsonl']\n[split]\ndev = 0\ntest = 1"
    )
    write_jsonl(tmp_path / "in/test.jsonl", [make_record("held")])
    write_jsonl(
        tmp_path / "in/train.jsonl",
        [*make_records(6), make_record("bare", "", title=make_record("held")["title"])],
    )
    release = curate.build(tmp_path / "r.toml", tmp_path / "in", tmp_path, keep_splits=True)
    assert read_removal_reasons(release.path) == {"doc-4": "leak", "bare": "leaks_into_test"}

"""The fingerprint file format, and audits with a fingerprint on one side."""

import pytest

import curate
from tests.curate.helpers import (
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    read_jsonl,
    write_jsonl,
)
from tests.shared import REPOSITORY_ROOT

SAMPLES_DIRECTORY = REPOSITORY_ROOT / "tests/curate/samples"


@pytest.mark.parametrize("fingerprint_side", ["train", "test"])
def test_fingerprint_contains_no_text_and_yields_estimated_leaks(tmp_path, fingerprint_side):
    placeholder = make_text("placeholder", 32)
    private_records = [
        *make_records(20),
        make_record("long", make_text("long", 400)),
        *(make_record(f"p{number}", placeholder) for number in range(5)),
    ]
    public_records = [
        make_record("a", make_partial_copy("doc-3", 130)),
        make_record("b", make_text("long", 400)[:1300]),
        make_record("c"),
        make_record("d", placeholder),
    ]
    fingerprint = curate.fingerprint(
        write_jsonl(tmp_path / "private.jsonl", private_records), tmp_path / "private.fingerprint"
    )
    assert not any(
        word.encode() in fingerprint.path.read_bytes()
        for record in private_records
        for word in record["title"].split()
    )
    paths = [fingerprint.path, write_jsonl(tmp_path / "public.jsonl", public_records)]
    result = curate.audit(*(paths if fingerprint_side == "train" else paths[::-1]))
    leaks = {frozenset((row["test_id"], row["train_id"])): row for row in result.records("leaks")}
    assert leaks.keys() == {frozenset(("a", "doc-3")), frozenset(("b", "long"))}
    assert all(row["estimated"] for row in leaks.values())
    assert leaks[frozenset(("a", "doc-3"))]["jaccard"] == pytest.approx(0.71, abs=0.15)


def test_fingerprint_matches_excerpts_with_quarter_of_document_length(tmp_path):
    private_path = write_jsonl(
        tmp_path / "private.jsonl",
        [make_record(number, make_text(number, 800), title="") for number in range(40)],
    )
    excerpts_path = write_jsonl(
        tmp_path / "parts.jsonl",
        [make_record(number, make_text(number, 200), title="") for number in range(40)],
    )
    # A sketch is a sample, so it occasionally has too few keys from such a short excerpt.
    assert curate.audit(curate.fingerprint(private_path, tmp_path / "f").path, excerpts_path).leaked >= 36


def test_audit_reads_format_1_and_rejects_newer_or_corrupt_fingerprint(tmp_path):
    valid_content = (SAMPLES_DIRECTORY / "format-1.fingerprint").read_bytes()
    test_path = SAMPLES_DIRECTORY / "releases/sample/1.0.0/train.jsonl"
    result = curate.audit(SAMPLES_DIRECTORY / "format-1.fingerprint", test_path)
    assert [row["reasons"] for row in result.records("leaks")] == [
        ["identical", "jaccard", "containment", "title"]
    ] * len(read_jsonl(test_path))
    for message, invalid_content in {
        "has the newer": valid_content.replace(b"print 1", b"print 2", 1),
        "is corrupt": valid_content[:-1],
    }.items():
        (tmp_path / "invalid").write_bytes(invalid_content)
        with pytest.raises(curate.InputError, match=message):
            curate.audit(tmp_path / "invalid", test_path)

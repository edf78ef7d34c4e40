"""`curate dedup`."""

import itertools
import json
import random
import time

import pandas as pd
import pytest
from hypothesis import given

import curate
from tests.curate.helpers import (
    compute_jaccard,
    compute_shingle_set,
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    make_words,
    read_ids,
    read_jsonl,
    run_curate,
    start_curate,
    write_jsonl,
)
from tests.curate.strategies import generate_corpora, quick_settings


def run_dedup(tmp_path, rows, **options):
    """Deduplicate `rows`, and return (kept id, reason) by removed id."""
    result = curate.dedup(write_jsonl(tmp_path / "in.jsonl", rows), **options)
    return {row["id"]: (row["kept_id"], row["reason"]) for row in result.records("removed")}


@quick_settings
@given(rows=generate_corpora())
def test_dedup_is_sound_complete_and_order_independent(tmp_path_factory, rows):
    directory = tmp_path_factory.mktemp("dedup")
    result = curate.dedup(write_jsonl(directory / "in.jsonl", rows))
    shingles_by_id = {row["id"]: compute_shingle_set(row) for row in rows}
    kept_ids, removals = read_ids(result.get_part_path("kept")), list(result.records("removed"))
    assert sorted(kept_ids + [row["id"] for row in removals]) == sorted(shingles_by_id)
    for row in removals:
        assert row["kept_id"] in kept_ids
        assert (
            0.8
            <= row["jaccard"]
            == pytest.approx(
                compute_jaccard(shingles_by_id[row["id"]], shingles_by_id[row["kept_id"]]), abs=1e-4
            )
        )
    assert all(
        compute_jaccard(shingles_by_id[left_id], shingles_by_id[right_id]) < 0.8
        for left_id, right_id in itertools.combinations(kept_ids, 2)
    )
    assert curate.dedup(result.get_part_path("kept")).counts["removed"] == 0
    assert run_dedup(directory, rows[::-1]).keys() == {row["id"] for row in removals}


def test_dedup_does_not_match_transitively(tmp_path):
    words = make_words("chain", 300)
    rows = [
        make_record(record_id, " ".join(words[start : start + 200]), title="")
        for record_id, start in (("a", 0), ("b", 15), ("c", 30))
    ]
    assert run_dedup(tmp_path, rows) == {"b": ("a", "near_duplicate")}


@pytest.mark.parametrize(
    ("overrides", "is_removed"),
    [
        ({"date": "2016/03/05"}, True),
        ({"date": "2016-03-05T10:00:00"}, True),
        ({"date": "March 5, 2016"}, True),
        ({"date": None}, True),
        ({"title": "THE  HARBOUR-vote!"}, True),
        ({"date": "2016/03/06"}, False),
        ({"title": "Another vote"}, False),
        ({"abstract": make_partial_copy("a", 70)}, False),
    ],
)
def test_dedup_uses_same_title_threshold_unless_dates_differ(tmp_path, overrides, is_removed):
    original = make_record("a", title="The Harbour Vote", date="2016/03/05")
    rewrite = original | {"id": "b", "abstract": make_partial_copy("a", 115)} | overrides
    assert run_dedup(tmp_path, [original, rewrite]) == ({"b": ("a", "same_title")} if is_removed else {})


@pytest.mark.parametrize(
    ("left_text", "right_text", "is_duplicate"),
    [
        (
            "Le café (noir) de l'été est très bon",
            "LE CAFE -LRB- noir -RRB-\nde l ' ete\r\nest tres bon",
            True,
        ),
        ("Die Straße ist lang und grün", "DIE STRASSE IST LANG UND GRUN", True),
        ("rates rose 5 pct to 120 mln", "rates rose 7 pct to 340 mln", False),
        ("Front matter", "front  matter.", True),
        ("Front matter", "Back matter", False),
        ("Front matter", "matter front", False),
        ("😀", "🎉", False),
        (
            "港口委员会今天投票决定修复旧桥并在冬季之前重新开放渡轮航线",
            "港口委员会今天投票决定修复旧桥，\n并在冬季之前重新开放渡轮航线了",
            True,
        ),
        ("港口委员会今天投票决定修复旧桥", "果园里的苹果今年成熟得比较早", False),
        ("สภาท่าเรือลงมติซ่อมสะพานเก่าก่อนฤดูหนาวปีนี้", "สภาท่าเรือลงมติซ่อมสะพานเก่า ก่อนฤดูหนาวปีนี้นะ", True),
        ("किताब", "कातिब", False),
    ],
)
def test_dedup_compares_normalized_words(tmp_path, left_text, right_text, is_duplicate):
    assert (
        bool(
            run_dedup(
                tmp_path, [make_record("a", left_text, title=""), make_record("b", right_text, title="")]
            )
        )
        == is_duplicate
    )


def test_dedup_keeps_earliest_duplicate(tmp_path):
    rows = [make_record("a", date="2016/05/01"), make_record("a", date="2016/04/01") | {"id": "z"}]
    assert run_dedup(tmp_path, rows) == {"a": ("z", "near_duplicate")}


def test_dedup_keeps_single_record_of_large_cluster(tmp_path):
    body = make_text("wire", 200)
    rows = [make_record(number, f"{body} {make_text(number, 3)}", title="") for number in range(5000)]
    random.Random(0).shuffle(rows)
    assert set(run_dedup(tmp_path, rows).values()) == {("0", "near_duplicate")}


def test_dedup_preserves_fields_of_kept_records(tmp_path):
    line = '{"doc_id":"007","text":"some words","n":12345678901234567890123,"x":1.10,"when":"2019-03-01"}\n'
    (tmp_path / "in.jsonl").write_text(line + '{"doc_id":1.10,"text":["other","words"],"x":NaN}\n')
    result = run_curate("dedup", tmp_path / "in.jsonl", "--out", tmp_path / "out")
    assert result.returncode == 0
    assert "'text' as abstract" in result.stderr
    assert (
        tmp_path / "out/kept.jsonl"
    ).read_text() == line + '{"doc_id":"1.10","text":["other","words"],"x":null}\n'


def test_dedup_accepts_and_returns_dataframe():
    rows = make_records(3, year=2016)
    result = curate.dedup(pd.DataFrame([*rows, rows[0] | {"id": "doc-10"}]))
    assert result.to_pandas().to_dict("records") == rows
    assert result.to_pandas("removed")["kept_id"].tolist() == ["doc-0"]


# Keyed by a fragment of the expected error message.
INVALID_LINES = {
    "not valid JSON": b'{"id": "x", "abstract": "cut sho',
    "not a JSON object": b'["a", "list"]',
    "not UTF-8": b'{"id": "x", "abstract": "caf\xe9"}',
    "no 'abstract' field": b'{"id": "x", "title": "Only this"}',
    "an object": b'{"id": "x", "abstract": {"a": 1}}',
    "nested deeper": b'{"id": "x", "abstract": "a", "deep": ' + b"[" * 5000 + b"]" * 5000 + b"}",
    "longer than the limit": b'{"id": "x", "abstract": "' + b"word " * (14 << 20) + b'"}',
}


@pytest.mark.parametrize("cause", INVALID_LINES)
def test_dedup_rejects_invalid_line_unless_skip_bad(tmp_path, cause):
    lines = [json.dumps(row).encode() for row in make_records(4)]
    path = tmp_path / "in.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines[:2], b"", INVALID_LINES[cause], *lines[2:]]))
    with pytest.raises(curate.InputError, match=rf"in\.jsonl, line 4: .*{cause}.*--skip-bad"):
        curate.dedup(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    result = curate.dedup(path, skip_bad=True)
    [row] = result.records("removed")
    assert (row["reason"], row["line"], result.counts["kept"]) == ("damaged", 4, 4)


def test_dedup_refuses_to_overwrite_input(tmp_path):
    path = write_jsonl(tmp_path / "kept.jsonl", make_records(2) * 2)
    result = run_curate("dedup", path, "--out", tmp_path)
    assert (result.returncode, len(read_jsonl(path))) == (2, 4)
    assert "Traceback" not in result.stderr


def test_dedup_leaves_no_partial_output_when_killed(tmp_path):
    command = [
        "dedup",
        write_jsonl(tmp_path / "in.jsonl", make_records(3000, padding="x" * 20_000)),
        "--out",
        tmp_path / "out",
    ]
    process = start_curate(*command)
    while process.poll() is None and not list(tmp_path.glob("out/.*/kept.jsonl")):
        time.sleep(0.001)
    process.kill()
    assert process.wait() != 0
    assert not list(tmp_path.glob("out/*.jsonl"))
    assert run_curate(*command).returncode == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["kept.jsonl", "removed.jsonl"]


def test_dedup_and_convert_read_capitalized_date_header(tmp_path):
    rows = [
        f"{record_id},Harbour vote,{make_partial_copy('a', shared_word_count)},{year}"
        for record_id, shared_word_count, year in (("a", 150, 2015), ("b", 120, 2016))
    ]
    (tmp_path / "in.csv").write_text("\n".join(["ID,Title,Abstract,Date", *rows]))
    assert curate.dedup(tmp_path / "in.csv").counts == {"kept": 2, "removed": 0}
    assert curate.convert(tmp_path / "in.csv").to_pandas()["date"].tolist() == ["2015", "2016"]

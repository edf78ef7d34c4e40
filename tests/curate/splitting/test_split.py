"""Group constraints, stratification and sizes of `curate.split`."""

import itertools
import random
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import curate
from tests.curate.helpers import (
    compute_containment,
    compute_jaccard,
    compute_shingle_set,
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    make_words,
    read_removal_reasons,
    read_splits,
    run_curate,
    write_jsonl,
)
from tests.curate.strategies import generate_corpora, quick_settings
from tests.shared import require_shared_path


def split_records(directory, records, **options):
    """Split `records`, and return the split name by id."""
    result = curate.split(write_jsonl(directory / "in.jsonl", records), **options)
    return read_splits(result.path)


def compute_max_label_deviation(result, get_labels):
    """Return the largest difference between a label's relative frequency in a split and in the corpus."""
    splits = [list(result.records(name)) for name in ("train", "dev", "test")]
    split_counts = [
        Counter(label for record in records for label in get_labels(record)) for records in splits
    ]
    total_counts, record_count = sum(split_counts, Counter()), sum(map(len, splits))
    return max(
        abs(counts[label] / len(records) - total_counts[label] / record_count)
        for counts, records in zip(split_counts, splits, strict=True)
        for label in total_counts
    )


@quick_settings
@given(records=generate_corpora(), seed=st.integers(0, 99))
def test_split_keeps_overlapping_documents_together_in_any_input_order(tmp_path_factory, records, seed):
    directory = tmp_path_factory.mktemp("split")
    all_records = [*records, *make_records(30)]
    splits = split_records(directory, all_records, dev=12, test=12, seed=seed)
    assert Counter(splits.values()) == {"dev": 12, "test": 12, "train": len(all_records) - 24}
    for left_record, right_record in itertools.combinations(records, 2):
        left_shingles, right_shingles = compute_shingle_set(left_record), compute_shingle_set(right_record)
        if compute_jaccard(left_shingles, right_shingles) >= 0.5 or (
            compute_containment(left_shingles, right_shingles) >= 0.6
            and min(len(left_shingles), len(right_shingles)) >= 20
        ):
            assert splits[left_record["id"]] == splits[right_record["id"]]
    random.Random(seed).shuffle(all_records)
    assert split_records(directory, all_records, dev=12, test=12, seed=seed) == splits


def test_split_depends_on_seed(tmp_path):
    records = make_records(100)
    assert split_records(tmp_path, records, seed=1) != split_records(tmp_path, records, seed=2)


def test_split_balances_categories_length_and_present_keyphrases(tmp_path):
    rng = random.Random(1)
    records = []
    for number in range(2000):
        words = make_words(number, rng.choice([30, 30, 60, 400]))
        is_present = rng.random() < 0.3
        labels = rng.sample(["a", "b", "c", "d"], rng.randint(0, 3)) + ["rare"] * (number % 200 == 0)
        phrase = " ".join(words[3:5]) if is_present else "elsewhere"
        records.append(
            make_record(
                number, " ".join(words), keyword=phrase, categories=labels, strata=[len(words), is_present]
            )
        )
    result = curate.split(write_jsonl(tmp_path / "in.jsonl", records))
    max_deviation = compute_max_label_deviation(
        result, lambda record: [*record["categories"], *map(str, record["strata"])]
    )
    assert max_deviation < 0.012
    rare_counts = [
        sum("rare" in record["categories"] for record in result.records(name)) for name in ("dev", "test")
    ]
    assert rare_counts == [1, 1]


def test_split_balances_morfitt_labels_within_1_percentage_point():
    result = curate.split(require_shared_path("corpora/morfitt"), dev=1022, test=1088, stratify="categories")
    assert result.counts == {"train": 1514, "dev": 1022, "test": 1088, "removed": 0}
    assert compute_max_label_deviation(result, lambda record: record["categories"]) < 0.01


def test_split_does_not_group_documents_by_common_footer(tmp_path):
    footer = make_text("footer", 40)
    records = [make_record(number, f"{make_text(number)} {footer}") for number in range(300)] + [
        make_record("stub", footer, title="")
    ]
    splits = split_records(tmp_path, records, dev=30, test=30)
    assert (Counter(splits.values())["test"], splits["stub"]) == (30, "train")


def test_split_fails_when_all_documents_are_near_duplicates(tmp_path):
    records = [make_record(number, f"{make_text('one')} {number}", title="") for number in range(3000)]
    with pytest.raises(curate.CheckFailed, match="largest group has 3,000"):
        split_records(tmp_path, records)


def test_keep_splits_drops_only_train_documents_that_directly_overlap_test(tmp_path):
    write_jsonl(tmp_path / "in/test.jsonl", [make_record("held", title="")])
    write_jsonl(tmp_path / "in/valid.jsonl", make_records(2, "dev"))
    # "near" overlaps the test document, and "far" overlaps only "near".
    near_text = make_partial_copy("held", 120)
    far_text = " ".join(near_text.split()[50:] + make_words("far", 40))
    write_jsonl(
        tmp_path / "in/train.jsonl",
        [
            make_record("near", near_text, title=""),
            make_record("far", far_text, title=""),
            make_record("other"),
        ],
    )
    result = curate.split(tmp_path / "in", keep_splits=True)
    assert read_splits(result.path) == {
        "held": "test",
        "dev-0": "dev",
        "dev-1": "dev",
        "far": "train",
        "other": "train",
    }
    assert read_removal_reasons(result.path) == {"near": "overlaps_test"}


def test_split_command_accepts_count_and_percentage(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", make_records(50, topic="x"))
    process = run_curate(
        "split", path, "--out", tmp_path / "out", "--dev", "7", "--test", "20%", "--stratify", "topic"
    )
    assert process.returncode == 0
    assert Counter(read_splits(tmp_path / "out").values()) == {"train": 33, "dev": 7, "test": 10}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dev": 30, "test": 30}, "there are 50"),
        ({"dev": 0.6, "test": 0.6}, "more than 1"),
        ({"dev": -1}, "`dev`"),
        ({"stratify": "topik"}, "'topik', which no record has.*abstract, id, keyword, title"),
    ],
)
def test_split_rejects_invalid_options(tmp_path, options, message):
    with pytest.raises(curate.InputError, match=message):
        split_records(tmp_path, make_records(50), **options)


@pytest.mark.parametrize("make_iterable", [set, iter, pd.Index])
def test_split_accepts_any_iterable_of_strata(tmp_path, make_iterable):
    path = write_jsonl(
        tmp_path / "in.jsonl", [*make_records(20, "a", topic="a"), *make_records(80, "b", topic="b")]
    )
    result = curate.split(path, stratify=make_iterable(["topic"]))
    assert sorted(row["topic"] for row in result.records("test")) == ["a"] * 2 + ["b"] * 8

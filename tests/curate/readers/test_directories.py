"""Tests for directories and archives: file selection, split inference and extraction."""

import gzip
import io
import json
import pickle
import sys
import tarfile
import zipfile

import pytest

import curate
from curate.readers import open_corpus
from harvest.common import compression
from tests.curate.readers.support import (
    RECORDS,
    ParsedCorpus,
    capture_error,
    make_jsonl,
    make_tar,
    make_zip,
    write_tree,
)
from tests.shared import require_shared_path

CSV_TEXT = "id,text\n1,Boats wait\n"


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("KPTimes.valid.jsonl", "dev"),
        ("kp20k_training.json", "train"),
        ("testset2.jsonl", "test"),
        ("Validation/part-1.jsonl", "dev"),
        ("data/split=train/2020/a.jsonl", "train"),
        ("train/test.jsonl", "test"),
        ("train_and_test.jsonl", None),
        ("latest.jsonl", None),
    ],
)
def test_split_is_inferred_from_path(tmp_path, name, split):
    assert ParsedCorpus(write_tree(tmp_path / "test_run", {name: make_jsonl()})).part_sizes == [(split, 2)]


@pytest.mark.parametrize(
    ("name", "build_content"), [("c", dict), ("c.zip", make_zip), ("c.tar.gz", make_tar), ("c.tgz", make_tar)]
)
def test_data_files_are_sorted_and_auxiliary_files_are_ignored(tmp_path, name, build_content):
    auxiliary_files = {
        "README.md": "# Corpus",
        "truth.tsv": "copy\toriginal\n1\t2\n",
        "test_labels.csv": "id,label\n1,a\n",
        "labels.json": '["a", "b"]',
        "expected.jsonl": make_jsonl(),
        "citation.bib": "@misc{a, title={The corpus paper}}",
        "._train.jsonl": b"\x00\x05",
        "test.csv": CSV_TEXT,
        "train-2.jsonl.gz": gzip.compress(make_jsonl().encode()),
    }
    data_files = dict.fromkeys(
        ["unused.jsonl", "train-10.jsonl", "train-2.jsonl", "test.jsonl"], make_jsonl()
    )
    parsed = ParsedCorpus(write_tree(tmp_path / name, build_content(auxiliary_files | data_files)))
    assert list(parsed.splits) == [f"{name}/{file_name}" for file_name in reversed(data_files)]
    assert parsed.ignored_files == sorted(f"{name}/{file_name}" for file_name in auxiliary_files)


def test_output_directory_is_read_without_auxiliary_files(tmp_path):
    auxiliary_files = dict.fromkeys(
        ["removed.jsonl", "leaks.jsonl", "manifest.json", "croissant.json"], make_jsonl()
    )
    auxiliary_files |= {"summary.json": '{"title": "Audit"}', "report.html": "<body>Report</body>"}
    release = write_tree(
        tmp_path / "release",
        auxiliary_files | {"train.jsonl": make_jsonl(), "dev.jsonl": "", "test.jsonl": ""},
    )
    assert ParsedCorpus(release).part_sizes == [("dev", 0), ("test", 0), ("train", 2)]
    assert ParsedCorpus(
        write_tree(tmp_path / "dedup", auxiliary_files | {"kept.jsonl": make_jsonl()})
    ).part_sizes == [(None, 2)]
    assert "the corpus is empty" in capture_error(write_tree(tmp_path / "audit", auxiliary_files))


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("test.csv", "id,label\n1,a\n", "no text field"),
        ("my_test.jsonl", '{"story": "a"}\n', "no text field"),
        ("train-2.jsonl", '{"story": "a"}\n', "no text field"),
        ("test.json", '["only", "strings"]', "no records"),
        ("test.jsonl", "<html>", "not a JSON record"),
        ("unused.jsonl.gz", gzip.compress(make_jsonl().encode())[:-9], "corrupt or truncated"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_unreadable_data_file_raises_error(tmp_path, name, content, expected_message):
    message = capture_error(write_tree(tmp_path / "c", {"train.jsonl": make_jsonl(), name: content}))
    assert name in message
    assert expected_message in message


def test_text_file_does_not_mask_table_without_text_field(tmp_path):
    directory = write_tree(tmp_path / "c", {"corpus.csv": "n,story\n1,a\n", "notes.txt": "About the corpus"})
    assert "'n', 'story'" in capture_error(directory)


def test_override_raises_error_when_any_data_file_lacks_field(tmp_path):
    directory = write_tree(tmp_path / "c", {"a.jsonl": make_jsonl(), "b.csv": CSV_TEXT})
    assert "b.csv: --id-field" in capture_error(directory, id="title")


def test_fallback_file_is_read_when_no_other_data_exists(tmp_path):
    assert (
        ParsedCorpus(write_tree(tmp_path / "c", {"gold.jsonl": make_jsonl(), "README.txt": "Hello"})).records
        == RECORDS
    )


def test_nested_archive_is_read_unless_already_extracted(tmp_path):
    files = {
        "train.tar.gz": make_tar({"./a.csv": CSV_TEXT}),
        "test.zip": make_zip({"a.csv": CSV_TEXT}),
        "test/a.csv": CSV_TEXT,
    }
    parsed = ParsedCorpus(write_tree(tmp_path / "c.zip", make_zip(files | {"__MACOSX/test/a.csv": CSV_TEXT})))
    assert parsed.splits == {"c.zip/test/a.csv": "test", "c.zip/train.tar.gz/a.csv": "train"}
    assert parsed.ignored_files == ["c.zip/__MACOSX/test/a.csv", "c.zip/test.zip"]


def test_directory_symlinks_are_followed_without_cycles(tmp_path):
    directory = write_tree(tmp_path / "c", {})
    (directory / "train").symlink_to(write_tree(tmp_path / "cache", {"a.csv": CSV_TEXT}))
    (directory / "again").symlink_to(directory)
    assert ParsedCorpus(directory).splits == {"c/train/a.csv": "train"}


def test_current_directory_gives_relative_names_and_split(tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path / "test", {"a.csv": CSV_TEXT}))
    assert ParsedCorpus(".").splits == {"a.csv": "test"}


def test_tar_extraction_ignores_path_traversal_and_symlinks(tmp_path):
    link_target = write_tree(tmp_path / "target.csv", CSV_TEXT)
    buffer = io.BytesIO(make_tar({"../../escaped.csv": CSV_TEXT, "a.csv": CSV_TEXT}, "w"))
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        link = tarfile.TarInfo("link.csv")
        link.type, link.linkname = tarfile.SYMTYPE, str(link_target)
        archive.addfile(link)
    path = write_tree(tmp_path / "c.tar", buffer.getvalue())
    opened = open_corpus(path, tmp_path / "deep" / "temp")
    assert [part.name for part in opened.parts] == [f"{path}/a.csv"]
    assert opened.ignored_files == [f"{path}/../../escaped.csv", f"{path}/link.csv"]
    assert not list(tmp_path.rglob("escaped.csv"))


@pytest.mark.parametrize(
    ("name", "build_content"),
    [
        ("c.zip", lambda text: make_zip({"a.csv": text})),
        ("c.tar.gz", lambda text: make_tar({"a.csv": text})),
        ("c.csv.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_expansion_is_rejected_only_when_size_and_ratio_exceed_limits(
    tmp_path, monkeypatch, name, build_content
):
    path = write_tree(tmp_path / name, build_content("text\n" + "a" * 2_000_000))
    assert len(ParsedCorpus(path).records) == 1
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    assert "200 times its compressed size" in capture_error(path)


def test_error_names_corrupt_archive(tmp_path):
    files = {"a.csv": CSV_TEXT, "b.csv": CSV_TEXT}
    truncated_tar = make_tar(files, "w")[: 2 * tarfile.BLOCKSIZE]
    zip_with_invalid_comment = bytearray(make_zip(files))
    # Byte 32 of a central directory entry is the comment length.
    zip_with_invalid_comment[zip_with_invalid_comment.index(b"PK\x01\x02") + 32] = 255
    corrupt_archives = {
        "c.zip": make_zip(files)[:-30],
        "c.tar": truncated_tar,
        "d.zip": zip_with_invalid_comment,
    }
    for name, content in corrupt_archives.items():
        assert f"{name}: the file is corrupt or truncated" in capture_error(
            write_tree(tmp_path / name, content)
        )


def test_error_names_encrypted_zip_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("a.csv", CSV_TEXT)
        archive.getinfo("a.csv").flag_bits |= 1
    assert "c.zip/a.csv: the member is encrypted" in capture_error(tmp_path / "c.zip")


def test_archive_is_rejected_when_nested_too_deeply(tmp_path):
    content = make_zip({"a.csv": CSV_TEXT})
    for _ in range(3):
        content = make_zip({"a.zip": content})
    assert "nested too deeply" in capture_error(write_tree(tmp_path / "c.zip", content))


@pytest.mark.parametrize(
    ("name", "expected_sizes", "expected_ignored_files"),
    [
        ("reuters21578", [("test", 3299), ("train", 9603), (None, 8676)], []),
        ("semeval2010", [("test", 100), ("train", 144)], ["semeval2010/kp20k-train-matches.tsv"]),
        ("dblp-acm", [(None, 2294), (None, 2616)], ["dblp-acm/gold.tsv"]),
    ],
)
def test_benchmark_directory_has_expected_parts(name, expected_sizes, expected_ignored_files):
    parsed = ParsedCorpus(require_shared_path(f"corpora/{name}"))
    assert (parsed.part_sizes, parsed.ignored_files) == (expected_sizes, expected_ignored_files)


def test_single_record_json_files_are_merged_into_single_part(tmp_path):
    records = [
        {"id": str(index), "text": f"Café {index}", "cites": [{"title": "Other"}]} for index in range(120)
    ]
    files = {
        f"{index}.json": json.dumps(record, indent=1).replace("\n", "\r\n")
        for index, record in enumerate(records)
    }
    ungrouped_files = {
        "other-fields.json": '{"body": "b"}',
        "wrapper.json": '{"title": "Set", "data": [{"text": "w"}]}',
    }
    parsed = ParsedCorpus(write_tree(tmp_path / "c", {"test": files | ungrouped_files}))
    assert parsed.records == [*records, {"body": "b"}, {"text": "w"}]
    assert (parsed.part_sizes, parsed.ignored_files) == ([("test", 120), ("test", 1), ("test", 1)], [])
    assert pickle.loads(pickle.dumps(parsed.parts[0])).origins[7] == (f"{tmp_path}/c/test/7.json", 1)


def test_parallel_decompression_preserves_shard_order(tmp_path):
    shards = {
        f"train-{index}.csv.gz": gzip.compress(b"text\n" + b"%d\n" % index * 10 ** (4 - index))
        for index in range(4)
    }
    assert ParsedCorpus(write_tree(tmp_path / "c", shards)).part_sizes == [
        ("train", 10 ** (4 - index)) for index in range(4)
    ]
    assert "train-2.csv.gz: the file is corrupt" in capture_error(
        write_tree(tmp_path / "c", {"train-2.csv.gz": b"\x1f\x8b"})
    )


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_zip_extraction_supports_compression_method(tmp_path, method):
    text = "tide " * 500_000
    with zipfile.ZipFile(tmp_path / "c.zip", "w", method) as archive:
        archive.writestr("0.txt", "")
        archive.writestr("1.txt", text)
    assert [record["abstract"] for record in ParsedCorpus(tmp_path / "c.zip").records] == ["", text.strip()]


@pytest.mark.parametrize(("content", "layout"), [("Some prose.", "txt"), (CSV_TEXT, "csv")])
def test_numbered_text_files_are_documents_or_shards_by_content(tmp_path, content, layout):
    parsed = ParsedCorpus(write_tree(tmp_path / "c", {f"train_{index}.txt": content for index in range(20)}))
    assert (len(parsed.records), parsed.parts[0].layout) == (20, layout)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 file names")
@pytest.mark.parametrize(("suffix", "expected_id"), [("txt", r"caf\xe9"), ("csv", r"caf\xe9.csv:2")])
def test_non_utf8_file_name_is_escaped_in_id(tmp_path, suffix, expected_id):
    converted = curate.convert(write_tree(tmp_path / "c", {f"caf\udce9.{suffix}": "text\nTides"}))
    assert list(converted.to_pandas().id) == [expected_id]


def test_tilde_is_not_expanded_when_user_is_unknown():
    assert "no such file" in capture_error("~$train.xlsx")

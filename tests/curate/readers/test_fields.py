"""Tests for field name detection, field overrides, split names and invalid corpus arguments."""

import pytest

from curate.readers import Fields, open_corpus, parse_split_name
from tests.curate.readers.support import ParsedCorpus, capture_error, make_jsonl, write_tree


def detect_fields_from_records(tmp_path, records, **overrides):
    path = write_tree(tmp_path / "a.jsonl", make_jsonl(records))
    return open_corpus(path, tmp_path, Fields(**overrides)).parts[0].fields


@pytest.mark.parametrize(
    ("record", "expected_fields"),
    [
        (
            {"Doc ID": 1, "TITLE": "t", "Body": "b", "KeyPhrases": []},
            Fields("Doc ID", "TITLE", "Body", "KeyPhrases"),
        ),
        ({"_id": "1", "document": ["a", "b"]}, Fields(id="_id", abstract="document")),
        ({"text": "a", "Abstract": "b", "abstract": "c"}, Fields(abstract="abstract")),
        ({"headline": "h", "title": "t", "summary": "s", "content": "c"}, Fields(None, "title", "content")),
        ({"abstract": None, "text": "b"}, Fields(abstract="text")),
        ({"id": 0, "doi": "10.1/a", "title": "Only a title"}, Fields("id", "title")),
    ],
)
def test_field_detection_matches_synonyms(tmp_path, record, expected_fields):
    assert detect_fields_from_records(tmp_path, [record]) == expected_fields


def test_overrides_take_precedence_and_key_is_not_reused(tmp_path):
    record = {"id": "1", "url": "u", "title": "t", "abstract": "a"}
    assert detect_fields_from_records(tmp_path, [record], id="URL", abstract="title") == Fields(
        "url", None, "title"
    )


def test_field_detection_samples_end_of_large_file(tmp_path):
    records = [{"text": "word " * 200}] * 3000 + [{"text": "a", "title": "Late"}]
    assert detect_fields_from_records(tmp_path, records).title == "title"


def test_error_lists_available_fields_when_override_is_missing(tmp_path):
    message = capture_error(write_tree(tmp_path / "a.jsonl", make_jsonl()), keyword="tags")
    assert "--keyword-field is 'tags', but the available fields are 'id', 'title', 'abstract'" in message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"n": "1", "story": "article"}'),
        ("a.json", '{"data": [{"n": "1", "story": "article"}]}'),
        ("a.json", '{"k": {"n": "1", "story": "article"}}'),
        ("a.csv", "n;story\n1;article\n"),
    ],
)
def test_unrecognised_text_field_requires_override(tmp_path, name, content):
    path = write_tree(tmp_path / name, content)
    assert "'n', 'story'" in capture_error(path)
    assert "--text-field" in capture_error(path)
    assert ParsedCorpus(path, abstract="story").core_records[0]["abstract"] == "article"


def test_parse_split_name_maps_synonyms():
    words = ["Training", "valid", "VAL", "validation", "test", "unused", "contest"]
    assert list(map(parse_split_name, words)) == ["train", "dev", "dev", "dev", "test", None, None]


def test_open_corpus_rejects_missing_path_and_unsupported_type(tmp_path):
    assert "no such file" in capture_error(tmp_path / "absent.jsonl")
    assert "no such file" in capture_error("")
    assert "Unsupported corpus type: int" in capture_error(7)

"""The checks of output paths: no command writes to an input or into a release."""

import pytest

import curate
from tests.curate.helpers import make_records, write_jsonl


@pytest.fixture
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("is_directory_input", [False, True])
@pytest.mark.parametrize("uses_tilde", [False, True])
@pytest.mark.parametrize(
    ("file_name", "run_command"),
    [
        ("damaged.jsonl", lambda corpus, out: curate.audit(corpus, corpus, out)),
        ("kept.jsonl", curate.dedup),
        ("train.jsonl", curate.split),
    ],
)
def test_output_that_replaces_an_input_is_rejected(
    home_directory, file_name, run_command, uses_tilde, is_directory_input
):
    path = write_jsonl(home_directory / "corpus" / file_name, make_records(10) * 2)
    content = path.read_bytes()
    directory = "~/corpus" if uses_tilde else str(path.parent)
    with pytest.raises(curate.InputError, match="would be overwritten"):
        run_command(directory if is_directory_input else f"{directory}/{file_name}", directory)
    assert path.read_bytes() == content


def test_audit_can_be_repeated_into_its_input_directory(home_directory):
    write_jsonl(home_directory / "corpus/train.jsonl", make_records(5))
    write_jsonl(home_directory / "corpus/test.jsonl", make_records(2))
    assert [curate.audit("~/corpus", out="~/corpus").leaked for _ in range(2)] == [2, 2]


def test_output_is_rejected_in_a_subdirectory_of_a_release(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", make_records(20))
    release, other_release = (curate.build("kptimes", corpus, tmp_path / "data", name=name) for name in "ab")
    for write_output in (
        lambda out: curate.audit(release, out=out),
        lambda out: curate.export(release, out),
        lambda out: curate.export(other_release, out),
        lambda out: curate.init("https://news.example", out),
    ):
        with pytest.raises(curate.InputError, match="is immutable"):
            write_output(release.path / "outputs/first")
    assert curate.verify(release).ok


def test_directory_with_an_unrelated_manifest_is_not_a_release(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", make_records(20))
    kept_path = curate.dedup(corpus, tmp_path / "project").get_part_path("kept")
    (tmp_path / "project/manifest.json").write_text('{"name": "web application"}')
    assert curate.split(kept_path, tmp_path / "project/splits").counts["train"] == 16

"""An end-to-end workflow on paths with spaces and non-ASCII characters, for the environment tests."""

import json
import os
import sys
from pathlib import Path

import curate
import harvest
from tests.curate.helpers import make_record, make_records, make_text, write_jsonl
lazy from tests.fakes.papers import write_short_pdf

WORKFLOW_DIRECTORY_NAME = "mes données"


def write_input_files(parent_directory):
    """Write the inputs of `run_all_jobs` under `parent_directory`. Requires the development dependencies."""
    directory = parent_directory / WORKFLOW_DIRECTORY_NAME
    train_records = make_records(12, categories=["été 北京"])
    write_jsonl(directory / "été 1/train.jsonl", train_records)
    write_jsonl(
        directory / "été 1/test.jsonl",
        [make_record("copié", train_records[0]["abstract"]), make_record("clean", make_text("clean"))],
    )
    (directory / "règle.toml").write_text('name = "mine"\ndescription = "Été à 北京"\n', encoding="utf-8")
    (directory / "été.txt").write_text("Un été à 北京. Il pleut.", encoding="utf-8")
    write_jsonl(directory / "sans clé.jsonl", [{"abstract": make_text(1)}])
    write_short_pdf(directory / "été.pdf")
    return directory


def _get_path(name):
    """Return the absolute path of `name`, whose bytes on disk are UTF-8 whatever the filesystem encoding."""
    return Path(os.fsdecode(f"{WORKFLOW_DIRECTORY_NAME}/{name}".encode())).absolute()


def run_all_jobs():
    """Run and check the jobs, then print the filesystem encoding and the Python version as JSON.

    The working directory must be the `parent_directory` that was passed to `write_input_files`.
    """
    corpus_directory, data_directory = _get_path("été 1"), _get_path("dépôt")
    example_release = curate.build("example", data=data_directory, limit=12)
    assert example_release.counts["train"] and harvest.status(data_directory).sources["example"].fetched == 12

    audit = curate.audit(corpus_directory, out=_get_path("fuites é"))
    [leak] = audit.records("leaks")
    assert leak["test_id"] == "copié" and "copié" in audit.report.read_text("utf-8")
    predictions = curate.baseline(corpus_directory, _get_path("prédit"))
    assert curate.score(corpus_directory, predictions, leaks=audit).summary.leaked == 1

    recipe_path = _get_path("règle.toml")
    release = curate.build(recipe_path, corpus_directory, data_directory)
    assert "Été à 北京" in (release.path / "README.md").read_text("utf-8")
    assert not curate.refresh(recipe_path, corpus_directory, data_directory).is_new
    export = curate.export(release.path, _get_path("envoyé"), format="parquet")
    assert curate.verify(export.path).ok and not curate.diff(release.path, export.path).changes
    assert curate.stats(export.path).total.categories == {"été 北京": 12}

    assert next(curate.dedup(_get_path("sans clé.jsonl")).records("kept"))["id"].startswith("sans cl")
    assert curate.pdf(_get_path("été.pdf"), _get_path("converti é")).counts["converted"] == 1
    text_path, html_path = _get_path("été.txt"), _get_path("côte à côte.html")
    curate.align(text_path, text_path, html=html_path)
    assert "Un été à 北京." in html_path.read_text("utf-8")
    print(json.dumps({"encoding": sys.getfilesystemencoding(), "version": sys.version_info[:2]}))

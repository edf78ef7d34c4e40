"""Tests of both Istex recipes: builds and refreshes against a fake API, and builds from real exports."""

import json
import random

import pytest

import curate
from curate.pipeline.recipe import read_recipe
from curate.recipes import resolve_recipe_path
from tests.curate.helpers import read_jsonl, read_removal_reasons, run_curate
from tests.fakes.istex import TOKEN, make_document, make_identifier, make_tei, serve_istex
from tests.fakes.papers import make_prose, write_blank_pdf, write_short_pdf
from tests.shared import require_shared_path

APPROACHES = "rule-based MT", "statistical machine translation", "neural machine translation"
MT_RECIPE = "istex-machine-translation"


@pytest.fixture
def api(monkeypatch):
    with serve_istex(monkeypatch) as service:
        monkeypatch.setenv("ISTEX_TOKEN", TOKEN)
        yield service


def add_documents(api, numbers):
    for number in numbers:
        rng, approach_index = random.Random(number), number % 3
        metadata = {
            "abstract": make_prose(number),
            "publicationDate": str(1985 + 12 * approach_index + rng.randrange(12)),
            "author": [
                {"name": "A. Author", "affiliations": [rng.choice(["Nancy, France", "Kyoto, Japan"])]}
            ],
            "refBibs": [{"author": [{"name": rng.choice(["Ann Example", "Example A", "B. Sample"])}]}],
        }
        api.add(make_document(number, **metadata))
        api.files[make_identifier(number), "tei"] = make_tei(
            make_prose(f"body {number}"), f"We use {APPROACHES[approach_index]}."
        )


def read_release(data_directory, name, version="1.0.0"):
    """Return the release directory, and the records of all splits by id."""
    release_directory = data_directory / "releases" / name / version
    return release_directory, {
        row["id"]: row
        for split in ("train", "dev", "test")
        for row in read_jsonl(release_directory / f"{split}.jsonl")
    }


def test_istex_open_keeps_only_clean_open_access_documents_and_refreshes(api, tmp_path):
    add_documents(api, range(24))
    api.documents[make_identifier(0)]["accessCondition"] = {"contentType": "isNotOpenAccess"}
    api.documents[make_identifier(1)]["abstract"] = (
        "Wir haben vierzig Patienten zwei Jahre lang beobachtet. " * 3
    )
    api.documents[make_identifier(2)]["doi"] = api.documents[make_identifier(3)]["doi"]
    api.files[make_identifier(4), "tei"] = make_tei(
        "T h e history o f the harbour, w ith letters o f sailors. " * 20
    )
    api.page_size, api.scroll_errors = 5, [None, "dropped", None, "expired"]
    curate.build("istex-open", data=tmp_path)
    release_directory, records = read_release(tmp_path, "istex-open")
    expected_reasons = {1: "other_language", 2: "same_doi", 4: "split_words"}
    assert read_removal_reasons(release_directory) == {
        make_identifier(number): reason for number, reason in expected_reasons.items()
    }
    assert len(records) == 20 and make_identifier(0) not in records
    assert not curate.refresh("istex-open", data=tmp_path).is_new

    add_documents(api, [24])
    api.documents[make_identifier(5)]["accessCondition"] = {"contentType": "isNotOpenAccess"}
    refresh_result = curate.refresh("istex-open", data=tmp_path, accept_loss=True)
    _, refreshed = read_release(tmp_path, "istex-open", refresh_result.version)
    assert set(refreshed) ^ set(records) == {make_identifier(5), make_identifier(24)}


def test_machine_translation_recipe_tags_terms_builds_charts_and_refreshes(api, tmp_path):
    add_documents(api, range(30))
    # A copy of the recipe falls back to the bundled terminology table.
    recipe_copy = tmp_path / "mine.toml"
    recipe_copy.write_text(run_curate("recipe", MT_RECIPE).stdout, encoding="utf-8")
    curate.build(recipe_copy, data=tmp_path, source_settings={"query": '"machine translation"'})
    assert api.queries == ['"machine translation"']
    release_directory, records = read_release(tmp_path, MT_RECIPE)
    groups = [records[make_identifier(number)]["term_groups"] for number in range(3)]
    assert groups == [["rule-based"], ["statistical"], ["neural"]]
    report_html = (release_directory / "report.html").read_text("utf-8")
    assert all(text in report_html for text in ("Invented Letters", "Japan", "Example, A.", "over the years"))

    add_documents(api, [32])
    _, refreshed = read_release(tmp_path, MT_RECIPE, curate.refresh(recipe_copy, data=tmp_path).version)
    assert refreshed[make_identifier(32)]["terms"] == ["neural machine translation"]


def test_local_terminology_table_overrides_bundled_table(tmp_path):
    table_path = tmp_path / "machine-translation-terms.csv"
    table_path.write_text(run_curate("recipe", table_path.name).stdout, encoding="utf-8")
    assert table_path.read_text("utf-8").startswith("term,variants,group")
    recipe_copy = tmp_path / "mine.toml"
    recipe_copy.write_bytes(resolve_recipe_path(MT_RECIPE).read_bytes())
    assert read_recipe(recipe_copy).stages[-1].step.tables == (str(table_path),)


def test_pdf_text_replaces_flat_ocr_but_not_structured_text(api, tmp_path):
    add_documents(api, range(6))
    write_short_pdf(tmp_path / "paper.pdf", seed="printed")
    write_blank_pdf(tmp_path / "scan.pdf")
    for number, name in enumerate(["paper", "scan", "paper"]):
        api.files[make_identifier(number), "pdf"] = (tmp_path / f"{name}.pdf").read_bytes()
    api.files[make_identifier(0), "tei"] = api.files[make_identifier(1), "tei"] = make_tei("Flat OCR.")
    curate.build(MT_RECIPE, data=tmp_path, source_settings={"fulltext": ["tei", "pdf"]})
    _, records = read_release(tmp_path, MT_RECIPE)
    converted, scan, structured = (records[make_identifier(number)] for number in range(3))
    assert make_prose("printed") in converted["full_text"]
    assert (scan["full_text"], scan["not_converted"]) == ("Flat OCR.", "scanned")
    assert structured["full_text"].endswith("We use neural machine translation.")
    assert not any("pdf" in record for record in records.values())


@pytest.mark.parametrize(
    ("recipe", "export", "total_count", "kept_count", "full_text_count"),
    [
        (MT_RECIPE, "2019.zip", 10, 10, 6),
        (MT_RECIPE, "2024.tar.gz", 50, 49, 0),
        ("istex-open", "2024.tar.gz", 50, 9, 0),
    ],
)
def test_real_export_builds_same_records_offline_as_source_and_as_input(
    api, tmp_path, recipe, export, total_count, kept_count, full_text_count
):
    path = require_shared_path(f"apis/istex/export-{export}")
    curate.build(recipe, data=tmp_path / "source", source_settings={"export": [str(path)]})
    curate.build(recipe, path, tmp_path / "input")
    (release_directory, records), (_, input_records) = (
        read_release(tmp_path / mode, recipe) for mode in ("source", "input")
    )
    assert json.dumps(records, sort_keys=True) == json.dumps(input_records, sort_keys=True)
    assert (len(records) + len(read_removal_reasons(release_directory)), len(records), api.requests) == (
        total_count,
        kept_count,
        [],
    )
    assert sum("full_text" in record for record in records.values()) == full_text_count

"""The `language` step."""

import pytest

import curate
from harvest.common.errors import InputError
from tests.curate.helpers import make_record, read_jsonl, write_jsonl

FRENCH = "Nous avons suivi quarante patients pendant deux ans, afin de mesurer les effets du traitement. "
SPANISH = "Hemos seguido a cuarenta pacientes durante dos años, con el fin de medir los efectos del fármaco. "
ENGLISH = "We followed forty patients for two years, in order to measure the effects of the treatment. "


def run_language_step(tmp_path, settings):
    """Build with the step's TOML `settings`. Return the kept records' languages by id, and the removals."""
    records = [
        make_record("french", FRENCH, title=ENGLISH, language="en"),
        make_record("spanish", SPANISH, language="fr"),
        make_record("translated-opening", ENGLISH * 25 + FRENCH * 300),
        make_record("title-only", "", title=FRENCH),
        make_record("few-words", "", title="Radio", language="fr-CA"),
        make_record("digits", "12 345", title="6"),
    ]
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text(
        f'name = "languages"\n[split]\ndev = 0\ntest = 0\n[[steps]]\nuse = "language"\n{settings}\n'
    )
    curate.build(recipe_path, write_jsonl(tmp_path / "in.jsonl", records), tmp_path)
    release_directory = tmp_path / "releases" / "languages" / "1.0.0"
    languages = {
        record["id"]: record["language"]
        for split in ("train", "dev", "test")
        for path in release_directory.glob(f"{split}.jsonl")
        for record in read_jsonl(path)
    }
    return languages, read_jsonl(release_directory / "removed.jsonl")


def test_language_step_prefers_detected_language_to_tag(tmp_path):
    languages, removals = run_language_step(tmp_path, 'keep = ["fr"]')
    assert languages == {"french": "fr", "translated-opening": "fr", "title-only": "fr", "few-words": "fr"}
    assert {row["id"]: (row["reason"], row["language"]) for row in removals} == {
        "spanish": ("other_language", "es"),
        "digits": ("other_language", "und"),
    }


def test_language_step_drops_nothing_when_keep_is_unset(tmp_path):
    languages, removals = run_language_step(tmp_path, "")
    assert (languages["spanish"], removals) == ("es", [])


def test_language_step_rejects_unknown_code(tmp_path):
    with pytest.raises(InputError, match="'fre' is not known"):
        run_language_step(tmp_path, 'keep = ["fre"]')

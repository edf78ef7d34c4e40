"""Recipe validation, and built-in and custom steps in a recipe."""

import pytest

import curate
from tests.curate.helpers import (
    make_record,
    make_records,
    make_text,
    read_jsonl,
    read_removal_reasons,
    run_curate,
    write_jsonl,
)


def build_from_toml(tmp_path, recipe_text, rows=None):
    path = tmp_path / "mine.toml"
    path.write_text(recipe_text, encoding="utf-8-sig")
    return curate.build(path, write_jsonl(tmp_path / "in.jsonl", rows or make_records(20)), tmp_path / "data")


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("nmae = 'x'", "'nmae' is not known.*Did you mean 'name'"),
        ("name = '../up'", "`name`.*letters, digits"),
        ("name = x", "not valid TOML.*line 1"),
        ("[[steps]]\nuse = 'lenght'", "step 1, `use`.*'length'.*required, exact_duplicates"),
        ("[[steps]]\niqr = 1", "step 1, `use`: the value is missing"),
        ("[[steps]]\nuse = 'length'\nmin = 3", "'min' is not known.*min_words, max_words, iqr"),
        ("[[steps]]\nuse = 'length'\nmin_words = '3'", "`min_words`.*an integer from 0"),
        ("[[steps]]\nuse = 'length'\nfor.a.irq = 1", "for a.*'irq'"),
        ("[[steps]]\nuse = 'recurring'\nrule = 'x'", "`rule`.*one of: distinct_sets, dominant_set"),
        ("[[steps]]\nuse = 'recurring'\nnamed = [{slug = 'x'}]", "`named`.*contains, category"),
        ("[[steps]]\nuse = 'near_duplicates'\njaccard = 80", "`jaccard`.*up to 1"),
        ("[[steps]]\nuse = 'required'", "`fields`"),
        ("[[steps]]\nuse = 'absent.py:Mine'", "cannot load absent.py"),
        ("[[steps]]\nuse = '.steps:Mine'", "cannot load .steps"),
        (
            "[[steps]]\nuse = 'terminology'\ntables = ['~$terms.xlsx']",
            "`tables`: ~ refers to an unknown user",
        ),
        pytest.param("name = " + "[" * 3000, "nested too deeply", id="nesting"),
        pytest.param("name = " + "9" * 5000, "number is too long", id="digits"),
        ("[[sources]]\nuse = 'nyt'", "nytimes, japantimes"),
        ("[[sources]]\nuse = 'nytimes'\nroutes = ['archive']", "`routes`.*live, saved, wayback"),
        ("[[sources]]\nuse = 'nytimes'\n[split]\ntest_only.japan = 5", "'japan'.*nytimes"),
        ("[split]\nvalid = 5", "`split`.*'valid'.*dev, test"),
        ("[split]\noverlap.jaccard = 2", "`split.overlap.jaccard`.*up to 1"),
    ],
)
def test_build_reports_invalid_recipe_before_writing(tmp_path, recipe, message):
    with pytest.raises(curate.InputError, match=f"mine.toml.*{message}"):
        build_from_toml(tmp_path, recipe)
    assert not (tmp_path / "data").exists()


def test_build_runs_custom_step(tmp_path):
    (tmp_path / "steps.py").write_text(
        "import curate\n"
        "class Without(curate.Step):\n"
        "    word: str\n"
        "    def decide(self, corpus):\n"
        "        for row, record in enumerate(corpus.records()):\n"
        "            if self.word in record['abstract']:\n"
        "                yield curate.Drop(row, 'has_word', {'words': corpus.words[row]})\n"
    )
    rows = [*make_records(9), make_record("odd", "lorem ipsum", title="")]
    release = build_from_toml(tmp_path, "[[steps]]\nuse = 'steps.py:Without'\nword = 'lorem'", rows)
    assert read_jsonl(release.get_part_path("removed")) == [
        {"id": "odd", "step": "Without", "reason": "has_word", "words": 2}
    ]


@pytest.mark.parametrize(
    ("rule", "dropped_slugs"), [("distinct_sets", {"three"}), ("dominant_set", {"trio", "eight"})]
)
def test_recurring_step_drops_series_according_to_rule(tmp_path, rule, dropped_slugs):
    # One letter per article. Articles with the same letter have the same keyword set.
    letters_by_slug = {
        "pair": "aa",
        "trio": "aaa",
        "three": "aaaabbbbccc",
        "eight": "aaaaaaaabc",
        "varied": "abcd",
    }
    rows = [
        make_record(
            f"{slug} {index}", file_name=slug, keyword=[[letter], ["x", "y"]][:: 1 if index % 2 else -1]
        )
        for slug, letters in letters_by_slug.items()
        for index, letter in enumerate(letters)
    ]
    release = build_from_toml(tmp_path, f"[[steps]]\nuse = 'recurring'\nrule = '{rule}'", rows)
    assert sorted(read_removal_reasons(release.path)) == sorted(
        row["id"] for row in rows if row["file_name"] in dropped_slugs
    )


def test_exact_duplicates_step_requires_identical_title_and_body(tmp_path):
    original = make_record("a", make_text("a") + " é")
    rows = [
        original,
        original | {"id": "b"},
        original | {"id": "c", "title": original["title"].upper()},
        *make_records(9),
    ]
    assert read_removal_reasons(
        build_from_toml(tmp_path, "[[steps]]\nuse = 'exact_duplicates'", rows).path
    ) == {"b": "exact_duplicate"}


def test_recipe_command_prints_buildable_recipe(tmp_path):
    assert build_from_toml(tmp_path, run_curate("recipe", "kptimes").stdout).counts["train"] == 16


def test_step_updates_are_visible_to_later_steps(tmp_path):
    (tmp_path / "steps.py").write_text(
        "import curate\n"
        "class Shorten(curate.Step):\n"
        "    def decide(self, corpus):\n"
        "        for row, record in enumerate(corpus.records()):\n"
        "            if record['id'] != 'doc-0':\n"
        "                yield curate.Update(row, {'tags': ['seen']})\n"
        "            if record['id'] == 'doc-3':\n"
        "                yield curate.Update(row, {'abstract': 'cut short'})\n"
    )
    steps = [
        "use = 'steps.py:Shorten'",
        "use = 'length'\nmin_words = 50",
        "use = 'required'\nfields = ['tags']",
    ]
    release = build_from_toml(
        tmp_path, "".join(f"[[steps]]\n{step}\n" for step in steps), make_records(5, code="007")
    )
    assert read_removal_reasons(release.path) == {"doc-3": "too_short", "doc-0": "no_tags"}
    assert release.to_pandas()[["tags", "code"]].values.tolist() == [[["seen"], "007"]] * 3


def test_recipe_error_names_the_invalid_item_of_a_list(tmp_path):
    (recipe := tmp_path / "mine.toml").write_text(f"takedown = {[*'abcdefgh', 17]}")
    with pytest.raises(curate.InputError, match="`takedown`: invalid value 17"):
        curate.build(recipe, data=tmp_path / "data")

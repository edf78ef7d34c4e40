"""A recipe's `takedown` list, in a build and in a refresh."""

import pytest

import curate
from tests.curate.helpers import make_record, make_records, make_text, read_jsonl, read_removal_reasons
from tests.curate.pipeline.project import STEPS_TOML, Project, read_all_files
from tests.fakes import make_nytimes_url

MIRROR_URL = "https://mirror.example/1"
ROWS = [make_record(f"doc-{index}", url=f"https://a.example/{index}") for index in range(30)]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def set_takedown(project, entry):
    project.recipe.write_text(f"takedown = ['{entry}']")


def contains_text(release, record):
    return any(
        record["abstract"][:40].encode() in content for content in read_all_files(release.path).values()
    )


def test_takedown_removes_text_from_all_release_files(project):
    rows = [make_record(n, url=make_nytimes_url(n)) for n in range(20)] + [
        make_record(3) | {"id": "duplicate"}
    ]
    project.build(rows)
    project.recipe.write_text(
        f"takedown = ['5', '{make_nytimes_url(3).replace('https', 'http')}']\n{STEPS_TOML}"
    )
    release = project.refresh(rows)
    assert read_removal_reasons(release.path) == {
        "3": "takedown",
        "5": "takedown",
        "duplicate": "takedown_copy",
    }
    assert not any(make_text(3)[:40].encode() in content for content in read_all_files(release.path).values())


def test_takedown_drops_copy_when_original_is_absent_from_input(project):
    rows = [*make_records(20), make_record("doc-3") | {"id": "doc-3-copy"}]
    project.build(rows)
    project.recipe.write_text(f"takedown = ['doc-3']\n{STEPS_TOML}")
    for new_count in range(2):
        release = project.refresh(
            [row for row in rows if row["id"] != "doc-3"] + make_records(new_count, "new")
        )
        assert read_removal_reasons(release.path)["doc-3-copy"] == "takedown_copy"


@pytest.mark.parametrize("entry", ["doc-3", ROWS[3]["url"], MIRROR_URL])
def test_takedown_removes_all_records_with_the_same_id_and_text(project, entry):
    set_takedown(project, entry)
    release = project.build([*ROWS, ROWS[3] | {"url": MIRROR_URL}])
    assert [(row["id"], row["reason"]) for row in release.records("removed")] == [("doc-3", "takedown")] * 2
    assert not contains_text(release, ROWS[3])


def test_takedown_by_id_removes_conflicting_texts(project):
    set_takedown(project, "doc-3")
    conflicting = make_record("doc-3", make_text("revised"))
    release = project.build([*ROWS, conflicting], skip_bad=True)
    assert [row["reason"] for row in release.records("removed")] == ["takedown"] * 2
    assert not contains_text(release, ROWS[3]) and not contains_text(release, conflicting)


def test_takedown_by_url_keeps_another_text_with_the_same_id(project):
    test_records = list(project.build(ROWS).records("test"))
    conflicting = make_record("unrelated", url=MIRROR_URL) | {"id": test_records[0]["id"]}
    set_takedown(project, MIRROR_URL)
    with pytest.raises(curate.InputError, match="also names another text"):
        project.refresh([*ROWS, conflicting])
    release = project.refresh([*ROWS, conflicting], skip_bad=True)
    assert list(release.records("test")) == test_records
    assert not contains_text(release, conflicting)
    assert curate.verify(release).ok


@pytest.mark.parametrize("new_url", [MIRROR_URL, None])
def test_takedown_by_published_url_applies_after_the_url_changes(project, new_url):
    project.build(ROWS)
    set_takedown(project, ROWS[3]["url"])
    rows = [*ROWS[:3], ROWS[3] | {"url": new_url}, *ROWS[4:]]
    # The first refresh finds the URL in the previous version, and the second in `retired.jsonl`.
    for new_count in range(2):
        release = project.refresh(rows + make_records(new_count, "new"))
        assert read_removal_reasons(release.path) == {"doc-3": "takedown"}
        assert not contains_text(release, ROWS[3])


def test_takedown_applies_after_the_record_with_the_listed_url_leaves_the_input(project):
    project.build(ROWS)
    set_takedown(project, MIRROR_URL)
    for extra_rows in ([ROWS[3] | {"url": MIRROR_URL}], make_records(1, "new"), make_records(2, "new")):
        release = project.refresh(ROWS + extra_rows)
        assert read_removal_reasons(release.path) == {"doc-3": "takedown"}
        assert not contains_text(release, ROWS[3])
        assert curate.verify(release).ok
    project.recipe.write_text("takedown = []")
    assert contains_text(project.refresh(ROWS + extra_rows), ROWS[3])


@pytest.mark.parametrize("has_original", [False, True])
def test_takedown_text_is_not_released_under_another_published_id(project, has_original):
    takedown, original, *_ = project.build(ROWS).records("train")
    set_takedown(project, takedown["id"])
    rows = [row for row in ROWS if has_original or row["id"] != original["id"]]
    rows.append(takedown | {"id": original["id"], "url": MIRROR_URL})
    for new_count in range(2):
        release = project.refresh(rows + make_records(new_count, "new"), skip_bad=True)
        assert read_removal_reasons(release.path)[original["id"]] == "takedown_copy"
        assert not contains_text(release, takedown)
        assert (original in release.records("train")) == has_original


def test_takedown_keeps_a_copy_that_is_already_published(tmp_path):
    project = Project(tmp_path, "takedown = []")
    rows = [*ROWS, ROWS[3] | {"id": "reprint", "url": MIRROR_URL}]
    project.build(rows)
    set_takedown(project, "doc-3")
    rows[-1] |= {"abstract": ROWS[3]["abstract"] + " Corrected."}
    assert read_removal_reasons(project.refresh(rows).path) == {"doc-3": "takedown"}


def test_takedown_keeps_published_records_whose_shared_text_a_step_removes(tmp_path):
    (tmp_path / "steps.py").write_text(
        "import curate\n"
        "class RemoveFooter(curate.Step):\n"
        "    def decide(self, corpus):\n"
        "        for row, record in enumerate(corpus.records()):\n"
        "            yield curate.Update(row, {'abstract': record['abstract'].partition('|')[0]})\n"
    )
    steps_toml = "[[steps]]\nuse = 'steps.py:RemoveFooter'"
    project = Project(tmp_path, steps_toml)
    rows = [make_record(index, f"{make_text(index, 40)}|{make_text('footer')}") for index in range(30)]
    project.build(rows)
    project.recipe.write_text(f"takedown = ['3']\n{steps_toml}")
    assert read_removal_reasons(project.refresh(rows).path) == {"3": "takedown"}


def test_takedown_keeps_published_identical_texts_and_restores_withdrawn_entries(tmp_path):
    project = Project(tmp_path, "takedown = []")
    copies = [make_record("same", id=f"test-{index}", split="test") for index in range(30)]
    rows = [*copies[::-1], *make_records(5, split="train")]
    project.build(rows, adopt=True)
    for entry_count in (6, 5):
        entries = [row["id"] for row in copies[:entry_count]]
        project.recipe.write_text(f"takedown = {entries}")
        assert read_removal_reasons(project.refresh(rows).path) == dict.fromkeys(entries, "takedown")


def test_takedown_url_of_a_replacement_text_does_not_apply_to_the_original(project):
    project.build(ROWS)
    set_takedown(project, MIRROR_URL)
    replacement = make_record("unrelated", url=MIRROR_URL) | {"id": "doc-3"}
    assert not contains_text(project.refresh([*ROWS[:3], replacement, *ROWS[4:]]), replacement)
    assert read_removal_reasons(project.refresh(ROWS).path) == {}


@pytest.mark.parametrize("entry", ["doc-3", ROWS[3]["url"]])
def test_takedown_retires_one_row_for_two_spellings_of_a_url(project, entry):
    project.build(ROWS)
    set_takedown(project, entry)
    release = project.refresh([row | {"url": row["url"].replace("https", "http")} for row in ROWS])
    assert [row["url"] for row in read_jsonl(release.path / "retired.jsonl")] == [ROWS[3]["url"]]

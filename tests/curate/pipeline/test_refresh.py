"""`curate refresh`."""

import gzip
import json
import random
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import curate
from tests.curate.helpers import (
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    read_ids,
    read_jsonl,
    read_removal_reasons,
    read_splits,
    run_curate,
    write_jsonl,
)
from tests.curate.pipeline.project import STEPS_TOML, Project, read_all_files
from tests.curate.strategies import quick_settings
from tests.fakes import make_article, make_japantimes_url, make_nytimes_url
from tests.shared import REPOSITORY_ROOT, require_shared_path


def update_record(rows, record_id, **fields):
    return [row | fields if row["id"] == record_id else row for row in rows]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_refresh_increments_version_according_to_change(project):
    rows = make_records(40)
    first_release = project.build(rows)
    original_files, test_id, train_id = (
        read_all_files(first_release.path),
        read_ids(first_release.get_part_path("test"))[0],
        read_ids(first_release.get_part_path("train"))[0],
    )
    assert not project.refresh(rows[::-1]).is_new
    history = []
    for modify_rows in (
        lambda rows: update_record(rows, test_id, author="The desk"),
        lambda rows: [*rows, make_record("new")],
        lambda rows: update_record(rows, train_id, abstract=make_text("rewritten")),
        lambda rows: update_record(rows, test_id, keyword=[["other"]]),
        lambda rows: [row for row in rows if row["id"] != test_id],
        lambda rows: [
            *rows,
            make_record("copy", make_text("rewritten"), title=make_record(train_id)["title"]),
        ],
    ):
        history.append(project.refresh(rows := modify_rows(rows)))
        assert not project.refresh(rows).is_new
    assert [release.version for release in history] == ["1.0.1", "1.1.0", "1.2.0", "2.0.0", "3.0.0", "3.0.1"]
    assert read_removal_reasons(history[4].path) == {test_id: "gone_from_input"}
    assert read_all_files(first_release.path) == original_files
    assert all(curate.verify(release.path).ok for release in history)
    result = run_curate("diff", first_release.path, history[4].path, "--json")
    changes = [
        (change["id"], change["change"], change["fields"], change["reason"])
        for change in json.loads(result.stdout)["changes"]
    ]
    assert changes == [
        ("new", "added", [], ""),
        (test_id, "removed", [], "gone_from_input"),
        (train_id, "changed", ["abstract"], ""),
    ]
    assert "keyword" in run_curate("diff", history[2].path, history[3].path).stdout
    assert f"<td>{test_id}</td><td>gone from input</td>" in history[4].report.read_text(encoding="utf-8")
    assert (
        "nothing changed"
        in run_curate(
            "refresh", project.recipe, "--input", project.directory / "in.jsonl", "--data", project.directory
        ).stdout
    )


def test_refresh_drops_new_duplicates_and_leaks(project):
    rows = make_records(40, date="2016/01/01")
    first_release = project.build(rows)
    test_id, dev_id, train_id = (
        read_ids(first_release.get_part_path(split))[0] for split in ("test", "dev", "train")
    )
    new_rows = [
        make_record("a", make_text(train_id), title=make_record(train_id)["title"], date="2001/01/01"),
        make_record("b", make_partial_copy(test_id, 115)),
        make_record("c", make_partial_copy(dev_id, 115)),
        make_record("d", "", title=make_record(test_id)["title"]),
        make_record("e", make_partial_copy(train_id, 115)),
    ]
    second_release = project.refresh(new_rows + rows)
    assert read_splits(second_release.path) == read_splits(first_release.path) | {"e": "train"}
    assert read_removal_reasons(second_release.path) == {
        "a": "exact_duplicate",
        "b": "overlaps_test",
        "c": "overlaps_dev",
        "d": "leaks_into_test",
    }


def test_refresh_blocks_copy_of_removed_test_record_and_restores_its_split(project):
    rows = make_records(40)
    first_release = project.build(rows)
    test_id = read_ids(first_release.get_part_path("test"))[0]
    remaining_rows = [row for row in rows if row["id"] != test_id]
    project.refresh(remaining_rows)
    project.refresh(remaining_rows := [*remaining_rows, make_record("new")])
    assert read_removal_reasons(
        project.refresh([*remaining_rows, make_record("copy", make_text(test_id))]).path
    ) == {"copy": "overlaps_former_test"}
    assert read_splits(project.refresh(rows).path) == read_splits(first_release.path)


def test_refresh_applies_cutoffs_to_published_records_only_when_recipe_changes(project):
    rows = [
        make_record(n, make_text(n, 100 + 10 * n), file_name="column" if n < 2 else str(n), keyword="k")
        for n in range(30)
    ]
    first_release = project.build(rows)
    rows += [
        make_record(
            f"new{n}", make_text(f"new{n}", 100), file_name="column" if n < 9 else f"s{n}", keyword="k"
        )
        for n in range(200)
    ]
    second_release = project.refresh(rows)
    assert read_splits(first_release.path).items() <= read_splits(second_release.path).items()
    assert Counter(read_removal_reasons(second_release.path).values()) == {"recurring": 9}
    project.recipe.write_text(STEPS_TOML.replace("iqr = 3", "iqr = 2"))
    assert (
        Counter(read_removal_reasons(project.refresh(rows, accept_loss=True).path).values())["too_long"] == 29
    )


def test_refresh_adds_to_dev_and_test_only_with_grow(project):
    first_release = project.build(make_records(40))
    assert project.refresh(make_records(60)).counts == {"train": 52, "dev": 4, "test": 4, "removed": 0}
    grown_release = project.refresh(make_records(100), grow=True)
    assert (grown_release.version, grown_release.counts) == (
        "2.0.0",
        {"train": 80, "dev": 10, "test": 10, "removed": 0},
    )
    assert read_splits(first_release.path).items() <= read_splits(grown_release.path).items()
    assert all(
        int(record_id[4:]) not in range(40, 60) for record_id in read_ids(grown_release.get_part_path("test"))
    )


def test_refresh_requires_accept_loss_and_keeps_record_of_invalid_line(project):
    project.build(make_records(100))
    command = [
        "refresh",
        project.recipe,
        "--input",
        write_jsonl(project.directory / "half.jsonl", make_records(50)),
        "--data",
        project.directory,
    ]
    result = run_curate(*command)
    assert (result.returncode, "50 of the 100" in result.stderr, "--accept-loss" in result.stderr) == (
        1,
        True,
        True,
    )
    truncated_path = write_jsonl(project.directory / "truncated.jsonl", make_records(100))
    truncated_path.write_bytes(truncated_path.read_bytes()[:-20])
    assert not curate.refresh(project.recipe, truncated_path, project.directory, skip_bad=True).is_new
    assert run_curate(*command, "--accept-loss").returncode == 0
    assert sorted(path.name for path in (project.directory / "releases/news").iterdir()) == ["1.0.0", "2.0.0"]


def test_refresh_matches_records_by_text_when_ids_are_generated(project):
    rows = [{"text": make_text(n)} for n in range(30)]
    first_release = project.build(rows)
    second_release = project.refresh(
        [{"text": make_text("new")}, *rows[:0:-1], {"text": make_partial_copy(0, 140)}]
    )
    assert read_splits(first_release.path).items() < read_splits(second_release.path).items()
    assert curate.diff(first_release.path, second_release.path).counts == {
        "added": 1,
        "removed": 0,
        "changed": 1,
    }


def test_refresh_versions_tables_with_their_records(tmp_path):
    project = Project(tmp_path, "[release]\ntables = ['reviews']")
    rows = [
        make_record(n, reviews=[{"text": f"review {k}", "rating": k} for k in range(n % 3)])
        for n in range(20)
    ]
    first_release = project.build(rows)
    assert len(first_release.to_pandas("reviews")) == 19
    assert "reviews" not in first_release.to_pandas()
    assert not project.refresh(rows).is_new
    second_release = project.refresh(
        update_record(rows, read_ids(first_release.get_part_path("train"))[0], reviews=[{"text": "late"}])
    )
    assert (
        second_release.version,
        curate.diff(first_release.path, second_release.path).changes[0]["fields"],
    ) == (
        "1.1.0",
        ["reviews"],
    )
    assert curate.verify(second_release.path).ok
    assert curate.convert(second_release.path).counts == {"records": 20}


def test_refresh_from_sources_keeps_ids_and_splits_of_adopted_dump(tmp_path, web):
    numbers_by_split = {"train": range(6), "valid": range(6, 8), "test": range(8, 10)}
    for split, numbers in numbers_by_split.items():
        rows = [
            make_record(f"ny{n:07}", make_text(n, 30), url=make_nytimes_url(n).replace("https", "http"))
            for n in numbers
        ]
        write_jsonl(tmp_path / f"dump/KPTimes.{split}.jsonl", rows)
    first_release = curate.build("kptimes", tmp_path / "dump", tmp_path, adopt=True)
    assert first_release.counts == {"train": 6, "dev": 2, "test": 2, "removed": 0}
    assert not curate.refresh("kptimes", tmp_path / "dump", tmp_path).is_new
    for url in map(make_nytimes_url, (0, 9, 10)):
        web.publish(url, make_article(url))
    second_release = curate.refresh("kptimes", data=tmp_path)
    assert read_splits(first_release.path).items() < read_splits(second_release.path).items()
    assert curate.diff(first_release.path, second_release.path).counts == {
        "added": 1,
        "removed": 0,
        "changed": 2,
    }


@pytest.mark.parametrize("change_signal", ["etags", "lastmod"])
def test_refresh_tracks_changing_site_over_three_rounds(tmp_path, web, change_signal):
    site, rng = web.japantimes, random.Random(1)
    setattr(site, change_signal, True)
    project = Project(tmp_path, "[[sources]]\nuse = 'japantimes'\nroutes = ['live']\ndiscover = ['sitemap']")
    urls = list(map(make_japantimes_url, range(200)))
    for url in urls:
        site.add(url, make_article(url))
    release = project.build()
    for round_index in range(3):
        published_by_url = {
            row["url"].rstrip("/") + "/": (row["id"], row["split"])
            for row in release.to_pandas().to_dict("records")
        }
        *changed_urls, dead_url, unlisted_url, failing_url, deleted_url = rng.sample(urls, 6)
        urls = [url for url in urls if url not in (dead_url, unlisted_url, deleted_url)]
        new_urls = [make_japantimes_url(f"{round_index}-{n}") for n in range(10)]
        for url in new_urls + changed_urls:
            site.add(url, make_article(url, text=f"Update {round_index}."))
        site.remove(dead_url)
        site.unlist(unlisted_url)
        site.add(deleted_url, b"", status=410)
        site.clear_logs()
        site.inject_outage()
        with pytest.raises(curate.CheckFailed):
            project.refresh()
        assert max((tmp_path / "releases/news").iterdir()) == release.path
        site.clear_injected_errors()
        site.inject(failing_url, 500)
        previous, release = release, project.refresh()
        site.clear_injected_errors()
        assert sorted(url for url in site.sent_urls if "/story-" in url and url in urls + new_urls) == sorted(
            new_urls + changed_urls
        )
        current_splits = read_splits(release.path)
        assert all(
            current_splits.get(record_id) == (None if url == deleted_url else split)
            for url, (record_id, split) in published_by_url.items()
        )
        assert read_removal_reasons(release.path)[published_by_url[deleted_url][0]] == "deleted"
        assert curate.diff(previous.path, release.path).counts == {"added": 10, "removed": 1, "changed": 2}
        assert {
            current_splits[record_id]
            for record_id in current_splits.keys() - read_splits(previous.path).keys()
        } == {"train"}
        assert curate.verify(release.path).ok
        urls += new_urls
    assert not project.refresh().is_new


# (event type, index of the target record). "follow" adds a partial copy, and "note" edits metadata.
EVENTS = st.tuples(
    st.sampled_from(["add", "copy", "follow", "edit", "note", "drop", "return"]), st.integers(0, 999)
)


@settings(quick_settings, max_examples=15)
@given(rounds=st.lists(st.tuples(st.lists(EVENTS, max_size=8), st.booleans()), min_size=2, max_size=4))
def test_refresh_keeps_splits_stable_and_leak_free_for_any_history(tmp_path_factory, rounds):
    project = Project(tmp_path_factory.mktemp("history"), STEPS_TOML + "[split]\ndev = 0.25\ntest = 0.25")
    rows, removed_rows = {row["id"]: row for row in make_records(16)}, {}
    release = project.build(list(rows.values()))
    all_published_splits = read_splits(release.path)
    for round_index, (events, grow) in enumerate(rounds):
        for event_index, (event, target_index) in enumerate(events):
            new_id, target = f"r{round_index}-{event_index}", list(rows.values())[target_index % len(rows)]
            if event in ("add", "copy", "follow"):
                shared_word_count = {"add": 0, "copy": 150, "follow": 115}[event]
                rows[new_id] = make_record(
                    new_id,
                    " ".join(
                        target["abstract"].split()[:shared_word_count]
                        + make_text(new_id).split()[shared_word_count:]
                    ),
                )
            elif event in ("edit", "note"):
                rows[target["id"]] = target | (
                    {"abstract": make_text(new_id)} if event == "edit" else {"note": new_id}
                )
            elif event == "drop" and len(rows) > 4:
                removed_rows[target["id"]] = rows.pop(target["id"])
            elif removed_rows:
                rows.update([removed_rows.popitem()])
        previous, release = release, project.refresh(list(rows.values()), grow=grow, accept_loss=True)
        current_splits, previous_splits = read_splits(release.path), read_splits(previous.path)
        assert all(
            all_published_splits.get(record_id, split if grow else "train") == split
            for record_id, split in current_splits.items()
        )
        assert (
            current_splits.keys()
            <= rows.keys()
            <= current_splits.keys() | read_removal_reasons(release.path).keys()
        )
        assert (
            previous_splits.keys() & rows.keys() <= current_splits.keys()
            or all_published_splits.keys() - previous_splits.keys()
        )
        assert curate.verify(release.path).ok

        def read_texts(version, *splits):
            return [(row["id"], row["abstract"]) for split in splits for row in version.records(split)]

        old_version, new_version = (result.version.split(".") for result in (previous, release))
        assert (old_version[0] != new_version[0]) == (
            read_texts(previous, "dev", "test") != read_texts(release, "dev", "test")
        )
        assert (old_version[:2] != new_version[:2]) == (
            read_texts(previous, "train", "dev", "test") != read_texts(release, "train", "dev", "test")
        )
        all_published_splits |= current_splits
    assert not project.refresh(list(rows.values())).is_new


def test_format_1_sample_release_verifies_and_refreshes(tmp_path):
    samples = REPOSITORY_ROOT / "tests/curate/samples"
    shutil.copytree(samples / "releases", tmp_path / "releases")
    assert all(curate.verify(path).ok for path in (tmp_path / "releases/sample").iterdir())
    sample_directory = tmp_path / "releases/sample/1.0.0"
    rows = [
        row for split in ("train", "dev", "test") for row in read_jsonl(sample_directory / f"{split}.jsonl")
    ]
    release = Project(tmp_path, "name = 'sample'").refresh(rows)
    assert (release.version, read_splits(release.path)) == ("3.0.0", read_splits(sample_directory))


def test_refresh_keeps_reuters_splits_stable_and_leak_free(project):
    files = sorted(require_shared_path("corpora/reuters21578").glob("*.gz"))
    rows = [json.loads(line) for path in files for line in gzip.decompress(path.read_bytes()).splitlines()]
    first_release = project.build([row for row in rows if row["date"] < "1987-04-08"])
    second_release = project.refresh(rows)
    assert (
        second_release.version,
        second_release.counts["train"] > first_release.counts["train"] + 5000,
    ) == ("1.1.0", True)
    assert read_splits(first_release.path).items() <= read_splits(second_release.path).items()
    assert curate.audit(second_release.path).leaked == 0
    assert not project.refresh(rows).is_new


def test_refresh_excludes_replaced_test_text_from_all_later_versions(project):
    rows = make_records(30)
    test_id = read_ids(project.build(rows).get_part_path("test"))[0]
    rows = [
        *update_record(rows, test_id, abstract=make_text("rewritten")),
        make_record("old", make_text(test_id)),
    ]
    for new_count in range(3):
        assert read_removal_reasons(project.refresh(rows + make_records(new_count, "new")).path) == {
            "old": "overlaps_former_test"
        }


def test_refresh_does_not_protect_new_record_with_split_field(project):
    rows = [make_record(n, date="2016", split="train" if n else "test") for n in range(20)]
    project.build(rows, adopt=True)
    new_rows = [
        rows[5] | {"id": "c", "date": "2001"},
        make_record("long", make_text("long", 900), split="train"),
    ]
    release = project.refresh(update_record(rows, "5", abstract=make_text(5) + " more") + new_rows)
    assert read_removal_reasons(release.path) == {"c": "near_duplicate", "long": "too_long"}


def test_records_without_ids_keep_splits_when_reordered_or_duplicated(tmp_path):
    rows = [{"text": make_text(n), "keywords": "own"} for n in range(30)]
    (tmp_path / "reversed").mkdir()
    project, reversed_project = Project(tmp_path), Project(tmp_path / "reversed")
    test_texts = [
        sorted(row["abstract"] for row in release.records("test"))
        for release in (project.build(rows), reversed_project.build(rows[::-1]))
    ]
    assert test_texts[0] == test_texts[1]
    copy = {"text": test_texts[0][0].upper(), "keywords": "other"}
    assert project.refresh([copy, *rows]).version == "1.0.1"
    assert not project.refresh([*rows, copy]).is_new


def test_build_prefixes_file_name_when_ids_restart_per_file(project):
    for split in ("train", "test"):
        write_jsonl(
            project.directory / f"dump/{split}.jsonl",
            [make_record(n, make_text(f"{split}{n}"), title="") for n in range(3)],
        )
    release = curate.build(project.recipe, project.directory / "dump", project.directory, adopt=True)
    assert read_ids(release.get_part_path("test")) == ["test:0", "test:1", "test:2"]
    assert not curate.refresh(project.recipe, project.directory / "dump", project.directory).is_new


def test_refresh_keeps_record_when_page_redirects_or_disappears(tmp_path, web):
    project = Project(tmp_path, "[[sources]]\nuse = 'japantimes'\nroutes = ['live']\ndiscover = ['sitemap']")
    for url in map(make_japantimes_url, range(5)):
        web.japantimes.add(url, make_article(url))
    project.build()
    web.japantimes.add(make_japantimes_url(1), redirect=make_japantimes_url(2))
    assert not project.refresh().is_new
    web.japantimes.remove(make_japantimes_url(1))
    assert not project.refresh().is_new


def test_diff_compares_releases_with_tables_and_equal_versions(tmp_path):
    def build_release(name):
        (directory := tmp_path / name).mkdir()
        rows = [make_record(index, reviews=[{"text": name if index == 3 else "fine"}]) for index in range(20)]
        return Project(directory, "[release]\ntables = ['reviews']").build(rows)

    first_release, second_release = build_release("first"), build_release("second")
    assert not curate.diff(first_release, curate.export(first_release, tmp_path / "copy")).changes
    [change] = curate.diff(first_release, second_release).changes
    assert (change["id"], change["fields"]) == ("3", ["reviews"])

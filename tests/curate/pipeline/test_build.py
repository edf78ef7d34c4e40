"""`curate build`."""

import gzip
import hashlib
import json
import random
import signal
import time
from collections import Counter

import pytest

import curate
import harvest
from harvest.news.example.articles import PLANTED_CASES
from tests.curate.helpers import (
    make_partial_copy,
    make_record,
    make_records,
    make_text,
    read_jsonl,
    read_removal_reasons,
    read_splits,
    run_curate,
    start_curate,
    write_jsonl,
)
from tests.fakes import make_article, make_japantimes_url, make_nytimes_url
from tests.shared import require_shared_path

DATA_FILES = ("train.jsonl", "dev.jsonl", "test.jsonl", "removed.jsonl")


def read_data_files(release_directory):
    return [(release_directory / name).read_bytes() for name in DATA_FILES]


def assert_accounting(release_directory, input_count):
    """Assert that the manifest's counts and checksums match the files, and return the manifest."""
    manifest = json.loads((release_directory / "manifest.json").read_text(encoding="utf-8"))
    assert (
        manifest["counts"]["read"]
        == input_count
        == sum(len(read_jsonl(release_directory / name)) for name in DATA_FILES)
    )
    assert sum(step["removed"] for step in manifest["steps"]) == manifest["counts"]["removed"]
    assert sum(source["counts"]["read"] for source in manifest["sources"].values()) == input_count
    for name, file in manifest["files"].items():
        assert hashlib.sha256((release_directory / name).read_bytes()).hexdigest() == file["sha256"]
    return manifest


def test_build_example_removes_planted_cases_reproducibly(tmp_path):
    result = run_curate("build", "example", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    release = tmp_path / "data/releases/example/1.0.0"
    assert result.stdout.rstrip().endswith("report.html")
    assert "invented" in result.stderr
    assert "invented" in (release / "README.md").read_text(encoding="utf-8")
    assert Counter(read_removal_reasons(release).values()) == {
        **{
            case: len(PLANTED_CASES[case]) // 2
            for case in ("exact_duplicate", "near_duplicate", "same_title")
        },
        **{case: len(PLANTED_CASES[case]) for case in ("too_short", "too_long", "not_article")},
        "recurring": len(PLANTED_CASES["recurring_column"]),
        "no_keyword": len(PLANTED_CASES["no_keywords"]),
        "paywall": len(PLANTED_CASES["paywalled"]),
        "not_found": len(PLANTED_CASES["dead_link"]),
    }
    frame = curate.build("example", data=tmp_path / "data").to_pandas()
    split_by_path = dict(
        zip(frame["url"].str.removeprefix("https://gazette.example"), frame["split"], strict=True)
    )
    overlapping_splits = [split_by_path[path] for path in PLANTED_CASES["overlapping"]]
    assert overlapping_splits[::2] == overlapping_splits[1::2]
    assert read_data_files(curate.build("example", data=tmp_path / "second").path) == read_data_files(release)


def make_newspaper_records():
    rng = random.Random(0)

    def make_story(record_id, url, word_count=None, **fields):
        return make_record(
            record_id, make_text(record_id, word_count or rng.randint(150, 250)), url=url, **fields
        )

    return [
        *(make_story(f"ny{number}", make_nytimes_url(number)) for number in range(100)),
        *(make_story(f"jp{number}", make_japantimes_url(number)) for number in range(40)),
        make_story("ny-long", make_nytimes_url("long"), 500),
        make_story("jp-long", make_japantimes_url("long"), 500),
        make_story("ny-huge", make_nytimes_url("huge"), 2000),
        make_story("ny-short", make_nytimes_url("short"), 93),
        make_story("ny-just-enough", make_nytimes_url("enough"), 94),
        make_story("ny-bare", make_nytimes_url("bare"), keyword=[]),
        make_story("ny-stocks", make_nytimes_url("daily-stock-activity")),
        make_story("ny-lottery", make_nytimes_url("lottery-numbers"), categories=["nyregion"]),
        make_story("ny-lottery-story", make_nytimes_url("lottery-numbers-1"), categories=["us"]),
        make_record("ny-wire", make_text("wire"), url=make_nytimes_url("wire")),
        make_record("jp-wire", make_partial_copy("wire", 148), url=make_japantimes_url("wire")),
    ]


def test_kptimes_recipe_applies_per_source_settings(tmp_path):
    rows = make_newspaper_records()
    release = curate.build("kptimes", write_jsonl(tmp_path / "in.jsonl", rows), tmp_path)
    assert read_removal_reasons(release.path) == {
        "jp-long": "too_long",
        "ny-huge": "too_long",
        "ny-short": "too_short",
        "ny-bare": "no_keyword",
        "ny-stocks": "named_slug",
        "ny-lottery": "named_slug",
    }
    sources = assert_accounting(release.path, len(rows))["sources"]
    assert sources["nytimes"]["counts"]["splits"] == {"train": 84, "dev": 10, "test": 10}
    assert sources["japantimes"]["counts"]["splits"] == {"train": 0, "dev": 0, "test": 41}
    assert read_splits(release.path)["ny-wire"] == "test"
    assert "written permission" in (release.path / "README.md").read_text(encoding="utf-8")
    random.Random(1).shuffle(rows)
    shuffled_release = curate.build(
        "kptimes", write_jsonl(tmp_path / "second/shuffled.jsonl", rows), tmp_path / "second"
    )
    assert read_data_files(shuffled_release.path) == read_data_files(release.path)


def test_build_caps_test_only_source(tmp_path):
    (tmp_path / "r.toml").write_text("[split]\ntest_only.japantimes = 5")
    release = curate.build(
        tmp_path / "r.toml", write_jsonl(tmp_path / "in.jsonl", make_newspaper_records()), tmp_path
    )
    assert release.manifest["sources"]["japantimes"]["counts"]["splits"] == {"train": 0, "dev": 0, "test": 5}
    assert Counter(read_removal_reasons(release.path).values()) == {"test_is_full": 37}


def test_build_canonicalizes_records_and_keeps_extra_fields(tmp_path):
    rows = [
        {"id": 7, "text": make_text(1), "keywords": "a, b; c", "code": "007", "big": 2**70},
        {"id": "ny0000001", "text": make_text(2), "keywords": "Supreme Court,SCOTUS;Real Estate, Housing"},
    ]
    release = curate.build("kptimes", write_jsonl(tmp_path / "in.jsonl", rows), tmp_path)
    assert read_jsonl(release.get_part_path("train")) == [
        {
            "id": "7",
            "title": "",
            "abstract": make_text(1),
            "keyword": [["a, b"], ["c"]],
            "code": "007",
            "big": 2**70,
        },
        {
            "id": "ny0000001",
            "title": "",
            "abstract": make_text(2),
            "keyword": [["Supreme Court", "SCOTUS"], ["Real Estate, Housing"]],
        },
    ]


def test_build_rejects_conflicting_ids_unless_skip_bad(tmp_path):
    path = write_jsonl(
        tmp_path / "in.jsonl",
        [*make_records(9), make_record("doc-1"), make_record("doc-2", make_text("other"))],
    )
    with pytest.raises(
        curate.InputError, match=r"line 11: the id 'doc-2' also names another text at .*line 3"
    ):
        curate.build("kptimes", path, tmp_path)
    release = curate.build("kptimes", path, tmp_path, skip_bad=True)
    assert read_removal_reasons(release.path) == {"doc-1": "repeated_record", "doc-2": "repeated_id"}


def test_build_rejects_invalid_line_unless_skip_bad(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", make_records(9))
    path.write_bytes(path.read_bytes()[:-30])
    result = run_curate("build", "kptimes", "--input", path, "--data", tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert "in.jsonl, line 9" in result.stderr
    assert not list(tmp_path.glob("releases/*"))
    assert run_curate("build", "kptimes", "--input", path, "--data", tmp_path, "--skip-bad").returncode == 0
    assert assert_accounting(tmp_path / "releases/kptimes/1.0.0", 9)["counts"]["removed"] == 1


def test_build_never_overwrites_release_and_renames_trial(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", make_records(30))
    trial = curate.build("kptimes", path, tmp_path, limit=10)
    assert (trial.path.parent.name, len(read_splits(trial.path))) == ("kptimes-limit-10", 10)
    release = curate.build("kptimes", path, tmp_path)
    original_files = read_data_files(release.path)
    assert not curate.build("kptimes", path, tmp_path).is_new
    with pytest.raises(curate.InputError, match="a release is immutable"):
        curate.build("kptimes", write_jsonl(path, make_records(31)), tmp_path)
    with pytest.raises(curate.InputError, match="is immutable"):
        curate.split(path, release.path)
    assert read_data_files(release.path) == original_files


def test_build_fails_when_no_record_remains(tmp_path):
    with pytest.raises(curate.CheckFailed, match="5 no_keyword"):
        curate.build("kptimes", write_jsonl(tmp_path / "in.jsonl", make_records(5, keyword="")), tmp_path)


def test_build_leaves_no_partial_release_when_killed(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", make_records(4000, padding="x" * 10_000))
    process = start_curate("build", "kptimes", "--input", path, "--data", tmp_path)
    while process.poll() is None and not list(tmp_path.glob("releases/.*/train.jsonl")):
        time.sleep(0.001)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert not list(tmp_path.glob("releases/kptimes/*"))
    assert_accounting(curate.build("kptimes", path, tmp_path).path, 4000)
    assert [entry.name for entry in (tmp_path / "releases").iterdir()] == ["kptimes"]


def test_report_and_card_escape_corpus_text(tmp_path):
    markup = "<script>alert(1)</script>|x"
    rows = [*make_records(9, categories=[markup], source=markup), make_record(markup, markup, title=markup)]
    release = curate.build("kptimes", write_jsonl(tmp_path / "in.jsonl", rows), tmp_path)
    html = release.report.read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert r"| \<script\>alert(1)\</script\>\|x |" in (release.path / "README.md").read_text(encoding="utf-8")


def test_build_with_limit_discovers_both_newspapers_in_archive(tmp_path, web):
    for url in [*map(make_nytimes_url, range(30)), *map(make_japantimes_url, range(3))]:
        web.publish(url, make_article(url))
    result = run_curate("build", "kptimes", "--limit", 20, "--data", tmp_path)
    assert result.returncode == 0, result.stderr
    sources = assert_accounting(tmp_path / "releases/kptimes-limit-20/1.0.0", 20)["sources"]
    assert sources["japantimes"]["counts"]["read"] == 3
    assert not web.nytimes.requests


def test_build_keeps_ids_and_splits_of_url_lists(tmp_path, web):
    numbers_by_list = {"train": range(5), "valid": range(5, 8), "test_NYTimes": range(8, 10)}
    for name, numbers in numbers_by_list.items():
        lines = "".join(f"ny{n:07}\t{make_nytimes_url(n).removeprefix('https://')}\n" for n in numbers)
        (tmp_path / f"{name}.url.filelist").write_text(lines)
    for number in range(1, 10):
        web.publish(make_nytimes_url(number), make_article(make_nytimes_url(number)))
    result = run_curate("build", "kptimes", "--urls", *tmp_path.glob("*.filelist"), "--data", tmp_path)
    assert result.returncode == 0, result.stderr
    release = tmp_path / "releases/kptimes/1.0.0"
    expected = ["train"] * 4 + ["dev"] * 3 + ["test"] * 2
    assert read_splits(release) == {f"ny{number:07}": split for number, split in enumerate(expected, 1)}
    assert read_removal_reasons(release) == {"ny0000000": "not_archived"}


def test_build_requires_and_records_permission_for_live_route(tmp_path, web):
    for url in map(make_nytimes_url, range(5)):
        web.publish(url, make_article(url))
    recipe = tmp_path / "live.toml"
    recipe.write_text("[[sources]]\nuse = 'nytimes'\nroutes = ['live']\ndiscover = ['sitemap']\n")
    with pytest.raises(curate.CheckFailed, match="permission"):
        curate.build(recipe, data=tmp_path)
    recipe.write_text(recipe.read_text() + "permission = 'Letter 17'")
    assert curate.build(recipe, data=tmp_path).manifest["sources"]["nytimes"]["permission"] == "Letter 17"


@pytest.mark.parametrize("route", ["wayback", "live", "saved"])
def test_build_releases_real_pages_by_each_route_despite_failures(tmp_path, web, route):
    pages_directory = require_shared_path("news/pages")
    pages = {
        row["url"]: row
        for row in read_jsonl(pages_directory / "expected.jsonl")
        if harvest.source_of(row["url"])
    }
    for url, row in pages.items():
        body = gzip.decompress((pages_directory / row["file"]).read_bytes())
        web.publish(url, body)
        page_path = tmp_path / "saved" / url.partition("://")[2].replace("?", "@")
        page_path = page_path if page_path.suffix == ".html" else page_path / "index.html"
        page_path.parent.mkdir(parents=True, exist_ok=True)
        page_path.write_bytes(body)
    urls = [*pages, make_nytimes_url("dead"), make_japantimes_url("dead")]
    (tmp_path / "list.txt").write_text("".join(f"u{index}\t{url}\n" for index, url in enumerate(urls)))
    recipe = tmp_path / "kptimes.toml"
    recipe.write_text(
        run_curate("recipe", "kptimes").stdout.replace("# permission =", "permission ="), encoding="utf-8"
    )
    command = ["build", recipe if route == "live" else "kptimes", "--urls", tmp_path / "list.txt"]
    command += ["--route", route, "--data", tmp_path, *(["--saved", tmp_path / "saved"] * (route == "saved"))]
    if route != "saved":
        service = web.archive if route == "wayback" else web.nytimes
        service.inject("sudan-sanctions", 429, times=1, headers={"Retry-After": "1"})
        with service.stall("california-blackouts") as request_received:
            process = start_curate(*command)
            assert request_received.wait(60)
            process.kill()
            process.wait()
    result = run_curate(*command)
    assert result.returncode == 0, result.stderr
    release = tmp_path / "releases/kptimes/1.0.0"
    assert_accounting(release, len(urls))
    released, removed = read_splits(release), read_removal_reasons(release)
    assert released.keys() | removed.keys() == {f"u{index}" for index in range(len(urls))}
    rows = {row["id"]: row for name in DATA_FILES[:3] for row in read_jsonl(release / name)}
    for index, page in enumerate(pages.values()):
        if f"u{index}" in rows:
            assert (page["kind"], rows[f"u{index}"]["title"]) == ("article", page["title"])
    assert len(released) >= 20
    assert (
        removed[f"u{len(urls) - 1}"]
        == {"wayback": "not_archived", "live": "not_found", "saved": "not_saved"}[route]
    )


def test_build_keeps_known_reuters_pairs_in_same_split(tmp_path):
    recipe = tmp_path / "reuters.toml"
    recipe_text = run_curate("recipe", "kptimes").stdout.replace(
        'use = "recurring"', 'use = "recurring"\nby = "title"'
    )
    recipe.write_text(recipe_text.replace("min_words = 100", "min_words = 20"), encoding="utf-8")
    release = curate.build(recipe, require_shared_path("corpora/reuters21578"), tmp_path)
    removed_by_step = {
        step["step"]: step["removed"] for step in assert_accounting(release.path, 21_578)["steps"]
    }
    assert all(
        removed_by_step[name]
        for name in ("required", "exact_duplicates", "recurring", "length", "near_duplicates")
    )
    split_by_id = read_splits(release.path)
    lines = require_shared_path("corpora/pairs/5gram-folded.tsv").read_text(encoding="utf-8").splitlines()
    # Columns: set_a, id_a, set_b, id_b, shared, size_a, size_b, jaccard, containment.
    pairs = [row for row in (line.split("\t") for line in lines) if row[0][:7] == row[2][:7] == "reuters"]
    released_pairs = [
        row
        for row in pairs
        if row[1] in split_by_id and row[3] in split_by_id and min(map(int, row[5:7])) >= 20
    ]
    assert len(released_pairs) > 50
    assert all(split_by_id[row[1]] == split_by_id[row[3]] and float(row[7]) < 0.8 for row in released_pairs)

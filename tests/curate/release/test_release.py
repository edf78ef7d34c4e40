"""The release format: third-party loaders, `export`, `verify`, `rehydrate` and crash safety."""

import datetime
import hashlib
import json
import os
import random
import resource
import shutil
import time
import tomllib

import jsonschema
import pandas as pd
import pytest

import curate
from curate.recipes import list_bundled_recipes
from curate.schemas import generate_schemas
from tests.curate.helpers import (
    make_record,
    make_records,
    make_text,
    read_jsonl,
    read_splits,
    run_curate,
    start_curate,
    write_jsonl,
)
from tests.fakes import make_article, make_nytimes_url
from tests.shared import REPOSITORY_ROOT

SPLIT_BY_DATASETS_NAME = {"train": "train", "validation": "dev", "test": "test"}


def make_ambiguous_records(count):
    """Return records with values whose types loaders tend to infer incorrectly."""
    return [
        make_record(
            f"id{number}",
            code=f"00{number}",
            date=f"2019-03-{number % 28 + 1:02}",
            seen=f"2019-03-01T10:00:{number % 60:02}+02:00",
            categories=["a"] * (number % 2),
            keyword=[["x", "y"], [f"z{number}"]],
            author={"name": "The desk", "awards": [number]},
        )
        | ({"rare": "only here"} if number == 7 else {})
        for number in range(count)
    ]


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two consecutive releases, which differ in every title."""
    directory = tmp_path_factory.mktemp("versions")
    first_release = curate.build(
        "kptimes", write_jsonl(directory / "in.jsonl", make_ambiguous_records(20)), directory
    )
    changed_rows = [row | {"title": "Corrected " + row["title"]} for row in make_ambiguous_records(20)]
    return first_release, curate.refresh(
        "kptimes", write_jsonl(directory / "in.jsonl", changed_rows), directory
    )


@pytest.fixture(scope="module")
def load_dataset(tmp_path_factory):
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    import datasets

    cache = tmp_path_factory.mktemp("cache")
    return lambda path, *args: datasets.load_dataset(str(path), *args, cache_dir=str(cache))


def normalize_row(row):
    """Return a `datasets` row as it is stored: with dates as strings, and without null fields."""
    return {
        key: str(value) if isinstance(value, datetime.date) else value
        for key, value in row.items()
        if value is not None
    }


def test_datasets_loads_correct_version_when_directory_is_reused(tmp_path, versions, load_dataset):
    for release in versions:
        shutil.rmtree(tmp_path / "corpus", ignore_errors=True)
        loaded = load_dataset(shutil.copytree(release.path, tmp_path / "corpus"))
        assert {name: list(map(normalize_row, loaded[name])) for name in loaded} == {
            name: read_jsonl(release.get_part_path(split)) for name, split in SPLIT_BY_DATASETS_NAME.items()
        }


def test_datasets_loads_tables_and_mixed_columns(tmp_path, load_dataset):
    (tmp_path / "r.toml").write_text("[split]\ndev = 0\n[release]\ntables = ['reviews']")
    rows = [
        make_record(n, mixed=[n, "a"] if n % 2 else {"b": n}, reviews=[{"text": "t", "edits": [{"at": [n]}]}])
        for n in range(10)
    ]
    release = curate.build(tmp_path / "r.toml", write_jsonl(tmp_path / "in.jsonl", rows), tmp_path)
    assert list(load_dataset(release.path)["train"]) == read_jsonl(release.get_part_path("train"))
    assert list(load_dataset(release.path, "reviews")["train"]) == read_jsonl(
        release.get_part_path("reviews-train")
    )


def assert_croissant_loads(directory, record_set, expected):
    import mlcroissant

    loaded = list(mlcroissant.Dataset(directory / "croissant.json").records(record_set))
    values = [{key.partition("/")[2]: value for key, value in row.items()} for row in loaded]
    assert [
        (row["id"].decode(), row["title"].decode(), str(row["date"])[:10].strip("b'")[:8]) for row in values
    ] == [(row["id"], row["title"], row["date"][:8]) for row in expected]
    assert [
        [[variant.decode() for variant in variants] for variants in row["keyword"]] for row in values
    ] == [row["keyword"] for row in expected]


def test_croissant_and_pandas_load_every_version(versions):
    for release in versions:
        for split in SPLIT_BY_DATASETS_NAME.values():
            assert_croissant_loads(release.path, split, read_jsonl(release.get_part_path(split)))
            frame = pd.read_json(release.get_part_path(split), lines=True, dtype=False)
            assert frame[["id", "code", "date"]].values.tolist() == [
                [row["id"], row["code"], row["date"]] for row in read_jsonl(release.get_part_path(split))
            ]


@pytest.mark.parametrize(
    ("export_format", "shard_mb"), [("jsonl.gz", 0.005), ("jsonl.zst", None), ("parquet", 0.01)]
)
def test_export_preserves_records(tmp_path, versions, load_dataset, export_format, shard_mb):
    release = versions[1]
    result = run_curate(
        "export",
        release.path,
        "--out",
        tmp_path / "out",
        "--format",
        export_format,
        *(["--shard-mb", shard_mb] * bool(shard_mb)),
    )
    assert result.returncode == 0, result.stderr
    assert (len(list((tmp_path / "out").glob("train*"))) > 1) == bool(shard_mb)
    assert curate.verify(tmp_path / "out").ok
    assert curate.diff(release.path, tmp_path / "out").changes == []
    assert curate.audit(tmp_path / "out").summary["train_documents"] == 18
    assert list(map(normalize_row, load_dataset(tmp_path / "out")["train"])) == read_jsonl(
        release.get_part_path("train")
    )
    if export_format != "jsonl.zst":
        assert_croissant_loads(tmp_path / "out", "test", read_jsonl(release.get_part_path("test")))


def test_verify_fails_when_any_file_has_flipped_bit(tmp_path, versions):
    release_copy = shutil.copytree(versions[1].path, tmp_path / "copy")
    assert run_curate("verify", release_copy).returncode == 0
    rng = random.Random(0)
    for path in (entry for entry in sorted(release_copy.iterdir()) if entry.stat().st_size):
        content = path.read_bytes()
        for offset in rng.sample(range(len(content)), 5):
            path.write_bytes(
                content[:offset] + bytes([content[offset] ^ 1 << offset % 8]) + content[offset + 1 :]
            )
            assert not curate.verify(release_copy).ok, (path.name, offset)
        path.write_bytes(content)
    (release_copy / "dev.jsonl").unlink()
    assert run_curate("verify", release_copy).returncode == 1


@pytest.mark.parametrize(
    ("check", "tamper"),
    [
        ("schema", lambda train, test: [train[0] | {"keyword": "a;b"}, *train[1:]]),
        ("unique ids", lambda train, test: [train[0] | {"id": test[0]["id"]}, *train[1:]]),
        ("accounting", lambda train, test: train[1:]),
        ("leakage", lambda train, test: [test[0] | {"id": "copy"}, *train[1:]]),
    ],
)
def test_verify_check_reports_tampered_records(tmp_path, versions, check, tamper):
    release_copy = shutil.copytree(versions[0].path, tmp_path / "copy")
    write_jsonl(
        release_copy / "train.jsonl",
        tamper(read_jsonl(release_copy / "train.jsonl"), read_jsonl(release_copy / "test.jsonl")),
    )
    assert curate.verify(release_copy).checks[check]


def test_verify_and_refresh_reject_newer_format(tmp_path, versions):
    release_copy = shutil.copytree(versions[0].path, tmp_path / "releases/kptimes/1.0.0")
    (release_copy / "manifest.json").write_text(json.dumps(versions[0].manifest | {"format": 99}))
    assert "newer release format" in run_curate("verify", release_copy).stdout
    with pytest.raises(curate.InputError, match=r"newer release format 99.*Upgrade"):
        curate.refresh("kptimes", versions[0].path, tmp_path)


def test_schemas_are_current_and_validate_output(versions):
    directory = REPOSITORY_ROOT / "schemas"
    assert {
        path.name: json.loads(path.read_text("utf-8")) for path in directory.iterdir()
    } == generate_schemas(), "make schemas"
    release, audit = versions[1], curate.audit(versions[0].path, versions[1].path)
    recipes = [
        json.loads(json.dumps(tomllib.loads(path.read_text("utf-8")), default=str))
        for path in list_bundled_recipes().values()
    ]
    rows_by_schema = {
        "record": read_jsonl(release.get_part_path("train")),
        "change": read_jsonl(release.path / "changes.jsonl"),
        "manifest": [json.loads((release.path / "manifest.json").read_text("utf-8"))],
        "leak": list(audit.records("leaks")),
        "audit-summary": [audit.summary],
        "recipe": recipes,
    }
    for name, rows in rows_by_schema.items():
        validator = jsonschema.Draft202012Validator(generate_schemas()[f"{name}.schema.json"])
        assert rows and not validator.is_valid({"steps": [{"use": "lenght"}]})
        for row in rows:
            validator.validate(row)


def test_links_only_export_omits_texts_and_rehydrates(tmp_path, web):
    urls = list(map(make_nytimes_url, range(12)))
    for url in urls:
        web.publish(url, make_article(url))
    release = curate.build("kptimes", data=tmp_path / "builder")
    links = curate.export(release.path, tmp_path / "links", links_only=True)
    rows = release.to_pandas()
    assert not any(
        title.encode() in path.read_bytes() for title in rows["title"] for path in links.path.iterdir()
    )
    assert curate.verify(links.path).ok
    assert read_splits(links.path) == read_splits(release.path)
    assert {len(row["captured"]) for row in links.records("train")} == {14}
    assert curate.audit(release.get_part_path("train"), links.path / "corpus.fingerprint").leaked == 10

    web.archive.inject(urls[0], 404)
    headers = {"Memento-Datetime": "Sat, 05 Mar 2016 12:00:00 GMT"}
    web.archive.inject(urls[1], 200, body=make_article(urls[1], text="A correction."), headers=headers)
    result = run_curate("rehydrate", links.path, "--out", tmp_path / "out", "--data", tmp_path / "reader")
    assert result.returncode == 0, result.stderr
    statuses = {row["id"]: row["status"] for row in read_jsonl(tmp_path / "out/status.jsonl")}
    assert [statuses[record_id] for record_id in rows.set_index("url").loc[urls, "id"]] == [
        "missing",
        "changed",
        *["identical"] * 10,
    ]
    for split in SPLIT_BY_DATASETS_NAME.values():
        identical_rows = [
            [row for row in read_jsonl(directory / f"{split}.jsonl") if statuses[row["id"]] == "identical"]
            for directory in (tmp_path / "out", release.path)
        ]
        assert identical_rows[0] == identical_rows[1]


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """Return a directory and the duration in seconds of an uninterrupted refresh.

    The directory contains the refresh's input, `new.jsonl`, and the data directories `before` and `after`.
    """
    directory = tmp_path_factory.mktemp("reference_run")
    rows = make_records(1500, padding=make_text("padding", 1500))
    curate.build("kptimes", write_jsonl(directory / "old.jsonl", rows[:1000]), directory / "before")
    new_path = write_jsonl(directory / "new.jsonl", rows)
    shutil.copytree(directory / "before", directory / "after")
    start_time = time.monotonic()
    assert (
        run_curate("refresh", "kptimes", "--input", new_path, "--data", directory / "after").returncode == 0
    )
    return directory, time.monotonic() - start_time


@pytest.fixture
def refresh_arguments(reference_run, tmp_path):
    """Yield the arguments of a refresh. On teardown, assert that its releases equal the reference run's."""
    reference_directory, _ = reference_run
    shutil.copytree(reference_directory / "before", tmp_path / "data")
    yield ["refresh", "kptimes", "--input", reference_directory / "new.jsonl", "--data", tmp_path / "data"]
    assert hash_release_files(tmp_path / "data") == hash_release_files(reference_directory / "after")


def hash_release_files(data_directory):
    files = (path for path in (data_directory / "releases").rglob("*") if path.is_file())
    return {path.relative_to(data_directory): hashlib.sha256(path.read_bytes()).digest() for path in files}


def test_refresh_recovers_when_killed_at_random_times(reference_run, refresh_arguments):
    _, refresh_seconds = reference_run
    rng = random.Random(2)
    for fraction in sorted(rng.uniform(0.4, 1) for _ in range(6)):
        process = start_curate(*refresh_arguments)
        time.sleep(fraction * refresh_seconds)
        process.kill()
        process.wait()
        assert all(curate.verify(path).ok for path in (refresh_arguments[-1] / "releases/kptimes").iterdir())
    assert run_curate(*refresh_arguments).returncode == 0


def test_refresh_fails_cleanly_when_file_size_limit_is_reached(refresh_arguments):
    result = run_curate(
        *refresh_arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
    )
    assert (result.returncode, "free space" in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )
    assert [path.name for path in (refresh_arguments[-1] / "releases").glob("*/*")] == ["1.0.0"]
    assert run_curate(*refresh_arguments).returncode == 0


def test_refresh_succeeds_when_run_concurrently(refresh_arguments):
    assert [
        process.wait() for process in [start_curate(*refresh_arguments), start_curate(*refresh_arguments)]
    ] == [0, 0]

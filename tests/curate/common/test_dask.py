"""Tests that Dask clusters and hash-partitioned joins do not change any result, and of cluster errors."""

import random
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings

import curate
from curate.common import dask
from curate.overlap import index, shuffle
from harvest.common.errors import CheckFailed, InputError
from tests.curate.dask_cluster import read_all_files, start_cluster
from tests.curate.helpers import (
    make_partial_copy,
    make_record,
    make_text,
    read_jsonl,
    run_curate,
    write_jsonl,
)
from tests.curate.strategies import generate_corpora, quick_settings


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(2) as running_cluster:
        yield running_cluster


@pytest.fixture
def refusing_port():
    """A loopback port that is bound but not listening, so that it refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def force_partitioning(monkeypatch, key_count):
    """Partition every index, with `key_count` keys per partition and per query shard."""
    monkeypatch.setattr(shuffle, "MAX_KEYS_IN_MEMORY", 0)
    monkeypatch.setattr(shuffle, "KEYS_PER_PARTITION", key_count)
    monkeypatch.setattr(shuffle, "KEYS_PER_QUERY_SHARD", key_count)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A corpus of several chunks, with near-duplicates, excerpts, a common footer and a large cluster."""
    rng, footer = random.Random(8), make_text("footer", 40)

    def make_document(record_id, row):
        source_seed = rng.randrange(1500)
        body = rng.choices(
            [
                make_text(record_id, 300),
                f"{make_text(record_id, 100)} {footer}",
                make_partial_copy(source_seed, 285, 300),
                make_text(source_seed, 80),
            ],
            [12, 3, 4, 1],
        )[0]
        body = f"{make_text('family', 200)} {record_id}" if row % 40 == 0 else body
        return make_record(
            record_id, body, categories=[f"section {row % 4}"], date=f"2020-01-{1 + row % 28:02}"
        )

    directory = tmp_path_factory.mktemp("corpus")
    for split, size in (("train", 2500), ("test", 400)):
        write_jsonl(
            directory / f"{split}.jsonl", [make_document(f"{split}-{row}", row) for row in range(size)]
        )
    return directory


def run_all_jobs(corpus, output_directory, **options):
    """Run audit, dedup, build and refresh, and return the contents of their output files."""
    train, test = corpus / "train.jsonl", corpus / "test.jsonl"
    curate.audit(train, test, output_directory / "audit", clean=output_directory / "clean", **options)
    curate.dedup(corpus, output_directory / "dedup", **options)
    curate.build("kptimes", train, output_directory / "data", **options)
    curate.refresh("kptimes", corpus, output_directory / "data", **options)
    return {name: data for name, data in read_all_files(output_directory).items() if "cache" not in name}


@pytest.fixture(scope="module")
def expected_files(corpus, tmp_path_factory):
    """The output of a local, unpartitioned run."""
    output_directory = tmp_path_factory.mktemp("local")
    files = run_all_jobs(corpus, output_directory)
    assert (
        len(read_jsonl(output_directory / "audit/leaks.jsonl")) > 100
        and len(read_jsonl(output_directory / "dedup/removed.jsonl")) > 100
    )
    return files


def list_differing_files(files, expected_files):
    return sorted(name for name in files | expected_files if files.get(name) != expected_files.get(name))


def test_cluster_output_equals_local_output(cluster, corpus, expected_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    initial_task_counts = cluster.get_task_counts()
    assert (
        list_differing_files(run_all_jobs(corpus, Path("out"), scheduler=cluster.address), expected_files)
        == []
    )
    assert all(count > initial_task_counts[worker] for worker, count in cluster.get_task_counts().items())


def test_partitioned_cluster_output_equals_local_output_when_worker_is_killed(
    cluster, corpus, expected_files, tmp_path, monkeypatch
):
    force_partitioning(monkeypatch, 60_000)
    kill_thread = threading.Thread(target=cluster.kill_busy_worker)
    kill_thread.start()
    files = run_all_jobs(corpus, tmp_path, scheduler=cluster.address)
    assert len(cluster.get_task_counts()) == 1
    kill_thread.join()
    assert list_differing_files(files, expected_files) == []


def test_cli_reports_invalid_line_when_run_on_cluster(cluster, tmp_path):
    path = write_jsonl(tmp_path / "é space.jsonl", [make_record(1), make_record(2)])
    path.write_bytes(path.read_bytes() + b"{broken\n")
    result = run_curate("dedup", path.name, "--out", "out", "--scheduler", cluster.address, cwd=tmp_path)
    assert result.returncode == 2 and "line 3" in result.stderr and "Traceback" not in result.stderr
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, for a path that differs between processes")
def test_cluster_raises_input_error_when_storage_is_not_shared(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"worker on .* cannot access .* same path"):
        curate.dedup(
            write_jsonl(tmp_path / "a.jsonl", [make_record(1)]),
            "/proc/self/cwd/out",
            scheduler=cluster.address,
        )


def test_cluster_raises_input_error_when_worker_versions_differ(cluster, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(dask, "_format_versions", lambda: "harvest-curate 0.0.1 on Python 3.11")
    with pytest.raises(InputError, match="Install the same versions on all machines"):
        curate.dedup(corpus, tmp_path, scheduler=cluster.address)


def test_job_fails_with_message_when_scheduler_is_unreachable_has_no_workers_or_dies(
    corpus, refusing_port, tmp_path, monkeypatch
):
    monkeypatch.setattr(dask, "CONNECT_TIMEOUT_SECONDS", 1)
    for scheduler in (
        f"tcp://127.0.0.1:{refusing_port}",
        f"what://127.0.0.1:{refusing_port}",
        "127.0.0.1:x",
        "",
    ):
        with pytest.raises(InputError, match="dask scheduler"):
            curate.dedup(corpus, tmp_path, scheduler=scheduler)
    monkeypatch.setattr(dask, "CONNECT_TIMEOUT_SECONDS", 10)
    monkeypatch.setattr(dask, "_POLL_INTERVAL_SECONDS", 0.1)
    with start_cluster(0) as empty_cluster:
        monkeypatch.setattr(dask, "NO_WORKER_TIMEOUT_SECONDS", 0)
        with pytest.raises(CheckFailed, match="no workers"):
            curate.dedup(corpus, tmp_path, scheduler=empty_cluster.address)
        monkeypatch.setattr(dask, "NO_WORKER_TIMEOUT_SECONDS", 60)
        # Kill the scheduler when the job logs that it is waiting for a worker.
        monkeypatch.setattr(dask.logger, "warning", lambda _: empty_cluster.scheduler.kill())
        with pytest.raises(CheckFailed, match="scheduler was lost"):
            curate.dedup(corpus, tmp_path, scheduler=empty_cluster.address)
    assert list(tmp_path.iterdir()) == []


def test_cli_names_the_extra_when_dask_is_not_installed(corpus, refusing_port, tmp_path):
    program = "import sys, curate.cli; sys.modules['distributed'] = None; curate.cli.main()"
    arguments = ["dedup", corpus, "--out", tmp_path, "--scheduler", f"tcp://127.0.0.1:{refusing_port}"]
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert result.returncode == 2 and "extra `dask`" in result.stderr and "Traceback" not in result.stderr


@settings(quick_settings, max_examples=20)
@given(generate_corpora(prefix="train"), generate_corpora(prefix="test"))
def test_output_is_independent_of_partitioning_and_candidate_batch_size(train, test):
    with tempfile.TemporaryDirectory() as temp_directory:
        directory, results = Path(temp_directory), []
        paths = write_jsonl(directory / "a.jsonl", train), write_jsonl(directory / "b.jsonl", test)
        for is_partitioned in (False, True):
            with pytest.MonkeyPatch.context() as monkeypatch:
                if is_partitioned:
                    force_partitioning(monkeypatch, 300)
                    monkeypatch.setattr(index, "CANDIDATE_BATCH_SIZE", 2)
                    monkeypatch.setattr(index, "_EAGER_CANDIDATES_PER_QUERY", 0)
                output_directory = directory / str(is_partitioned)
                curate.audit(*paths, output_directory / "audit")
                curate.dedup(paths, output_directory / "dedup")
                curate.split(paths, output_directory / "split", dev=0, test=0)
                results.append(read_all_files(output_directory))
        assert list_differing_files(*results) == []


def test_output_is_independent_of_partitioning_when_corpus_is_stop_shingle_heavy(tmp_path, monkeypatch):
    rng = random.Random(3)

    def make_page(record_id):
        boilerplate = (make_text(seed, 40) for seed in rng.sample(range(12), rng.randint(1, 4)))
        return make_record(
            record_id, " ".join([*boilerplate, make_text(record_id, rng.choice([1, 10, 40]))]), title=""
        )

    for split, size in (("train", 1200), ("test", 400)):
        write_jsonl(tmp_path / f"in/{split}.jsonl", [make_page(f"{split}-{row}") for row in range(size)])

    def run_jobs(output_directory):
        curate.audit(tmp_path / "in", out=output_directory / "audit")
        curate.dedup(tmp_path / "in", output_directory / "dedup")
        return read_all_files(output_directory)

    in_memory_files = run_jobs(tmp_path / "in-memory")
    force_partitioning(monkeypatch, 9000)
    assert (
        list_differing_files(run_jobs(tmp_path / "partitioned"), in_memory_files) == []
        and in_memory_files["dedup/removed.jsonl"]
    )

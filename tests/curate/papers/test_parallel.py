"""Conversion, alignment and per-record steps give identical output in-process, in children and on Dask."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path

import psutil
import pytest

import curate
from curate.common import executor
from curate.papers import conversion
from tests.curate.dask_cluster import read_all_files, start_cluster
from tests.curate.helpers import make_record, make_text, run_curate, write_jsonl
from tests.fakes.grobid import FakeGrobid
from tests.fakes.papers import (
    make_prose,
    make_tei,
    start_paper,
    write_blank_pdf,
    write_endless_pdf,
    write_short_pdf,
)

PAPER_COUNT = 16
RECIPE = """
[[steps]]
use = "pdf"
within = "versions"
at_least = 2
[[steps]]
use = "align"
[[steps]]
use = "quality"
[[steps]]
use = "terminology"
tables = ["terms.csv"]
[release]
tables = ["versions", "pairs", "paragraph_pairs"]
"""


@pytest.fixture(scope="module")
def shared_cluster():
    with start_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.scale(2)
    return shared_cluster


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """A directory with two PDF versions of each paper, one PDF being a scan, and a recipe like CASIMIR's."""
    input_directory, rows = tmp_path_factory.mktemp("papers"), []
    for number in range(PAPER_COUNT):
        versions = [{"id": f"{number}{verb}", "pdf": f"pdfs/{number}{verb}.pdf"} for verb in ("show", "find")]
        for version, verb in zip(versions, ("show", "find"), strict=True):
            paper = start_paper(columns=1)
            paper.add_paragraph(f"{make_prose(number)} We {verb} that {make_text(number, 8)} rises at night.")
            paper.save(input_directory / version["pdf"])
        rows.append(
            make_record(number, f"{make_text(number)} tide" if number else "b~d " * 99, versions=versions)
        )
    write_blank_pdf(input_directory / "pdfs/3find.pdf")
    write_jsonl(input_directory / "papers.jsonl", rows)
    (input_directory / "papers.toml").write_text(RECIPE)
    (input_directory / "terms.csv").write_text("term,group\ntide,sea\n")
    return input_directory


@pytest.fixture(autouse=True)
def change_to_input_directory(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)


def run_conversion(output_directory, **options):
    curate.pdf("pdfs", output_directory, **options)
    return {
        name: content
        for name, content in read_all_files(Path(output_directory)).items()
        if not name.startswith(".cache")
    }


def run_build(data_directory, **options):
    shutil.copytree("pdfs", Path(data_directory, "pdfs"), dirs_exist_ok=True)
    return read_all_files(curate.build("papers.toml", "papers.jsonl", data_directory, **options).path)


@pytest.fixture(scope="module")
def expected_files(input_directory):
    """The files that each job writes without a cluster, keyed by the job's function."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(input_directory)
        return {run_conversion: run_conversion("local-tei"), run_build: run_build("local-data")}


def list_worker_children(cluster):
    return [child for worker in cluster.workers for child in psutil.Process(worker.pid).children()]


def test_dask_worker_reuses_one_child_process_per_thread(cluster, expected_files):
    assert run_conversion("first", scheduler=cluster.address) == expected_files[run_conversion]
    assert len(expected_files[run_conversion]) == 2 * PAPER_COUNT - 1 + len(("converted", "failures"))
    children = list_worker_children(cluster)
    assert len(children) == 2
    run_conversion("second", scheduler=cluster.address)
    assert list_worker_children(cluster) == children

    for child in children:
        child.kill()
    assert run_conversion("third", scheduler=cluster.address) == expected_files[run_conversion]


def test_cluster_build_matches_local_build_and_fills_cache(cluster, expected_files, monkeypatch):
    pair_files = [content for name, content in expected_files[run_build].items() if name.startswith("pairs")]
    assert sum(content.count(b"\n") for content in pair_files) == 14
    removed_rows = map(json.loads, expected_files[run_build]["removed.jsonl"].splitlines())
    assert {row["id"]: row["step"] for row in removed_rows} == {"3": "pdf", "0": "quality"}
    # Alignment now fails in this process, so the second build must use the results cached from the workers.
    monkeypatch.setattr(
        "curate.steps.align.align_paper_pair", lambda *_: pytest.fail("alignment ran in the test process")
    )
    assert run_build("data", scheduler=cluster.address) == expected_files[run_build]
    shutil.rmtree("data/releases")
    assert run_build("data") == expected_files[run_build]


@pytest.mark.parametrize("job", [run_conversion, run_build])
def test_job_output_is_unchanged_when_worker_is_killed(cluster, expected_files, job):
    with ThreadPoolExecutor(1) as thread_pool:
        kill_future = thread_pool.submit(cluster.kill_busy_worker)
        # The job is repeated, because it can finish before a busy worker is detected.
        for attempt in count():
            assert job(f"killed-{job.__name__}-{attempt}", scheduler=cluster.address) == expected_files[job]
            if wait([kill_future], timeout=0.2).done:
                break
        kill_future.result()


def test_align_and_pdf_commands_run_on_cluster(cluster, expected_files):
    versions = "pdfs/1show.pdf", "pdfs/1find.pdf"
    curate.align(*versions, "local-alignment/rows.jsonl", html="local-alignment/page.html")
    initial_task_count = sum(cluster.get_task_counts().values())
    options = (
        "--out",
        "cluster-alignment/rows.jsonl",
        "--html",
        "cluster-alignment/page.html",
        "--scheduler",
        cluster.address,
    )
    assert run_curate("align", *versions, *options).returncode == 0
    assert read_all_files(Path("cluster-alignment")) == read_all_files(Path("local-alignment"))
    assert sum(cluster.get_task_counts().values()) == initial_task_count + len(("old", "new", "alignment"))
    assert (
        run_curate("pdf", versions[0], "--out", "single-pdf", "--scheduler", cluster.address).returncode == 0
    )
    assert Path("single-pdf/1show.tei.xml").read_bytes() == expected_files[run_conversion]["1show.tei.xml"]
    assert sum(cluster.get_task_counts().values()) > initial_task_count + 3


def test_dask_workers_survive_pdf_timeout(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "PARSE_TIMEOUT_SECONDS", 1.5)
    pdfs = [write_endless_pdf(tmp_path / "endless.pdf"), "pdfs/1show.pdf"]
    result = curate.pdf(pdfs, tmp_path / "out", scheduler=cluster.address)
    assert [row["reason"] for row in result.records("failures")] == ["timeout"]
    assert result.counts["converted"] == 1
    assert all(worker.poll() is None for worker in cluster.workers)


@pytest.mark.skipif(sys.platform != "linux", reason="Linux")
def test_pdf_aborts_when_workers_cannot_read_input(cluster, tmp_path):
    with pytest.raises(curate.InputError, match="A Dask worker cannot read"):
        curate.pdf("/proc/self/cwd/pdfs", tmp_path, scheduler=cluster.address)
    assert not (tmp_path / "failures.jsonl").exists()


def test_grobid_requests_bypass_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("curate.papers.conversion.MAX_CONCURRENT_REQUESTS", 1)
    pdfs, child_pids = [write_short_pdf(tmp_path / f"{seed}.pdf", seed) for seed in range(6)], set()
    cluster_pids = {process.pid for process in (cluster.scheduler, *cluster.workers)}
    with FakeGrobid().serve() as server:
        server.on_request = lambda _: child_pids.update(child.pid for child in psutil.Process().children())
        for path in pdfs:
            server.replay(path, make_tei("<div><p>Tides rise.</p></div>"))
        result = curate.pdf(pdfs, tmp_path / "out", grobid=server.base_url, scheduler=cluster.address)
    assert result.counts["converted"] == 6
    assert server.max_concurrent_requests == 1
    assert len(child_pids - cluster_pids) == 1


def test_build_in_child_processes_matches_local_build(expected_files, monkeypatch):
    monkeypatch.setattr(executor, "PROCESS_STARTUP_SECONDS", 0)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    assert run_build("children") == expected_files[run_build]

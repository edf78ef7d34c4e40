"""Jobs on 2.8 million abstracts on a local Dask cluster, where one of three workers is killed mid-job.

Checks that the output is byte-identical to that of a run without a cluster, and reports the resource usage
of the driver and of the workers. `python -m tests.benchmarks.cluster audit` runs a single job.
"""

import hashlib
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from tests.benchmarks.growth import generate_abstracts, measure_job
from tests.benchmarks.support import BENCHMARK_DIRECTORY, print_measurement
from tests.curate.dask_cluster import start_cluster


def compute_checksums(directory):
    """Return the SHA-256 digest of each file in `directory` by relative path, excluding caches."""

    def compute_checksum(path):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    relative_paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return {path: compute_checksum(directory / path) for path in relative_paths if "cache" not in path.parts}


def get_peak_megabytes():
    """Return the maximum resident set size of the calling process. Runs on each worker."""
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main(*jobs):
    corpus_directory = generate_abstracts(2_800_000)
    for job in jobs or ("audit", "dedup", "build"):
        with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as output_directory:
            print_measurement(f"{job}, local", measure_job(job, corpus_directory, output_directory))
            expected_checksums = compute_checksums(output_directory)
        with (
            start_cluster(3) as cluster,
            tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as output_directory,
        ):
            kill_timer = threading.Timer(10, cluster.kill_busy_worker)
            kill_timer.start()
            measurement = measure_job(job, corpus_directory, output_directory, "--scheduler", cluster.address)
            kill_timer.join()
            assert compute_checksums(output_directory) == expected_checksums
            live_workers = [psutil.Process(worker.pid) for worker in cluster.workers if worker.poll() is None]
            assert len(live_workers) == 2
            cpu_seconds = sum(sum(worker.cpu_times()[:2]) for worker in live_workers)
            peak_megabytes = max(cluster.client.run(get_peak_megabytes).values())
            comment = f"identical output; workers {cpu_seconds:.0f} CPU s, {peak_megabytes:,.0f} MB each"
            print_measurement(f"{job}, driver", measurement, comment)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Audit and build of the default generated corpus, compared with audits by peer libraries in the same run.

`python -m tests.benchmarks.large daft` compares with the fastest peer only.
"""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks.support import (
    BENCHMARK_DIRECTORY,
    TOOLS_DIRECTORY,
    compute_leak_accuracy,
    copy_first_lines,
    create_peer_environment,
    generate_corpus,
    iter_jsonl,
    measure_command,
    measure_fastest_run,
    print_measurement,
)
from tests.curate.helpers import CURATE

PEER_PACKAGES = {"daft": "daft", "rensa": "rensa", "fastsketch": "FastSketchLSH", "datasketch": "datasketch"}


def benchmark_peer_audit(peer_name, corpus_directory):
    """Print the measurement and accuracy of the audit by `peer_name`, and return its elapsed seconds."""
    interpreter = create_peer_environment(peer_name, "numpy", "orjson", PEER_PACKAGES[peer_name])
    input_paths = corpus_directory / "train.jsonl", corpus_directory / "test.jsonl"
    command = [interpreter, TOOLS_DIRECTORY / "peer_audit.py", peer_name, *input_paths]
    peer_run = measure_fastest_run(3 if peer_name == "daft" else 1, lambda _: command)
    pairs = {tuple(line.split("\t")) for line in peer_run.stdout.splitlines()}
    print_measurement(f"audit, {peer_name}", peer_run, compute_leak_accuracy(pairs, corpus_directory))
    return peer_run.elapsed_seconds


def main(peer_names):
    corpus_directory = generate_corpus()
    train_path, test_path = corpus_directory / "train.jsonl", corpus_directory / "test.jsonl"
    min_peer_seconds = min(benchmark_peer_audit(name, corpus_directory) for name in peer_names)

    with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as output_directory:
        command = [CURATE, "audit", "--train", train_path, "--test", test_path, "--out", output_directory]
        audit_run = measure_fastest_run(3, lambda _: command)
        pairs = {
            (row["test_id"], row["train_id"]) for row in iter_jsonl(Path(output_directory, "leaks.jsonl"))
        }
    speedup = min_peer_seconds / audit_run.elapsed_seconds
    accuracy = compute_leak_accuracy(pairs, corpus_directory)
    print_measurement(
        "audit", audit_run, f"{speedup:.1f}x the fastest peer (target 5x, under 1 GB); {accuracy}"
    )

    build_run = measure_fastest_run(
        2, lambda directory: [CURATE, "build", "kptimes", "--input", corpus_directory, "--data", directory]
    )
    time_ratio = build_run.elapsed_seconds / min_peer_seconds
    print_measurement(
        "build --input", build_run, f"{time_ratio:.2f}x the peer's audit time (target 2x, under 1.5 GB)"
    )

    small_train_path, small_test_path = copy_first_lines(train_path, 900), copy_first_lines(test_path, 100)
    small_audit_command = [CURATE, "audit", "--train", small_train_path, "--test", small_test_path]
    warm_run = measure_fastest_run(5, lambda directory: [*small_audit_command, "--out", directory])
    print_measurement("audit, 1,000 documents", warm_run, "target 1.5 s")
    with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as directory:
        environment = {"NUMBA_CACHE_DIR": directory}
        cold_run = measure_command(*small_audit_command, "--out", directory, environment=environment)
    print_measurement("the same, with empty Numba cache", cold_run)
    print_measurement("--help", measure_fastest_run(5, lambda _: [CURATE, "--help"]), "target 0.3 s")


if __name__ == "__main__":
    main(sys.argv[1:] or PEER_PACKAGES)

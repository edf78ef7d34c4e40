"""Scaling of audit, dedup and build, on large corpora and on inputs where naive algorithms are quadratic.

Each job runs at full size and at a tenth of it. The benchmark fails if a result is incorrect, if the ratio of
the two times exceeds `MAX_TIME_RATIO`, or if peak memory exceeds the budget.

`python -m tests.benchmarks.growth footer slug` runs only those keys of `CASES`.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.support import (
    BENCHMARK_DIRECTORY,
    compute_leak_accuracy,
    count_lines,
    generate_corpus,
    iter_jsonl,
    measure_command,
    print_measurement,
)
from tests.curate.helpers import CURATE

MAX_TIME_RATIO = 15
# The memory budget of docs/performance.md.
BASE_BUDGET_MEGABYTES = 1300
BUDGET_BYTES_PER_DOCUMENT = 600
FOOTER = " ".join(f"notice{index}" for index in range(60))


def generate_abstracts(document_count):
    size_options = "--train", document_count * 13 // 14, "--test", document_count // 14
    return generate_corpus(f"abstracts-{document_count}", *size_options, "--words", 170, "--seed", 8)


def generate_modified_corpus(name, documents_per_split, get_overrides):
    """Return the directory of a corpus of abstracts, each updated with `get_overrides(record, index)`."""
    directory = BENCHMARK_DIRECTORY / f"{name}-{documents_per_split}"
    if not (directory / "ready").exists():
        directory.mkdir(parents=True, exist_ok=True)
        with (generate_abstracts(280_000) / "train.jsonl").open("rb") as input_file:
            indexed_records = enumerate(map(json.loads, input_file))
            for split in ("train", "test"):
                with (directory / f"{split}.jsonl").open("w") as output_file:
                    for index, record in itertools.islice(indexed_records, documents_per_split):
                        print(json.dumps(record | get_overrides(record, index)), file=output_file)
        (directory / "ready").touch()
    return directory


def generate_huge_document_corpus(megabytes):
    """Return the directory of a corpus of 2,000 abstracts and a train document of size `megabytes`.

    That document has the id "huge" and contains the first 50 test abstracts.
    """
    directory = BENCHMARK_DIRECTORY / f"huge-{megabytes}"
    if not directory.exists():
        directory.mkdir(parents=True)
        records = iter_jsonl(generate_abstracts(280_000) / "train.jsonl")
        small_records = list(itertools.islice(records, 2000))
        contained_records = (*small_records[:50], *itertools.islice(records, 1000 * megabytes))
        huge_text = " ".join(record["abstract"] for record in contained_records)[: megabytes * 10**6]
        huge_record = small_records[0] | {"id": "huge", "title": "Huge", "abstract": huge_text}
        for split, rows in (("train", [huge_record, *small_records[1000:]]), ("test", small_records[:1000])):
            (directory / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return directory


def measure_job(job, corpus_directory, output_directory, *extra_arguments, swap_splits=False):
    """Measure `curate job`. With `swap_splits`, train.jsonl is the test input and vice versa."""
    train_path, test_path = corpus_directory / "train.jsonl", corpus_directory / "test.jsonl"
    if swap_splits:
        train_path, test_path = test_path, train_path
    arguments_by_job = {
        "audit": ["--train", train_path, "--test", test_path, "--out", output_directory],
        "dedup": [train_path, test_path, "--out", output_directory],
        "build": ["kptimes", "--input", train_path, test_path, "--data", output_directory],
    }
    return measure_command(CURATE, job, *arguments_by_job[job], *extra_arguments)


def check_scaling(label, job, generate_input, size, check_output, swap_splits=False):
    """Run `job` at `size // 10` and at `size`, and return whether time and memory are within their limits.

    `generate_input(size)` returns a corpus directory. `check_output(output_directory, corpus_directory)`
    asserts that the result is correct, and returns a summary to print.
    """
    runs = []
    for corpus_directory in (generate_input(size // 10), generate_input(size)):
        with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as output_directory:
            runs.append(measure_job(job, corpus_directory, output_directory, swap_splits=swap_splits))
            summary = check_output(Path(output_directory), corpus_directory)
    small_run, full_run = runs
    time_ratio = full_run.elapsed_seconds / small_run.elapsed_seconds
    document_count = count_documents(corpus_directory)
    budget_megabytes = BASE_BUDGET_MEGABYTES + BUDGET_BYTES_PER_DOCUMENT * document_count / 1e6
    comment = f"{time_ratio:.1f}x the time at 1/10 size; budget {budget_megabytes:,.0f} MB; {summary}"
    print_measurement(f"{label}, {job}", full_run, comment)
    return time_ratio <= MAX_TIME_RATIO and full_run.peak_megabytes <= budget_megabytes


def count_documents(corpus_directory):
    return sum(count_lines(corpus_directory / f"{split}.jsonl") for split in ("train", "test"))


def read_leaked_count(output_directory):
    return json.loads((output_directory / "summary.json").read_bytes())["leaked"]


def check_all_documents_read(output_directory, corpus_directory):
    counts = json.loads((output_directory / "releases/kptimes/1.0.0/manifest.json").read_bytes())["counts"]
    assert counts["read"] == count_documents(corpus_directory)
    return f"{counts['released']:,} released"


def check_leak_recall(output_directory, corpus_directory, swap_splits=False):
    pairs = {
        (row["train_id"], row["test_id"]) if swap_splits else (row["test_id"], row["train_id"])
        for row in iter_jsonl(output_directory / "leaks.jsonl")
    }
    accuracy = compute_leak_accuracy(pairs, corpus_directory)
    assert accuracy.recall >= 0.999, accuracy
    return accuracy


def check_low_removal_rate(output_directory, corpus_directory):
    removed_count = count_lines(output_directory / "removed.jsonl")
    assert 0 < removed_count < count_lines(corpus_directory / "train.jsonl") / 10
    return f"{removed_count:,} removed"


def check_low_leak_rate(output_directory, corpus_directory):
    leaked_count = read_leaked_count(output_directory)
    assert 0 < leaked_count < count_lines(corpus_directory / "test.jsonl") / 20
    return f"{leaked_count:,} leaked"


def check_all_leaked(output_directory, corpus_directory):
    assert read_leaked_count(output_directory) == count_lines(corpus_directory / "test.jsonl")
    return "all leaked"


def check_single_document_kept(output_directory, _):
    assert count_lines(output_directory / "kept.jsonl") == 1
    return "1 kept"


def check_huge_document_leaks(output_directory, _):
    leak_count = sum(row["train_id"] == "huge" for row in iter_jsonl(output_directory / "leaks.jsonl"))
    assert leak_count >= 50
    return f"{leak_count} contained in the huge document"


def run_all_jobs(label, generate_input, size, check_audit, check_dedup):
    """Yield the result of `check_scaling` for audit, dedup and build."""
    output_checks = {"audit": check_audit, "dedup": check_dedup, "build": check_all_documents_read}
    for job, check_output in output_checks.items():
        yield check_scaling(label, job, generate_input, size, check_output)


def run_on_modified_corpus(name, get_overrides, check_audit, check_dedup):
    def generate_input(documents_per_split):
        return generate_modified_corpus(name, documents_per_split, get_overrides)

    return run_all_jobs(f"2 x 100,000 {name}", generate_input, 100_000, check_audit, check_dedup)


def run_large_corpus_case():
    return run_all_jobs(
        "2.8M abstracts", generate_abstracts, 2_800_000, check_leak_recall, check_low_removal_rate
    )


def run_large_test_split_case():
    def check_output(output_directory, corpus_directory):
        return check_leak_recall(output_directory, corpus_directory, swap_splits=True)

    yield check_scaling(
        "2.6M in test", "audit", generate_abstracts, 2_800_000, check_output, swap_splits=True
    )


def run_identical_case():
    overrides = {"title": "One story", "abstract": " ".join(f"word{position}" for position in range(170))}
    return run_on_modified_corpus(
        "identical", lambda *_: overrides, check_all_leaked, check_single_document_kept
    )


def run_near_copies_case():
    def get_overrides(_, index):
        words = [f"word{position}" if position != index % 170 else f"own{index}" for position in range(170)]
        return {"title": "One story", "abstract": " ".join(words)}

    return run_on_modified_corpus("near copies", get_overrides, check_all_leaked, check_single_document_kept)


def run_shared_footer_case():
    def get_overrides(record, _):
        return {"abstract": f"{record['abstract']} {FOOTER}"}

    return run_on_modified_corpus("footers", get_overrides, check_low_leak_rate, check_low_removal_rate)


def run_shared_slug_case():
    return run_on_modified_corpus(
        "of one slug", lambda *_: {"file_name": "index"}, check_low_leak_rate, check_low_removal_rate
    )


def run_huge_document_case():
    return run_all_jobs(
        "50 MB document", generate_huge_document_corpus, 50, check_huge_document_leaks, check_low_removal_rate
    )


# Each function yields, per job, whether it stayed within the time and memory limits.
CASES = {
    "ten_times": run_large_corpus_case,
    "larger_test": run_large_test_split_case,
    "identical": run_identical_case,
    "near_copies": run_near_copies_case,
    "footer": run_shared_footer_case,
    "slug": run_shared_slug_case,
    "huge_document": run_huge_document_case,
}


def main(*names):
    selected_cases = [run_case for name, run_case in CASES.items() if name in names or not names]
    if not selected_cases:
        sys.exit(f"Unknown case: {', '.join(names)}. Choose from: {', '.join(CASES)}.")
    results = [is_within_limits for run_case in selected_cases for is_within_limits in run_case()]
    if not all(results):
        sys.exit(f"A job exceeded the maximum time ratio of {MAX_TIME_RATIO} or its memory budget.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`curate convert`, under a memory limit, on full-size files that exceed each reader limit.

`python -m tests.benchmarks.reader_limits [GROUP ...]` accepts the names in `GROUPS`.
"""

import resource
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.support import BENCHMARK_DIRECTORY
from tests.curate.readers.limits import (
    MB,
    THREE_RECORD_BUILDERS,
    make_bombs,
    make_nested_files,
    make_pathological_files,
    run_with_memory_limit,
    write_case,
)

GROUPS = ("records", "nesting", "bombs", "pathological")
CURATE_SCRIPT = "from curate.cli import main; main()"


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def check_conversion(label, name, content, expected_message, expected_record_count=None, max_megabytes=1500):
    """Convert `content`, saved as `name`, and print the CPU time.

    With `expected_record_count`, the command runs with --skip-bad and must write that many records, with
    `expected_message`, unless empty, in the removal log. Otherwise it must exit with code 2 and that message.
    """
    with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as directory:
        input_path, output_path = write_case(Path(directory), name, content), Path(directory, "out.jsonl")
        flags = ["--skip-bad"] if expected_record_count else []
        start_cpu_seconds = get_child_cpu_seconds()
        process = run_with_memory_limit(
            max_megabytes, CURATE_SCRIPT, "convert", input_path, "--out", output_path, *flags
        )
        if expected_record_count:
            assert process.returncode == 0, process.stderr
            assert output_path.read_bytes().count(b"\n") == expected_record_count, name
            removal_log_path = output_path.with_suffix(".removed.jsonl")
            assert not expected_message or expected_message in removal_log_path.read_text(), name
        else:
            assert process.returncode == 2 and expected_message in process.stderr, process.stderr
            assert not output_path.exists(), process.stderr
    outcome = f"{expected_record_count} records" if expected_record_count else "rejected"
    cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
    print(f"{label:16}{name:28}{outcome:10}{cpu_seconds:6.1f} CPU s", flush=True)


def main(groups=()):
    groups = groups or GROUPS
    BENCHMARK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if "records" in groups:
        for name, build_corpus in THREE_RECORD_BUILDERS.items():
            check_conversion("50 MB record", name, build_corpus("word " * 10 * MB), "", 3)
            check_conversion("65 MB record", name, build_corpus("word " * 13 * MB), "limit of 64 MB", 2)
    if "nesting" in groups:
        for name, content in make_nested_files(100_000).items():
            check_conversion("depth 100,000", name, content, "limit of 200", 2)
    if "bombs" in groups:
        for name, make_content in make_bombs(1024).items():
            check_conversion("1.5 GB bomb", name, make_content, "200 times its compressed size")
    if "pathological" in groups:
        for name, (make_content, expected_message) in make_pathological_files(1536).items():
            check_conversion("pathological", name, make_content, expected_message)


if __name__ == "__main__":
    main(sys.argv[1:])

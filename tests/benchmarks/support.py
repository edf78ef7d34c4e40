"""Benchmark utilities: corpus generation, virtual environments for peer libraries, and process measurement.

Environment variables:
    BENCH_DIR: Directory for generated corpora, peer environments and temporary output.
    PEER_PYTHON: Interpreter for the peer environments. The default is python3.14.
"""

import csv
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.shared import REPOSITORY_ROOT, SHARED_DIRECTORY

TOOLS_DIRECTORY = SHARED_DIRECTORY / "tools"
BENCHMARK_DIRECTORY = Path(os.environ.get("BENCH_DIR", REPOSITORY_ROOT / "data/cache/benchmarks"))
# Some peers, such as Daft, have no build for Python 3.15.
DEFAULT_PEER_PYTHON = "python3.14"
_FRENCH_TRANSLATION_TABLE = str.maketrans("jkw", "çèé")


class Measurement(NamedTuple):
    """Resource usage and standard output of one command."""

    elapsed_seconds: float
    cpu_seconds: float
    peak_megabytes: float  # Maximum resident set size of the largest process, not the sum over processes.
    stdout: str


class LeakAccuracy(NamedTuple):
    """Agreement of the reported leaks with the pairs that the corpus generator planted."""

    recall: float
    false_positive_count: int

    def __str__(self):
        return f"recall {self.recall:.2%}, {self.false_positive_count} false positives"


def generate_corpus(name="large", *generator_options):
    """Return the directory of the corpus `name`, and generate it with make_corpus.py unless it exists.

    It contains train.jsonl, test.jsonl, and truth.tsv, which lists the planted leaks. Without
    `generator_options`, the corpus has 280,000 documents (1.6 GB).
    """
    directory = BENCHMARK_DIRECTORY / name
    if not directory.exists():
        if not TOOLS_DIRECTORY.exists():
            raise SystemExit(f"This benchmark requires the corpus generator in {TOOLS_DIRECTORY}.")
        partial_directory = directory.with_suffix(".partial")
        command = [sys.executable, TOOLS_DIRECTORY / "make_corpus.py", partial_directory]
        subprocess.run([*command, *map(str, generator_options)], check=True)
        partial_directory.rename(directory)
    return directory


@cache
def _to_pseudo_chinese(word):
    word_hash = zlib.crc32(word.encode())
    return chr(0x4E00 + word_hash % 3000) + chr(0x4E00 + word_hash // 3000 % 3000) + "。" * word.endswith(".")


def pseudolocalize_text(text, language):
    """Convert English `text` to use French accents ("fr") or two Chinese characters per word ("zh")."""
    if language == "zh":
        return ";".join("".join(map(_to_pseudo_chinese, phrase.split())) for phrase in text.split(";"))
    return text.translate(_FRENCH_TRANSLATION_TABLE) if language == "fr" else text


def copy_first_lines(path, line_count):
    """Copy the first `line_count` lines of `path` to a new file, and return that file's path."""
    output_path = BENCHMARK_DIRECTORY / f"{path.parent.name}-{path.stem}-{line_count}.jsonl"
    with path.open("rb") as file:
        output_path.write_bytes(b"".join(itertools.islice(file, line_count)))
    return output_path


def iter_jsonl(path):
    with path.open("rb") as file:
        yield from map(json.loads, file)


def count_lines(path):
    with path.open("rb") as file:
        return sum(1 for _ in file)


def compute_leak_accuracy(reported_pairs, corpus_directory):
    """Compare `reported_pairs`, a set of (test id, train id), with the corpus's truth.tsv.

    Recall counts the planted test pairs with a Jaccard similarity of at least 0.5. A false positive is a
    pair that was not planted at any similarity.
    """
    with (corpus_directory / "truth.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        jaccard_by_pair = {(row["copy"], row["original"]): float(row["jaccard"]) for row in rows}
    expected_pairs = {
        pair for pair, jaccard in jaccard_by_pair.items() if jaccard >= 0.5 and pair[0].startswith("test")
    }
    recall = len(reported_pairs & expected_pairs) / len(expected_pairs)
    return LeakAccuracy(recall, len(reported_pairs - jaccard_by_pair.keys()))


def find_peer_interpreter():
    """Return the path of the interpreter that PEER_PYTHON specifies, or exit if it cannot be run."""
    name = os.environ.get("PEER_PYTHON") or DEFAULT_PEER_PYTHON
    path = shutil.which(name)
    # A pyenv shim is on the PATH even if its version is not enabled.
    if path is None or subprocess.run([path, "--version"], stdout=subprocess.DEVNULL).returncode != 0:
        raise SystemExit(
            f"The interpreter for peer environments, {name!r}, is missing or cannot be run. "
            "Install it, or set PEER_PYTHON to the name or path of a Python interpreter."
        )
    return path


def create_peer_environment(peer_name, *requirements):
    """Install `requirements` in a virtual environment for `peer_name`, and return its interpreter's path.

    Peers are isolated because they are not dependencies of the project, and some pin conflicting versions.
    An existing environment is reused if it was created with the same interpreter.
    """
    base_interpreter = find_peer_interpreter()
    directory = BENCHMARK_DIRECTORY / f"peer-{peer_name}"
    interpreter, marker_path = directory / "bin/python", directory / "ready"
    if not marker_path.exists() or marker_path.read_text("utf-8") != base_interpreter:
        subprocess.run([base_interpreter, "-m", "venv", "--clear", directory], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *requirements], check=True)
        marker_path.write_text(base_interpreter, encoding="utf-8")
    return interpreter


def measure_command(*command, environment=None):
    """Run `command` with the extra variables in `environment`, and return its `Measurement`.

    Exit with the end of the command's stderr if it fails.
    """
    offline_variables = {"HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=stdout,
            stderr=stderr,
            env=os.environ | offline_variables | (environment or {}),
        )
        _, status, usage = os.wait4(process.pid, 0)
        elapsed_seconds = time.perf_counter() - start_time
        process.returncode = status
        stdout.seek(0), stderr.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{stderr.read()[-2000:]}")
        # ru_maxrss is in bytes on macOS and in kilobytes on Linux.
        peak_megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Measurement(elapsed_seconds, usage.ru_utime + usage.ru_stime, peak_megabytes, stdout.read())


def measure_fastest_run(run_count, build_command):
    """Measure `build_command(temp_directory)` `run_count` times, each with a new directory."""

    def measure_run():
        with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as temp_directory:
            return measure_command(*build_command(Path(temp_directory)))

    return min(measure_run() for _ in range(run_count))


def print_measurement(label, measurement, comment=""):
    print(
        f"{label:34}{measurement.elapsed_seconds:8.2f} s {measurement.cpu_seconds:8.1f} CPU s "
        f"{measurement.peak_megabytes:7,.0f} MB  {comment}",
        flush=True,
    )

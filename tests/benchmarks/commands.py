"""Time and peak memory of the corpus commands, for several corpus sizes, document lengths and languages.

`python -m tests.benchmarks.commands [NAME ...]` accepts keys of `CORPORA`. The name "functions" times the
Python functions instead of the commands.
"""

import gzip
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.support import (
    BENCHMARK_DIRECTORY,
    generate_corpus,
    iter_jsonl,
    measure_command,
    pseudolocalize_text,
)
from tests.curate.helpers import CURATE

# Name: (document count, mean words per document, language, compression suffix).
CORPORA = {
    "1k": (1000, 800, "en", ""),
    "28k": (28_000, 800, "en", ""),
    "280k": (280_000, 800, "en", ""),
    "280k-gzip": (280_000, 800, "en", ".gz"),
    "280k-abstracts": (280_000, 170, "en", ""),
    "28k-papers": (28_000, 8000, "en", ""),
    "28k-french": (28_000, 800, "fr", ""),
    "28k-chinese": (28_000, 800, "zh", ""),
}
# The subdirectory for output that no later job reads. It is deleted after each job.
TEMP_DIRECTORY_NAME = "temp"


def prepare_corpus(name):
    """Generate the corpus `CORPORA[name]` unless it exists, and return its train path and test path."""
    document_count, word_count, language, suffix = CORPORA[name]
    test_count = document_count // 14
    size_options = "--train", document_count - test_count, "--test", test_count, "--words", word_count
    base_directory = generate_corpus(f"commands-{document_count}-{word_count}", *size_options, "--seed", 2027)
    is_base_corpus = (language, suffix) == ("en", "")
    directory = base_directory if is_base_corpus else BENCHMARK_DIRECTORY / f"commands-{name}"
    if not directory.exists():
        partial_directory = Path(tempfile.mkdtemp(dir=BENCHMARK_DIRECTORY))
        for split in ("train", "test"):
            path = partial_directory / f"{split}.jsonl{suffix}"
            with gzip.open(path, "wb", 1) if suffix else path.open("wb") as file:
                for record in iter_jsonl(base_directory / f"{split}.jsonl"):
                    for field in ("title", "abstract", "keyword"):
                        record[field] = pseudolocalize_text(record[field], language)
                    record["language"] = language
                    file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
        partial_directory.rename(directory)
    return [str(directory / f"{split}.jsonl{suffix}") for split in ("train", "test")]


def list_jobs(train_path, test_path, output_directory):
    """Return (name, arguments, options) per job, in dependency order, for a command or its function."""
    old_release, new_release = (
        f"{output_directory}/releases/kptimes/{version}" for version in ("1.0.0", "1.1.0")
    )
    input_paths, temp_directory = [train_path, test_path], f"{output_directory}/{TEMP_DIRECTORY_NAME}"
    return [
        ("audit", [], {"train": train_path, "test": test_path, "out": temp_directory}),
        ("dedup", [input_paths], {"out": temp_directory}),
        ("split", [input_paths], {"out": temp_directory}),
        ("convert", [input_paths], {"out": f"{temp_directory}/all.jsonl"}),
        ("fingerprint", [input_paths], {"out": f"{temp_directory}/fingerprint"}),
        ("stats", [input_paths], {}),
        ("baseline", [input_paths], {"out": f"{output_directory}/baselines"}),
        ("score", [], {"gold": test_path, "predictions": f"{output_directory}/baselines/tfidf.jsonl"}),
        ("build", ["kptimes"], {"input": train_path, "data": output_directory}),
        ("refresh", ["kptimes"], {"input": input_paths, "data": output_directory}),
        ("diff", [old_release, new_release], {}),
        ("verify", [new_release], {}),
        ("export", [new_release], {"out": temp_directory, "format": "jsonl.zst"}),
    ]


def benchmark_command(name, arguments, options):
    """Run `curate name` in a subprocess, and return its formatted time and peak memory."""
    values = [*arguments, *(item for key, value in options.items() for item in (f"--{key}", value))]
    argv = [argument for value in values for argument in ([value] if isinstance(value, str) else value)]
    measurement = measure_command(CURATE, name, *argv)
    return f"{measurement.elapsed_seconds:.1f} s {measurement.peak_megabytes:5,.0f} MB"


def benchmark_function(name, arguments, options):
    """Call `curate.name(...).to_pandas()` in this process, and return its formatted time."""
    import curate

    start_time = time.perf_counter()
    getattr(curate, name)(*arguments, **options).to_pandas()
    return f"{time.perf_counter() - start_time:.2f} s"


def main(*names):
    benchmark_job = benchmark_function if "functions" in names else benchmark_command
    for corpus_name in [name for name in names if name != "functions"] or CORPORA:
        print(f"\n{corpus_name}", flush=True)
        with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as output_directory:
            for job_name, arguments, options in list_jobs(*prepare_corpus(corpus_name), output_directory):
                print(f"  {job_name:12}{benchmark_job(job_name, arguments, options):>18}", flush=True)
                shutil.rmtree(f"{output_directory}/{TEMP_DIRECTORY_NAME}", ignore_errors=True)


if __name__ == "__main__":
    BENCHMARK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    main(*sys.argv[1:])

"""Throughput and peak memory of `open_corpus`, `curate.convert` and `curate convert` for each corpus layout.

`python -m tests.benchmarks.readers [NAME ...]` accepts the names in `CORPORA`, `LAYOUTS` and `ENTRY_POINTS`.
"""

import gzip
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
lazy from compression import zstd

lazy import pandas

from tests.benchmarks.support import (
    BENCHMARK_DIRECTORY,
    count_lines,
    generate_corpus,
    iter_jsonl,
    measure_command,
    pseudolocalize_text,
)
from tests.curate.helpers import CURATE

# Name: (document count, mean words per document, language).
CORPORA = {
    "small": (1000, 800, "en"),
    "news": (28_000, 800, "en"),
    "french": (28_000, 800, "fr"),
    "chinese": (28_000, 800, "zh"),
    "papers": (2000, 8000, "en"),
    "abstracts": (280_000, 130, "en"),
}
LAYOUTS = (
    *("jsonl", "jsonl.gz", "shards", "jsonl.zst", "zip", "tar.gz", "json", "csv", "csv.gz", "tsv"),
    *("parquet", "dataframe", "xlsx", "txt", "json-files"),
)
ENTRY_POINTS = ("reader", "function", "command")
MAX_DOCUMENTS_BY_LAYOUT = {"xlsx": 5000, "txt": 28_000, "json-files": 28_000}


def write_layout(corpus_name, layout, path):
    """Write the corpus to `path` in `layout`, and its document count and JSON byte count to `path`.size."""
    (document_count, word_count, language), path = CORPORA[corpus_name], Path(path)
    generator_options = "--train", document_count, "--test", 0, "--words", word_count, "--seed", 81
    corpus_directory = generate_corpus(f"readers-{document_count}-{word_count}", *generator_options)
    records = list(iter_jsonl(corpus_directory / "train.jsonl"))[: MAX_DOCUMENTS_BY_LAYOUT.get(layout)]
    for record in records:
        record |= {field: pseudolocalize_text(record[field], language) for field in ("title", "abstract")}
    lines = [json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records]
    frame, staging_directory = pandas.DataFrame(records), Path(tempfile.mkdtemp(dir=path.parent))
    if layout == "txt":
        for index, record in enumerate(records):
            (staging_directory / f"{index}.txt").write_text(record["abstract"], encoding="utf-8")
    elif layout == "json-files":
        for index, line in enumerate(lines):
            (staging_directory / f"{index}.json").write_bytes(line)
    elif layout == "shards":
        for shard in range(8):
            content = gzip.compress(b"".join(lines[shard::8]), 4)
            (staging_directory / f"train-{shard}.jsonl.gz").write_bytes(content)
    elif layout in ("zip", "tar.gz"):
        (staging_directory / "train.jsonl").write_bytes(b"".join(lines))
    file_writers = {
        "jsonl": lambda: path.write_bytes(b"".join(lines)),
        "jsonl.gz": lambda: path.write_bytes(gzip.compress(b"".join(lines), 4)),
        "jsonl.zst": lambda: path.write_bytes(zstd.compress(b"".join(lines))),
        "zip": lambda: shutil.make_archive(path.parent / "corpus", "zip", staging_directory),
        "tar.gz": lambda: shutil.make_archive(path.parent / "corpus", "gztar", staging_directory),
        "json": lambda: path.write_bytes(b"[" + b",".join(lines) + b"]"),
        "csv": lambda: frame.to_csv(path, index=False),
        "csv.gz": lambda: frame.to_csv(path, index=False, compression={"method": "gzip", "compresslevel": 4}),
        "tsv": lambda: frame.to_csv(path, index=False, sep="\t"),
        "parquet": lambda: frame.to_parquet(path),
        "dataframe": lambda: frame.to_pickle(path),
        "xlsx": lambda: frame.to_excel(path, index=False),
    }
    # The remaining layouts are directories.
    file_writers.get(layout, lambda: staging_directory.rename(path))()
    shutil.rmtree(staging_directory, ignore_errors=True)
    path.with_name(f"{path.name}.size").write_text(f"{len(lines)} {sum(map(len, lines))}")


def measure_call(entry_point, input_path, output_path):
    """Print the elapsed seconds and CPU seconds of the call alone, then the number of documents read."""
    corpus, output_path = Path(input_path), Path(output_path)
    if corpus.suffix == ".dataframe":
        corpus = pandas.read_pickle(input_path)
    # These imports are not lazy, so that they run before the timer starts.
    if entry_point == "reader":
        from curate.readers import open_corpus as read_corpus
    else:
        from curate import convert as read_corpus
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    result = read_corpus(corpus, output_path)
    print(time.perf_counter() - start_time, time.process_time() - start_cpu_time)
    jsonl_paths = [part.path for part in result.parts] if entry_point == "reader" else [output_path]
    print(sum(map(count_lines, jsonl_paths)))


def run_in_subprocess(function, *arguments):
    """Call a `function` of this module in a subprocess, and return its `Measurement`.

    This keeps the parent's memory low, which matters because a child's peak memory starts at its parent's.
    """
    script = f"import sys; from tests.benchmarks import readers; readers.{function.__name__}(*sys.argv[1:])"
    return measure_command(sys.executable, "-c", script, *arguments)


def benchmark_layout(corpus_name, layout, entry_point):
    path = BENCHMARK_DIRECTORY / f"readers-{corpus_name}" / f"corpus.{layout}"
    size_path = path.with_name(f"{path.name}.size")
    if not size_path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        run_in_subprocess(write_layout, corpus_name, layout, path)
    expected_count, byte_count = map(int, size_path.read_text().split())
    with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as temp_directory:
        output_path = Path(temp_directory, "out")
        if entry_point == "command":
            measurement = measure_command(CURATE, "convert", path, "--out", output_path)
            elapsed_seconds, cpu_seconds = measurement.elapsed_seconds, measurement.cpu_seconds
            actual_count = count_lines(output_path)
        else:
            measurement = run_in_subprocess(measure_call, entry_point, path, output_path)
            elapsed_seconds, cpu_seconds, actual_count = map(float, measurement.stdout.split())
    assert actual_count == expected_count, f"{path}: read {actual_count} documents, expected {expected_count}"
    print(
        f"{corpus_name:10}{layout:11}{entry_point:9}{elapsed_seconds:7.2f} s{cpu_seconds:7.2f} CPU s"
        f"{expected_count / cpu_seconds:12,.0f} documents and{byte_count / 1e6 / cpu_seconds:7,.0f} MB"
        f" per CPU s{measurement.peak_megabytes:7,.0f} MB at peak",
        flush=True,
    )


def main(names=()):
    valid_names = [*CORPORA, *LAYOUTS, *ENTRY_POINTS]
    if unknown_names := set(names) - set(valid_names):
        sys.exit(f"Unknown name: {', '.join(unknown_names)}. Choose from: {', '.join(valid_names)}.")

    def select_names(choices):
        return [name for name in choices if name in names] or choices

    for corpus_name in select_names(CORPORA):
        for layout in select_names(LAYOUTS):
            for entry_point in select_names(ENTRY_POINTS):
                if (layout, entry_point) == ("dataframe", "command"):
                    continue
                # A paper exceeds Excel's limit of 32,767 characters per cell.
                if (corpus_name, layout) == ("papers", "xlsx"):
                    continue
                benchmark_layout(corpus_name, layout, entry_point)


if __name__ == "__main__":
    main(sys.argv[1:])

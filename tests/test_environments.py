"""Tests in non-UTF-8 locales, with the `spawn` start method and in Jupyter, all with non-ASCII paths.

A read-only installation needs a separate virtual environment: see tests/benchmarks/environments.py.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from tests import workflow
from tests.curate.helpers import CURATE, make_records, write_jsonl
from tests.shared import REPOSITORY_ROOT

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
SCRIPT_WITHOUT_MAIN_GUARD = """
import multiprocessing
from tests import workflow
multiprocessing.set_start_method("spawn")
workflow.run_all_jobs()
"""
SCRIPT_WITH_SPAWNED_WORKER = """
import multiprocessing
from tests import workflow
if __name__ == "__main__":
    pool = multiprocessing.get_context("spawn").Pool(1)
    pool.apply(workflow.run_all_jobs)
    pool.close()
    pool.join()
"""


def make_environment(overrides):
    """Return `os.environ` with the repository root on PYTHONPATH and with `overrides` applied."""
    python_path = os.pathsep.join([str(REPOSITORY_ROOT), os.environ["PYTHONPATH"]])
    return os.environ | {"PYTHONPATH": python_path} | overrides


@pytest.fixture
def latin_1_locale(tmp_path):
    """Compile a Latin-1 locale, which few systems install, and return the variables that select it."""
    if not shutil.which("localedef"):
        pytest.skip("localedef is not on the PATH")
    charmap_entries = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(256))
    (tmp_path / "map").write_text(f"<code_set_name> ISO-8859-1\nCHARMAP\n{charmap_entries}END CHARMAP\n")
    (tmp_path / "source").write_text("LC_CTYPE\nEND LC_CTYPE\n")
    subprocess.run(
        ["localedef", "-c", "-f", "./map", "-i", "./source", "./latin"], cwd=tmp_path, capture_output=True
    )
    return {"LOCPATH": str(tmp_path), "LC_ALL": "", "LC_CTYPE": "latin", "PYTHONUTF8": "0"}


def run_workflow_script(script, directory, locale_variables):
    """Run `script` in `directory`, and return the JSON object that `workflow.run_all_jobs` prints."""
    workflow.write_input_files(directory)
    (directory / "script.py").write_text(script)
    process = subprocess.run(
        [sys.executable, "script.py"],
        cwd=directory,
        env=make_environment(locale_variables),
        capture_output=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr.decode(errors="replace")
    # If a child process executed the script again, stdout contains several objects and parsing fails.
    return json.loads(process.stdout)


def test_workflow_succeeds_without_main_guard_in_ascii_locale(tmp_path):
    assert run_workflow_script(SCRIPT_WITHOUT_MAIN_GUARD, tmp_path, ASCII_LOCALE)["encoding"] == "ascii"


def test_workflow_succeeds_in_spawned_worker_in_latin_1_locale(tmp_path, latin_1_locale):
    interpreter_info = run_workflow_script(SCRIPT_WITH_SPAWNED_WORKER, tmp_path, latin_1_locale)
    assert interpreter_info["encoding"] == "iso8859-1"


def test_stats_prints_utf_8_in_ascii_locale(tmp_path):
    corpus_path = write_jsonl(tmp_path / "été.jsonl", make_records(1, categories=["北京"]))
    process = subprocess.run(
        [CURATE, "stats", corpus_path, "--markdown"], env=make_environment(ASCII_LOCALE), capture_output=True
    )
    assert "| Category | été |\n| --- | ---: |\n| 北京 | 1 |" in process.stdout.decode()


def test_build_rejects_recipe_name_when_locale_cannot_encode_it(tmp_path):
    (tmp_path / "recipe.toml").write_text('name = "été"', encoding="utf-8")
    command = [CURATE, "build", "recipe.toml", "--input", write_jsonl(tmp_path / "in.jsonl", make_records(1))]
    process = subprocess.run(command, cwd=tmp_path, env=make_environment(ASCII_LOCALE), capture_output=True)
    assert process.returncode == 2 and b"Set PYTHONUTF8=1" in process.stderr


def test_workflow_displays_progress_and_markdown_in_jupyter_kernel(tmp_path):
    workflow.write_input_files(tmp_path)
    # With empty `kernel_dirs`, the kernel runs on the current interpreter.
    kernel = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    kernel.connection_file = str(tmp_path / "kernel.json")
    kernel.start_kernel(cwd=tmp_path, env=make_environment({"IPYTHONDIR": str(tmp_path / "ipython")}))
    client, outputs = kernel.client(), []
    cell = (
        "import asyncio, curate; from tests import workflow\n"
        "assert asyncio.get_running_loop(); workflow.run_all_jobs(); curate.stats('mes données/été 1')"
    )
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        reply = client.execute_interactive(
            cell, timeout=600, output_hook=lambda message: outputs.append(message["content"])
        )
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    stderr = "".join(output["text"] for output in outputs if output.get("name") == "stderr")
    assert f"Scoring {'━' * 40} 100%\r" in stderr and "\x1b" not in stderr
    [mime_bundle] = (output["data"] for output in outputs if "data" in output)
    assert "| été 1/train | 12 |" in mime_bundle["text/markdown"]

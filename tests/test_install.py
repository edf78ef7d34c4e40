"""Tests of the built wheel without writable cache directories, and of the imports at CLI startup."""

import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.shared import REPOSITORY_ROOT


def test_wheel_builds_example_when_no_cache_directory_is_writable(tmp_path):
    [wheel_path] = WheelBuilder(str(REPOSITORY_ROOT)).build(directory=str(tmp_path), versions=["standard"])
    install_directory = tmp_path / "installed é"
    with zipfile.ZipFile(wheel_path) as archive:
        archive.extractall(install_directory)
    # A regular file at the path of each cache directory blocks writes even for root, unlike permission bits.
    for init_path in list(install_directory.rglob("__init__.py")):
        (init_path.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    python_path = os.pathsep.join([str(install_directory), os.environ["PYTHONPATH"]])
    environment = os.environ | {"PYTHONPATH": python_path, "HOME": str(tmp_path / "home"), "LC_ALL": "C"}
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    script = "import curate.cli; assert 'installed' in curate.cli.__file__; curate.cli.main()"
    command = [sys.executable, "-c", script, "build", "example"]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "data/releases/example/1.0.0/report.html").exists()


def test_cli_import_does_not_load_slow_modules():
    slow_modules = {"numpy", "numba", "pandas", "pyarrow", "scrapy", "lxml", "requests", "msgspec", "logging"}
    script = f"import sys, curate.cli, harvest.cli.main; print(sorted({slow_modules} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"

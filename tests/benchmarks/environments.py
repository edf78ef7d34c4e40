"""Install the package in a virtual environment, make it read-only, and run tests/workflow.py from it.

The environment variable PYTHONS is a space-separated list of the interpreters to test. The default is the
running interpreter.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import workflow
from tests.benchmarks.support import BENCHMARK_DIRECTORY, measure_command, print_measurement
from tests.shared import REPOSITORY_ROOT

# File permissions apply to root only after it drops the capability CAP_DAC_OVERRIDE.
UNPRIVILEGED_COMMAND_PREFIX = (
    ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
)
# The repository root is last on sys.path, so only the `tests` package is imported from it.
WORKFLOW_SCRIPT = """
import os, sys
working_directory, repository_root = sys.argv[1:]
os.chdir(working_directory)
sys.path.append(repository_root)
import curate
from tests import workflow
assert curate.__file__.startswith(sys.prefix)
for directory in curate.__path__[0], os.environ["HOME"]:
    try:
        os.mkdir(directory + "/write-test")
    except PermissionError:
        continue
    sys.exit(f"{directory} is writable")
workflow.run_all_jobs()
"""


def create_read_only_installation(base_interpreter, venv_directory):
    """Install the package in a new read-only virtual environment, and return its interpreter's path."""
    interpreter = venv_directory / "bin/python"
    subprocess.run([base_interpreter, "-m", "venv", venv_directory], check=True)
    subprocess.run(
        [interpreter, "-m", "pip", "install", "--quiet", "--no-compile", REPOSITORY_ROOT], check=True
    )
    subprocess.run(["chmod", "-R", "a-w", venv_directory], check=True)
    return interpreter


def main():
    BENCHMARK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in ("PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        os.environ.pop(name, None)
    for base_interpreter in os.environ.get("PYTHONS", "").split() or [sys.executable]:
        with tempfile.TemporaryDirectory(dir=BENCHMARK_DIRECTORY) as temp_directory:
            venv_directory = Path(temp_directory, "installé ici")
            interpreter = create_read_only_installation(base_interpreter, venv_directory)
            workflow.write_input_files(Path(temp_directory))
            environment = {"HOME": str(venv_directory), "PYTHONPATH": str(REPOSITORY_ROOT / "tests/offline")}
            command = [interpreter, "-P", "-c", WORKFLOW_SCRIPT, temp_directory, REPOSITORY_ROOT]
            measurement = measure_command(*UNPRIVILEGED_COMMAND_PREFIX, *command, environment=environment)
            major, minor = json.loads(measurement.stdout)["version"]
            print_measurement(f"Python {major}.{minor}, read-only", measurement, "all jobs passed")


if __name__ == "__main__":
    main()

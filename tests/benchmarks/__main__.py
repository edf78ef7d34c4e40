"""Run the named benchmarks (`make bench ONLY="large dedup"`), or by default those with a speed target."""

import subprocess
import sys
from pathlib import Path

from tests.shared import REPOSITORY_ROOT

DEFAULT_BENCHMARKS = ("large", "dedup", "extraction", "crawl", "pdf")

module_paths = sorted(Path(__file__).parent.glob("[a-z]*.py"))
available_names = [path.stem for path in module_paths if "\ndef main(" in path.read_text(encoding="utf-8")]
if unknown_names := set(sys.argv[1:]) - set(available_names):
    sys.exit(f"Unknown benchmark: {', '.join(unknown_names)}. Choose from: {', '.join(available_names)}.")
has_failed = False
for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
    print(f"\n== {name}", flush=True)
    process = subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], cwd=REPOSITORY_ROOT)
    has_failed |= process.returncode != 0
sys.exit(has_failed)

"""The directories of one build or refresh."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class BuildContext:
    # The `--data` directory. Steps access it as `corpus.workspace`.
    data_directory: Path
    # Deleted when the build ends. It contains the records that steps have updated.
    temp_directory: Path

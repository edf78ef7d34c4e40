"""A data directory and recipe for the tests that build and refresh a release."""

import curate
from tests.curate.helpers import write_jsonl

STEPS_TOML = """
[[steps]]
use = "exact_duplicates"
[[steps]]
use = "recurring"
[[steps]]
use = "length"
iqr = 3
[[steps]]
use = "near_duplicates"
"""


class Project:
    """A data directory with a recipe file. Without `rows`, its methods fetch the recipe's sources."""

    def __init__(self, directory, recipe_text=STEPS_TOML):
        self.directory, self.recipe = directory, directory / "news.toml"
        self.recipe.write_text(recipe_text)

    def build(self, rows=None, **options):
        return curate.build(
            self.recipe, rows and write_jsonl(self.directory / "in.jsonl", rows), self.directory, **options
        )

    def refresh(self, rows=None, **options):
        return curate.refresh(
            self.recipe, rows and write_jsonl(self.directory / "in.jsonl", rows), self.directory, **options
        )


def read_all_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}

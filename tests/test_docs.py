"""Tests of README.md and docs/: examples run, all commands are documented, and relative links resolve."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest
import typer

import curate.cli
import harvest.cli.main
from tests.shared import REPOSITORY_ROOT, SHARED_DIRECTORY, require_shared_path

PAGE_PATHS = {
    path.name: path for path in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
}
# A code block after `<!-- run -->` is executed. A block after `<!-- file: NAME -->` is written to the file
# NAME, for later blocks of the same page. Groups: file name, language, code.
EXAMPLE_PATTERN = re.compile(r"^<!-- (?:run|file: (\S+)) -->\n```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Groups: relative path, anchor. Excluding ":" excludes absolute URLs.
RELATIVE_LINK_PATTERN = re.compile(r"\]\(([^):#]*)#?([^):]*)\)")


@pytest.mark.parametrize(
    "page_name",
    [name for name, path in PAGE_PATHS.items() if EXAMPLE_PATTERN.search(path.read_text("utf-8"))],
)
def test_examples_run_successfully(tmp_path, page_name):
    (tmp_path / "shared").symlink_to(SHARED_DIRECTORY)
    environment = os.environ | {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}
    for file_name, language, code in EXAMPLE_PATTERN.findall(PAGE_PATHS[page_name].read_text("utf-8")):
        if file_name:
            (tmp_path / file_name).write_text(code, encoding="utf-8")
            continue
        if "shared/" in code:
            require_shared_path("README.md")
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code]
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, f"{code}\n{process.stderr}"


@pytest.mark.parametrize(("program", "app"), [("curate", curate.cli.app), ("harvest", harvest.cli.main.app)])
def test_docs_mention_all_commands(program, app):
    documentation = "".join(path.read_text("utf-8") for path in PAGE_PATHS.values())
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"{program} {name}" not in documentation] == []


def read_anchors(page_path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", page_path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve_to_existing_files_and_anchors():
    links = [
        (page_path.parent / relative_path if relative_path else page_path, anchor)
        for page_path in PAGE_PATHS.values()
        for relative_path, anchor in RELATIVE_LINK_PATTERN.findall(page_path.read_text("utf-8"))
    ]
    assert links
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links if anchor and anchor not in read_anchors(path)] == []

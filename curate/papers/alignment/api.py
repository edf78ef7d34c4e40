"""`curate.align`: alignment of two files, and its result."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

lazy import pandas as pd

from curate.common.executor import parallel_map_python, start_job
from curate.common.files import check_outputs, write_file, write_json_lines
from curate.common.results import to_dataframe
from curate.papers.alignment.inputs import read_version
from curate.papers.alignment.paragraphs import build_paragraph_rows
from curate.papers.alignment.rows import ParagraphRow, SentenceRow
from curate.papers.alignment.sentences import align_versions
from curate.papers.alignment.text import Version
from harvest.common.atomic import stage_files
from harvest.common.errors import InputError
lazy from curate.papers.alignment.report import render_side_by_side


@dataclass(frozen=True)
class Alignment:
    """The sentence groups (`rows`) and paragraph groups (`paragraphs`) of the files `old` and `new`."""

    old: Path
    new: Path
    rows: list[SentenceRow] = field(repr=False)
    paragraphs: list[ParagraphRow] = field(repr=False)

    @property
    def operations(self) -> Counter[str]:
        """The number of sentence groups per operation."""
        return Counter(row["operation"] for row in self.rows)

    @property
    def intentions(self) -> Counter[str]:
        """The number of edits per intention."""
        return Counter(edit["intention"] for row in self.rows for edit in row["edits"])

    def to_pandas(self, part: str = "sentences") -> pd.DataFrame:
        """Return `part`: "sentences", "paragraphs", or "edits", whose column `row` indexes the sentences."""
        if part == "edits":
            return to_dataframe(
                [{"row": index, **edit} for index, row in enumerate(self.rows) for edit in row["edits"]]
            )
        if part not in ("sentences", "paragraphs"):
            raise InputError(f"Invalid `part`: {part!r}.", "Choose from: sentences, paragraphs, edits.")
        return to_dataframe([{**row} for row in (self.rows if part == "sentences" else self.paragraphs)])

    def to_html(self) -> str:
        return render_side_by_side(self.rows, self.old.name, self.new.name, self.operations, self.intentions)


def align(
    old: str | Path,
    new: str | Path,
    out: str | Path | None = None,
    *,
    lines: bool = False,
    html: str | Path | None = None,
    paragraphs: str | Path | None = None,
    language: str = "en",
    grobid: str | None = None,
    scheduler: str | None = None,
) -> Alignment:
    """Align two versions of a text, and write the requested output files.

    Args:
        old: The earlier version: a PDF, TEI or text file.
        new: The later version.
        out: A JSON Lines file for the sentence groups.
        lines: Whether the inputs are text with one sentence per line and a blank line between paragraphs.
        html: An HTML file for the side-by-side view.
        paragraphs: A JSON Lines file for the paragraph groups.
        language: The language code for sentence segmentation.
        grobid: The URL of a GROBID server for PDF inputs. By default, the embedded converter is used.
        scheduler: The address of a Dask cluster whose workers can access the PDFs and the directory of `out`.
    """
    old, new = Path(old).expanduser(), Path(new).expanduser()
    output_options = {"out": out, "paragraphs": paragraphs, "html": html}
    output_paths = {
        option: Path(path).expanduser() for option, path in output_options.items() if path is not None
    }
    check_outputs(output_paths.values(), [old, new])
    if len({path.resolve() for path in output_paths.values()}) < len(output_paths):
        raise InputError(
            "Two of --out, --paragraphs and --html specify the same file.",
            "Specify a different path for each option.",
        )
    with start_job(scheduler, next((path.parent for path in output_paths.values()), None)) as temp_directory:
        (old_version, is_old_converted), (new_version, is_new_converted) = (
            read_version(path, lines, language, grobid, temp_directory) for path in (old, new)
        )
        if not (old_version.sentences or new_version.sentences):
            raise InputError(f"{old} and {new} are both empty.", "Check the paths.")
        task = old_version, new_version, is_old_converted or is_new_converted
        [(sentence_rows, paragraph_rows)] = parallel_map_python(_run_alignment, [task])
    result = Alignment(old, new, sentence_rows, paragraph_rows)
    with ExitStack() as stack:
        for option, path in output_paths.items():
            staged_path = stack.enter_context(stage_files(path.parent)) / path.name
            if option == "html":
                write_file(staged_path, [result.to_html().encode(errors="replace")])
            else:
                write_json_lines(staged_path, result.rows if option == "out" else result.paragraphs)
    return result


def _run_alignment(task: tuple[Version, Version, bool]) -> tuple[list[SentenceRow], list[ParagraphRow]]:
    old, new, is_converted = task
    rows = align_versions(old, new, is_converted)
    return rows, build_paragraph_rows(rows, old, new)

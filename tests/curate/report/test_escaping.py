"""Tests of output escaping for terminals, Markdown, YAML, LaTeX and HTML.

A corpus that contains markup and control characters is passed to the commands, and third-party parsers read
their output.
"""

import contextlib
import io
import json
import re
import shutil
import subprocess
import sys
import unicodedata
from types import SimpleNamespace
from urllib.parse import unquote

import cmarkgfm
import lxml.html
import pytest
import yaml
from huggingface_hub import DatasetCard
from pylatexenc.latexwalker import LatexWalker, get_default_latex_context_db

import curate.cli
from curate.report.tables import Table
from harvest.common.console import print_table
from harvest.common.progress import track_progress
from tests.curate.browser import evaluate_in_browser
from tests.curate.helpers import make_record, make_records, make_text, write_jsonl

# These strings must be rendered literally.
MARKUP_PAYLOADS = [
    "</script></title><img data-evil src=x onerror='window.ran = 1'>",
    "\" data-evil='' {{ 7 * 7 }} &lt <!--",
    "[red]a[/blue] :smile: **b** _c_ ~~d~~ `e` | [f](g) \\",
    "https://evil.example/a_b?c&d www.evil.example",
    "[R&D] 5% \\input{x} $y^2$ #1 ~ a--b !` ''",
    "=1+1",
    "1. *",
]
# Its terminal escape sequences, bidirectional controls and line breaks must be sanitized.
CONTROL_PAYLOAD = "a\x1b]0,title\x07\x9b2J\u202eb\u2067c\r\n---\nforged: 1\u2028---\u2028\x85d"
PAYLOADS = [*MARKUP_PAYLOADS, CONTROL_PAYLOAD]
FILE_NAME_PAYLOAD = "<b data-evil>\x1b[2J\u202e[red]*a*|_{x}"
# The last three are not strings in YAML unless they are quoted.
FIELD_NAMES = [*PAYLOADS, "1e3", "null", "0o7"]


def find_control_characters(text):
    """Return the control, separator and bidirectional control characters in `text`, except LF and tab."""
    controls = {character for character in text if unicodedata.category(character) in ("Cc", "Zl", "Zp")}
    return (controls - set("\n\t")) | set(re.findall("[\u202a-\u202e\u2066-\u2069]", text))


def run_in_process(*arguments, exit_code=0):
    """Run `curate`, assert its `exit_code`, and return its output. A subprocess would add a second."""
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(SystemExit) as exit_info:
        monkeypatch.setattr(sys, "argv", ["curate", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdout", stdout := io.StringIO())
        monkeypatch.setattr(sys, "stderr", stderr := io.StringIO())
        monkeypatch.setattr("gc.set_threshold", lambda _: None)
        curate.cli.main()
    assert (exit_info.value.code or 0) == exit_code, stderr.getvalue()
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Run the commands on the payloads. Return `directory`, `release_directory`, and `outputs` by case."""
    directory = tmp_path_factory.mktemp("escaping")
    name = FILE_NAME_PAYLOAD
    corpus_directory, recipe_path = directory / name, directory / f"{name}.toml"
    release_directory = directory / "releases/1e3/1.1.0"
    payload_records = [
        make_record(
            payload,
            f"{payload} {make_text(payload)}",
            title=payload,
            keyword=[payload],
            categories=[payload],
            source=payload,
            date=payload,
        )
        | dict.fromkeys(FIELD_NAMES, payload)
        for payload in PAYLOADS
    ]
    copies = [record | {"id": f"copy {record['id']}"} for record in payload_records]
    train_path = write_jsonl(corpus_directory / "train.jsonl", copies + make_records(30))
    test_path = write_jsonl(corpus_directory / "test.jsonl", payload_records)
    initial_path = write_jsonl(directory / "initial.jsonl", make_records(30))
    duplicates_path = write_jsonl(directory / f"duplicates {name}.jsonl", payload_records[-1:] * 2)
    toml_string = json.dumps(f"{MARKUP_PAYLOADS[-1]} {' '.join(PAYLOADS)}")
    recipe_path.write_text(
        f'name = "1e3"\ndescription = {toml_string}\nlicense = {toml_string}\ncitation = {toml_string}\n'
        'url = "https://corpus.example/?a_&b"\nsteps = [{ use = "exact_duplicates" }]\n'
        f'charts = [{{ title = {toml_string}, field = "categories" }}]\n'
    )
    (directory / f"{name}.txt").write_text("\n\n".join(PAYLOADS), encoding="utf-8")
    revised_text = "\n\n".join(f"{payload} more" for payload in MARKUP_PAYLOADS)
    (directory / "revised.txt").write_text(revised_text, encoding="utf-8")
    (directory / f"{name}.pdf").write_text(CONTROL_PAYLOAD, encoding="utf-8")
    predictions_path = write_jsonl(
        directory / f"{name}.jsonl",
        [{"id": payload, "pred": [payload]} for payload in (*MARKUP_PAYLOADS, f"x{CONTROL_PAYLOAD}")],
    )
    score_arguments = ["score", "--gold", corpus_directory, "--predictions", predictions_path, test_path]
    score_arguments += ["--leaks", directory / "audit"]
    with contextlib.chdir(directory):
        outputs = {
            "audit": run_in_process("audit", corpus_directory, "--clean", "clean"),
            "fingerprint": run_in_process("fingerprint", corpus_directory, "--out", f"{name}.fingerprint"),
            "dedup": run_in_process("dedup", corpus_directory, "--out", f"dedup {name}"),
            "split": run_in_process("split", corpus_directory, "--out", f"split {name}"),
            "convert": run_in_process("convert", corpus_directory, "--out", f"converted {name}.jsonl"),
            "baseline": run_in_process("baseline", corpus_directory, "--out", f"baseline {name}"),
            "build": run_in_process("build", recipe_path, "--input", initial_path, "--data", "."),
            "refresh": run_in_process("refresh", recipe_path, "--input", corpus_directory, "--data", "."),
            "diff": run_in_process("diff", release_directory.with_name("1.0.0"), release_directory),
            "verify": run_in_process("verify", release_directory),
            "export": run_in_process("export", release_directory, "--out", f"export {name}", "--links-only"),
            "rehydrate": run_in_process("rehydrate", f"export {name}", "--out", f"rehydrated {name}"),
            "align": run_in_process(
                "align", f"{name}.txt", "revised.txt", "--out", "rows.jsonl", "--html", "align.html"
            ),
            "pdf": run_in_process("pdf", f"{name}.pdf", "--out", "tei", exit_code=1),
            "failed audit": run_in_process("audit", corpus_directory, "--fail-above", 0, exit_code=1),
            "duplicate id": run_in_process("diff", duplicates_path, train_path, exit_code=2),
            "unknown field": run_in_process("stats", corpus_directory, "--text-field", "none", exit_code=2),
            "missing file": run_in_process("stats", f"missing {name}", exit_code=2),
        }
        for format_flag in ("", "--json", "--markdown", "--latex"):
            flags = [format_flag] if format_flag else []
            outputs[f"stats{format_flag}"] = run_in_process("stats", corpus_directory, *flags)
            outputs[f"score{format_flag}"] = run_in_process(*score_arguments, *flags)
    return SimpleNamespace(directory=directory, release_directory=release_directory, outputs=outputs)


def test_terminal_output_sanitizes_control_characters_and_preserves_markup(workspace):
    for case, output in workspace.outputs.items():
        combined_output = output.stdout + output.stderr
        assert not find_control_characters(combined_output) and "\nforged" not in combined_output, case
    for case in ("stats", "score", "diff"):
        assert all(payload in workspace.outputs[case].stdout for payload in MARKUP_PAYLOADS), case
    assert set(json.loads(workspace.outputs["stats--json"].stdout)["categories"]) == set(PAYLOADS)


def test_progress_bar_sanitizes_control_characters_and_preserves_markup(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with track_progress("[/red] :smile: \x1b]0,title\x07", 1) as progress:
        progress.advance()
    assert "[/red] :smile: \ufffd]0,title\ufffd" in terminal.getvalue()


def test_print_table_aligns_wide_and_combining_characters(capsys):
    print_table(("name", "n"), [("北京市", 1), ("cafe\u0301", 2)])
    assert capsys.readouterr().out == "name    n\n北京市  1\ncafe\u0301    2\n"


def test_to_pandas_accepts_self_as_field_name(tmp_path):
    corpus_path = write_jsonl(tmp_path / "in.jsonl", [make_record(1, self=7), make_record(2)])
    assert curate.convert(corpus_path).to_pandas()["self"][0] == 7


def test_commands_write_no_spreadsheet_files(workspace):
    # A spreadsheet application would evaluate a payload such as "=1+1" as a formula.
    assert not [path for path in workspace.directory.rglob("*") if path.suffix in (".csv", ".tsv", ".xlsx")]


@pytest.mark.parametrize("case", ["stats--markdown", "score--markdown", "card"])
def test_markdown_renders_payloads_literally(workspace, case):
    is_card = case == "card"
    card_path = workspace.release_directory / "README.md"
    markdown = DatasetCard.load(card_path).text if is_card else workspace.outputs[case].stdout
    html = cmarkgfm.github_flavored_markdown_to_html(markdown, cmarkgfm.cmark.Options.CMARK_OPT_UNSAFE)
    page = lxml.html.fromstring(html)
    allowed_tags = {
        "div",
        "h1",
        "h2",
        "p",
        "strong",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "a",
    }
    assert {element.tag for element in page.iter()} <= allowed_tags and not find_control_characters(markdown)
    assert page.xpath("//a/@href") == (["https://corpus.example/?a_&b"] if is_card else [])
    assert set(MARKUP_PAYLOADS) <= {cell.text for cell in page.iter("td") if not len(cell)}


def test_card_front_matter_preserves_names_as_strings(workspace):
    card_path = workspace.release_directory / "README.md"
    lines = card_path.read_text("utf-8").splitlines()
    front_matter = "\n".join(lines[1 : lines.index("---", 1)])
    for metadata in yaml.safe_load(front_matter), DatasetCard.load(card_path).data.to_dict():
        assert {feature["name"] for feature in metadata["dataset_info"][0]["features"]} >= set(FIELD_NAMES)
    # The Hugging Face Hub parses YAML 1.2, in which these values are numbers unless they are quoted.
    assert 'pretty_name: "1e3"' in front_matter and 'name: "0o7"' in front_matter


@pytest.mark.parametrize("case", ["stats--latex", "score--latex"])
def test_latex_contains_only_allowed_macros(workspace, case):
    def iter_node_names(nodes):
        """Recursively yield each node's macro name, else its special characters, else its class name."""
        for node in nodes or ():
            yield getattr(node, "macroname", None) or getattr(node, "specials_chars", type(node).__name__)
            yield from iter_node_names(getattr(node, "nodelist", None))

    latex = workspace.outputs[case].stdout
    walker = LatexWalker(latex, get_default_latex_context_db(), tolerant_parsing=False)
    # Macros such as \textbackslash are escape sequences.
    names = {name for name in iter_node_names(walker.get_latex_nodes()[0]) if not name.startswith("text")}
    allowed_macros = "centering small toprule midrule bottomrule caption pm ttfamily char \\ & % $ # _ { }"
    allowed_node_types = ("LatexCharsNode", "LatexGroupNode", "LatexEnvironmentNode", "LatexMathNode")
    assert names <= {*allowed_macros.split(), *allowed_node_types}


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="requires pdflatex and pdftotext"
)
def test_pdflatex_renders_payloads_literally(workspace, tmp_path):
    cell_texts = ['a--b ,,c << d >> !` ?` "o', "[R&D] 5% \\input{x} $y$ #1 | *"]
    tables = [workspace.outputs["stats--latex"].stdout, workspace.outputs["score--latex"].stdout]
    tables.append(Table("Payloads", ("Name",), [(text,) for text in cell_texts]).to_latex())
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), encoding="utf-8")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True
    )
    pdf_text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "t.pdf", "-"], encoding="utf-8")
    assert all(text.replace(" ", "") in pdf_text.replace(" ", "") for text in cell_texts)


def test_html_reports_render_payloads_literally(workspace, tmp_path):
    # The browser loads the audit report, and the script parses these two pages in the same session.
    extra_paths = workspace.release_directory / "report.html", workspace.directory / "align.html"
    extra_pages = [path.read_text("utf-8") for path in extra_paths]
    script = """
        document.querySelector("td[data-test]").click();
        const parsePage = (html) => new DOMParser().parseFromString(html, "text/html");
        const pages = [document, ...EXTRA_PAGES.map(parsePage)];
        document.querySelectorAll("script").forEach((script) => script.remove());
        return pages.map((page) => [!!window.ran, page.querySelectorAll("[data-evil], img, a").length,
            encodeURIComponent(page.documentElement.textContent)]);
    """.replace("EXTRA_PAGES", json.dumps(extra_pages).replace("<", r"\u003c"))
    page_results = evaluate_in_browser(workspace.directory / "audit/report.html", script, tmp_path)
    for has_payload_run, injected_element_count, encoded_text in page_results:
        text = unquote(encoded_text)
        assert not has_payload_run and not injected_element_count
        assert all(map(str.isspace, find_control_characters(text)))
        assert all(payload in text for payload in MARKUP_PAYLOADS[1:])

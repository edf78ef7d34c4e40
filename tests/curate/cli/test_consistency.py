"""Tests that options, paths, results and error hints are consistent across commands and functions."""

import re

import pytest
import typer

import curate
import curate.cli
import harvest
import harvest.cli.main
from tests.curate.helpers import make_records, run_curate, write_jsonl
from tests.fakes import make_article, make_nytimes_url
from tests.fakes.runs import run_harvest


@pytest.mark.parametrize("run_program", [run_curate, run_harvest])
def test_cli_prints_untruncated_help_and_version(run_program):
    process = run_program("-h")
    assert process.returncode == 0 and not re.search(r"\w\.\.\.$", process.stdout, re.MULTILINE)
    assert re.fullmatch(r"harvest-curate \d\S+\n", run_program("--version").stdout)


def test_option_help_is_identical_across_commands():
    # The meaning of these options depends on the command, as does that of all options of `init`.
    command_specific_flags = {"--out", "--jaccard", "--test"}
    help_texts_by_flag = {}
    for app in (curate.cli.app, harvest.cli.main.app):
        for name, command in typer.main.get_command(app).commands.items():
            for parameter in command.params if name != "init" else ():
                flag = parameter.opts[0]
                if flag.startswith("--") and flag not in command_specific_flags:
                    help_texts_by_flag.setdefault(flag, set()).add(parameter.help)
    inconsistent_flags = [flag for flag, help_texts in help_texts_by_flag.items() if len(help_texts) > 1]
    assert "--text-field" in help_texts_by_flag and inconsistent_flags == []


def test_diff_accepts_options_suggested_by_its_errors(tmp_path):
    old_path = write_jsonl(tmp_path / "old.jsonl", [{"id": "1", "prose": "Tides rise."}])
    new_path = tmp_path / "new.jsonl"
    new_path.write_text('{"id": "1", "prose": "Tides fall."}\n{"id": invalid\n')

    assert "--text-field" in run_curate("diff", old_path, new_path).stderr
    assert "--skip-bad" in run_curate("diff", old_path, new_path, "--text-field", "prose").stderr
    process = run_curate("diff", old_path, new_path, "--text-field", "prose", "--skip-bad")
    assert "0 added, 0 removed, 1 changed" in process.stdout and "1 invalid" in process.stderr


def test_functions_accept_result_objects_as_input(tmp_path):
    corpus_path = write_jsonl(tmp_path / "in/corpus.jsonl", make_records(20))
    # Passing a result must not also read the unrelated files in its directory.
    write_jsonl(tmp_path / "in/unrelated.jsonl", make_records(5, "unrelated"))

    conversion = curate.convert(corpus_path, tmp_path / "in/converted.jsonl")
    splits = curate.split(curate.dedup(conversion), dev="10%", test="5")
    assert splits.counts == {"train": 13, "dev": 2, "test": 5, "removed": 0}
    assert curate.audit(splits).leaked == 0
    release = curate.build("kptimes", splits, tmp_path / "data", adopt=True)
    assert curate.verify(release).ok
    assert not curate.diff(release, curate.export(release, tmp_path / "copy")).changes
    assert "MAP" in str(curate.score(release, curate.baseline(release), measures="F@10,MAP"))

    with pytest.raises(curate.InputError, match=r"such as .*data.releases.kptimes.1\.0\.0"):
        curate.verify(release.path.parent)
    with pytest.raises(curate.InputError, match="after --input"):
        curate.build(corpus_path)


def test_harvest_handles_path_arguments_like_curate(web, tmp_path, monkeypatch):
    for number in (1, 2):
        web.publish(make_nytimes_url(number), make_article(make_nytimes_url(number)))
        (tmp_path / f"{number}.txt").write_text(make_nytimes_url(number))
    process = run_harvest(
        "nytimes", "--urls", tmp_path / "1.txt", tmp_path / "2.txt", "--data", tmp_path / "data"
    )
    assert re.search(r"fetched +2\n", process.stdout)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert (
        harvest.status().sources["nytimes"].fetched
        == harvest.status("~/data").sources["nytimes"].fetched
        == 2
    )
    with pytest.raises(harvest.InputError, match=r"^pages does not exist"):
        harvest.import_pages("pages")

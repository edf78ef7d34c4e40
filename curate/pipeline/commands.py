"""The public `dedup`, `split` and `convert` functions, which write JSON Lines files without a release."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from curate.common.executor import start_job
from curate.common.files import check_outputs, write_json_lines
from curate.common.results import ConversionResult, OutputDirectory, Result, SplitResult
from curate.common.validation import convert_settings
from curate.corpus import Corpus, Inputs, load_nonempty_corpus, open_inputs, write_records
from curate.corpus.corpus import SPLITS
from curate.corpus.record_formats import to_canonical_record, to_original_record
from curate.pipeline.ledger import Ledger
from curate.pipeline.recipe import Stage
from curate.readers import Fields
from curate.splitting.settings import DEFAULT_STRATA, SplitSettings
from curate.steps.near_duplicates import NearDuplicates
from harvest.common.atomic import stage_files
from harvest.common.errors import InputError
from harvest.common.sequences import ensure_list


def dedup(
    corpus: Inputs,
    out: str | Path | None = None,
    *,
    jaccard: float = 0.8,
    same_title_jaccard: float = 0.5,
    fields: Fields | None = None,
    skip_bad: bool = False,
    scheduler: str | None = None,
) -> Result:
    """Remove the near duplicates of `corpus`, and write `kept.jsonl` and `removed.jsonl` to `out`.

    `jaccard` is the minimum similarity of duplicates, and `same_title_jaccard` the minimum for records with
    the same title. The `kept_id` of a removed duplicate identifies the record that it matches.
    """
    step = convert_settings(
        {"jaccard": jaccard, "same_title_jaccard": same_title_jaccard}, NearDuplicates, "dedup"
    )
    output_directory = _prepare_output_directory(out, ("kept", "removed"), corpus)
    with start_job(scheduler, output_directory.path) as temp_directory:
        columns = [*step.get_required_columns(), "source", "url"]
        ledger = Ledger(
            load_nonempty_corpus(
                open_inputs(corpus, temp_directory, fields), columns=columns, skip_invalid=skip_bad
            )
        )
        ledger.apply_stage(Stage("near_duplicates", step, {}))
        counts = _write_parts(output_directory, ledger, {"kept": ledger.select_remaining()})
        return Result(output_directory, counts)


def split(
    corpus: Inputs,
    out: str | Path | None = None,
    *,
    dev: int | float | str = 0.1,
    test: int | float | str = 0.1,
    stratify: str | Iterable[str] | None = None,
    seed: int = 0,
    language: str = "en",
    keep_splits: bool = False,
    fields: Fields | None = None,
    skip_bad: bool = False,
    scheduler: str | None = None,
) -> SplitResult:
    """Split `corpus`, and write `train.jsonl`, `dev.jsonl`, `test.jsonl` and `removed.jsonl` to `out`.

    `dev` and `test` are record counts, or fractions such as 0.1 or "10%".
    """
    stratify = DEFAULT_STRATA if stratify is None else stratify
    strata = [stratify] if isinstance(stratify, str) else list(stratify)
    sizes = {"dev": _parse_split_size("--dev", dev), "test": _parse_split_size("--test", test)}
    raw_settings = sizes | {"stratify": strata, "seed": seed, "language": language}
    settings = convert_settings(raw_settings, SplitSettings, "split")
    output_directory = _prepare_output_directory(out, (*SPLITS, "removed"), corpus)
    with start_job(scheduler, output_directory.path) as temp_directory:
        columns = [*settings.get_required_columns(), "source", "url"]
        records = load_nonempty_corpus(
            open_inputs(corpus, temp_directory, fields), columns=columns, skip_invalid=skip_bad
        )
        if keep_splits:
            records.keep_input_splits()
        ledger = Ledger(records)
        splits = ledger.split_records(settings)
        return SplitResult(output_directory, _write_parts(output_directory, ledger, splits))


def convert(
    corpus: Inputs, out: str | Path | None = None, *, fields: Fields | None = None, skip_bad: bool = False
) -> ConversionResult:
    """Convert `corpus` from any supported layout to canonical records in the JSON Lines file `out`.

    With `skip_bad`, invalid lines are listed in NAME.removed.jsonl in the same directory.
    """
    output_path = None if out is None else Path(out).expanduser()
    if output_path and output_path.suffix.lower() not in (".jsonl", ".json", ".ndjson", ""):
        raise InputError(
            f"{output_path}: the output format is uncompressed JSON Lines.",
            "Specify a file name that ends in .jsonl.",
        )
    output_directory = OutputDirectory(output_path and output_path.parent)
    output_path = output_path or output_directory.path / "records.jsonl"
    check_outputs([output_path], ensure_list(corpus))
    with start_job() as temp_directory:
        ledger = Ledger(
            load_nonempty_corpus(
                open_inputs(corpus, temp_directory, fields), skip_invalid=skip_bad, with_sketches=False
            )
        )
        with stage_files(output_directory.path) as staging_directory:
            # If the input has several splits, a `split` field distinguishes them in the single output file.
            write_records(
                ledger.corpus,
                staging_directory / output_path.name,
                to_canonical_record,
                with_splits=len(set(ledger.corpus.get_file_splits())) > 1,
            )
            if ledger.removals:
                write_json_lines(
                    staging_directory / f"{output_path.stem}.removed.jsonl", ledger.iter_removal_rows()
                )
    removed_counts = {"removed": len(ledger.removals)} if ledger.removals else {}
    return ConversionResult(output_directory, {"records": len(ledger.corpus)} | removed_counts, output_path)


def _parse_split_size(option_name: str, size: int | float | str) -> int | float:
    """Return `size` as a record count (int) or a fraction (float)."""
    if not isinstance(size, str):
        return size
    try:
        if size.endswith("%"):
            return float(size[:-1]) / 100
        return int(size) if "." not in size else float(size)
    except ValueError:
        raise InputError(
            f"{option_name} must be a count or a fraction, got {size!r}.",
            "Specify a value such as 1000, 0.1 or 10%.",
        ) from None


def _prepare_output_directory(
    path: str | Path | None, part_names: Sequence[str], inputs: Inputs
) -> OutputDirectory:
    """Return the output directory, after checking that its parts would overwrite no input or release."""
    output_directory = OutputDirectory(path)
    check_outputs([output_directory.path / f"{name}.jsonl" for name in part_names], ensure_list(inputs))
    return output_directory


def _write_parts(
    output_directory: OutputDirectory, ledger: Ledger, parts: dict[str, Corpus]
) -> dict[str, int]:
    """Write `parts` with their original fields, and `removed.jsonl`. Return the row count of each file."""
    with stage_files(output_directory.path) as staging_directory:
        for name, records in parts.items():
            write_records(records, staging_directory / f"{name}.jsonl", to_original_record)
        write_json_lines(staging_directory / "removed.jsonl", ledger.iter_removal_rows(with_origins=True))
    return {name: len(records) for name, records in parts.items()} | {"removed": len(ledger.removals)}

"""The public `build` and `refresh` functions: load the input, apply the steps, split, audit and publish."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from curate.common.executor import start_job_in
from curate.common.validation import validate_choice
from curate.corpus import Corpus, Inputs, load_nonempty_corpus, open_inputs
from curate.pipeline.context import BuildContext
from curate.pipeline.inputs import BuildInput, fetch_sources
from curate.pipeline.ledger import Ledger
from curate.pipeline.overrides import override_grobid_url, override_name, override_source_settings
from curate.pipeline.prefilters import (
    check_id_conflicts,
    drop_beyond_limit,
    drop_duplicate_ids,
    rename_line_number_ids,
)
from curate.pipeline.publisher import Publisher
from curate.pipeline.recipe import Recipe, read_recipe
from curate.pipeline.refresh_rules import (
    create_refresh_ledger,
    drop_former_held_out_overlaps,
    drop_new_held_out_records,
)
from curate.pipeline.takedowns import drop_takedowns
from curate.readers import Fields
from curate.release.manifest import Options
from curate.release.previous import PreviousRelease, find_latest_release
from curate.release.result import Release
from harvest.common.atomic import acquire_lock, create_work_directory
from harvest.common.errors import CheckFailed, InputError


def build(
    recipe: str | Path,
    input: Inputs | None = None,
    data: str | Path = "data",
    *,
    name: str | None = None,
    limit: int | None = None,
    source_settings: Mapping[str, Any] | None = None,
    grobid: str | None = None,
    keep_splits: bool = False,
    adopt: bool = False,
    fields: Fields | None = None,
    skip_bad: bool = False,
    scheduler: str | None = None,
) -> Release:
    """Build the first release of a corpus, in `data/releases/NAME/1.0.0`.

    Args:
        recipe: The name of a bundled recipe, or the path of a TOML file.
        input: A corpus to use instead of the recipe's sources.
        data: The data directory.
        name: The release name. Defaults to the recipe's name.
        limit: The maximum number of documents for a trial build, whose default name is NAME-limit-N.
        source_settings: Overrides of source keys, such as `{"urls": [...]}`.
        grobid: The URL of a GROBID server for the `pdf` step.
        keep_splits: Keep the splits that `input` specifies.
        adopt: Release `input` with its splits, and without applying the recipe's steps.
        fields: The field mapping of `input`.
        skip_bad: Skip invalid input lines and records with conflicting ids, instead of raising an error.
        scheduler: The address of a Dask scheduler whose workers share the file system.
    """
    if adopt and input is None:
        raise InputError("--adopt requires an input corpus.", "Specify one with --input.")
    options = Options(limit=limit, keep_splits=keep_splits or adopt, adopted=adopt)
    config = override_grobid_url(override_name(read_recipe(recipe), name, limit), grobid)
    config = override_source_settings(
        config, dict(source_settings or {}), options, has_input=input is not None
    )
    with _PipelineRun.start(config, options, Path(data).expanduser(), skip_bad, scheduler) as run:
        build_input = run.load_input(input, fields, refresh=run.empty_build_marker.exists())
        if options.keep_splits and input is not None:
            build_input.corpus.keep_input_splits()
        ledger = Ledger(build_input.corpus, build_input.failures, build_input.captures, run.context)
        run.apply_prefilters(ledger)
        for stage in () if adopt else config.stages:
            ledger.apply_stage(stage, per_source=config.per_source)
        return run.prepare_release(ledger, freeze_held_out=adopt).publish_first_version()


def refresh(
    recipe: str | Path,
    input: Inputs | None = None,
    data: str | Path = "data",
    *,
    name: str | None = None,
    limit: int | None = None,
    source_settings: Mapping[str, Any] | None = None,
    grobid: str | None = None,
    grow: bool = False,
    accept_loss: bool = False,
    fields: Fields | None = None,
    skip_bad: bool = False,
    scheduler: str | None = None,
) -> Release:
    """Publish the next version of a corpus. If nothing changed, return the latest with `is_new` false.

    `input` is the complete current corpus, not only its changes. `name` and `limit` must equal those of the
    build. New documents are added to dev and test only with `grow`. Removing an unusually large number of
    published documents raises `CheckFailed`, unless `accept_loss` is set. See `build` for the other
    parameters.
    """
    config, data_directory = override_name(read_recipe(recipe), name, limit), Path(data).expanduser()
    if not find_latest_release(data_directory / "releases" / config.name):
        hint = "Create the first version with `curate build`, or specify its --data, --name and --limit."
        if corpus_names := sorted(
            path.name for path in data_directory.glob("releases/*") if find_latest_release(path)
        ):
            hint += f" This data directory has releases of: {', '.join(corpus_names)}."
        raise InputError(f"{data_directory / 'releases' / config.name} contains no release to refresh.", hint)
    with _PipelineRun.start(config, Options(), data_directory, skip_bad, scheduler) as run:
        # Repeat the lookup under the lock, because a concurrent run may have published a version.
        previous = PreviousRelease(
            find_latest_release(run.releases_directory) or run.releases_directory, run.context.temp_directory
        )
        run.options = options = msgspec.structs.replace(previous.manifest.options, adopted=False, input=[])
        config = override_grobid_url(config, grobid, previous.manifest.recipe)
        run.recipe = config = override_source_settings(
            config, dict(source_settings or {}), options, has_input=input is not None
        )
        build_input = run.load_input(input, fields, refresh=True)
        if options.keep_splits and input is not None:
            build_input.corpus.set_published_splits(build_input.corpus.get_input_splits())
        content_fields = config.release.get_content_fields()
        ledger = create_refresh_ledger(
            build_input, previous, content_fields, run.context, from_sources=input is None
        )
        run.apply_prefilters(ledger, previous)
        if not grow:
            ledger.apply_rule(
                "frozen", lambda corpus: drop_new_held_out_records(corpus, previous), omit_if_empty=True
            )
        for stage, settings in zip(config.stages, config.to_dict()["steps"], strict=True):
            ledger.apply_stage(
                stage, per_source=config.per_source, is_new=settings not in previous.manifest.recipe["steps"]
            )
        ledger.apply_rule(
            "former", lambda corpus: drop_former_held_out_overlaps(corpus, previous), omit_if_empty=True
        )
        publisher = run.prepare_release(ledger, freeze_held_out=not grow)
        return publisher.publish_next_version(previous, accept_loss=accept_loss)


class _PipelineRun:
    """The state and the phases that `build` and `refresh` share."""

    def __init__(
        self, recipe: Recipe, options: Options, data_directory: Path, temp_directory: Path, skip_invalid: bool
    ) -> None:
        self.recipe, self.options, self.skip_invalid = recipe, options, skip_invalid
        self.context = BuildContext(data_directory, temp_directory)
        self.releases_directory = data_directory / "releases" / recipe.name
        # Exists after a run in which no record remained. The next build then fetches the listings again.
        self.empty_build_marker = data_directory / "cache" / "builds" / f"{recipe.name}.empty"

    @classmethod
    @contextmanager
    def start(
        cls, recipe: Recipe, options: Options, data_directory: Path, skip_invalid: bool, scheduler: str | None
    ) -> Iterator[_PipelineRun]:
        """Lock the corpus name, create the temporary directory and start the job."""
        builds_directory = data_directory / "cache" / "builds"
        with (
            acquire_lock(builds_directory / f"{recipe.name}.lock"),
            create_work_directory(builds_directory / f"{recipe.name}.work") as temp_directory,
            start_job_in(temp_directory, scheduler),
        ):
            yield cls(recipe, options, data_directory, temp_directory, skip_invalid)

    def load_input(self, input: Inputs | None, fields: Fields | None, *, refresh: bool) -> BuildInput:
        """Load `input` and store its file names and `fields` in `options`. If None, fetch the sources."""
        options = self.options
        for stage in () if options.adopted else self.recipe.stages:
            stage.step.check_ready()
        columns = [
            "source",
            "url",
            "categories",
            *["split"] * options.keep_splits,
            *self.recipe.get_required_columns(),
        ]
        if input is None:
            build_input = fetch_sources(
                self.recipe.sources,
                self.context.data_directory,
                self.context.temp_directory,
                columns,
                limit=options.limit,
                refresh=refresh,
            )
        else:
            field_mapping = msgspec.structs.asdict(fields or Fields())
            options.fields = {key: name for key, name in field_mapping.items() if name} or options.fields
            parts = open_inputs(input, self.context.temp_directory, Fields(**options.fields))
            options.input = [Path(part.name).name for part in parts]
            build_input = BuildInput(
                load_nonempty_corpus(parts, columns=columns, skip_invalid=self.skip_invalid)
            )
            rename_line_number_ids(build_input.corpus)
            # If the recipe has sources, `read_recipe` has validated `test_only` against them.
            for name in () if self.recipe.sources or refresh else self.recipe.split.test_only:
                validate_choice(name, sorted(set(build_input.corpus.sources) - {""}), "[split], `test_only`")
        return build_input

    def apply_prefilters(self, ledger: Ledger, previous: PreviousRelease | None = None) -> None:
        has_duplicate_ids = len(set(ledger.corpus.ids)) < len(ledger.corpus)
        if has_duplicate_ids and not self.skip_invalid:
            check_id_conflicts(ledger.corpus)
        # Takedowns are the first removals, so that every record is checked against the list.
        if self.recipe.takedown:
            ledger.apply_rule(
                "takedown", lambda corpus: drop_takedowns(corpus, self.recipe.takedown, previous)
            )
        if has_duplicate_ids:
            ledger.apply_rule("ids", drop_duplicate_ids)
        if (limit := self.options.limit) and self.options.input:
            ledger.apply_rule("limit", lambda corpus: drop_beyond_limit(corpus, limit))

    def prepare_release(self, ledger: Ledger, *, freeze_held_out: bool) -> Publisher:
        """Split the remaining records, remove the leaks between splits, and return their publisher."""
        # The marker remains if the check raises.
        self.empty_build_marker.touch()
        _require_remaining_records(ledger)
        self.empty_build_marker.unlink()
        splits: dict[str, Corpus] = ledger.remove_leaks(
            ledger.split_records(self.recipe.split, freeze_held_out=freeze_held_out)
        )
        _require_remaining_records(ledger)
        return Publisher(self.releases_directory, self.recipe, self.options, ledger, splits)


def _require_remaining_records(ledger: Ledger) -> None:
    if not ledger.is_kept.any():
        causes = [
            f"{count:,} {reason} ({step.step})"
            for step in ledger.step_counts
            for reason, count in step.reasons.items()
        ]
        raise CheckFailed(
            f"No record remains of the {ledger.input_count:,} read: "
            f"{', '.join(causes) or 'nothing was selected'}.",
            "Check the input and the recipe's steps. `harvest status` lists the URLs that failed.",
        )

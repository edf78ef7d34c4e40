"""The public `rehydrate` function, which fetches and verifies the texts of a links-only release."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

import harvest
from curate.common.executor import start_job
from curate.common.files import check_outputs, open_checksummed, write_json_lines
from curate.common.results import OutputDirectory, SplitResult
from curate.common.validation import convert_settings, validate_choice
from curate.release.data import iter_data_lines
from curate.release.exporter import compute_link_hashes
from curate.release.manifest import Manifest
from curate.release.previous import read_verified_manifest
from curate.release.rows import Link
from harvest.common.atomic import stage_files
from harvest.common.errors import InputError


@dataclass(frozen=True)
class RehydrationResult(SplitResult):
    """`to_pandas("status")` returns each record's status: identical, changed or missing."""

    statuses: dict[str, int]  # The number of records per status.


def rehydrate(
    release: str | os.PathLike[str],
    out: str | Path | None = None,
    data: str | Path = "data",
    *,
    source_settings: Mapping[str, Any] | None = None,
) -> RehydrationResult:
    """Fetch the records of the links-only `release`, and write its splits and `status.jsonl` to `out`.

    Responses are stored in the data directory `data`. `source_settings` overrides keys of the sources,
    such as `routes` or `permission`.
    """
    release_directory, output_directory = Path(release).expanduser(), OutputDirectory(out)
    manifest = read_verified_manifest(release_directory)
    if not manifest.links_only:
        raise InputError(
            f"{release_directory} is not a links-only release: it already contains its texts.",
            "`curate export --links-only` creates a links-only release.",
        )
    output_paths = [output_directory.path / f"{name}.jsonl" for name in (*manifest.splits, "status")]
    check_outputs(output_paths, [release_directory])
    with start_job() as temp_directory, stage_files(output_directory.path) as staging_directory:
        split_link_pairs = [
            (split, link)
            for split, split_data in manifest.splits.items()
            for link in map(
                msgspec.json.Decoder(Link).decode,
                iter_data_lines(release_directory, split_data, temp_directory),
            )
        ]
        links = [link for _, link in split_link_pairs]
        status_rows = [
            {"id": link.id, "split": split, "status": "missing", "reason": "no_source"}
            for split, link in split_link_pairs
        ]
        # Records arrive grouped by source, so they are spilled and then copied in the order of the links.
        # By link index: the (offset, length) in bytes of the record in the spill file.
        byte_ranges: dict[int, tuple[int, int]] = {}
        with (temp_directory / "fetched").open("w+b") as spill_file:
            for link_index, outcome in _fetch_links(
                manifest, links, Path(data).expanduser(), temp_directory, source_settings or {}
            ):
                if isinstance(outcome, harvest.FailedInput):
                    status_rows[link_index]["reason"] = outcome.reason
                    continue
                link = links[link_index]
                hash_pairs = zip(
                    ("text", "keyword"),
                    compute_link_hashes(outcome.record),
                    (link.text_sha256, link.keyword_sha256),
                    strict=True,
                )
                mismatches = [name for name, actual, expected in hash_pairs if actual != expected]
                status_rows[link_index] |= {
                    "status": "changed" if mismatches else "identical",
                    "reason": " and ".join(mismatches),
                }
                line = msgspec.json.encode({"id": link.id} | outcome.record | {"id": link.id}) + b"\n"
                byte_ranges[link_index] = spill_file.tell(), spill_file.write(line)
            with ExitStack() as stack:
                writers = {
                    split: stack.enter_context(open_checksummed(staging_directory / f"{split}.jsonl"))
                    for split in manifest.splits
                }
                for link_index, (offset, length) in sorted(byte_ranges.items()):
                    spill_file.seek(offset)
                    writers[split_link_pairs[link_index][0]].write(spill_file.read(length))
        write_json_lines(staging_directory / "status.jsonl", status_rows)
    split_sizes = Counter(split_link_pairs[link_index][0] for link_index in byte_ranges)
    status_counts = Counter(row["status"] for row in status_rows)
    return RehydrationResult(
        output_directory,
        {str(split): split_sizes[split] for split in manifest.splits} | {"status": len(status_rows)},
        {status: status_counts[status] for status in ("identical", "changed", "missing")},
    )


def _fetch_links(
    manifest: Manifest,
    links: list[Link],
    data_directory: Path,
    temp_directory: Path,
    source_settings: Mapping[str, Any],
) -> Iterator[tuple[int, harvest.Harvested | harvest.FailedInput]]:
    """Fetch `links`, and yield (index in `links`, outcome).

    A link is fetched by the first source that accepts a URL list and matches its URL. The sources are those
    of the recipe, followed by those inferred from the URLs. A link without such a source is not yielded.
    """
    pending_links = {index: link for index, link in enumerate(links) if link.url.isprintable()}
    inferred_names = sorted({name for link in links if (name := harvest.source_of(link.url))})
    source_tables = [*manifest.recipe["sources"], *({"use": name} for name in inferred_names)]
    valid_keys = {
        key: None for table in source_tables for key in harvest.SOURCES[table["use"]].__struct_fields__
    }
    for key in source_settings:
        validate_choice(key, valid_keys, "Source setting (--set)")
    for source_index, table in enumerate(source_tables):
        source_type, list_path = harvest.SOURCES[table["use"]], temp_directory / f"links-{source_index}.txt"
        if not source_type.LIST_KEY:
            continue
        # Only the extraction settings are inherited. A `permission` applies only to the release's builder.
        inherited = {key: table[key] for key in source_type.EXTRACTION_KEYS if key in table}
        overrides = {
            key: value for key, value in source_settings.items() if key in source_type.__struct_fields__
        }
        source = convert_settings(
            inherited | overrides | {source_type.LIST_KEY: [str(list_path)]}, source_type, source_type.name
        )
        # The list uses "n" + the link's index as the id, because a record id can contain any character.
        list_lines = [
            f"n{index}\t{_get_fetch_url(pending_links.pop(index))}\n"
            for index, link in list(pending_links.items())
            if source.matches_url(link.url)
        ]
        if list_lines:
            list_path.write_text("".join(["id\turl\n", *list_lines]), encoding="utf-8")
            harvest.fetch(source, data_directory)
            yield from (
                (int(_get_outcome_id(outcome)[1:]), outcome)
                for outcome in harvest.outcomes(source, data_directory)
            )


def _get_fetch_url(link: Link) -> str:
    return f"https://web.archive.org/web/{link.captured}/{link.url}" if link.route == "wayback" else link.url


def _get_outcome_id(outcome: harvest.Harvested | harvest.FailedInput) -> str:
    return outcome.id if isinstance(outcome, harvest.FailedInput) else str(outcome.record["id"])

"""The atomic commit of a staged release, and the verification of the checksums that it writes."""

import os
from pathlib import Path

from curate.common.executor import map_in_threads
from curate.common.files import Written, compute_checksum, write_file, write_json
from curate.release.card import render_card
from curate.release.croissant import build_croissant
from curate.release.manifest import CHECKSUM_FILE_NAME, Manifest


def commit_release(staging_directory: Path, manifest: Manifest, release_directory: Path) -> None:
    """Write the metadata files to `staging_directory`, and rename it to `release_directory`.

    The metadata files are the data card, `croissant.json`, the manifest and the checksum file. The first
    two are added to `manifest.files`.
    """
    manifest.files["README.md"] = write_file(
        staging_directory / "README.md", [render_card(manifest).encode()]
    )
    manifest.files["croissant.json"] = write_json(
        staging_directory / "croissant.json", build_croissant(manifest)
    )
    checksums = manifest.files | {"manifest.json": write_json(staging_directory / "manifest.json", manifest)}
    write_file(staging_directory / CHECKSUM_FILE_NAME, [_format_checksum_file(checksums)])
    release_directory.parent.mkdir(parents=True, exist_ok=True)
    _sync_directory(staging_directory)
    staging_directory.rename(release_directory)
    _sync_directory(release_directory.parent)


def find_integrity_errors(release_directory: Path, manifest: Manifest) -> list[str]:
    """Return a message per missing file or, if none is missing, per file with a wrong checksum."""
    file_names = [*manifest.files, "manifest.json"]
    if missing_names := [
        name for name in (*file_names, CHECKSUM_FILE_NAME) if not (release_directory / name).is_file()
    ]:
        return [f"{name} is missing" for name in missing_names]
    paths = [release_directory / name for name in file_names]
    actual_checksums = dict(zip(file_names, map_in_threads(compute_checksum, paths), strict=True))
    errors = [
        f"{name} does not match its checksum"
        for name, expected_checksum in manifest.files.items()
        if actual_checksums[name] != expected_checksum
    ]
    checksum_path = release_directory / CHECKSUM_FILE_NAME
    if not errors and checksum_path.read_bytes() != _format_checksum_file(actual_checksums):
        errors.append(f"manifest.json and {CHECKSUM_FILE_NAME} do not match")
    return errors


def _format_checksum_file(checksums: dict[str, Written]) -> bytes:
    """Return `checksums` in the format of `sha256sum --check`."""
    return "".join(f"{checksums[name].sha256}  {name}\n" for name in sorted(checksums)).encode()


def _sync_directory(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""Helpers for the audit tests."""

import curate
from tests.curate.helpers import write_jsonl


def audit_records(directory, train_records, test_records, **options):
    """Write the records under `directory` as the sets "a/train" and "b/test", and audit them."""
    return curate.audit(
        write_jsonl(directory / "a/train.jsonl", train_records),
        write_jsonl(directory / "b/test.jsonl", test_records),
        **options,
    )


def read_leak_reasons(result):
    """Return the match reasons of each leak by (test id, train id)."""
    return {(row["test_id"], row["train_id"]): row["reasons"] for row in result.records("leaks")}


def read_exclusion_reasons(result):
    """Return the exclusion reason of each suspect by test id."""
    return {row["test_id"]: row["doubt"] for row in result.records("suspects")}

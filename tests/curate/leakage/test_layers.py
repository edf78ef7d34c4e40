"""Layering at run time. Import contracts do not detect callbacks, so this traces the calls of an audit."""

import sys
import threading

import curate
from tests.curate.helpers import make_record, make_records, make_text, write_jsonl

LOWER_PACKAGES = ("curate.corpus", "curate.overlap", "curate.text", "curate.readers")


def test_lower_layers_never_call_leakage_package(tmp_path):
    # A footer on every document also exercises the verification rounds of stop-shingle candidates.
    train = [
        record | {"abstract": f"{make_text(record['id'], 20)} {make_text('footer')}"}
        for record in make_records(80)
    ]
    test = [make_record(f"copy-{index}", record["abstract"]) for index, record in enumerate(train[:40])]
    paths = write_jsonl(tmp_path / "train.jsonl", train), write_jsonl(tmp_path / "test.jsonl", test)
    assert curate.audit(*paths).leaked  # Compiles the kernels, which would be very slow to trace.
    calls = set()

    def trace_call(frame, event, _):
        if event == "call" and frame.f_back:
            calls.add((frame.f_back.f_globals.get("__name__", ""), frame.f_globals.get("__name__", "")))

    threading.setprofile(trace_call)
    sys.setprofile(trace_call)
    try:
        curate.audit(*paths)
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    assert ("curate.leakage.runner", "curate.overlap.cross_join") in calls
    assert {
        (caller, callee)
        for caller, callee in calls
        if caller.startswith(LOWER_PACKAGES) and callee.startswith("curate.leakage")
    } == set()

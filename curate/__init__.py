"""The public API for building, refreshing, auditing and evaluating text corpora."""

# Lazy, so that `--help` imports no parser, NumPy or Numba.
lazy from curate.corpus import Corpus
lazy from curate.corpus.actions import Drop, Finding, Update
lazy from curate.leakage.api import audit, fingerprint
lazy from curate.papers.alignment.api import Alignment, align
lazy from curate.papers.api import pdf
lazy from curate.pipeline.api import build, refresh
lazy from curate.pipeline.commands import convert, dedup, split
lazy from curate.pipeline.template import init
lazy from curate.readers import Fields
lazy from curate.release.exporter import export
lazy from curate.release.rehydration import rehydrate
lazy from curate.release.result import Release
lazy from curate.release.verification import diff, verify
lazy from curate.scoring.api import score
lazy from curate.scoring.baselines import baseline
lazy from curate.statistics.api import stats
lazy from curate.steps.base import Step
lazy from harvest.common.errors import CheckFailed, Failure, InputError

__all__ = [
    "Alignment",
    "CheckFailed",
    "Corpus",
    "Drop",
    "Failure",
    "Fields",
    "Finding",
    "InputError",
    "Release",
    "Step",
    "Update",
    "align",
    "audit",
    "baseline",
    "build",
    "convert",
    "dedup",
    "diff",
    "export",
    "fingerprint",
    "init",
    "pdf",
    "refresh",
    "rehydrate",
    "score",
    "split",
    "stats",
    "verify",
]

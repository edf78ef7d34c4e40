"""The `curate` command line. Each subcommand parses its arguments, calls the library and prints a result."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from curate.cli import alignment, audits, builds, corpora, evaluation, pdf, releases, template
from curate.cli.option_groups import expand_option_groups
from harvest.common.cli import create_program, expand_list_options, run_command

# In the order in which `--help` lists them.
_COMMANDS: dict[str, Callable[..., None]] = {
    "build": builds.run_build,
    "refresh": builds.run_refresh,
    "recipe": builds.run_recipe,
    "init": template.run_init,
    "diff": releases.run_diff,
    "verify": releases.run_verify,
    "export": releases.run_export,
    "rehydrate": releases.run_rehydrate,
    "audit": audits.run_audit,
    "fingerprint": audits.run_fingerprint,
    "dedup": corpora.run_dedup,
    "split": corpora.run_split,
    "convert": corpora.run_convert,
    "stats": evaluation.run_stats,
    "score": evaluation.run_score,
    "baseline": evaluation.run_baseline,
    "pdf": pdf.run_pdf,
    "align": alignment.run_align,
}
# By command, the options that accept several values, as in `--train a b`.
_BUILD_LIST_OPTIONS = ("--input", "--urls", "--saved")
_LIST_OPTIONS = {
    "build": _BUILD_LIST_OPTIONS,
    "refresh": _BUILD_LIST_OPTIONS,
    "rehydrate": ("--saved",),
    "audit": ("--train", "--test"),
    "score": ("--gold", "--predictions"),
}

app = create_program("Build, refresh and audit reproducible text corpora.")
for command_name, command in _COMMANDS.items():
    app.command(command_name)(expand_option_groups(command))


def main() -> None:
    """Run the command in `sys.argv`."""
    arguments = sys.argv[1:]
    list_options = _LIST_OPTIONS.get(arguments[0], ()) if arguments else ()
    run_command(lambda: app(expand_list_options(arguments, list_options)))


def run_console_script() -> None:
    """Run `main` as the console script, with process-wide tuning that is unsuitable for a library call."""
    # A run allocates millions of small objects and almost no reference cycles.
    gc.set_threshold(100_000)
    # Between two kernel calls a thread needs the GIL only briefly, so it should not wait long for it.
    sys.setswitchinterval(1e-4)
    # OpenBLAS threads would busy-wait, and no matrix is large enough to benefit from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_codes: list[int] = []
    atexit.register(_exit_immediately, exit_codes)  # Registered first, so it runs after all other handlers.
    try:
        main()
    except SystemExit as system_exit:
        exit_codes += [system_exit.code] if isinstance(system_exit.code, int) else []
        raise


def _exit_immediately(exit_codes: list[int]) -> None:
    """Exit with the code in `exit_codes`, if there is one, and skip interpreter finalisation.

    Finalising Numba's objects would take a third of the run time of a small job.
    """
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
        sys.stderr.flush()
        for exit_code in exit_codes:
            os._exit(exit_code)

"""Logging for both packages. The library only emits records; the command line installs the handler."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from harvest.common.console import sanitize_text

_PACKAGES = ("harvest", "curate")


def get_logger(name: str) -> logging.Logger:
    """Return a logger whose messages have no terminal control characters, whichever handler prints them."""
    logger = logging.getLogger(name)
    logger.addFilter(_sanitize_record)
    return logger


def _sanitize_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = sanitize_text(record.getMessage()), None
    return True


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it while it is displayed."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print both packages' records of level INFO and above to stderr, and nowhere else."""
    handler = _StderrHandler()
    loggers = {logger: (logger.level, logger.propagate) for logger in map(logging.getLogger, _PACKAGES)}
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        for logger, (level, propagate) in loggers.items():
            logger.removeHandler(handler)
            logger.setLevel(level)
            logger.propagate = propagate

"""Progress reporting on stderr: a bar on a terminal or in a notebook, periodic log records elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

lazy from rich import progress as rich_progress
lazy from rich.console import Console

from harvest.common.console import sanitize_line
from harvest.common.logs import get_logger

logger = get_logger(__name__)

FIRST_LOG_DELAY_SECONDS = 2.0
LOG_INTERVAL_SECONDS = 30.0
_NOTEBOOK_BAR_WIDTH = 40

type _Renderer = Callable[[Progress], None]


class Progress:
    """The state of one task. `total` is None if unknown; `unit` is a plural noun, or empty."""

    def __init__(self, total: float | None, unit: str, render: _Renderer) -> None:
        self.completed: float = 0
        self.total, self.unit, self._render = total, unit, render
        # The rate is measured from this (time, completed count).
        self._origin: tuple[float, float] = time.monotonic(), 0

    def advance(self, amount: float = 1) -> None:
        self.completed += amount
        self._render(self)

    def update(self, completed: float, total: float, unit: str) -> None:
        """Set the whole state. A new `unit` starts a new phase, with its own rate."""
        if unit != self.unit:
            self._origin = time.monotonic(), completed
        self.completed, self.total, self.unit = completed, total, unit
        self._render(self)

    def format_status(self) -> str:
        """Return the count and rate, if there is a `unit`, and the remaining time, if it is known."""
        if self.total is None:
            return f"{self.completed:,} {self.unit}" if self.unit else ""
        parts = [f"{self.completed:,}/{self.total:,} {self.unit}"] if self.unit else []
        start_time, start_count = self._origin
        seconds = time.monotonic() - start_time
        if seconds and (rate := (self.completed - start_count) / seconds) > 0:
            parts += [f"{rate:,.1f}/s"] if self.unit else []
            parts.append(f"{timedelta(seconds=round(max(self.total - self.completed, 0) / rate))} left")
        return ", ".join(parts)


@contextmanager
def track_progress(
    label: str, total: float | None = None, unit: str = "", *, show_bar: bool = True
) -> Iterator[Progress]:
    """Report the progress of a task. Where no bar is displayed, only a task with a `unit` is logged.

    Setting a level above INFO on this module's logger or on "harvest" disables the bars too. The root
    logger's level does not, because it is WARNING by default.
    """
    label = sanitize_line(label)
    display: AbstractContextManager[_Renderer]
    show_bar = show_bar and (logger.level or logging.getLogger("harvest").level) <= logging.INFO
    if show_bar and type(sys.stderr).__module__.startswith("ipykernel"):
        display = _show_notebook_bar(label)
    elif show_bar and sys.stderr.isatty():
        display = _show_terminal_bar(label, total)
    else:
        display = nullcontext(_make_log_renderer(label))
    with display as render:
        yield Progress(total, unit, render)


def iter_with_progress[Item](items: Iterable[Item], label: str, unit: str) -> Iterator[Item]:
    """Log the number of items consumed. There is no bar: producing them may display one, or prompt."""
    with track_progress(label, unit=unit, show_bar=False) as progress:
        for item in items:
            progress.advance()
            yield item


def _make_log_renderer(label: str) -> _Renderer:
    next_log_time = time.monotonic() + FIRST_LOG_DELAY_SECONDS

    def render(progress: Progress) -> None:
        nonlocal next_log_time
        if progress.unit and time.monotonic() >= next_log_time:
            logger.info(f"{label}: {progress.format_status()}")
            next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS

    return render


@contextmanager
def _show_terminal_bar(label: str, total: float | None) -> Iterator[_Renderer]:
    columns = (
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TextColumn("{task.fields[status]}", markup=False),
    )
    console = Console(stderr=True)
    with rich_progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, status="")
        yield lambda progress: bar.update(
            task, completed=progress.completed, total=progress.total, status=progress.format_status()
        )


@contextmanager
def _show_notebook_bar(label: str) -> Iterator[_Renderer]:
    """Redraw one line with a carriage return, the only terminal control that a notebook supports."""
    last_line = ""

    def render(progress: Progress) -> None:
        nonlocal last_line
        if not progress.total:
            return
        fraction = min(progress.completed / progress.total, 1)
        line = f"{label} {'━' * int(_NOTEBOOK_BAR_WIDTH * fraction):{_NOTEBOOK_BAR_WIDTH}} {fraction:4.0%}"
        if line != last_line:
            sys.stderr.write(f"{line}\r")
            last_line = line

    try:
        yield render
    finally:
        if last_line:
            sys.stderr.write(f"{' ' * len(last_line)}\r")

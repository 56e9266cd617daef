"""Live progress on stderr: a bar on a terminal, and a log line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

QUIET_SECONDS = 0.3
LOG_SECONDS = 10.0

log = logging.getLogger(__name__)

Advance = Callable[[float], None]


def describe(done: float, total: float | None, unit: str, seconds: float) -> str:
    """Say how far a piece of work is, how fast it goes and how long it will take.

    Example:
        >>> describe(2500, 10_000, "frames", 5.0)
        '25% of 10,000 frames, 500 a second, 0:00:15 left'
    """
    if not (done and total):
        return f"{timedelta(seconds=round(seconds))} so far"
    rate = done / seconds
    left = timedelta(seconds=round(max(total - done, 0) / rate))
    speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    return f"{done / total:.0%} of {total:,.0f} {unit}, {speed} a second, {left} left"


@contextmanager
def meter(description: str, total: float | None, unit: str) -> Iterator[Advance]:
    """Show the progress of a block, which adds what it has done through the function yielded."""
    started = logged = time.monotonic()
    done = 0.0
    on_terminal = sys.stderr.isatty()

    def line() -> str:
        return f"{description}: {describe(done, total, unit, time.monotonic() - started)}"

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        if not on_terminal and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            log.info("%s", line())

    if not on_terminal:
        yield advance
        return

    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    def picture() -> RenderableType:
        # On a narrow terminal the bar gives way: a wrapped line is not wiped cleanly.
        row = Table.grid(Column(), Column(no_wrap=True), padding=(0, 1))
        if time.monotonic() - started > QUIET_SECONDS:
            row.add_row(ProgressBar(total, done, width=16), Text(line()))
        return row

    console = Console(stderr=True)
    console.width -= 3  # Room for the terminal's echo of Ctrl-C.
    with Live(console=console, get_renderable=picture, transient=True):
        yield advance

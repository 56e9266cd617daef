"""Live progress on stderr: a bar on a terminal, a line in a notebook, and logging elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta

QUIET_SECONDS = 0.3
LOG_SECONDS = 10.0

log = logging.getLogger(__name__)

Advance = Callable[[float], None]

_whole: ContextVar[Advance | None] = ContextVar("whole", default=None)


def describe(done: float, total: float | None, unit: str, seconds: float) -> str:
    """Say how far a piece of work is, how fast it goes and how long it will take.

    Example:
        >>> describe(2500, 10_000, "frames", 5.0)
        '25% of 10,000 frames, 500 a second, 0:00:15 left'
        >>> describe(32, 10_000, "frames", 1.0)
        '0:00:01 so far'
    """
    # The first small task includes loading libraries, and would predict hours.
    if not (done and total) or (done < total / 100 and seconds < 5):
        return f"{timedelta(seconds=round(seconds))} so far"
    rate = done / seconds
    left = timedelta(seconds=round(max(total - done, 0) / rate))
    speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    return f"{done / total:.0%} of {total:,.0f} {unit}, {speed} a second, {left} left"


@dataclass
class _Progress:
    description: str
    total: float | None
    unit: str
    done: float = 0.0
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def __str__(self) -> str:
        return f"{self.description}: {describe(self.done, self.total, self.unit, self.seconds)}"

    def add(self, amount: float) -> None:
        self.done += amount

    def advancing(self, show: Callable[[str], None], every_seconds: float) -> Advance:
        """A function that adds to what is done, and now and then shows the result."""
        shown = 0.0

        def advance(amount: float) -> None:
            nonlocal shown
            self.add(amount)
            if self.seconds - shown > every_seconds:
                shown = self.seconds
                show(str(self))

        return advance


def meter(description: str, total: float | None, unit: str) -> AbstractContextManager[Advance]:
    """Show the progress of a block, which adds what it has done through the function yielded."""
    if advance := _whole.get():
        return nullcontext(advance)
    progress = _Progress(description, total, unit)
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return _in_notebook(progress)
    if sys.stderr.isatty():
        return _on_terminal(progress)
    return nullcontext(progress.advancing(log.info, LOG_SECONDS))


@contextmanager
def whole_meter(description: str, total: float, unit: str) -> Iterator[None]:
    """Show one meter for work in many stages, to which the stages' own meters add."""
    with meter(description, total, unit) as advance:
        token = _whole.set(advance)
        try:
            yield
        finally:
            _whole.reset(token)


@contextmanager
def _in_notebook(progress: _Progress) -> Iterator[Advance]:
    """One line that rewrites itself: rich's bar would need notebook widgets."""
    width = 0

    def show(line: str) -> None:
        nonlocal width
        width = max(width, len(line))
        print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield progress.advancing(show, QUIET_SECONDS)
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def _on_terminal(progress: _Progress) -> Iterator[Advance]:
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    def picture() -> RenderableType:
        # On a narrow terminal the bar gives way: a wrapped line is not wiped cleanly.
        row = Table.grid(Column(), Column(no_wrap=True), padding=(0, 1))
        if progress.seconds > QUIET_SECONDS:
            row.add_row(ProgressBar(progress.total, progress.done, width=16), Text(str(progress)))
        return row

    console = Console(stderr=True)
    console.width -= 3  # Room for the terminal's echo of Ctrl-C.
    with Live(console=console, get_renderable=picture, transient=True):
        yield progress.add

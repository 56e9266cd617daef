"""The `mimo` process: its signals and its output. All else is imported once Ctrl-C is handled."""

import io
import os
import signal
import sys
from contextlib import redirect_stdout


def main(argv: list[str] | None = None) -> None:
    """Run the command line, and exit."""
    words = sys.argv[1:] if argv is None else argv
    # Schedulers stop jobs with SIGTERM. A shell's background jobs are meant to ignore SIGINT.
    ignored = signal.getsignal(signal.SIGINT) is signal.SIG_IGN
    stops = [signal.SIGTERM] if ignored else [signal.SIGTERM, signal.SIGINT]
    for stop in stops:
        signal.signal(stop, _leave_at_once)
    from mimo.cli.app import build_app

    app = build_app(words)
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    try:
        with redirect_stdout(output := io.StringIO()):
            app(words, prog_name="mimo")
    finally:
        _print(output.getvalue())


def _leave_at_once(*_: object) -> None:
    """There is nothing to store yet, and libraries turn an interrupted import into other errors."""
    print("Interrupted.", file=sys.stderr, flush=True)
    os._exit(130)


def _print(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would try again as it exits.
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has had enough.
            sys.exit(1)
        sys.exit(f"error: Cannot print the output: {error.strerror}. What was computed is stored.")

"""The commands, as typer sees them."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any, NoReturn

import typer

from mimo import __version__
from mimo.cli.slips import refuse_slips
from mimo.errors import RunError, SpecError
from mimo.studies.commands import COMMANDS, GROUPS

RESUME = "What was finished is stored. Run the same command again to go on."


def build_app(words: list[str]) -> typer.Typer:
    """List every command, but import only the one that `words` name."""
    try:
        refuse_slips(words)
    except SpecError as error:
        _exit(2, f"error: {error}")
    app = _group("Monte Carlo studies of MIMO radio links.")
    app.callback()(_options)
    groups = {"": app}
    for name, summary in GROUPS.items():
        groups[name] = _group(summary)
        app.add_typer(groups[name], name=name)
    words = [word for word in words if word != "--"]
    for name, command in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        is_called = name.split() == words[: len(name.split())]
        function = _command(command.load()) if is_called else lambda: None
        groups[group].command(word, short_help=command.summary)(function)
    return app


def _group(summary: str) -> typer.Typer:
    # Rich's markup would swallow a generator's brackets, and it is slow to import.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"mimo {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _command(study: Callable[..., Any]) -> Callable[..., None]:
    from mimo.cli import flags

    def command(as_json: bool, **given: Any) -> None:
        arguments = {name: value for name, value in given.items() if value not in (None, [])}
        try:
            with _notices_on_stderr(), redirect_stdout(sys.stderr):  # A plug-in may print.
                result = study(**arguments)
        except SpecError as error:
            _exit(2, f"error: {error}")
        except RunError as error:
            _exit(1, f"error: {error}")
        except KeyboardInterrupt:
            _exit(130, f"Interrupted. {RESUME}")
        typer.echo(json.dumps(result.to_json(), indent=2) if as_json else str(result))

    signature = flags.signature(study)
    command.__doc__ = flags.description(study)
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    return command


def _exit(status: int, message: str) -> NoReturn:
    typer.echo(message, err=True)
    sys.exit(status)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: a live progress bar replaces sys.stderr to print above itself.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def _notices_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("mimo"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)

"""Slips on the command line that the parser would misread, or refuse without a hint."""

import re

from mimo.errors import SpecError
from mimo.studies.commands import COMMANDS

_NUMBER = re.compile(r"-?\d{1,3}(\.\d+)?,?")


def refuse_slips(words: list[str]) -> None:
    """Name a command that lacks its group, and a list of numbers that the shell has cut up."""
    for word in words[:1]:
        meant = [f"'mimo {name}'" for name in COMMANDS if name.endswith(f" {word}")]
        if meant and word not in COMMANDS:
            raise SpecError(f"Unknown command {word!r}. Did you mean {' or '.join(meant)}?")
    for flag, value, stray in zip(words, words[1:], words[2:], strict=False):
        # The stray number would become an argument, and 10 is a code with one antenna.
        if re.fullmatch(r"--[a-z-]+", flag) and all(map(_NUMBER.fullmatch, (value, stray))):
            raise SpecError(
                f"{flag} takes one word, but was given '{value} {stray}'. Write SNRs without "
                f"spaces, as in 5,10,20. If {stray} is an argument, put it before the flags."
            )

"""From the link flags of the `sttc` commands to a `Link`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from mimo.link.checks import Fading
from mimo.link.spec import Link
from mimo.sttc.link import MAX_RX, trellis_link
from mimo.studies.channel_flags import FrameFlags, given_flags
from mimo.studies.framework.arguments import Count, RunOptions


class CodeLinkFlags(FrameFlags, total=False):
    """The flags that describe what a code is sent over. None stands for one that was not given.

    Args:
        rx: Receive antennas. Default 1.
        length: Data symbols in a frame. Default 130.
        fading: One channel for each frame (quasi-static, the default), or for each symbol (fast).
    """

    rx: Annotated[int, Field(ge=1, le=MAX_RX)] | None
    length: Count | None
    fading: Fading | None


class CodeOptions(CodeLinkFlags, RunOptions, total=False):
    """What every study that sends codes over a link accepts."""


def code_link(options: Mapping[str, Any]) -> Link:
    """Return the link that the flags among a study's options describe."""
    return trellis_link(**given_flags(CodeLinkFlags, options))

"""SNR grids as people write them."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from numbers import Real

from mimo.errors import SpecError
from mimo.link.channels.channel_set import MOST_LOSS_DB

SnrLike = str | float | Iterable[float | str]

LIMIT_DB = 100.0
_WIDEST_DB = LIMIT_DB + MOST_LOSS_DB
MOST_POINTS = 1000
_FORMS = "Write 10, 5,10,20, 8:13 or 0:2:24 (first:step:last), in dB."


def parse_snr(snr: SnrLike, path_loss_db: float = 0.0) -> tuple[float, ...]:
    """Expand a grid that is to be simulated. Its limits widen by a path loss that it must overcome.

    Example:
        >>> parse_snr("150:10:170", path_loss_db=150)
        (150.0, 160.0, 170.0)
    """
    grid, shift = expand_snr(snr), round(path_loss_db)
    low, high = min(shift, 0) - LIMIT_DB, max(shift, 0) + LIMIT_DB
    for value in grid[0], grid[-1]:
        if not low <= value <= high:
            raise SpecError(f"The SNR {value:g} must be a number from {low:g} to {high:g} dB.")
    return grid


def expand_snr(snr: SnrLike) -> tuple[float, ...]:
    """Expand a number, a list or an inclusive range, as in MATLAB, to ascending distinct SNRs.

    Values are in dB, and are rounded to 1e-6 dB so that grids which overlap share their points.

    Example:
        >>> expand_snr("0:0.1:0.3, 10")
        (0.0, 0.1, 0.2, 0.3, 10.0)
    """
    if getattr(snr, "ndim", None) == 0:  # An array without axes claims to be iterable.
        snr = str(snr)
    items = snr if isinstance(snr, Iterable) and not isinstance(snr, str) else [snr]
    values: set[float] = set()
    for item in items:
        for part in _parts(item):
            values.update(round(value, 6) + 0.0 for value in _expand(part))  # + 0.0 drops -0.0.
            _require_few(len(values), snr)
    if not values:
        raise SpecError(f"The SNR list {snr!r} is empty. {_FORMS}")
    return tuple(sorted(values))


def format_snr(snr: SnrLike) -> str:
    """Write a grid as briefly as `parse_snr` can read it back.

    Example:
        >>> format_snr([0, 2, 4, 6]), format_snr([8, 9, 10]), format_snr([5, 10, 20])
        ('0:2:6', '8:10', '5,10,20')
    """
    values = expand_snr(snr)
    texts = [f"{value:.9g}" for value in values]
    steps = {round(high - low, 6) for low, high in pairwise(values)}
    if len(values) < 3 or len(steps) > 1:
        return ",".join(texts)
    step = steps.pop()
    return f"{texts[0]}:{texts[-1]}" if step == 1 else f"{texts[0]}:{step:.9g}:{texts[-1]}"


def _parts(item: object) -> list[str]:
    if not isinstance(item, str | Real):
        raise SpecError(f"{item!r} is not an SNR. {_FORMS}")
    text = str(item).lower().replace("\N{MINUS SIGN}", "-").replace("db", " ")
    return re.findall(r"[^\s,;\[\]]+", re.sub(r"\s*:\s*", ":", text))


def _expand(part: str) -> list[float]:
    try:
        numbers = [float(number) for number in part.split(":", 2)]
    except ValueError:
        raise SpecError(f"Cannot read the SNR {part!r}. {_FORMS}") from None
    if not all(abs(number) <= _WIDEST_DB for number in numbers):  # Also false for NaN.
        raise SpecError(
            f"The SNR {part!r} must be a number within ±{LIMIT_DB:g} dB, after any path loss."
        )
    first, last = numbers[0], numbers[-1]
    step = numbers[1] if len(numbers) == 3 else 1.0
    if step < 1e-6:
        raise SpecError(f"The SNR range {part!r} needs a positive step. {_FORMS}")
    if last < first:
        raise SpecError(f"The SNR range {part!r} is reversed, so it is empty. {_FORMS}")
    if len(numbers) == 3 and 0 < last - first < step - 1e-9:
        raise SpecError(
            f"The step of the SNR range {part!r} is longer than the range. The step goes in the "
            f"middle: {first:g}:{last:g}:{step:g}."
        )
    count = math.floor((last - first) / step + 1e-9) + 1
    _require_few(count, part)
    return [first + index * step for index in range(count)]


def _require_few(count: int, snr: object) -> None:
    if count > MOST_POINTS:
        raise SpecError(f"{snr!r:.60} has more than {MOST_POINTS} SNRs. Use a longer step.")

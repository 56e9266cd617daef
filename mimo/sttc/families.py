"""The seam between trellis codes and block codes.

Both meet the same draws, and share the counting chain and the rare-event estimator. Those ask
`family_of` for the few steps that depend on how a code is decoded.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from mimo.kernels.lanes import Words
from mimo.link.spec import Link
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.code import Code
from mimo.sttc.design.pairs import Reals
from mimo.sttc.frames import Draws, Frames
from mimo.sttc.link import AnyCode

if TYPE_CHECKING:
    from mimo.sttc.rare_events.events import Events


class Family(NamedTuple):
    """Functions whose first argument is a code of the family.

    Attributes:
        has_full_rank: Whether it has full diversity, or None if that is not known.
        sweep: Counts each frame's wrong bits at each SNR in dB.
        bit_errors: Counts them at a deviation of the noise for each frame, where H is known.
        frame_thresholds: Finds the |H|^2 snr below which each frame fails.
        weak_events: Lists the error events that matter on a link at an SNR, given the beam and
            the steps of a search.
        bounds_its_events: Whether that list says how much it leaves out.
        can_move_noise: Whether `move_noise` serves a link.
        move_noise: Biases a batch towards errors at an SNR, and returns it with its weights.
        union_bounds: Sums each frame's Chernoff bounds at an SNR, where it moves fast fading.
    """

    has_full_rank: Callable[[Any], bool | None]
    sweep: Callable[[Any, Draws, Sequence[float]], Words]
    bit_errors: Callable[[Any, Draws, Reals], Words]
    frame_thresholds: Callable[[Any, Draws], Reals]
    weak_events: Callable[[Any, Link, float, int, int], "Events"]
    bounds_its_events: Callable[[Any], bool]
    can_move_noise: Callable[[Any, Link], bool]
    move_noise: Callable[[Any, Draws, Any], tuple[Draws, Reals]]
    union_bounds: Callable[[Any, Draws, float], Reals]


def family_of(code: AnyCode) -> Family:
    """Return a code's functions. They are imported here, since their modules call this one."""
    return _trellis_codes() if isinstance(code, Code) else _block_codes()


@cache
def _trellis_codes() -> Family:
    from mimo.sttc.chain import sweep
    from mimo.sttc.design.criteria import has_full_rank
    from mimo.sttc.rare_events.conditional import frame_thresholds
    from mimo.sttc.rare_events.events import weak_events
    from mimo.sttc.rare_events.noise import can_move_noise, move_noise, union_bounds

    def bit_errors(code: Code, draws: Draws, sigma: Reals) -> Words:
        frames = Frames(code, draws)
        return frames.bit_errors(frames.decode(sigma))

    def search(code: Code, link: Link, snr: float, beam: int, steps: int) -> "Events":
        return weak_events(code, link.rx, snr, beam, code.steps(min(steps, link.length)))

    return Family(
        has_full_rank,
        sweep,
        bit_errors,
        frame_thresholds,
        search,
        lambda _: True,
        can_move_noise,
        move_noise,
        union_bounds,
    )


@cache
def _block_codes() -> Family:
    from mimo.sttc.blocks import fast_fading, noise
    from mimo.sttc.blocks.events import has_full_rank, spectrum, weak_events
    from mimo.sttc.blocks.frames import bit_errors, frame_thresholds, sweep

    def move_noise(code: BlockCode, draws: Draws, snr: Any) -> tuple[Draws, Reals]:
        move = noise.move_noise if draws.link.has_gamma_fade else fast_fading.move_noise
        return move(code, draws, snr)

    return Family(
        has_full_rank,
        sweep,
        bit_errors,
        frame_thresholds,
        lambda code, link, snr, *_: weak_events(code, link, snr),
        lambda code: spectrum(code).is_complete,
        lambda code, link: link.has_gamma_fade or code.bits <= fast_fading.MOST_BITS,
        move_noise,
        fast_fading.union_bounds,
    )

"""Where a link's frames may be cut into tasks, so that no cut changes a count."""

from collections.abc import Iterable

from mimo.detection.detector import Detector
from mimo.link.sampler import GROUP, block_frames
from mimo.link.spec import Link


def least_frames(link: Link, detectors: Iterable[Detector]) -> int:
    """Return the frames that are always decided together.

    A whole SIMD group gives each frame the same instructions every time. Codewords go by whole
    blocks, since later passes close up the frames that are left.
    """
    is_whole = link.outer_code or any(detector.needs_whole_blocks for detector in detectors)
    # Drawing a block twice costs little, and a slow search may take a minute over one.
    return block_frames(link) if is_whole else GROUP

"""Which detectors of a study run on a GPU."""

from collections.abc import Mapping
from functools import partial

from mimo.detection.detector import Detector
from mimo.detection.plugins.plugin import Plugin
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.studies.framework.gpus import uses_gpu, works_on_gpu
from mimo.studies.framework.study import active_engine

DEVICE = "cuda"


def gpu_detectors(
    detectors: Mapping[str, Detector], link: Link, snr_db: float, asked: bool | None
) -> dict[str, Detector]:
    """Return those for the GPU. A plug-in that fails on this machine's is left for the CPU."""
    able = {label: detector for label, detector in detectors.items() if detector.runs_on_gpu}
    if asked and not able:
        raise SpecError(f"None of {', '.join(detectors)} can run on a GPU. Drop --gpu.")
    placement = active_engine().placement
    if not (able and uses_gpu(asked, placement)):
        return {}
    return {
        label: detector
        for label, detector in able.items()
        if placement.address
        or not isinstance(detector, Plugin)
        or works_on_gpu(partial(_try, detector, link, snr_db), f"Detector '{label}'", asked)
    }


def _try(detector: Detector, link: Link, snr_db: float) -> None:
    from mimo.detection.chain import Chain

    Chain(link, {"": detector}, device=DEVICE).count([("", snr_db)], range(1))

"""`mimo reproduce`: both studies at full size, and the report."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Unpack

from mimo.batch.placement import Backend
from mimo.errors import SpecError
from mimo.report.figures.overlays import NOTEBOOK_BER, NOTEBOOK_SNR_DB
from mimo.report.microsim_tables import controls_table
from mimo.report.result import Result, Rows
from mimo.studies.detection.curves import detect
from mimo.studies.framework.arguments import RunOptions, Seed
from mimo.studies.framework.gpus import or_on_cpu, uses_gpu
from mimo.studies.framework.study import active_engine, checked, stop_if_dry_run, study
from mimo.studies.microsim.cases import Evaluated, microsim_evaluate
from mimo.studies.presentation import write_report
from mimo.studies.sttc.curves import sttc_simulate
from mimo.studies.training.command import detnet_train
from mimo.studies.training.result import TrainedModel

CODES = ("tarokh-4", "baro-4", "tarokh-8", "tarokh-16", "tarokh-32")
CODE_FRAMES = 100_000
VECTORS = 200_000  # About 120 of DetNet's bit errors at 13 dB.
NOTEBOOK_VECTORS = 5_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reproduction(Result):
    """What each part of the main job returned, and where the report is."""

    codes: Rows
    microsimulation: Evaluated
    models: list[TrainedModel]
    detection: Rows
    report: str

    def __str__(self) -> str:
        published = {
            f"notebook's {name}": dict(zip(NOTEBOOK_SNR_DB, curve, strict=True))
            for name, curve in NOTEBOOK_BER.items()
        }
        labels = {model.name: model.label for model in self.models}
        bounded = {row["curve"] for row in self.detection if row["bounded_frames"]}
        measured: dict[str, dict[float, float]] = {}
        for row in self.detection:
            curve = labels.get(row["curve"], row["curve"])
            curve += " (with bounded frames)" if row["curve"] in bounded else ""
            measured.setdefault(curve, {})[row["snr_db"]] = row["ber"]
        rates = Rows(
            {"BER": curve} | {f"{snr:g} dB": f"{ber:.2e}" for snr, ber in points.items()}
            for curve, points in (measured | published).items()
        )
        training = [
            f"{model.label}: {model.parameters:,} parameters, {model.steps:,} steps in "
            f"{model.seconds:.0f} s"
            for model in self.models
        ]
        return "\n".join(
            [
                "Microsimulation of space-time trellis codes",
                str(controls_table(self.microsimulation.evaluation)),
                "",
                *training,
                self.detection.title,
                f"{self.detection[0]['frames']:,} vectors a point",
                str(rates),
                "",
                f"Report: {self.report}",
            ]
        )


@checked
def reproduce(  # type: ignore[misc]  # Of the shared options, only the default backend differs.
    *,
    full: bool = False,
    gpu: bool | None = None,
    seed: Seed = 0,
    backend: Backend = "ray",
    **options: Unpack[RunOptions],
) -> Reproduction:
    """Run the microsimulation study and the DetNet study, and write one HTML report.

    Args:
        full: Also train the lecture preset, the notebook's own network, and test on its 5,000,000
            vectors a point. This takes hours on a CPU, and first says how many.
        gpu: Insist on a GPU for DetNet, or stay on the CPU. Unasked, this machine's is tried.
        seed: The seed of all draws.
    """
    if (out := options["out"]) is None:
        raise SpecError("The report needs a folder to stay in, but out is None. Name a folder.")
    # The report lists the folder's runs, so it is written once this run's record is closed.
    parts = _reproduce(full=full, gpu=gpu, seed=seed, **{**options, "backend": backend})
    stop_if_dry_run("only the report")
    return Reproduction(*parts, report=write_report(out=out).file)


@study
def _reproduce(
    *, full: bool, gpu: bool | None, seed: Seed, **_: Unpack[RunOptions]
) -> tuple[Rows, Evaluated, list[TrainedModel], Rows]:
    presets: list[Any] = ["shared", "lecture"] if full else ["shared"]
    vectors = NOTEBOOK_VECTORS if full else VECTORS
    engine = active_engine()
    if not uses_gpu(gpu, engine.placement):  # Before any work, and with one notice for all parts.
        gpu = False
    if not engine.dry_run:
        engine.folder.require_writable()
        if full:
            here = gpu is not False and not engine.placement.address
            or_on_cpu(partial(_announce_duration, presets, vectors), here, "A timed step", gpu)

    log.info("1 of 4: error rates of space-time trellis codes")
    codes = sttc_simulate(CODES, frames=CODE_FRAMES, seed=seed)
    log.info("2 of 4: microsimulation's dataset, gates and experiment")
    microsimulation = microsim_evaluate(seed=seed)
    log.info("3 of 4: training DetNet")
    models = [detnet_train(preset=preset, gpu=gpu, seed=seed) for preset in presets]
    log.info("4 of 4: DetNet against zero forcing and maximum likelihood")
    detectors = [*(model.name for model in models), "zf", "ml"]
    detection = detect(detectors, snr=NOTEBOOK_SNR_DB, frames=vectors, gpu=gpu, seed=seed)
    return codes, microsimulation, models, detection


def _announce_duration(presets: list[str], vectors: int, gpu: bool) -> None:
    from mimo.studies.training.duration import estimate_seconds

    tests = vectors * len(NOTEBOOK_SNR_DB)
    estimates = [estimate_seconds(f"detnet-{preset}", tests, gpu) for preset in presets]
    training, testing = map(sum, zip(*estimates, strict=True))
    log.info(
        "From nothing, on this machine, DetNet takes about %s to train and %s to test (h:mm:ss). "
        "Ctrl-C keeps what is done.",
        timedelta(seconds=round(training, -1)),
        timedelta(seconds=round(testing, -1)),
    )

"""`mimo train`: a model for a link, trained once, here or under Ray Train."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Unpack, cast

from pydantic import Field

from mimo.errors import SpecError
from mimo.learning.hyperparameters import Schedule
from mimo.learning.spec import TrainingSpec
from mimo.link.snr import parse_snr
from mimo.link.spec import NAMED_LINKS
from mimo.studies.channel_flags import given_flags
from mimo.studies.detection.curves import detect
from mimo.studies.detection.detectors import resolve_detectors
from mimo.studies.detection.links import DEFAULT_LINK, LinkFlags, resolve_link
from mimo.studies.framework.arguments import Count, Many, RunOptions, Seed, Snr, as_list
from mimo.studies.framework.study import study
from mimo.studies.training.choice import listed_network, names_own
from mimo.studies.training.obtaining import obtain
from mimo.studies.training.own import own_network, text_of
from mimo.studies.training.result import TrainedModel

TESTED_INTERVALS, TESTED_ERRORS, MOST_TESTED_FRAMES = 6, 100, 100_000

BatchSize = Annotated[int, Field(ge=1, le=10**7)]
Rate = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class TrainingOptions(LinkFlags, RunOptions, total=False):
    """The link to train for, and where to run."""


@study
def train(
    network: Any,
    *,
    name: str | None = None,
    steps: Count | None = None,
    batch: BatchSize | None = None,
    learning_rate: Rate | None = None,
    schedule: Schedule | None = None,
    hard: Share | None = None,
    snr: Snr | None = None,
    against: Many[Any] = (),
    gpu: bool | None = None,
    seed: Seed = 0,
    **options: Unpack[TrainingOptions],
) -> TrainedModel:
    """Train a network for a link, or find the model already trained.

    The link is 4x4 QPSK on i.i.d. Rayleigh fading, or for DetNet the link detnet, unless flags say
    otherwise. An interrupted run goes on from its last checkpoint. Training stays in this process
    unless --workers, --gpu, --address or --backend ray asks for Ray Train.

    Args:
        network: A built-in network, with settings as in detnet:layers=12, or your own
            torch module, as file.py:Class, module:Class or file.py:Class:layers=5.
        name: What `mimo detect` may call the model. Default: the network's name.
        steps: Steps of the optimiser. This and the next four have defaults for each network.
        batch: Fresh vectors in a step, over all workers.
        learning_rate: The optimiser's peak rate.
        schedule: How the rate changes.
        hard: The share of each batch that is hard vectors: the hardest 1 in 32 of those drawn.
        snr: The range of training SNRs in dB, such as 7:13. The default suits the link.
        against: Then measure the model beside this detector over those SNRs, for `mimo plot`.
            Repeat the flag for more detectors.
        gpu: Insist on a GPU for each worker, or on none. Unasked, this machine's are tried.
        seed: The seed of the first weights and of all draws.
    """
    _require_folder(options["out"])
    if names_own(text := text_of(network)):
        usual, spec_of = DEFAULT_LINK, partial(TrainingSpec.of_own, *own_network(text))
    else:
        listed, settings = listed_network(text)
        usual = NAMED_LINKS["detnet"] if listed.startswith("detnet-") else DEFAULT_LINK
        spec_of = partial(TrainingSpec.of, listed, **settings)
    link = resolve_link(usual, **cast(LinkFlags, options))
    grid = () if snr is None else parse_snr(snr, link.path_loss_db)
    budget = _given(
        steps=steps, batch=batch, learning_rate=learning_rate, schedule=schedule, hard=hard
    )
    snr_db = (grid[0], grid[-1]) if grid else None
    spec = spec_of(link, snr_db, seed, **budget)
    if not (rivals := as_list(against)):
        return obtain(spec, name, gpu)
    resolve_detectors(rivals)  # A slip should not cost a training.
    trained, (low, high) = obtain(spec, name, gpu), spec.snr_db
    curves = detect(
        [{trained.name: trained.model}, *rivals],
        snr=f"{low}:{max(round((high - low) / TESTED_INTERVALS), 1)}:{high}",
        errors=TESTED_ERRORS,
        frames=MOST_TESTED_FRAMES,
        link=link,
        gpu=gpu,
    )
    return replace(trained, curves=curves)


@study
def detnet_train(
    *,
    preset: Literal["shared", "lecture"] = "shared",
    name: str | None = None,
    layers: Annotated[int, Field(ge=2, le=1000)] | None = None,
    hidden_width: Annotated[int, Field(ge=2, le=1000)] | None = None,
    state_width: Annotated[int, Field(ge=1, le=1000)] | None = None,
    residual: Annotated[float, Field(ge=0, lt=1)] | None = None,
    steps: Count | None = None,
    batch: BatchSize | None = None,
    learning_rate: Rate | None = None,
    schedule: Schedule | None = None,
    hard: Share | None = None,
    snr: Snr | None = None,
    gpu: bool | None = None,
    seed: Seed = 0,
    **options: Unpack[TrainingOptions],
) -> TrainedModel:
    """Train DetNet for a link (by default, detnet), or find the model already trained.

    An interrupted run goes on from its last checkpoint. Training stays in this process unless
    --workers, --gpu, --address or --backend ray asks for Ray Train.

    Args:
        preset: shared is our own small variant, with weights tied across antennas; lecture is the
            KIT notebook's network, and takes hours on a CPU. The defaults below are in this order.
        name: What `mimo detect` may call the model. Default: detnet-PRESET.
        layers: The depth. Default 20 or 90.
        hidden_width: Hidden units for each real unknown. Default 8.
        state_width: Entries of the state v for each real unknown. Default 2.
        residual: The share of a layer's input kept in its output (0.9 in the paper). Default 0.
        steps: Steps of Adam. Default 1000 or 10,000.
        batch: Fresh vectors in a step, over all workers. Default 256 or 5000.
        learning_rate: Adam's peak rate. Default 0.02 or 0.001.
        schedule: How the rate changes. Default cosine or constant.
        hard: The share of each batch that is hard vectors. Default 0.
        snr: The range of training SNRs in dB, such as 7:13. The default suits the link.
        gpu: Insist on a GPU for each worker, or on none. Unasked, this machine's are tried.
        seed: The seed of the first weights and of all draws.
    """
    _require_folder(options["out"])
    sizes = _given(
        layers=layers, hidden_width=hidden_width, state_width=state_width, residual=residual
    )
    return train(
        f"detnet-{preset}:{','.join(f'{key}={value}' for key, value in sizes.items())}",
        name=name,
        steps=steps,
        batch=batch,
        learning_rate=learning_rate,
        schedule=schedule,
        hard=hard,
        snr=snr,
        gpu=gpu,
        seed=seed,
        **given_flags(LinkFlags, options),
    )


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _require_folder(out: object) -> None:
    if out is None:
        raise SpecError("A model needs a folder to stay in, but out is None. Name a folder.")

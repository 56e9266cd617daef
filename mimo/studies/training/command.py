"""`mimo train`: a model for a link, trained once, here or under Ray Train."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Unpack, cast

from pydantic import Field

from mimo.batch.engine import Engine
from mimo.batch.job import Row
from mimo.detection.classical.baselines import BASELINES
from mimo.detection.plugins.calling import explain
from mimo.detection.plugins.plugin import Plugin
from mimo.errors import RunError, SpecError
from mimo.learning.hyperparameters import Schedule
from mimo.learning.model import Model
from mimo.learning.spec import TrainingSpec
from mimo.link.snr import parse_snr
from mimo.link.spec import NAMED_LINKS
from mimo.report.result import Result, Rows
from mimo.studies.channel_flags import given_flags
from mimo.studies.detection.curves import detect
from mimo.studies.detection.detectors import resolve_detectors
from mimo.studies.detection.links import DEFAULT_LINK, LinkFlags, resolve_link
from mimo.studies.framework.arguments import Count, Many, RunOptions, Seed, Snr, as_list
from mimo.studies.framework.gpus import or_on_cpu, uses_gpu
from mimo.studies.framework.study import active_engine, study
from mimo.studies.training import models
from mimo.studies.training.choice import listed_network, names_own
from mimo.studies.training.own import own_network, text_of
from mimo.studies.training.worker import Assignment, train_here
from mimo.tables.training import TRAINING

TRIAL_BATCH = 16
TESTED_INTERVALS, TESTED_ERRORS, MOST_TESTED_FRAMES = 6, 100, 100_000

BatchSize = Annotated[int, Field(ge=1, le=10**7)]
Rate = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]

log = logging.getLogger(__name__)


class TrainingOptions(LinkFlags, RunOptions, total=False):
    """The link to train for, and where to run."""


@dataclass(frozen=True)
class TrainedModel(Result):
    """A finished model.

    Attributes:
        model: Its path or URI.
        seconds: The time that its steps took, over all attempts, without Ray's start.
        ber: Of its last layer, over the training range of SNRs, on vectors never trained on.
        ep_ber: Of expectation propagation on the same vectors. Models of version 0.1.0 lack it.
        reused: Whether it was already in the results folder.
        curves: Its error rates and those of the detectors in `against`, if there are any.
    """

    model: str
    name: str
    model_id: str
    label: str
    link: str
    snr_db: tuple[float, float]
    snr_convention: str
    parameters: int
    steps: int
    seconds: float
    ber: float
    ep_ber: float | None
    reused: bool
    curves: Rows | None = None

    def __str__(self) -> str:
        low, high = self.snr_db
        test = f"mimo detect {shlex.quote(self.model)} lmmse ep --snr={low:g}:{high:g}"
        beside = "" if self.ep_ber is None else f"EP on the same fresh vectors: {self.ep_ber:.2e}\n"
        return (
            f"{self.label} for {self.link}: {self.parameters:,} parameters\n"
            f"{'Trained earlier' if self.reused else 'Trained'}: {self.steps:,} steps in "
            f"{self.seconds:.1f} s, to a BER of {self.ber:.2e} over {low:g} to {high:g} dB "
            f"(SNR convention: {self.snr_convention})\n"
            f"{beside}Stored as {self.model}, and named {self.name}\n"
            + (f"\n{self.curves}" if self.curves else f"Test it: {test}")
        )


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
        return _obtain(spec, name, gpu)
    resolve_detectors(rivals)  # A slip should not cost a training.
    trained, (low, high) = _obtain(spec, name, gpu), spec.snr_db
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


def _obtain(spec: TrainingSpec, name: str | None, gpu: bool | None) -> TrainedModel:
    """Train a model or find it, and name it."""
    engine, name = active_engine(), spec.network if name is None else name
    _require_name(name)
    workers, batch = engine.placement.workers or 1, spec.hyperparameters.batch
    if workers > batch:
        raise SpecError(
            f"{workers} workers cannot share a batch of {batch}. "
            "Use fewer --workers or a larger --batch."
        )
    models.promise_name(engine, name, spec)
    with engine.alone(models.model_file(spec)):
        stored = models.stored_model(engine, models.model_file(spec))
        model = stored or _train(engine, spec, gpu)
        if spec.own and model.spec.own and model.spec.own.places != spec.own.places:
            with engine.working(f"Noting that {spec.own} has moved"):
                engine.folder.write(models.model_file(spec), replace(model, spec=spec).to_bytes())
    if not engine.folder.exists(f"{TRAINING.name}/{spec.model_id}.parquet"):
        engine.put(TRAINING, spec.model_id, _log_rows(model))
    models.give_name(engine, name, spec)
    return TrainedModel(
        model=engine.folder.uri(models.model_file(spec)),
        name=name,
        model_id=spec.model_id,
        label=model.label,
        link=str(spec.link),
        snr_db=spec.snr_db,
        snr_convention=spec.link.snr_convention,
        parameters=sum(each.size for each in model.weights.values()),
        steps=model.step,
        seconds=round(model.seconds, 3),
        ber=float(model.history[model.step][1, -1]),
        ep_ber=model.ep_ber,
        reused=stored is not None,
    )


def _require_name(name: str) -> None:
    if not models.NAME.fullmatch(name):
        raise SpecError(f"A model cannot be named {name!r:.80}. Use letters, digits, - and _.")
    if name.lower() in BASELINES:
        raise SpecError(f"'{name}' is a built-in detector. Give the model another --name.")


def _train(engine: Engine, spec: TrainingSpec, gpu: bool | None) -> Model:
    folder, placement = engine.folder, engine.placement
    on_gpu = uses_gpu(gpu, placement, placement.workers or 1)
    checkpoint = models.checkpoint_file(spec)
    with _progress(engine, spec) as on_step:
        if spec.own:
            _try_a_step(spec, spec.own.code)
        if resume := models.stored_model(engine, checkpoint):
            log.info("Going on from the checkpoint at step %s.", f"{resume.step:,}")
        on_ray = placement.wants_ray or bool(gpu and placement.backend != "inline")
        model = or_on_cpu(partial(_run, engine, spec, on_ray, on_step), on_gpu, "Training", gpu)
        folder.write(models.model_file(spec), model.to_bytes())
        folder.delete(checkpoint)
    return model


def _try_a_step(spec: TrainingSpec, plugin: Plugin) -> None:
    """Find the faults of a user's network here, before a GPU is blamed or a cluster is started."""
    from mimo.learning.randomness import own_generators
    from mimo.learning.trainer import Trainer

    small = replace(spec.hyperparameters, batch=min(spec.hyperparameters.batch, TRIAL_BATCH))
    trainer = Trainer(replace(spec, hyperparameters=small))
    try:
        with own_generators(trainer.device):
            total = trainer.next_gradient()
            trainer.update(total[:-1])
    except RunError as error:
        raise SpecError(str(error)) from error
    except RuntimeError as error:  # The backward pass runs outside the user's code.
        raise SpecError(f"The gradient of '{plugin.label}' failed with {explain(error)}") from error
    if not total.isfinite().all():
        raise SpecError(f"'{plugin.label}' starts with a loss or a gradient that is not finite.")


def _run(
    engine: Engine, spec: TrainingSpec, on_ray: bool, on_step: Callable[[int], None], gpu: bool
) -> Model:
    assignment = Assignment(spec, engine.folder, engine.placement.workers or 1, gpu)
    if not on_ray:
        return train_here(assignment, on_step)
    engine.require()  # Before Ray is imported.
    from mimo.studies.training.on_ray import train_on_ray

    return train_on_ray(assignment, engine, on_step)


@contextmanager
def _progress(engine: Engine, spec: TrainingSpec) -> Iterator[Callable[[int], None]]:
    """Time the steps from the first one on, so that start-up does not spoil the time left."""
    title, steps, done = f"Training {spec.listing.label}", spec.hyperparameters.steps, None
    with ExitStack() as meter:
        advance = meter.enter_context(engine.working(f"{title}, starting {steps:,} steps"))

        def on_step(step: int) -> None:
            nonlocal advance, done
            if done is None:
                meter.close()
                advance = meter.enter_context(engine.working(title, steps - step))
            else:
                advance(step - done)
            done = step

        yield on_step


def _log_rows(model: Model) -> list[Row]:
    spec = model.spec
    shared = {"model_id": spec.model_id, "label": model.label, "preset": spec.preset}
    return [
        {**shared, "link": str(spec.link), "step": step, "layer": layer, "loss": loss, "ber": ber}
        for step, by_layer in model.history.items()
        for layer, (loss, ber) in enumerate(by_layer.T.tolist(), 1)
    ]

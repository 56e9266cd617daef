"""A model for a spec: found in the results folder, or else trained here or under Ray Train."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from mimo.batch.engine import Engine
from mimo.batch.job import Row
from mimo.detection.classical.baselines import BASELINES
from mimo.detection.plugins.calling import explain
from mimo.detection.plugins.plugin import Plugin
from mimo.errors import RunError, SpecError
from mimo.learning.model import Model
from mimo.learning.spec import TrainingSpec
from mimo.studies.framework.gpus import or_on_cpu, uses_gpu
from mimo.studies.framework.study import active_engine
from mimo.studies.training import models
from mimo.studies.training.result import TrainedModel
from mimo.studies.training.worker import Assignment, train_here
from mimo.tables.training import TRAINING

TRIAL_BATCH = 16

log = logging.getLogger(__name__)


def obtain(spec: TrainingSpec, name: str | None, gpu: bool | None) -> TrainedModel:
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
    parameters = sum(each.size for each in model.weights.values())
    if spec.own:  # Its weights include buffers.
        network = replace(model, spec=spec).restored()
        parameters = sum(each.numel() for each in network.parameters())
        if fault := network.fault():
            log.warning("The model is stored, but its error rates may mislead. %s", fault)
    return TrainedModel(
        model=engine.folder.uri(models.model_file(spec)),
        name=name,
        model_id=spec.model_id,
        label=model.label,
        link=str(spec.link),
        snr_db=spec.snr_db,
        snr_convention=spec.link.snr_convention,
        parameters=parameters,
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

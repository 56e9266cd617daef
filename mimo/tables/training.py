"""The training log: one row per layer and logged step, written once from the finished model."""

from mimo.batch.job import Table

TRAINING = Table(
    "training",
    {
        "model_id": "string",
        "label": "string",
        "preset": "string",
        "link": "string",
        "step": "int64",
        "layer": "int64",
        "loss": "float64",  # The layer's term in the loss. Its weight, log(layer), starts at 0.
        "ber": "float64",
    },
    key=(),
)

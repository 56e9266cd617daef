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
        "loss": "float64",  # The layer's term in the loss. DetNet gives its first layer no weight.
        "ber": "float64",
    },
    key=(),
)

"""The training log: one row per layer and logged step, written once from the finished model."""

import pyarrow as pa

from mimo.batch.job import Table

TRAINING = Table(
    "training",
    {
        "model_id": pa.string(),
        "label": pa.string(),
        "preset": pa.string(),
        "link": pa.string(),
        "step": pa.int64(),
        "layer": pa.int64(),
        "loss": pa.float64(),  # The layer's term in the loss. Its weight, log(layer), starts at 0.
        "ber": pa.float64(),
    },
    key=(),
)

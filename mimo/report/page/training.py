"""The report's section on training: loss and BER by layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mimo.batch.job import Row
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table
from mimo.learning.networks import NETWORKS
from mimo.report.figures import printing
from mimo.report.page.markup import Section, picture, tag, to_html
from mimo.report.result import Rows
from mimo.report.selection import group
from mimo.report.table import Column
from mimo.tables.training import TRAINING

MOST_FIGURES = 4
NORMALIZERS = {"zf": "that of zero forcing", "noise": "the noise variance"}
COLUMNS = (
    Column("label", "Model"),
    Column("link", "Link"),
    Column("model_id", "Id", ".8", look="code"),
    Column("layer", "Layers"),
    Column("step", "Steps"),
    Column("loss", "weighted loss", ".3g", "Last layer, last step"),
    Column("ber", "training BER", over="Last layer, last step"),
)


def training_section(folder: Folder) -> Section:
    """Show how each layer of each finished model improved."""
    section = Section("Training")
    logged = read_table(folder, TRAINING).sort_by([("step", "ascending"), ("layer", "ascending")])
    logs = list(group(logged.to_pylist(), lambda row: row["model_id"]).values())
    for log in logs[:MOST_FIGURES]:
        figure = _by_layer(log) if log[-1]["layer"] > 1 else _by_step(log)
        section.content += [tag("h3", f"{log[0]['label']}, on {log[0]['link']}"), figure]
    if logs:
        section.content.append(to_html(Rows([log[-1] for log in logs], COLUMNS)))
    return section


def _panels(log: Sequence[Row], loss: str) -> tuple[Any, dict[str, Any]]:
    """Return a figure, and its axes for each column of the log."""
    from matplotlib.ticker import LogLocator

    figure, panels = printing.new_figure(2, printing.PAGE_INCHES, 2.7)
    by_column = dict(zip(("loss", "ber"), panels, strict=True))
    for (column, axes), name in zip(by_column.items(), (loss, "Bit error rate"), strict=True):
        axes.set(ylabel=name)
        if any(row[column] > 0 for row in log):
            printing.use_rate_axis(axes)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
    return figure, by_column


def _positive(rows: Sequence[Row], column: str) -> list[float]:
    """Zero has no place on these axes: a layer without weight in the loss, or no errors."""
    return [row[column] if row[column] > 0 else np.nan for row in rows]


def _by_step(log: Sequence[Row]) -> str:
    figure, panels = _panels(log, "Loss")
    for column, axes in panels.items():
        axes.plot([row["step"] for row in log], _positive(log, column), marker="o", markersize=2.4)
        axes.set(xlabel="Training step")
    caption = f"Model {log[0]['model_id'][:8]}, over the training SNRs."
    return picture(figure, "Loss and BER as training goes", caption)


def _by_layer(log: Sequence[Row]) -> str:
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.ticker import MaxNLocator

    steps = group(log, lambda row: int(row["step"]))
    shades = ListedColormap(colormaps["viridis"](np.linspace(0.88, 0, 48)))
    scale = ScalarMappable(Normalize(0, max(steps)), shades)
    figure, panels = _panels(log, "Weighted loss")
    for column, axes in panels.items():
        for step, rows in steps.items():
            values = _positive(rows, column)
            is_marked = step == max(steps) or np.isfinite(values).sum() == 1
            last = {"marker": "o", "markersize": 2.4} if is_marked else {"linewidth": 0.7}
            axes.plot(
                [row["layer"] for row in rows], values, color=scale.to_rgba(np.array(step)), **last
            )
        axes.set(xlabel="Layer", xlim=(0.5, log[-1]["layer"] + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    key = figure.colorbar(
        scale, ax=list(panels.values()), label="Training step", aspect=30, pad=0.02
    )
    if key.solids:
        key.solids.set_edgecolor("face")  # Browsers draw hairlines between bare patches.
    caption = (
        f"A line for each of {len(steps)} logged steps of model {log[0]['model_id'][:8]}, over "
        "the training SNRs."
    )
    if network := NETWORKS.get(f"detnet-{log[0]['preset']}"):
        over = NORMALIZERS[network.hyperparameters.normalizer]
        caption += f" The loss of layer k is its squared error over {over}, weighted by log k."
    return picture(figure, "Loss and BER of each layer as training goes", caption)

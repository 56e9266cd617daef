"""The list of commands. It imports no study, so that help is instant."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, cast


class Command(NamedTuple):
    """Where a command's Python function lives, and its line in the help."""

    module: str
    function: str
    summary: str

    def load(self) -> Callable[..., Any]:
        """Import the function."""
        module = import_module(f"mimo.studies.{self.module}")
        return cast(Callable[..., Any], getattr(module, self.function))


GROUPS = {
    "sttc": "Simulate, inspect, compare and search space-time trellis codes.",
    "microsim": "Compare two codes by microsimulation, and test that method.",
    "detnet": "Train DetNet, a learned MIMO detector.",
}

COMMANDS = {
    "reproduce": Command("reproduction", "reproduce", "Run both studies and write the report."),
    "sttc simulate": Command("sttc.curves", "sttc_simulate", "Error rates of codes against SNR."),
    "sttc info": Command("sttc.catalogue", "sttc_info", "A code's states, distances and defects."),
    "sttc codes": Command("sttc.catalogue", "sttc_codes", "The catalogue, with its criteria."),
    "sttc spectrum": Command("sttc.catalogue", "sttc_spectrum", "A code's distance spectrum."),
    "sttc compare": Command("sttc.comparison", "sttc_compare", "Which code wins, by how many dB."),
    "sttc search": Command("sttc.search", "sttc_search", "The best codes of a given size."),
    "microsim dataset": Command("microsim.dataset", "microsim_dataset", "Store the votes."),
    "microsim fit": Command("microsim.gates", "microsim_fit", "Fit a gate to those competitions."),
    "microsim evaluate": Command("microsim.cases", "microsim_evaluate", "Accuracy of each method."),
    "microsim compare": Command("microsim.pair", "microsim_compare", "Judge one pair of codes."),
    "train": Command("training.command", "train", "Train a network, built in or your own."),
    "detnet train": Command("training.command", "detnet_train", "Train a model for a link."),
    "detect": Command("detection.curves", "detect", "Error rates of detectors against SNR."),
    "compare": Command("detection.comparison", "compare", "Which detector wins, by how many dB."),
    "run": Command("framework.study_files", "run", "Run the steps of a study file."),
    "status": Command(
        "framework.progress", "status", "What a results folder holds, and what is left."
    ),
    "merge": Command("merging", "merge", "Join results folders, or repair one."),
    "show": Command("presentation", "show", "Print stored error rates."),
    "plot": Command("presentation", "plot", "Draw stored curves for a paper."),
    "report": Command("presentation", "write_report", "Write one HTML page of all stored results."),
    "export": Command("presentation", "export", "Write stored rates as CSV, MATLAB or LaTeX."),
}

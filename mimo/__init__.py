"""Monte Carlo studies of MIMO radio links.

Each command is a function here: `mimo sttc simulate` is `mimo.sttc_simulate`.
Names are imported on first use, so `import mimo` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mimo.errors import RunError as RunError
from mimo.errors import SpecError as SpecError
from mimo.studies.commands import COMMANDS

__version__ = "0.2.0"

if TYPE_CHECKING:
    from mimo.batch.job import Job as Job
    from mimo.batch.job import Table as Table
    from mimo.learning.networks.detnet import DetNet as DetNet
    from mimo.learning.networks.detnet_architecture import Architecture as Architecture
    from mimo.link.spec import Link as Link
    from mimo.report.analysis import load as load
    from mimo.report.analysis import required_snr as required_snr
    from mimo.stats.draws import block_rng as block_rng
    from mimo.stats.draws import blocks as blocks
    from mimo.stats.draws import fingerprint as fingerprint
    from mimo.sttc.blocks.code import block_code as block_code
    from mimo.sttc.codec import decode as decode
    from mimo.sttc.codec import encode as encode
    from mimo.studies.detection.comparison import compare as compare
    from mimo.studies.detection.curves import detect as detect
    from mimo.studies.detection.own_arrays import detector as detector
    from mimo.studies.detection.own_arrays import make_link as make_link
    from mimo.studies.detection.own_bits import demapper as demapper
    from mimo.studies.detection.own_bits import ldpc as ldpc
    from mimo.studies.detection.own_bits import mapper as mapper
    from mimo.studies.framework.progress import status as status
    from mimo.studies.framework.study_files import run as run
    from mimo.studies.merging import merge as merge
    from mimo.studies.microsim.cases import microsim_evaluate as microsim_evaluate
    from mimo.studies.microsim.dataset import microsim_dataset as microsim_dataset
    from mimo.studies.microsim.gates import microsim_fit as microsim_fit
    from mimo.studies.microsim.pair import microsim_compare as microsim_compare
    from mimo.studies.own_jobs import collect as collect
    from mimo.studies.presentation import export as export
    from mimo.studies.presentation import plot as plot
    from mimo.studies.presentation import show as show
    from mimo.studies.presentation import write_report as write_report
    from mimo.studies.reproduction import reproduce as reproduce
    from mimo.studies.sttc.catalogue import sttc_codes as sttc_codes
    from mimo.studies.sttc.catalogue import sttc_info as sttc_info
    from mimo.studies.sttc.catalogue import sttc_spectrum as sttc_spectrum
    from mimo.studies.sttc.comparison import sttc_compare as sttc_compare
    from mimo.studies.sttc.curves import sttc_simulate as sttc_simulate
    from mimo.studies.sttc.search import sttc_search as sttc_search
    from mimo.studies.training.command import detnet_train as detnet_train
    from mimo.studies.training.command import train as train
    from mimo.studies.training.models import load_model as load_model
    from mimo.tables.counts import count_table as count_table
else:
    _MODULES = {
        **{command.function: f"studies.{command.module}" for command in COMMANDS.values()},
        **dict.fromkeys(("Job", "Table"), "batch.job"),
        **dict.fromkeys(("block_rng", "blocks", "fingerprint"), "stats.draws"),
        **dict.fromkeys(("encode", "decode"), "sttc.codec"),
        **dict.fromkeys(("load", "required_snr"), "report.analysis"),
        **dict.fromkeys(("detector", "make_link"), "studies.detection.own_arrays"),
        **dict.fromkeys(("ldpc", "mapper", "demapper"), "studies.detection.own_bits"),
        "block_code": "sttc.blocks.code",
        "collect": "studies.own_jobs",
        "count_table": "tables.counts",
        "Link": "link.spec",
        "DetNet": "learning.networks.detnet",
        "Architecture": "learning.networks.detnet_architecture",
        "load_model": "studies.training.models",
    }
    __all__ = ["RunError", "SpecError", *_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'mimo' has no attribute {name!r}")
        return getattr(import_module(f"mimo.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

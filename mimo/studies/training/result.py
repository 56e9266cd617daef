"""What `mimo train` returns and prints."""

import shlex
from dataclasses import dataclass

from mimo.report.result import Result, Rows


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
            f"{self.label} for {self.link}: {self.parameters:,} "
            f"parameter{'s' * (self.parameters != 1)}\n"
            f"{'Trained earlier' if self.reused else 'Trained'}: {self.steps:,} steps in "
            f"{self.seconds:.1f} s, to a BER of {self.ber:.2e} over {low:g} to {high:g} dB "
            f"(SNR convention: {self.snr_convention})\n"
            f"{beside}Stored as {self.model}, and named {self.name}\n"
            + (f"\n{self.curves}" if self.curves else f"Test it: {test}")
        )

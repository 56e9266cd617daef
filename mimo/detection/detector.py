"""The detector protocol: set up once for a link, decide a batch, never see the sent bits."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from mimo.detection.reception import Reception
from mimo.errors import SpecError
from mimo.kernels.arrays import Array
from mimo.link.mapping import Llrs
from mimo.link.sampler import keeps_complex
from mimo.link.spec import Link

VERSION = 1  # Raise it with any change to the draws or to a baseline's decisions.


class Decision(NamedTuple):
    """A detector's answer.

    Attributes:
        estimates: Of the levels sent, shape (link.dimensions, batch). The caller slices them.
        bounded: Which frames a bounded search gave up on, shape (batch,).
    """

    estimates: Array
    bounded: Array | None = None


Decide = Callable[[Reception], Decision]


class Demodulate(Protocol):
    """Returns extrinsic LLRs on the host, laid out as in `mimo.link.mapping`.

    `priors` are LLRs in that layout, also on the host. Only a detector that takes them gets any.
    """

    def __call__(self, reception: Reception, priors: Llrs | None = None, /) -> Llrs: ...


class Detector(ABC):
    """A frozen description of a detector, which holds all that a distant worker needs.

    Attributes:
        runs_on_gpu: Whether `build` may be given a GPU.
        needs_antennas: Whether it reads the full H and y, and not their reduced form.
        needs_whole_blocks: Whether its rounding depends on the size of the batch, as torch's does.
        takes_rng: Whether it draws random numbers.
        is_regularised: Whether it inverts H'H only with the noise variance added. It then gets
            single precision on any complex channel, wherever that rounds far below the noise.
        takes_priors: Whether its soft output can use what a decoder has learnt of the bits.
        wants_posteriors: Whether its priors should be the decoder's posterior LLRs, and not the
            extrinsic ones.
    """

    runs_on_gpu: bool = True
    needs_antennas: bool = False
    needs_whole_blocks: bool = False
    takes_rng: bool = False
    is_regularised: bool = False
    takes_priors: bool = False
    wants_posteriors: bool = False
    source_hash: str = ""  # Of a user's code alone: the same for any link, settings and weights.

    @property
    @abstractmethod
    def kind(self) -> str:
        """What it is, for the `detector` column."""

    @property
    def settings(self) -> dict[str, Any]:
        """The options that change its decisions, in JSON values."""
        return {}

    @property
    def version(self) -> str:
        """A hash of the code or the weights, for a detector that is not ours."""
        return ""

    def version_on(self, link: Link) -> str:
        """The version under which its counts on a link are filed."""
        is_revised = self.is_regularised and keeps_complex(link)  # It once had double precision.
        return f"{self.kind}-2" if is_revised else self.version

    def serving(self, link: Link) -> "Detector":
        """Return the detector to use on this link, or raise SpecError if it cannot serve it."""
        return self

    @abstractmethod
    def build(self, link: Link, device: str | None) -> Decide:
        """Set up for receptions that hold tensors on `device`, or NumPy arrays if that is None."""

    def serving_soft(self, link: Link) -> "Detector":
        """Like `serving`, and in place of it, where LLRs are wanted."""
        raise SpecError(
            f"Detector '{self.kind}' gives only hard decisions, but LLRs are needed. "
            "Use one with soft output, such as lmmse, ep, kbest or pic."
        )

    def build_soft(self, link: Link, device: str | None) -> Demodulate:
        """Like `build`, for a detector that `serving_soft` has returned."""
        raise NotImplementedError(f"'{self.kind}' has no soft output.")


@dataclass(frozen=True)
class Baseline(Detector):
    """A built-in detector. Its fields are its settings, each with a range in `limits`."""

    name: ClassVar[str]
    limits: ClassVar[dict[str, tuple[float, float]]] = {}

    def __post_init__(self) -> None:
        for setting, (low, high) in self.limits.items():
            if not low <= (value := getattr(self, setting)) <= high:
                raise SpecError(
                    f"Detector '{self.name}' cannot have {setting}={value}. "
                    f"Use {low:,} to {high:,}."
                )

    @property
    def kind(self) -> str:
        return self.name

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def build(self, link: Link, device: str | None) -> Decide:
        return self.decide

    @abstractmethod
    def decide(self, reception: Reception) -> Decision: ...

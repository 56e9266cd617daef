"""The measurement that comparisons and searches share: the SNR that each code needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mimo.batch.job import Job, Point, Row
from mimo.stats.draws import Purpose, fingerprint
from mimo.stats.paired import Crossing
from mimo.stats.weighted import LARGEST_WEIGHT
from mimo.sttc.design.target import Target
from mimo.sttc.link import AnyCode, link_columns, require_fit, trellis_key, why_counted
from mimo.studies.framework.study import active_engine
from mimo.studies.sttc.counting import Counting
from mimo.studies.sttc.curves import ALGORITHM_VERSION, ESTIMATOR_VERSION
from mimo.tables.codes import code_columns
from mimo.tables.design import STTC_TARGETS
from mimo.tables.links import link_settings


@dataclass(frozen=True)
class Measurement:
    """A target, and the draws on which codes are measured against it.

    Attributes:
        groups: The groups that frames are dealt into for intervals. With 1, as in screening,
            nothing is stored for intervals.
    """

    target: Target
    seed: int
    purpose: Purpose = "test"
    groups: int = 32

    def job[Entrant: AnyCode](
        self, codes: Iterable[Entrant]
    ) -> "TargetJob[Entrant] | Counting[Entrant]":
        """What measures these codes: the rare-event estimator where it holds, or else counting."""
        for code in (distinct := tuple(dict.fromkeys(codes))):
            require_fit(self.target.link, code)
        return (Counting if why_counted(self.target.link) else TargetJob)(self, distinct)

    @cached_property
    def id(self) -> str:
        """A name that changes with all that changes a result, the code apart."""
        target = vars(self.target) | {"link": trellis_key(self.target.link)}
        draws = self.seed, self.purpose, self.groups
        return fingerprint(ALGORITHM_VERSION, ESTIMATOR_VERSION, target, draws)

    def describe(self, code: AnyCode) -> dict[str, Any]:
        """The columns that say what was measured."""
        return {
            **code_columns(code),
            **link_columns(self.target.link),
            **link_settings(self.target.link),
            "metric": self.target.metric,
            "target": self.target.rate,
            "seed": self.seed,
            "purpose": self.purpose,
        }


@dataclass(frozen=True)
class TargetJob[Entrant: AnyCode](Job):
    """Sums of whole curves. A code is one point, so each pair that it is in reuses its frames."""

    measurement: Measurement
    codes: tuple[Entrant, ...]

    table = STTC_TARGETS
    block = 256

    @cached_property
    def _code_at(self) -> dict[Point, Entrant]:
        return {(fingerprint(self.measurement.id, *code.key),): code for code in self.codes}

    def points(self) -> Sequence[Point]:
        """One point for each code."""
        return list(self._code_at)

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        """Estimate the curves of some of the codes from some frames."""
        from mimo.sttc.rare_events.estimator import curve_sums

        measurement, codes = self.measurement, [self._code_at[point] for point in points]
        found = curve_sums(
            codes,
            measurement.target,
            trials,
            measurement.seed,
            measurement.purpose,
            measurement.groups,
        )
        return [
            {
                "curve_id": curve_id,
                **measurement.describe(code),
                "first_snr_db": measurement.target.snr_db.start,
                "sums": sums.ravel(),
                "powers": powers.ravel() if measurement.groups > 1 else powers[0, :0],
            }
            for (curve_id,), code, sums, powers in zip(points, codes, *found, strict=True)
        ]

    def screen(self, frames: int) -> dict[Entrant, float]:
        """Return an SNR that seems to suffice for each code, however few the frames."""
        return {code: curve.reached_db for code, curve in self.measure(frames).items()}

    def measure(self, frames: int, risk: float = 0.0) -> dict[Entrant, Crossing]:
        """Store what is missing, and return each code's curve over the first `frames` frames.

        Only `Counting` needs the risk in advance, to choose its SNRs.
        """
        from mimo.sttc.rare_events.proposal import proposal_for

        target, groups, curves = self.measurement.target, self.measurement.groups, {}
        for point, totals in active_engine().totals(self, frames).items():
            code, limits = self._code_at[point], (float(LARGEST_WEIGHT), 0.0)
            if groups > 1:
                proposal = proposal_for(code, target, is_screening=False)
                limits = proposal.largest_weight, proposal.left_out / target.fer
            sums, powers = (
                np.reshape(totals["sums"], (groups, -1)),
                np.reshape(totals["powers"], (2, -1)),
            )
            curves[code] = Crossing(target.snr_db, sums, powers, frames, target.rate, *limits)
        return curves

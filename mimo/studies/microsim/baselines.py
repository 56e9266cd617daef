"""The full simulations against which microsimulation is measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mimo.batch.job import Job, Point, Row
from mimo.microsim.competition import factors
from mimo.microsim.recipe import GATE_VERSION
from mimo.microsim.scope import Scope
from mimo.stats.draws import Purpose, fingerprint
from mimo.sttc.code import Code
from mimo.sttc.link import frame_bits, trellis_link
from mimo.studies.framework.study import active_engine
from mimo.studies.sttc.curves import ALGORITHM_VERSION
from mimo.tables.microsim import BASELINES

VERSION = GATE_VERSION, ALGORITHM_VERSION  # Part of the id of everything stored.

Factors = dict[Code, NDArray[np.float64]]


@dataclass(frozen=True)
class BaselineJob(Job):
    """The bit errors of many codes at all of a scope's SNRs, on shared draws."""

    scope: Scope
    codes: tuple[Code, ...]
    seed: int
    purpose: Purpose

    table = BASELINES
    block = 1000  # With shorter ranges, setting a code up would cost more than decoding it.

    @cached_property
    def curves(self) -> dict[Point, Code]:
        """The code of each point."""
        scope = self.scope
        link = [VERSION, scope.psk, scope.rx, scope.snr_db, self.seed, self.purpose]
        return {(fingerprint(link, str(code)),): code for code in self.codes}

    def points(self) -> Sequence[Point]:
        return list(self.curves)

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        from mimo.sttc.chain import count_errors

        codes, link = [self.curves[point] for point in points], trellis_link(self.scope.rx)
        counts = count_errors(codes, link, self.scope.snr_db, trials, self.seed, self.purpose)
        return [
            {
                "curve_id": curve_id,
                "generator": str(code),
                "psk": code.psk,
                "rx": link.rx,
                "seed": self.seed,
                "purpose": self.purpose,
                "snr_db": self.scope.snr_db,
                "bits": len(trials) * frame_bits(link, code),
                "bit_errors": errors[:, 1].tolist(),
            }
            for (curve_id,), code, errors in zip(points, codes, counts, strict=True)
        ]

    def alone(self, frames: int) -> Factors:
        """Simulate in this process, storing nothing."""
        return self.factors(self.run(self.points(), range(frames)))

    def factors(self, totals: Iterable[Row]) -> Factors:
        """Reduce a row for each code to what a competition compares."""
        return {
            self.curves[row["curve_id"],]: factors(
                np.divide(row["bit_errors"], row["bits"]), self.scope.snr_db
            )
            for row in totals
        }


def simulate(
    scope: Scope, codes: Iterable[Code], frames: int, seed: int, purpose: Purpose
) -> Factors:
    """Store the codes' simulations where they are missing, and return each code's factors."""
    job = BaselineJob(scope, tuple(codes), seed, purpose)
    return job.factors(active_engine().totals(job, frames).values())

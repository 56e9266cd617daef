"""The experiment as a job: every pair of every case, judged by every method in both orders."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from mimo.batch.job import Job, Point, Row
from mimo.link.snr import format_snr
from mimo.microsim.competition import first_wins
from mimo.microsim.gate import Gate
from mimo.microsim.recipe import Pair
from mimo.microsim.scope import Scope
from mimo.report.microsim import METHODS, RANDOM
from mimo.stats.draws import Purpose, fingerprint
from mimo.sttc.code import Code
from mimo.studies.microsim.baselines import VERSION, BaselineJob, Factors
from mimo.studies.microsim.recipes import KINDS
from mimo.tables.microsim import VERDICTS, verdict_name


@dataclass(frozen=True)
class Experiment:
    """All that decides how a pair is judged.

    Attributes:
        scope: The size of the codes, and the link.
        gates: At most one of each kind, by kind.
        trials: The most channels that a gate may try.
        frames: Iterations of the reference simulation, and of the method `simulation`.
        long_frames: Iterations of the long reference.
        seed: Addresses every draw.
    """

    scope: Scope
    gates: Mapping[str, Gate]
    trials: int
    frames: int
    long_frames: int
    seed: int

    @cached_property
    def evaluation_id(self) -> str:
        """Shared by runs that differ only in their cases and in their number of pairs."""
        gates = {kind: gate.gate_id for kind, gate in self.gates.items()}
        budgets = [self.trials, self.frames, self.long_frames]
        return fingerprint(VERSION, asdict(self.scope), gates, budgets, self.seed)

    def judge(self, method: str, first: Code, second: Code) -> Row:
        """Judge a pair in both orders. `seconds` is the CPU time of one order, sharing nothing."""
        from mimo.microsim.judges import Verdict, judge_by_gate, judge_by_vote
        from mimo.sttc import encoder, unrolled, viterbi

        # A new pair's trellis tables are a fifth of a gate's time: no method may inherit them.
        encoder.encoder_tables.cache_clear()
        viterbi.decoder_tables.cache_clear()
        unrolled.decoder_for.cache_clear()
        started = time.thread_time()
        # Both orders would simulate the same two curves. Neither reference uses these draws.
        simulated = self._simulate(first, second) if method == "simulation" else {}

        def once(a: Code, b: Code) -> Verdict:
            match method:
                case "always-first":
                    return Verdict(True, 0)
                case "simulation":
                    return Verdict(first_wins(a, b, simulated, self.seed), 0)
                case "microsim":
                    return judge_by_vote(self.scope, a, b, self.seed)
                case _:
                    return judge_by_gate(self.gates[method], a, b, self.trials, self.seed)

        verdict = once(first, second)
        seconds = time.thread_time() - started
        second_wins = once(second, first).first_wins
        return {
            "verdict": verdict_name(verdict.first_wins),
            "verdict_swapped": None if second_wins is None else verdict_name(not second_wins),
            "trials": verdict.trials,
            "seconds": seconds,
        }

    def examples(self, pair: Pair, labels: Sequence[str], reference: Factors) -> list[Row]:
        """One competition on a random channel, and one on the channel that each gate accepts."""
        from mimo.microsim.judges import judge_by_gate
        from mimo.microsim.vote import hold_votes

        # The random channel is not one that the gates try, or it might be shown twice.
        shown: dict[str, tuple[int, Purpose]] = {RANDOM: (1, "confirm")}
        for kind, gate in self.gates.items():
            verdict = judge_by_gate(gate, *pair, self.trials, self.seed)
            if verdict.first_wins is not None:
                shown[kind] = verdict.trials, "test"
        rows = []
        for channel, (trials, purpose) in shown.items():
            votes = hold_votes(self.scope, *pair, range(trials - 1, trials), self.seed, purpose)
            with_majority = np.argmax(votes.rounds_won[0] == votes.first_wins[0])
            first_ber, second_ber = votes.ber[0, :, with_majority].tolist()
            rows.append(
                {
                    "evaluation_id": self.evaluation_id,
                    "channel": channel,
                    "first": labels[0],
                    "second": labels[1],
                    "trials": trials,
                    "vote": verdict_name(votes.first_wins[0]),
                    "reference": verdict_name(first_wins(*pair, reference, self.seed)),
                    "snr_db": self.scope.snr_db,
                    "first_ber": first_ber,
                    "second_ber": second_ber,
                }
            )
        return rows

    def _simulate(self, *codes: Code) -> Factors:
        return BaselineJob(self.scope, codes, self.seed, "train").alone(self.frames)


@dataclass(frozen=True)
class VerdictJob(Job):
    """A point is a case and a method, and a trial is one of the case's pairs."""

    experiment: Experiment
    cases: Mapping[str, Sequence[Pair]]
    reference: Factors
    reference_long: Factors

    table = VERDICTS
    unit = "verdicts"

    @cached_property
    def labels(self) -> dict[str, str]:
        """The label of each case, by its id, which a new label does not change."""
        evaluation_id = self.experiment.evaluation_id
        return {
            fingerprint(evaluation_id, *map(str, pairs[0])): label
            for label, pairs in self.cases.items()
        }

    def points(self) -> Sequence[Point]:
        methods = [each for each in METHODS if each not in KINDS or each in self.experiment.gates]
        return [(case_id, method) for case_id in self.labels for method in methods]

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        experiment, rows = self.experiment, []
        scope, seed = experiment.scope, experiment.seed
        for method in {method for _, method in points}:
            # Loading or compiling kernels is no part of a pair's time.
            experiment.judge(method, *next(iter(self.cases.values()))[0])
        for case_id, method in points:
            gate, label = experiment.gates.get(method), self.labels[case_id]
            setting = {
                "case_id": case_id,
                "method": method,
                "evaluation_id": experiment.evaluation_id,
                "gate_id": gate and gate.gate_id,
                "case": label,
                "scope": str(scope),
                "rx": scope.rx,
                "snr": format_snr(scope.snr_db),
                "seed": seed,
                "reference_frames": experiment.frames,
                "long_frames": experiment.long_frames,
                "max_trials": experiment.trials,
                "frames": 1,
            }
            for trial in trials:
                pair = self.cases[label][trial]
                facts = {
                    "start": trial,
                    "first": str(pair[0]),
                    "second": str(pair[1]),
                    "reference": verdict_name(first_wins(*pair, self.reference, seed)),
                    "reference_long": verdict_name(first_wins(*pair, self.reference_long, seed)),
                }
                rows.append(setting | facts | experiment.judge(method, *pair))
        return rows

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimo
from mimo.batch.ranges import gaps
from mimo.batch.tasks import Backlog, Outcome, Task, perform
from tests.batch.coins import BLOCK, Coins

spans = st.builds(
    lambda start, size: range(start, start + size), st.integers(0, 60), st.integers(1, 30)
)


@given(st.lists(spans, max_size=6), st.integers(1, 80))
def test_gaps_are_the_set_difference(stored, frames):
    missing = [trial for gap in gaps(stored, frames) for trial in gap]
    assert missing == sorted(set(range(frames)).difference(*stored))


@given(spans, st.integers(1, 20), st.floats(1, 1e4), st.integers(1, 8))
def test_tasks_cover_the_work_once_in_whole_blocks_and_curves(span, stretch, rate, slots):
    job = Coins(curves=tuple("abcde"))
    trials = range(span.start, span.start + stretch * len(span))
    backlog, done = Backlog(job), Counter()
    backlog.add({point: [trials] for point in job.points()})
    while backlog.size:
        task = backlog.take(slots)
        backlog.learn(Outcome(task, None, task.size / rate))
        done.update((point, trial) for point in task.points for trial in task.trials)
        assert task.trials.stop % BLOCK == 0 or task.trials.stop == trials.stop
        assert set(Counter(curve for curve, _ in task.points).values()) == {len(job.biases)}
    assert done == Counter((point, trial) for point in job.points() for trial in trials)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda rows: rows[:1], "exactly once"),
        (lambda rows: rows + rows, "exactly once"),
        (lambda rows: [{**row, "tails": 1} for row in rows], "tails"),
        (lambda rows: [{**row, "heads": 0.5} for row in rows], "truncated"),
        (lambda rows: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_job_is_reported_with_its_range(spoil, complaint):
    class Faulty(Coins):
        def run(self, points, trials):
            return spoil(super().run(points, trials))

    with pytest.raises(
        mimo.RunError, match=rf"(?s)Faulty failed on trials \[32, 48\).*{complaint}"
    ):
        perform(Faulty(), Task(tuple(Faulty().points()), range(32, 48)))

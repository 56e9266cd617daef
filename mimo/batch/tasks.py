"""Tasks: cutting missing work into pieces of a measured duration, and running one piece."""

import time
import traceback
from collections import defaultdict, deque
from typing import NamedTuple

import pyarrow as pa

from mimo.batch.job import Job, Point
from mimo.batch.ranges import Coverage, coverage
from mimo.errors import RunError

TASK_SECONDS = 0.5
SHORTEST_TASK_SECONDS = 0.05
DRIVER_SECONDS_PER_TASK = 0.004  # A generous allowance: with many cores, tasks grow to fit it.
GROWTH = 8


class Task(NamedTuple):
    """One range of trials of some points."""

    points: tuple[Point, ...]
    trials: range

    @property
    def size(self) -> int:
        """Trials, summed over the points."""
        return len(self.points) * len(self.trials)

    def __str__(self) -> str:
        others = f" and {len(self.points) - 1} more points" if len(self.points) > 1 else ""
        return f"trials [{self.trials.start}, {self.trials.stop}) of {self.points[0]}{others}"


class Outcome(NamedTuple):
    """What a task produced, and how long it computed."""

    task: Task
    rows: pa.Table
    seconds: float


def perform(job: Job, task: Task) -> Outcome:
    """Run a task in this process, and check that its rows cover exactly what was asked."""
    started = time.perf_counter()
    try:
        result = job.run(task.points, task.trials)
        seconds = time.perf_counter() - started
        share = seconds / max(len(result), 1)
        defaults = {"start": task.trials.start, "frames": len(task.trials), "seconds": share}
        rows = job.table.conform(result, defaults)
        if coverage(job.table, rows) != {point: [task.trials] for point in task.points}:
            raise ValueError("The rows must cover each trial of each point given exactly once.")
    except RunError:
        raise  # The job knows better which of the task's points failed.
    except (Exception, SystemExit) as error:
        details = "".join(traceback.format_exception(error, limit=-4)).rstrip()
        raise RunError(f"{type(job).__name__} failed on {task}:\n{details}") from error
    return Outcome(task, rows, seconds)


class Backlog:
    """One job's work that has not been handed out. It holds ranges, however many tasks follow."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.size = 0
        self._queue: deque[Task] = deque()
        self._rate = 0.0
        self._largest = 0

    def add(self, missing: Coverage) -> None:
        """Queue work. Points that lack the same range go together, to share their draws."""
        sharing = defaultdict(list)
        for point, ranges in missing.items():
            for trials in ranges:
                sharing[trials].append(point)
        for trials, points in sharing.items():
            self._queue.append(Task(tuple(points), trials))
            self.size += self._queue[-1].size

    @property
    def seconds(self) -> float:
        """How long one core would need, at the last measured rate."""
        return self.size / self._rate if self._rate else 0.0

    def learn(self, outcome: Outcome) -> None:
        """Size later tasks by this one's speed."""
        self._rate = outcome.task.size / max(outcome.seconds, 1e-6)
        self._largest = max(self._largest, outcome.task.size)

    def take(self, slots: int = 1) -> Task:
        """Cut off the next task, for one of `slots` cores."""
        seconds = max(TASK_SECONDS, slots * DRIVER_SECONDS_PER_TASK)
        if slots > 1:  # Shorter tasks towards the end keep every core busy until it.
            seconds = min(seconds, max(self.seconds / slots, SHORTEST_TASK_SECONDS))
        size = int(min(self._rate * seconds, GROWTH * self._largest))

        points, trials = self._queue.popleft()
        block = self.job.block
        affordable = trials.start + size // len(points)
        stop = max(affordable // block, trials.start // block + 1) * block
        if stop < trials.stop and affordable < trials.stop:
            self._queue.appendleft(Task(points, range(stop, trials.stop)))
            trials = range(trials.start, stop)

        # Where one block of all the points is too much, take some of the curves.
        # The first task takes two points, so that comparing a pair draws its frames only once.
        count = max(size // len(trials), 1 if self._largest else 2)
        while count < len(points) and points[count][0] == points[count - 1][0]:
            count += 1
        if count < len(points):
            self._queue.appendleft(Task(points[count:], trials))

        task = Task(points[:count], trials)
        self.size -= task.size
        return task

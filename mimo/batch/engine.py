"""The engine's one operation: make sure that these points have their first N trials stored."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from mimo.batch.job import Job, Point, Row, Table
from mimo.batch.meter import Advance, meter
from mimo.batch.placement import Placement
from mimo.batch.ray.runtime import Runtime
from mimo.batch.storage.claims import pauses, sole_claim
from mimo.batch.storage.shards import refuse_overlaps, write_shard
from mimo.batch.storage.store import Store
from mimo.batch.storage.stores import Stores
from mimo.batch.tasks import Backlog, Outcome, perform

FLUSH_SECONDS = 5.0
FLUSH_BYTES = 32 << 20

Budget = int | Mapping[Point, int]


class WorkLeft(Exception):
    """A dry run has reached work that is not done yet. The message describes it."""


class Engine:
    """Runs jobs into one results folder.

    Attributes:
        asked: The largest budget asked of each point, by table name.
        has_worked: Whether anything has been computed.
        on_progress: Called when work begins and after each timed flush.
    """

    def __init__(self, stores: Stores, placement: Placement, runtime: Runtime) -> None:
        self.folder, self.dry_run = stores.folder, stores.dry_run
        self.placement, self.runtime = placement, runtime
        self.asked: dict[str, dict[Point, int]] = {}
        self.has_worked = False
        self.on_progress: Callable[[], None] = lambda: None
        self._stores = stores
        self._backlog: Backlog | None = None
        self._flushed = self._released = time.monotonic()

    def totals(self, job: Job, frames: Budget) -> dict[Point, Row]:
        """Store what is missing, and sum exactly the first `frames` trials of each point.

        Args:
            job: What to run.
            frames: One budget for all of the job's points, or a budget for each of some.
        """
        wanted = _budgets(job, frames)
        totals: dict[Point, Row] = {}
        for rows in self._first_trials(job, wanted):
            job.table.add_up(rows, totals)
        return {point: totals[point] for point in wanted}

    def rows(self, job: Job, frames: Budget) -> pa.Table:
        """Like `totals`, but return the rows themselves, sorted by key and start."""
        parts = [job.table.schema.empty_table(), *self._first_trials(job, _budgets(job, frames))]
        order = [(name, "ascending") for name in (*job.table.key, "start")]
        return pa.concat_tables(parts).sort_by(order)

    def stored_rows(self, job: Job) -> Iterator[pa.Table]:
        """Yield the rows that the job's points already have, computing nothing."""
        store, points = self._stores.open(job.table), set(job.points())
        refuse_overlaps(self.folder, job.table, store.stored(points))
        for rows in store.rows_with(points):
            yield rows.filter(pa.array([point in points for point in job.table.points_of(rows)]))

    def recompute(self, job: Job, trials: dict[Point, list[range]]) -> Iterator[pa.Table]:
        """Yield the rows of these trials, storing nothing."""
        with closing(self._compute(job, trials)) as outcomes:
            yield from (outcome.rows for outcome in outcomes)

    def put(self, table: Table, name: str, rows: pa.Table | Sequence[Row]) -> None:
        """Write one shard of a plain table, replacing any of that name."""
        self._begin(f"writing {table.name}")
        write_shard(self.folder, table, f"{name}.parquet", table.conform(rows))

    @contextmanager
    def working(
        self, description: str, total: float | None = None, unit: str = "steps"
    ) -> Iterator[Advance]:
        """Show the progress of a piece of work. A dry run ends here."""
        self._begin(f"{description}: {total:,.0f} {unit}" if total else description)
        with meter(description, total, unit) as advance:
            yield advance

    def require(self, cpus: float = 0, gpus: float = 0) -> None:
        """Start or join Ray, and wait until it has these resources."""
        self._begin("work on Ray")
        self.runtime.require(self.placement, cpus, gpus)

    @contextmanager
    def alone(self, name: str) -> Iterator[None]:
        """Wait until no other command in this folder is within `alone(name)`.

        Look again, within it, for whatever the other command may have made. Do not nest two.
        """
        if self.dry_run:
            yield
            return
        self.flush()
        self.folder.require_writable()
        with sole_claim(self.folder, name):
            yield

    def flush(self) -> None:
        """Write all rows that are still in memory, and free their points for other commands."""
        self._write()
        self._stores.claims.release()
        self._released = self._flushed

    def _write(self) -> None:
        self._stores.flush()
        self._flushed = time.monotonic()

    def _fill(self, job: Job, store: Store, wanted: dict[Point, int]) -> None:
        """Compute the missing trials of the points that are free, and wait for the others."""
        pause = pauses(f"the same points of {self.folder.uri(job.table.name)}")
        while missing := store.missing(wanted):
            if not (ours := self._stores.claim(store, missing)):
                self.flush()
                pause()
                continue
            missing = store.missing({point: wanted[point] for point in ours})
            with closing(self._compute(job, missing)) as outcomes:
                for outcome in outcomes:
                    if self._stores.is_taken_over:
                        break
                    store.append(outcome)
                    if store.buffered_bytes > FLUSH_BYTES:
                        self._write()
            if time.monotonic() - self._released > FLUSH_SECONDS:
                self.flush()

    def _first_trials(self, job: Job, wanted: dict[Point, int]) -> Iterator[pa.Table]:
        store = self._stores.open(job.table)
        asked = self.asked.setdefault(job.table.name, {})
        asked.update({point: max(n, asked.get(point, 0)) for point, n in wanted.items()})

        self._fill(job, store, wanted)

        cut = {}
        for rows in store.rows_with(wanted.keys()):
            keep = []
            starts, counts = rows["start"].to_pylist(), rows["frames"].to_pylist()
            for point, start, count in zip(job.table.points_of(rows), starts, counts, strict=True):
                budget = wanted.get(point, 0)
                keep.append(start + count <= budget)
                if start < budget < start + count:
                    cut[point] = [range(start, budget)]
            yield rows if all(keep) else rows.filter(pa.array(keep))

        # A stored row that runs past the budget cannot be split, and storing its first part
        # again would count those trials twice.
        yield from self.recompute(job, cut)

    def _compute(
        self, job: Job, missing: dict[Point, list[range]]
    ) -> Generator[Outcome, None, None]:
        if self._backlog is None or self._backlog.job is not job or self._backlog.size:
            self._backlog = Backlog(job)  # Otherwise a loop over one job keeps its measured rate.
        backlog = self._backlog
        backlog.add(missing)
        if not backlog.size:
            return
        with (
            self.working(job.table.name, backlog.size, job.unit) as advance,
            closing(self._execute(backlog)) as outcomes,
        ):
            for outcome in outcomes:
                if outcome:
                    backlog.learn(outcome)
                    yield outcome
                advance(outcome.task.size if outcome else 0)
                if time.monotonic() - self._flushed > FLUSH_SECONDS:
                    self._write()
                    self.on_progress()

    def _execute(self, backlog: Backlog) -> Generator[Outcome | None, None, None]:
        runtime, placement = self.runtime, self.placement
        while backlog.size and not placement.wants_ray:
            if placement.backend == "auto" and runtime.is_worth_ray(backlog.seconds):
                break
            outcome = perform(backlog.job, backlog.take())
            # A task this long was compiling or importing, which each worker would do again.
            runtime.inline_seconds += min(outcome.seconds, 2.0)
            yield outcome
        if backlog.size:
            self._write()
            runtime.connect(placement)  # First, since Ray reads its settings on import.
            from mimo.batch.ray.tasks import run_on_ray

            yield from run_on_ray(backlog, runtime, placement)

    def _begin(self, work: str) -> None:
        if self.dry_run:
            raise WorkLeft(work)
        if not self.has_worked:
            self.folder.require_writable()
            self.has_worked = True
            self.on_progress()


def _budgets(job: Job, frames: Budget) -> dict[Point, int]:
    return dict(frames) if isinstance(frames, Mapping) else dict.fromkeys(job.points(), frames)

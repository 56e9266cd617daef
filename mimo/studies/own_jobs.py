"""Running a user's own Monte Carlo job."""

from typing import Unpack

from mimo.batch.job import Job
from mimo.report.result import Rows
from mimo.studies.framework.arguments import Count, RunOptions
from mimo.studies.framework.study import active_engine, study


@study
def collect(job: Job, *, frames: Count, **_: Unpack[RunOptions]) -> Rows:
    """Make sure that each point of a job has its first trials stored, and return their totals.

    Args:
        job: What to run.
        frames: The number of trials for each point.
    """
    return Rows(active_engine().totals(job, frames).values())

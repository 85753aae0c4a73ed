"""A job whose planning raises is set aside for a while, so that the fault spoils no other."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from app.ledger.job import Job, JobKey


def _raise(job: Job, error: Exception) -> None:
    raise error


class Faults:
    def __init__(self, set_aside: Container[JobKey]) -> None:
        self._set_aside = set_aside
        # A server logs the error and goes on. Tests and replays must not miss one.
        self.on_fault: Callable[[Job, Exception], None] = _raise
        self.new: dict[JobKey, str] = {}  # the errors of those that have yet to be set aside
        self.count = 0

    @contextmanager
    def blaming(self, job: Job) -> Iterator[None]:
        """An error in the block ends it, and is put down to that job."""
        try:
            yield
        except Exception as error:
            if job.key not in self.new and job.key not in self._set_aside:
                self.on_fault(job, error)
                self.new[job.key] = f"{type(error).__name__}: {error}"
            self.count += 1

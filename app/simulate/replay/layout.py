"""Splits each job into pods that suit a real site's nodes. The planner says whether it could ever start."""

from collections import Counter
from collections.abc import Iterator, Sequence

from app.planner.scheduler import Scheduler, Settings, finish
from app.report.words import count, some
from app.simulate.replay.cluster import idle_scheduler
from app.simulate.replay.history import Job, Machine, Site, in_parts
from app.simulate.replay.pods import Pods

_NOW = 1.0


class Layouts:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._scheduler: Scheduler = idle_scheduler(site, Settings())
        self._pods = Pods(self._scheduler.ledger.reader)
        self._known: dict[Job, Job | str] = {}

    def of(self, job: Job) -> Job | str:
        """The job with its resource and its pods' sizes, or why it could never start."""
        ask = job._replace(submit=0, duration=0, name="", real_delay=None)
        if ask not in self._known:
            self._known[ask] = self._choose(ask)
        found = self._known[ask]
        return found if isinstance(found, str) else job._replace(resource=found.resource, split=found.split)

    def _choose(self, job: Job) -> Job | str:
        if job.team not in self._site.queues:
            return f"there is no queue {job.team[:80]!r}, only {some(sorted(self._site.queues))}"
        machines = [machine for machine in self._site.machines if job.pool in ("", machine.pool)]
        if not machines:
            pools = some(sorted({machine.pool for machine in self._site.machines}))
            return f"there is no pool {job.pool[:80]!r} with usable GPUs, only {pools}; see --pool-label"
        refusals = []
        for candidate in _candidates(job, machines):
            if (refusal := self._refusal(candidate)) is None:
                return candidate
            refusals.append(refusal)
        return next(filter(None, refusals), "") or _too_large(job, machines)

    def _refusal(self, job: Job) -> str | None:
        """Why it does not start on the idle site: None if it does, and empty for lack of room."""
        scheduler, queue = self._scheduler, self._site.queues[job.team].name
        tasks = [task for task, _ in self._pods.created(0, 0, job, queue, _NOW)]
        for task in tasks:
            scheduler.ledger.put_pod(task)
        finish(scheduler.keep_time(_NOW))
        stop = finish(scheduler.ask.prospect(tasks)).stop
        for task in tasks:
            scheduler.ledger.drop_pod(task.uid)
        if stop is None:
            return None
        return stop.failure.refusal.text if stop.failure.refusal else ""


def _candidates(job: Job, machines: Sequence[Machine]) -> Iterator[Job]:
    """The most plentiful kind of device comes first, and then the fewest pods."""
    plenty = Counter[str]()
    for machine in machines:
        plenty[machine.resource] += machine.gpus
    for resource in (name for name, gpus in plenty.most_common() if gpus >= job.gpus):
        if job.pods:
            splits = [_evenly(job.gpus, pods) for pods in _pods_with_gpus(job)]
        else:
            sizes = sorted({each.gpus for each in machines if each.resource == resource}, reverse=True)
            splits = [tuple(in_parts(job.gpus, size)) for size in sizes]
        for split in dict.fromkeys(splits):
            yield job._replace(resource=resource, split=split)


def _pods_with_gpus(job: Job) -> list[int]:
    """Three pods with 16 GPUs are most likely two workers and a launcher, which has none."""
    pods = min(job.pods, job.gpus)
    has_launcher = job.gpus % pods and not job.gpus % (pods - 1)
    return [pods - 1, pods] if has_launcher else [pods]


def _evenly(gpus: int, pods: int) -> tuple[int, ...]:
    each, rest = divmod(gpus, pods)
    return (each + 1,) * rest + (each,) * (pods - rest)


def _too_large(job: Job, machines: Sequence[Machine]) -> str:
    asked = count(job.gpus, "GPU")
    asked += f" and {job.cpu:g} cores" if job.cpu else ""
    asked += f" in {count(job.pods, 'pod')}" if job.pods else ""
    where = f"the pool {job.pool}" if job.pool else "the cluster"
    gpus, cores = [each.gpus for each in machines], max(each.millicores for each in machines) / 1000
    return (
        f"a job of {asked} could never fit on the nodes that its queue may use; {where} has "
        f"{count(sum(gpus), 'GPU')}, and no node has more than {max(gpus)}, or more than {cores:g} cores"
    )

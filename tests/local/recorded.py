"""A world whose pods are recorded, as a server records those that its watch brings."""

from collections import deque

from app.history.answers import RunQuery, run_answer
from app.history.periods import Period
from app.history.recorder import Recorder
from app.model.scalars import write_time
from tests.unit.dra_world import DraWorld
from tests.unit.world import START

ALWAYS = Period(0, 2**40)


class Recorded(DraWorld):
    def __init__(self, store, *objects, **recording):
        self.store, self.recorder, self._watched = store, None, START
        super().__init__()
        self.recorder = Recorder(self.scheduler, self.reader, **recording)
        self.recorder.time_of_event, self.recorder.on_fault = lambda: self.now, _fail
        self.ledger.indexes.append(self.recorder)
        self.add(*objects).run()

    def changed(self, name):
        self.recorder.saw(self.pods[name])
        super().changed(name)

    def delete(self, *names):
        for name in names:
            self.recorder.saw(self.pods[name], is_deleted=True)
        return super().delete(*names)

    def finish(self, *names, phase="Succeeded"):
        for name in names:
            self.pods[name]["status"]["phase"] = phase
            self.changed(name)
        return self

    def drain(self, *names):
        """They go on terminating until they are deleted."""
        for name in names:
            condition = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
            self.pods[name]["status"]["conditions"].append(condition)
            self.pods[name]["metadata"] |= {
                "deletionTimestamp": write_time(self.now + 30),
                "deletionGracePeriodSeconds": 30,
            }
            self.changed(name)
        return self

    def after(self, seconds, *, writes=True):
        """Starts what can start, and then lets time pass."""
        self.run().describe()
        if writes:
            self.write()
        self.now += seconds
        return self

    def describe(self):
        deque(self.recorder.describe(lambda: self.now, 1), 0)

    def write(self):
        self.describe()
        self.store.tell(sightings := self.recorder.in_order(), int(self.now))
        self.recorder.written(sightings)
        self.store.note_watch(Period(self._watched, int(self.now)))
        self.recorder.watched_until = self._watched = int(self.now)
        return self

    def runs(self, *fields):
        """The oldest first."""
        known, runs = self.write().store.runs(RunQuery(ALWAYS, oldest_first=True), int(self.now))
        answers = (run_answer(run, known.watched_until) for run in runs)
        return [tuple(answer[field] for field in fields) for answer in answers]

    def seconds(self):
        """Of devices, by resource."""
        return {key[1]: n for key, n in self.write().store.usage(ALWAYS, "queue", int(self.now))[1].items()}

    def _evict(self, order):
        outcome = super()._evict(order)
        for victim in order.victims:  # the watch is often quicker than the API server's answer
            self.recorder.evicted(victim, self.now)
        return outcome


def _fail(uid, error):
    raise error

"""Stand-ins for the webhook, another controller with a gate, and the server's patches."""

from collections import Counter
from functools import partial

from tests.checker.api_server import timestamp
from tests.checker.labels import name_of
from tests.checker.log import Admitted, Changed, Note
from tests.checker.state import ADMITTED, GATE

OTHER_GATE = "example.com/approval"


class GateCluster:
    def __init__(self, api, timers, jobs):
        self.api, self.state, self._timers, self._jobs = api, api.state, timers, jobs
        self.owed = set()  # pods that this Berth has admitted, and whose patch has failed
        self._failures, self._crashed = Counter(), set()

    def add_gates(self, pod, job, member):
        gates = [GATE] if job.get("gated") and not member.get("missed") else []
        if seconds := member.get("other_gate_for"):
            gates.append(OTHER_GATE)
            self._timers.set(self.api.now + seconds, partial(self._approve, name_of(pod)))
        if gates:
            pod["spec"]["schedulingGates"] = [{"name": name} for name in gates]

    def as_decided(self):
        """The state, as if no patch had failed."""
        owed = (pod for pod in self.state.pods.values() if pod.name in self.owed)
        return self.state.copy().with_pods(pod.let_through(self.api.now) for pod in owed)

    def lift(self, names, earlier=None):
        """The pods whose patches fail, or None if Berth crashes on the way."""
        if new := tuple(name for name in names if name not in self.owed):
            self.api.record(Admitted(new, self.as_decided(), earlier))
        self.owed.update(names)
        for name in names:
            job = self._jobs[self.state.pods[name].job]
            if self._failures[job["name"]] < job.get("failed_patches", 0):
                self._failures[job["name"]] += 1
                self.api.record(Note("a patch fails", name))
                continue
            self.owed.remove(name)
            self._remove(name, GATE, {ADMITTED: timestamp(self.api.now)})
            if job.get("crashes_at_gate") and job["name"] not in self._crashed:
                self._crashed.add(job["name"])
                self.api.record(Note("a crash at the gate", name))
                return None
        return self.owed.intersection(names)

    def _approve(self, name):
        if name in self.state.pods:
            self.api.record(Changed(f"the other gate of {name} goes"))
            self._remove(name, OTHER_GATE)

    def _remove(self, name, gate, annotations=None):
        left = [{"name": other} for other in self.state.pods[name].gates if other != gate]
        self.api.patch_pod(name, annotations=annotations, spec={"schedulingGates": left})

"""Adds to a history time limits, maintenance windows and the two orders, and jobs that put them to use."""

from tests.checker.dice import Dice, given
from tests.checker.tenant import LIMIT_EDITS
from tests.checker.time_limits import seconds_of

_SHORT, _LONG = ("3s", "8s", "15s", "30s", "1m30s"), ("5m", "10m", "1h", "30h")
_DAY = 86_400
_OF_A_POD = ("gpus", "share", "cpu", "memory")


class TimeGenerator(Dice):
    def __init__(self, seed):
        super().__init__(f"time {seed}")
        themes = self.pick("o", "o", "b", "b", "w", "w", "s", "u")
        themes += "".join(theme for theme in "obwsu" if self.chance(0.2))
        self.overdue, self.backfill, self.windows, self.shortest, self.past_use = (
            theme in themes for theme in "obwsu"
        )
        self.stating, self.by_queue = self.pick(0.5, 0.9, 0.9), self.chance(0.35)
        self.half_life = self.pick("30s", "1h", "168h")
        self.nodes, self.queues, self.jobs = [], {}, []

    def convert(self, history):
        events, has_begun = [], False
        for event in history["events"]:
            events.append(event)
            if event["do"] == "node":
                self.nodes.append(event)
            elif event["do"] == "queue":
                self.queue(event)
            elif event["do"] == "job":
                events[-1:-1] = self.default_queue() if not self.jobs else []
                self.job(event)
            elif event["do"] == "wait" and self.jobs:
                events += self.meddling() if has_begun else self.scenes()
                has_begun = True
        return history | {"events": events + self.ending()}

    def default_queue(self):
        is_set = (self.shortest or self.past_use or self.by_queue) and "default" not in self.queues
        return [self.queue({"do": "queue", "name": "default"})] if is_set else []

    def queue(self, queue):
        self.queues[queue["name"]] = queue
        if self.by_queue:
            queue |= given(
                defaultTimeLimit=self.maybe(0.6, self.duration(), self.duration(), self.duration(), "0s"),
                maxTimeLimit=self.maybe(0.4, "30s", "10m", "1h", "72h", "72h"),
            )
        queue |= given(
            shortestFirst=self.maybe(0.85 * self.shortest, *[True] * 9, False),
            usageHalfLife=self.maybe(0.85 * self.past_use, self.half_life),
        )
        return queue

    def duration(self):
        return self.pick(*_SHORT if self.chance(0.75 if self.overdue else 0.25) else _LONG)

    def job(self, job, limit=None):
        self.jobs.append(job)
        if not (limit or self.chance(self.stating)):
            return job
        limit, source = (
            limit or self.duration(),
            self.pick("note", "note", "note", "label", "deadline", "all"),
        )
        if self.chance(0.03):
            job |= self.pick({"limit": "0s"}, {"limit": "soon"}, {"limit": "-5m"}, {"kueue_limit": "0"})
        elif source == "label":
            job["kueue_limit"] = str(seconds_of(limit))
        elif source == "note" or "service" in job:  # the API server refuses a deadline in its template
            job["limit"] = limit
            if len(job["pods"]) > 1 and "owner" not in job and self.chance(0.15):
                job["pods"][-1] = job["pods"][-1] | {"limit": self.duration()}
        elif source == "deadline":
            job["deadline"] = seconds_of(limit)
        else:
            job |= {"limit": limit, "deadline": seconds_of(limit) + 40, "kueue_limit": "1"}
        if job.get("service") == "ReplicaSet" and self.windows and self.chance(0.3):
            job["service"] = "DaemonSet"
        return job

    def scenes(self):
        """They come once the first jobs run."""
        tenant, events = self.pick(*self.jobs[:3]), []
        if self.windows:
            events += [self.window(node) for node in self.nodes if self.chance(0.7)]
        if self.backfill:
            events += self.gap(tenant)
        if self.overdue and self.chance(0.6):
            events.append(self.like(tenant, queue=self.maybe(0.4, *self.queues or [None])))
        if self.shortest or self.past_use:
            events += self.rivals(tenant)
        return events

    def window(self, node):
        starts_in = self.pick(-5, 10, 25, 45, 100, 330, 700, 4000, _DAY + 20, _DAY + 60, 2 * _DAY)
        return {
            "do": "window",
            "name": node["name"],
            "starts_in": starts_in,
            "lasts": self.pick(20, 60, _DAY),
        }

    def gap(self, tenant):
        """A large job reserves room that is idle in part, and a small one comes."""
        if self.chance(0.6):
            (node, pod), (queues, team) = self.spare_node(), self.team(tenant)
            opening = [node, *queues, self.like(team, self.pick("30s", *_LONG), pod), _wait(1), _wait(0.5)]
            large = self.like(team, pod=pod | {"gpus": 2})
        else:
            opening, pod, team = [{"do": "succeed", "name": f"{tenant['name']}-0"}], None, tenant
            large = self.like(team)
            large |= {"pods": [dict(large["pods"][0]) for _ in range(self.pick(2, 3))], "gang": "label"}
        queue = self.maybe(0.2, *self.queues or [None])
        small = self.like(team, self.pick(*_SHORT, "5m", "1h"), pod, queue)
        small |= given(preemptable=self.maybe(0.15, False), min_available=self.maybe(0.1, 0))
        large |= given(never_preempts=self.maybe(0.15))
        # An event may be moved into the wait before it, so that one is short.
        return [*opening, large, _wait(8), _wait(0.5), small, _wait(2)]

    def rivals(self, tenant):
        """They differ in their limits, and for past use in their namespaces or queues."""
        events, pod = [], None
        if self.chance(0.75):
            (node, pod), (queues, team) = self.spare_node(), self.team(tenant)
            pod["gpus"] = 2
            events += [node, *queues, tenant := self.like(team, pod=pod), _wait(2)]
        for number in range(self.pick(2, 2, 3)):
            limit = self.pick(*_LONG, "30s") if number else self.pick(None, *_LONG)
            rival = self.like(tenant, limit, pod)
            if self.past_use and number:
                other = "cousins" if tenant.get("queue") == "timed" else self.pick(*self.queues)
                rival |= self.pick({"namespace": "other"}, {"queue": other})
            events += [rival | {"never_preempts": True}, _wait(self.pick(0.5, 2))]
        ending = [_wait(1), _wait(0.5), {"do": "delete_job", "name": tenant["name"]}]
        return events + ending if self.chance(0.6) else events

    def team(self, tenant):
        """The queues to add, and a job to be like. The tenant's queue often keeps a scene from playing."""
        if self.chance(0.35):
            return [], tenant
        specs = {"timed": {}}
        if self.past_use:
            child = {"parent": "family"}
            specs = {"family": {}, "timed": child, "cousins": child | given(weight=self.maybe(0.3, 3))}
        new = (name for name in specs if name not in self.queues)
        return [self.queue({"do": "queue", "name": name, **specs[name]}) for name in new], {"queue": "timed"}

    def spare_node(self):
        """With two GPUs and a taint that keeps most jobs off, and a pod that can run only there."""
        name = f"spare{len(self.nodes)}"
        node = {"do": "node", "name": name, "gpus": 2, "tainted": True}
        self.nodes.append(node | given(pool=self.nodes[0].get("pool")))
        return self.nodes[-1], {"gpus": 1, "host": name, "tolerates": True}

    def like(self, tenant, limit=None, pod=None, queue=None):
        """A job of one pod, of the tenant's team and priority, and as a rule of its size."""
        pod = pod or {key: tenant["pods"][0][key] for key in _OF_A_POD if key in tenant["pods"][0]}
        job = {key: tenant[key] for key in ("queue", "namespace", "priority") if key in tenant}
        job |= given(queue=queue, replaces=self.pick(None, "at once", "when gone"))
        return self.job({"do": "job", "name": f"t{len(self.jobs)}", "pods": [dict(pod)], **job}, limit)

    def meddling(self):
        node, job = self.pick(*self.nodes), self.pick(*self.jobs)
        events = [
            self.maybe(0.15 * self.windows, self.window(node), {"do": "window", "name": node["name"]}),
            self.maybe(0.1, {"do": "edit_pods", "name": job["name"], "edit": self.pick(*LIMIT_EDITS)}),
            self.maybe(0.06, {"do": "restart"}),
        ]
        if self.by_queue and self.chance(0.15):
            events.append(self.queue(dict(self.pick(*self.queues.values()))))
        return list(filter(None, events))

    def ending(self):
        later = _wait(self.pick(20, 60, 100))
        return self.pick([], [], [later], [{"do": "rest"}, later], [later, {"do": "restart"}])


def _wait(seconds):
    return {"do": "wait", "seconds": seconds}

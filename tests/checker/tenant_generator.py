"""Adds to a history teams that are confined to their queues, and a tenant who tries to get round that."""

from tests.checker.dice import Dice, given
from tests.checker.tenant import EDITS, ODD_OBJECTS


class TenantGenerator(Dice):
    def __init__(self, seed):
        super().__init__(f"tenants {seed}")
        self.confines, self.meddles = self.chance(0.4), self.chance(0.5)
        self.caps_priority, self.outsiders = self.chance(0.2), self.chance(0.15)
        self.queues, self.jobs, self.homes = [], [], set()

    def convert(self, history):
        events = []
        for event in history["events"]:
            if event["do"] == "queue":
                self.queue(event)
            elif event["do"] == "job":
                events += self.job(event)
            events.append(event)
            if event["do"] == "node" and "gpus" in event and self.outsiders and not self.jobs:
                events += self.outsider(event)
            elif event["do"] == "wait" and self.jobs and self.meddles:
                events += [self.meddling() for _ in range(self.pick(0, 1, 1, 2))]
        return history | {"events": events}

    def queue(self, queue):
        self.queues.append(queue["name"])
        if self.caps_priority:
            queue |= given(maxPriority=self.maybe(0.5, 0, 1, 2))
        if self.confines and self.chance(0.15):
            queue["namespaces"] = [f"of-{name}" for name in dict.fromkeys(self.queues) if self.chance(0.7)]

    def job(self, job):
        """Most jobs move to their own team's namespace, and a few to another team's."""
        self.jobs.append(job)
        if not (self.confines and self.queues) or "namespace" in job:
            return []
        home = self.maybe(0.15, *self.queues) or job.get("queue")
        if home is None:
            return []
        job["namespace"] = f"of-{home}"
        if home == job.get("queue") and self.chance(0.5):
            del job["queue"]
        is_new = home not in self.homes
        self.homes.add(home)
        return [{"do": "namespace_queue", "name": f"of-{home}", "queue": home}] * is_new

    def outsider(self, node):
        fields = given(node=node["name"], queue=self.maybe(0.8, "a", "b"), gpus=self.pick(1, 2, node["gpus"]))
        return [{"do": "outsider", "name": f"o{node['name']}", **fields}] * self.chance(0.6)

    def meddling(self):
        name, queue = self.pick(*self.jobs)["name"], self.pick("default", *self.queues)
        return self.pick(
            {"do": "edit_pods", "name": name, "edit": self.pick(*EDITS), "queue": queue},
            {"do": "edit_pods", "name": name, "edit": self.pick(*EDITS), "queue": queue},
            {"do": "edit_group", "name": name, "queue": queue},
            {"do": "post_odd", "name": self.pick(*ODD_OBJECTS), "queue": queue},
        )

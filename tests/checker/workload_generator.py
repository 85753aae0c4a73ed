"""Adds to a history what real workloads have: services, grace periods, zonal volumes, and fillers."""

from tests.checker.dice import Dice, given
from tests.checker.history_generator import FOREVER

_REPLACES = {"ReplicaSet": "at once", "StatefulSet": "when gone"}


class WorkloadGenerator(Dice):
    def __init__(self, seed, is_platform):
        super().__init__(f"workloads {seed}")
        often = 0.35 if is_platform else 0.2
        self.services, self.graces = self.chance(often), self.chance(often + 0.1)
        self.volumes, self.fillers = self.chance(0.2), self.chance(0.15)

    def convert(self, history):
        events, is_setting_up = [], True
        for event in history["events"]:
            events.append(event)
            is_setting_up = is_setting_up and event["do"] != "job"
            if event["do"] == "job":
                self.job(event)
            elif event["do"] == "queue" and self.graces:
                event |= given(maxGracePeriod=self.maybe(0.5, "10s", "1m", "2m"))
            elif event["do"] == "node" and "gpus" in event and is_setting_up and self.fillers:
                events += [self.filler(event, number) for number in range(self.pick(0, 1, 1, 2))]
        return history | {"events": events}

    def job(self, job):
        if self.services and job.keys().isdisjoint(("gang", "bare")) and self.chance(0.5):
            kind = self.pick("ReplicaSet", "ReplicaSet", "StatefulSet")
            job |= {"service": kind, "replaces": _REPLACES[kind]}
        if self.graces and self.chance(0.6):
            job["grace"] = self.pick(1, 30, 30, 60, 120, 120, 600, 86_400)
            # A pod may well use up its grace, but a day of it would take too long to play.
            job["lingers"] = self.pick(2, 5, 12, 45, FOREVER if job["grace"] <= 60 else 70)
        if self.volumes and self.chance(0.4):
            job["volume_in"] = self.pick("x", "y")

    def filler(self, node, number):
        name, gpus = f"f{node['name']}{number}", self.pick(1, 1, 2, node["gpus"])
        return {
            "do": "filler",
            "name": name,
            "node": node["name"],
            **given(gpus=gpus, lingers=self.maybe(0.4, 2)),
        }

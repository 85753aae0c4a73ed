"""Lets a class serve a history's GPU limits on nodes that have only slices, beside nodes with the plugin."""

from tests.checker.dice import given
from tests.checker.dra_generator import DraGenerator

_WRITES = ("claim", "allocation", "status")


class LimitGenerator(DraGenerator):
    def __init__(self, seed):
        super().__init__(seed, counts_cards=True)
        self.converted = 1
        self.with_plugin, self.with_claims = self.pick(0, 0.3, 0.5), self.pick(0, 0.25, 0.5)
        self.counts_gpus = self.chance(0.85)
        if self.chance(0.4):  # with sound devices of one user each, every promise is judged
            self.spice, self.has_fabric, self.has_sharers = 0, False, False

    def convert(self, history):
        history = super().convert(history)
        return history | {"events": [{"do": "serve_limits"}, *history["events"]]}

    def node(self, node):
        return [node] if "gpus" in node and self.chance(self.with_plugin) else super().node(node)

    def queue(self, queue):
        """Most quotas stay as they were written for the plugin. The rest name the class."""
        return [queue] if self.counts_gpus else super().queue(queue)

    def job(self, job):
        if any("share" in pod for pod in job["pods"]) or self.chance(self.with_claims):
            return super().job(job)
        has_fabric = self.has_fabric and self.chance(0.3)
        more = given(
            freed_after=self.pick(None, 0.4, 0.4, 3),
            crashes_berth=self.pick(*_WRITES) if self.chance(0.2) else None,
            shares={"name": job["name"], "requests": [{"fabric": True}]} if has_fabric else None,
        )
        return [job | more]

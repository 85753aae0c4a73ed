"""Adds to a history an organisation's queues: a tree, pools, and jobs that are shielded, yield or move."""

from tests.checker.dice import Dice, given

_POOLS = ("h100", "l4", "default")
_PARENTS = ("p", "q")


class QueueGenerator(Dice):
    def __init__(self, seed, amount):
        super().__init__(f"queues {seed}")
        self.amount = amount
        themes = self.pick("t", "t", "t", "p", "p", "tp", "tp", "tv", "v", "r", "y", "y", "m", "m", "")
        themes += "".join(theme for theme in "tpvrym" if self.chance(0.15))
        self.tree, self.pools, self.volcano, self.shields, self.yields, self.moves = (
            theme in themes for theme in "tpvrym"
        )
        # Limits and gangs leave little to reclaim, yield or move, so most histories have few of them.
        self.is_contest = self.chance(0.85 if self.yields or self.moves else 0.55)
        self.has_namespaces = self.chance(0.3)
        self.parents = _PARENTS[: self.pick(1, 1, 2)] if self.tree else ()

    def settings(self):
        return given(reclaim_from_volcano=self.maybe(0.7 * self.volcano))

    def node(self):
        pool = self.pick("h100", "h100", "l4", None) if self.pools else None
        return given(pool=pool, node_group=self.pick("g", "h", None) if self.volcano else None)

    def first_queues(self):
        root = ["root"] if self.volcano and self.chance(0.6) else []
        return [*"abc"[: self.pick(2 if self.is_contest else 1, 2, 2, 3)], *self.parents, *root]

    def setting_up(self):
        return [self.namespace() for _ in range(self.has_namespaces)]

    def events(self, node, queues):
        """Pairs of a weight and a maker. Writing a queue again also gives it another parent."""
        return [
            (3 * (self.pools or self.volcano), lambda: {"do": "move_node", "name": node, **self.node()}),
            (1 + self.tree, lambda: {"do": "delete_queue", "name": self.pick(*queues, *self.parents * 3)}),
            (3 * self.has_namespaces, self.namespace),
        ]

    def namespace(self):
        name, queue = self.pick("default", "default", "other"), self.pick("a", "a", "b", "b", "p", None)
        return {"do": "namespace_queue", "name": name, **given(queue=queue)}

    def queue(self, name, spec):
        if self.is_contest and self.chance(0.7):
            spec = {key: spec[key] for key in spec if key not in ("capability", "guarantee")}
        spec |= given(
            deserved=self.maybe(0.3, self.amount(0, 1, 2, 2, 4)),
            reclaimAnyPriority=self.maybe(0.25),
            namespaces=self.maybe(0.15 * self.has_namespaces, ["default"], ["other"]),
            weight=self.maybe(0.02, -1),  # invalid
            minRuntime=self.maybe(0.6 * self.shields, "5s", "15s", "15s", "1h", "0s"),
            yieldAfter=self.maybe(0.9 * self.yields, "3s", "5s", "15s", "5s", "3s", "0s"),
            movable=self.maybe(0.8 * self.moves, *[True] * 5, False),
        )
        if self.tree:
            usual = (None, None, None, "p", "q") if name in _PARENTS else (None, *self.parents * 3)
            spec |= given(parent=self.maybe(0.1, "a", "b", "gone", "root") or self.pick(*usual))
        if self.pools and self.chance(0.6):
            spec["pools"] = {self.pick(*_POOLS, "h100"): self.pool() for _ in range(self.pick(1, 1, 2))}
        if name == "root" or (self.volcano and self.chance(0.6)):
            spec |= given(
                volcano=True, only_on=self.maybe(0.3, ["g"], ["g", "h"]), never_on=self.maybe(0.15, ["h"])
            )
            spec.setdefault("parent", "root")
        return spec

    def pool(self):
        return given(
            weight=self.maybe(0.3, 2, 3),
            deserved=self.maybe(0.3, self.amount(0, 1, 2, 4)),
            capability=self.maybe(0.4, self.amount(0, 1, 2, 3)),
            guarantee=self.maybe(0.3, self.amount(1, 1, 2)),
        )

    def job(self, job, queues, is_tenant):
        teams = [name for name in queues if name in "abc"]
        job.pop("queue", None)
        job |= given(queue=self.pick(None, self.pick("default", *queues), *teams * (6 // len(teams))))
        if self.is_contest and self.chance(0.8):
            job["queue"] = "a" if is_tenant or (self.yields and self.chance(0.5)) else self.pick(*teams[1:])
        if self.is_contest:
            job |= given(replaces=self.maybe(0.6 * ("bare" not in job), "at once", "when gone"))
        if self.has_namespaces:
            job |= given(namespace=self.maybe(0.2, "other"))
            if self.chance(0.4):
                job.pop("queue", None)
        if self.chance(0.8 if self.yields or self.moves else 0.5):  # or preemption would do it all
            job.pop("priority", None)
        if self.pools and self.chance(0.25):
            pool = self.pick("h100", "h100", "l4")
            for pod in job["pods"]:
                pod["pool"] = pool
        if self.moves:
            job |= given(movable=self.maybe(0.4, True, True, True, False))
            if job.keys().isdisjoint(("each", "template_levels", "replaces")):  # these need a controller
                job |= given(bare=self.maybe(0.2))

    def scatter(self, tenants):
        """Some of each job's pods end, which leaves a little room on many nodes."""
        pods = [f"{job['name']}-{at}" for job in tenants for at in range(1, len(job["pods"]), 2)]
        return [{"do": "wait"}, *({"do": "succeed", "name": pod} for pod in pods if self.chance(0.9))]

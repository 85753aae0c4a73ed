"""kube-scheduler's cycle for a PodGroup, as its source has it from 1.36 on. No such scheduler runs here."""

from typing import NamedTuple

from app.planner.scheduler import finish
from tests.unit.world import World

GROUP_FAILED = "pod group is unschedulable"


class Attempt(NamedTuple):
    nodes: dict  # for each member that has passed
    refusals: dict  # for each that has not; the rest were not tried


def attempt(members, lacking, nodes, choose):
    """`choose` gives a member's node and the message if it has none."""
    result = Attempt({}, {})
    for at, member in enumerate(members):
        if len(result.nodes) + len(members) - at < lacking:
            break
        node, message = choose(member, nodes)
        if node:
            result.nodes[member] = node
        else:
            result.refusals[member] = f"0/{len(nodes)} nodes are available: {message}."
    return result


def cycle(members, lacking, domains, choose):
    """Tries every domain. Returns the nodes to bind to, and the condition of each other member."""
    attempts = [attempt(members, lacking, nodes, choose) for nodes in domains]
    feasible = [each for each in attempts if len(each.nodes) >= max(lacking, 1)]
    best = max(feasible, key=lambda each: len(each.nodes)) if feasible else Attempt({}, attempts[0].refusals)
    return best.nodes, {
        name: best.refusals.get(name, GROUP_FAILED) for name in members if name not in best.nodes
    }


class CycleWorld(World):
    """Its scheduler takes each PodGroup whole. It knows whole GPUs, and nothing of holds."""

    def __init__(self, *objects, **settings):
        self.groups, self.cycles = {}, 0
        self.unfit = {}  # the nodes that the scheduler refuses a pod, for a rule of its own
        self.shuffle = lambda domains: None
        super().__init__(*objects, **settings)

    def add(self, *objects):
        self.groups |= {obj["metadata"]["name"]: obj["spec"] for obj in objects if obj["kind"] == "PodGroup"}
        return super().add(*objects)

    def try_pod(self, name):
        named = self.pods.get(name, {}).get("spec", {}).get("schedulingGroup")
        if not named:
            return super().try_pod(name)
        if name not in self._to_try:
            return None
        nodes, conditions = self.decide(named["podGroupName"])
        for member, message in conditions.items():
            self.pods[member].get("status", {}).pop("nominatedNodeName", None)
            self.refuse(member, message)
        for member, node in nodes.items():
            self._bind(member, node)
        return None

    def decide(self, group):
        """One cycle, up to its binds."""
        spec, named = self.groups[group], {"podGroupName": group}
        everyone = [name for name, pod in self.pods.items() if pod["spec"].get("schedulingGroup") == named]
        for name in everyone:
            self._to_try.pop(name, None)
        alive = [name for name in everyone if name in self.ledger.tasks]
        placed = {
            name: node for name in alive if (node := self.bound.get(name) or self._at_barrier.get(name))
        }
        members = [name for name in alive if name not in placed]
        lacking = spec["schedulingPolicy"].get("gang", {}).get("minCount", 0) - len(placed)
        if not members or len(members) < lacking:
            return {}, {}
        self.cycles += 1
        return cycle(members, lacking, self._domains(spec, set(placed.values())), self._choose)

    def _domains(self, spec, taken):
        domains = {}
        for name in self.nodes:
            labels = self.node_objects[name]["metadata"]["labels"]
            levels = spec.get("schedulingConstraints", {}).get("topology", ())
            domains.setdefault(tuple(labels[level["key"]] for level in levels), []).append(name)
        found = [nodes for nodes in domains.values() if taken <= set(nodes)]
        self.shuffle(found)
        return found

    def _choose(self, name, nodes):
        task = self.task(name)
        if not (fit := [node for node in nodes if node not in self.unfit.get(name, ())]):
            return None, f"{len(nodes)} node(s) had a rule of the scheduler's own"
        if not (roomy := [node for node in fit if self._has_room(task, node)]):
            finish(self.scheduler.preempt(task, dict.fromkeys(fit, ()), self.now, dry_run=False))
            return None, f"{len(fit)} Insufficient nvidia.com/gpu"
        passed, failed, hopeless = self.scheduler.filter(task, roomy, self.now)
        if not passed:
            return None, "; ".join(sorted({*failed.values(), *hopeless.values()}))
        return passed[0] if len(passed) == 1 else self.scheduler.prioritize(task, passed, self.now)[0][0], ""

    def _has_room(self, task, node):
        idle = self.ledger.nodes[node].claimed.idle
        return all(idle[name] >= amount for name, amount in task.shape.request.items())

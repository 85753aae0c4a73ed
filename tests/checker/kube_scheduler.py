"""A stand-in for kube-scheduler, with Berth as its extender.

It never retries a parked pod just because five minutes have passed: Berth must not rely on that.
"""

from collections import Counter
from functools import partial
from math import inf

from app.builders.objects import HAMI_MEMORY, VGPU_MEMORY, scheduling_message
from tests.checker import pod_rules, volumes
from tests.checker.api_server import Timers
from tests.checker.log import BindRefused, Bound, Filtered, FirstTried, Holds, Note, Place
from tests.checker.room import broken_rule, lacking
from tests.checker.vendors import PARTS, UNSERVED

_IGNORED = {VGPU_MEMORY, HAMI_MEMORY, UNSERVED, *PARTS}  # by NodeResourcesFit, in Berth's profile
_LONGEST_BACKOFF = 8
_UNRESOLVABLE = (pod_rules.AFFINITY, pod_rules.SPREAD_LABEL, volumes.CONFLICT)  # no eviction mends these


class KubeScheduler:
    def __init__(self, cluster, berth, crash, *, pace=0, late_binds=False, explains=False, sample=inf):
        self.cluster, self.api, self.state, self.berth = cluster, cluster.api, cluster.state, berth
        self._crash = crash  # restarts Berth
        self._pace = pace  # the seconds that one pod takes
        self._late_binds = late_binds  # a bind arrives after the next pod's filter
        self._explains = explains
        self._sample, self._next_start = sample, 0  # it stops at so many nodes, and goes on there next time
        self.timers, self._free_at = Timers(), 0
        self._active, self._parked = {}, {}  # a parked pod's value: whether the extender refused it
        self._assumed = {}  # pod -> node, while its bind is open
        self._unsent = []
        self._tried, self._preempted, self._errors = set(), set(), Counter()
        self._explained = {}
        self.api.watchers.append(self._on_change)

    @property
    def next_time(self):
        return min(self.timers.next, self._free_at if self._active else inf)

    @property
    def has_work(self):
        return bool(self._active) and self.api.now >= self._free_at

    def retry(self, name):
        if name in self.state.pods and self.state.pods[name].waits and name not in self._assumed:
            self._parked.pop(name, None)
            self._active[name] = None

    def notice_patch(self, name):
        """The plugins for rules between pods do not listen for a pod's annotations."""
        if self._parked.get(name, True) or not self._is_kept_out(name):
            self.retry(name)

    def _is_kept_out(self, name):
        return any(refusal in self.state.pods[name].refusal for refusal in pod_rules.REFUSALS)

    def _on_change(self, obj, old, new):
        # For a Namespace, or a pod that starts to terminate, this stands for the retry after five minutes.
        if obj["kind"] in ("Node", "Namespace") or (obj["kind"] == "Pod" and new and new.node):
            for name in list(filter(self._is_kept_out, self._parked)):
                self.retry(name)
        if obj["kind"] == "Node" and new:
            for name, by_extender in list(self._parked.items()):
                # The queueing hint of NodeResourcesFit does not honour ignoredResources.
                is_deaf = "Insufficient" in scheduling_message(self.api.objects["Pod", name])
                if by_extender or not (is_deaf and _IGNORED & self.state.pods[name].request.keys()):
                    self.retry(name)
        elif obj["kind"] == "Pod" and (old is None or (new and old.gates)):
            self.retry(new.name)
        elif obj["kind"] == "Pod" and new and new.waits and old.nominated not in ("", new.nominated):
            self._retry_parked()  # the room that the nomination kept is free
        elif obj["kind"] == "Pod" and (new is None or new.succeeded):
            self._active.pop(old.name, None)
            self._parked.pop(old.name, None)
            if self._assumed.pop(old.name, None) or old.takes_room or old.nominated:
                self._retry_parked()

    def _retry_parked(self):
        for name in list(self._parked):
            self.retry(name)

    # The scheduling cycle.

    def schedule_one(self):
        """Whether there was a pod to try."""
        if not self.has_work:
            return False
        self._free_at = self.api.now + self._pace
        pod = max(map(self.state.pods.get, self._active), key=lambda pod: pod.priority)
        del self._active[pod.name]
        if pod.name not in self._tried:
            self._tried.add(pod.name)
            self.api.record(FirstTried(pod.name, self.cluster.replaced[pod.name]))
        node = self._choose_node(pod)
        if node:
            self._assumed[pod.name] = node
        late, self._unsent = self._unsent, []
        if node and self._late_binds and self._active and not self._pace:
            self._unsent = [pod.name]
            self._bind(late)
        elif node or late:
            self._bind([*late, pod.name], straight_after_filter=not late)
        return True

    def _choose_node(self, pod):
        tenants = self._tenants(pod)
        passed = pod.nominated in self.state.nodes and self._filter(pod, [pod.nominated], tenants)[0]
        if not passed:
            passed, reasons, resolvable = self._filter(pod, sorted(self.state.nodes), tenants)
        if passed is None:
            self.api.record(Note("sent back", pod.name))
            self._note_error(pod.name, "berth: its node was not among those sampled", backoff=1)
            return None
        if not passed:
            self._refuse(pod, reasons, resolvable)
            return None
        if len(passed) == 1:
            return passed[0]
        scores = dict(self.berth.prioritize(pod.name, passed, self.api.now))
        return max(passed, key=lambda node: scores.get(node, 0))

    def _tenants(self, pod):
        """Terminating pods count, as do open binds, and nominated pods of no lower priority."""
        tenants = {name: [] for name in self.state.nodes}
        for other in self.state.pods.values():
            if other.name in self._assumed:
                other = other._replace(node=self._assumed[other.name])
            node = other.node
            if not node and other.priority >= pod.priority and other.name != pod.name:
                node = other.nominated
            if node in tenants and not other.succeeded:
                tenants[node].append(other)
        return tenants

    def _objections(self, pod, node, tenants):
        """Those of the first plugin that refuses. It runs with this node's nominated pods, then without."""
        present = [tenant for pods in tenants.values() for tenant in pods if tenant.node]
        nominated = [tenant._replace(node=node) for tenant in tenants[node] if not tenant.node]
        judge = partial(pod_rules.broken_pod_rule, self.state, pod, self.state.nodes[node])
        rule = judge([*present, *nominated])
        if rule != pod_rules.PORTS and (short := self._insufficient(pod, node, tenants[node])):
            return short
        if rule != pod_rules.PORTS and not volumes.reaches_volumes(self.state, pod, self.state.nodes[node]):
            return [volumes.CONFLICT]
        rule = rule or (nominated and judge(present))
        return [rule] if rule else []

    def _insufficient(self, pod, node, tenants):
        short = lacking(pod, self.state.nodes[node], tenants)
        return [f"Insufficient {resource}" for resource in short if resource not in _IGNORED]

    def _filter(self, pod, nodes, tenants):
        """The nodes that pass, the reasons against the others, and those where preemption might help."""
        statuses = {node: self._status(pod, node, tenants) for node in nodes}
        offered = [node for node in nodes if not statuses[node][0]]
        sample = self._next_sample(offered)
        if (answer := self._ask_extender(pod, offered, sample)) is None:
            return None, [], []
        # The nodes beyond a sample count as offered, so a pod that is refused for want of them is a fault.
        passed, failed, hopeless = answer
        own_reasons = {reason for reasons, _ in statuses.values() for reason in reasons}
        if self._explains and (offered or not own_reasons.isdisjoint(pod_rules.REFUSALS)):
            refusals = (message for node, message in (failed | hopeless).items() if node in offered)
            self._explain(pod, offered, passed, tuple(refusals))
        if sample:  # it has looked no further
            first = nodes.index(sample[0])
            in_turn = nodes[first:] + nodes[:first]
            statuses = {node: statuses[node] for node in in_turn[: in_turn.index(sample[-1])]}
        statuses |= {node: ([message], node in failed) for node, message in (failed | hopeless).items()}
        reasons = [reason for reasons, _ in statuses.values() for reason in reasons]
        return list(passed), reasons, [node for node, (_, may_help) in statuses.items() if may_help]

    def _status(self, pod, node, tenants):
        """The reasons against the node, and whether preemption might help."""
        if rule := broken_rule(pod, self.state.nodes[node]):
            return [rule], False
        objections = self._objections(pod, node, tenants)
        return objections, bool(objections) and objections[0] not in _UNRESOLVABLE

    def _next_sample(self, feasible):
        """None if it finds too few nodes to stop early."""
        if not self._sample <= len(feasible) or self._sample >= len(self.state.nodes):
            return None
        start = self._next_start % len(feasible)
        self._next_start += self._sample
        return (feasible * 2)[start : start + self._sample]

    def _ask_extender(self, pod, feasible, sample):
        """None if it answers with an error."""
        if sample:
            return self.berth.filter_sample(pod.name, sample, self.api.now)
        return self.berth.filter(pod.name, feasible, self.api.now) if feasible else ([], {}, {})

    def _explain(self, pod, offered, passed, refusals):
        if self._explained.get(pod.name) != (passed, refusals):  # the same again is not worth the time
            self._explained[pod.name] = passed, refusals
            explanation = self.berth.explain(pod.name, self.api.now)
            self.api.record(Filtered(pod.name, tuple(offered), tuple(passed), explanation, self._barred(pod)))

    def _barred(self, pod):
        """A hold, or a fellow member, may be what affinity or spread asks for."""
        present = self.state.present()
        rules = {
            n.name: pod_rules.broken_pod_rule(self.state, pod, n, present) for n in self.state.nodes.values()
        }
        may_be_mended = any(rules.values()) and (pod.group or self.berth.holds() != Holds())
        open_to_it = (None, pod_rules.AFFINITY, pod_rules.SPREAD) if may_be_mended else (None,)
        return tuple(node for node, rule in rules.items() if rule not in open_to_it)

    def _refuse(self, pod, reasons, resolvable):
        counted = sorted(f"{number} {reason}" for reason, number in Counter(reasons).items())
        message = f"0/{len(self.state.nodes)} nodes are available: {', '.join(counted)}."
        self._parked[pod.name] = by_extender = "berth: " in message
        nominated = self._preempt(pod, resolvable)
        is_news = message != scheduling_message(self.api.objects["Pod", pod.name])
        if is_news:
            self.api.record(Note("refused", f"{pod.name}: {message}"))
        if is_news or nominated != pod.nominated:
            self._set_condition(pod.name, "Unschedulable", message, nominated)
        if is_news and by_extender:
            self.retry(pod.name)  # its own write requeues the pod

    def _set_condition(self, name, reason, message, nominated):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        if nominated != self.state.pods[name].nominated:
            self.api.record(Note("kube-scheduler nominates", f"{name} on {nominated or 'no node'}"))
        self.api.patch_pod(name, status={"conditions": [condition], "nominatedNodeName": nominated})

    # Preemption.

    def _preempt(self, pod, nodes):
        """Returns the pod's nomination. Only a search that finds no candidate clears it; a veto does not.

        It waits only for its own victims. So for a pod that Berth has evicted for and nominated, it
        searches again at each try, and clears the nomination if those victims are of no lower priority.
        """
        tenants = self._tenants(pod)
        on_nominated = tenants[pod.nominated] if pod.nominated in nodes else ()
        awaits_victims = any(t.name in self._preempted and t.priority < pod.priority for t in on_nominated)
        if not pod.preempts or awaits_victims:
            return pod.nominated
        proposed = {node: victims for node in nodes if (victims := self._victims(pod, node, tenants))}
        if not proposed:
            return ""
        denied = self.cluster.denies_binding(pod.name)
        if not (answer := self.berth.preempt(pod.name, proposed, self.api.now, denied=denied)):
            return pod.nominated
        for node, victims in answer.items():
            assert victims and set(victims) <= {tenant.name for tenant in tenants[node]}, f"preempt: {answer}"

        def cost(node):
            priorities = [self.state.pods[victim].priority for victim in answer[node]]
            return priorities[0], len(priorities), sum(priorities), node  # it takes the first for the highest

        node = min(answer, key=cost)
        self._evict(pod, node, [name for name in answer[node] if self.state.pods[name].deleted_at is None])
        return node

    def _victims(self, pod, node, tenants):
        """It removes all of a lower priority, and reprieves as many as it can."""
        staying, victims = [tenant for tenant in tenants[node] if tenant.priority >= pod.priority], []
        if self._objections(pod, node, tenants | {node: staying}):
            return []
        lower = (tenant for tenant in tenants[node] if tenant.priority < pod.priority)
        for tenant in sorted(lower, key=lambda t: (self.state.budgets.get(t.job) != 0, -t.priority)):
            is_in_the_way = self._objections(pod, node, tenants | {node: [*staying, tenant]})
            (victims if is_in_the_way else staying).append(tenant)
        return [victim.name for victim in sorted(victims, key=lambda victim: -victim.priority)]

    def _evict(self, pod, node, victims):
        if victims:
            self.api.record_eviction(
                "kube-scheduler", (Place(pod.name, node),), tuple(victims), self.berth.holds()
            )
        self._preempted.update(victims)
        for victim in victims:
            self.cluster.delete_pod(victim)
        for other in list(self.state.pods.values()):
            if other.waits and other.nominated == node and other.priority < pod.priority:
                self.api.patch_pod(other.name, status={"nominatedNodeName": ""})
                self.retry(other.name)

    # Binding.

    def poll_binds(self):
        """Whether some bind that waited at a barrier has ended."""
        before = len(self._assumed)
        if not self._active:  # no filter will overtake a late bind now
            self._unsent = []
        self._bind([])
        return len(self._assumed) < before

    def lose_connection(self):
        for name in list(self._assumed):
            self._fail(name, "connection reset by peer")

    def _bind(self, new, straight_after_filter=False):
        """Sends the `new` binds, and goes on asking after all that are open until none of them ends."""
        if not self._assumed:
            return
        before, plans, written = self.state.copy(), self.berth.holds().plans, []
        for name in new:
            if name in self._assumed:
                written += self._ask(name, straight_after_filter)
                if name in self._assumed:
                    self.api.record(Note("at the barrier", f"{name} on {self._assumed[name]}"))
        still_open = inf
        while len(self._assumed) < still_open:
            still_open = len(self._assumed)
            for name in [name for name in self._assumed if name not in self._unsent]:
                written += self._ask(name, False) if name in self._assumed else []
        if written:
            self.api.record(Bound(tuple(written), before, plans))

    def _ask(self, name, straight_after_filter):
        node = self._assumed[name]
        refusal, annotations = self.berth.bind(name, node, self.api.now)
        crash = annotations is not None and self.cluster.dra.crashes_berth(name, self._assumed)
        if annotations is not None:
            self.cluster.dra.write(name, node, self.berth.allocations(name))
            self.cluster.limits.write(name, node, self.berth, crash)
        if refusal:
            self.api.record(BindRefused(name, node, refusal, straight_after_filter))
            self._fail(name, f"berth: {refusal}")
        elif crash:
            self._crash()
        elif annotations is not None and self.cluster.denies_binding(name):
            self.api.record(Note("denied", f"{name} on {node}"))
            self.berth.bound(name, self.api.now, denied=True)
            self.cluster.dra.undo(name)
            self._fail(name, "berth: the Binding was denied: policy says no")
        elif annotations is not None:
            del self._assumed[name]
            self.cluster.bind(name, node, annotations)
            self.berth.bound(name, self.api.now, denied=False)
            return [self.state.pods[name]]
        return []

    def _fail(self, name, error):
        """The pod is forgotten, which frees its room for those that it alone kept off the node."""
        del self._assumed[name]
        self._note_error(name, error, min(2 ** self._errors[name], _LONGEST_BACKOFF))
        self._errors[name] += 1
        for other, by_extender in list(self._parked.items()):
            if not by_extender:
                self.retry(other)

    def _note_error(self, name, error, backoff):
        self._set_condition(name, "SchedulerError", error, "")
        self.timers.set(self.api.now + backoff, partial(self.retry, name))

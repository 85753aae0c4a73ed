"""Facts about the cluster, from which everything else is derived.

Whatever the order, loss or repetition of events, the ledger equals one rebuilt from the current
objects, because every update replaces a pod's or a node's one record and nothing is ever subtracted.
Only edits to the standing of a bound pod are left out, which the admission policy refuses in the first place.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import inf
from typing import Protocol

from app.ledger.blind_spots import BlindSpots
from app.ledger.catalog import Catalog
from app.ledger.census import Census
from app.ledger.changes import ChangeLog
from app.ledger.dra.tracker import DraTracker
from app.ledger.holds import Hold, QuotaHold
from app.ledger.jobs import Jobs
from app.ledger.levels import Levels
from app.ledger.native_groups import NativeGroups
from app.ledger.node_state import FarTenants, NodeState
from app.ledger.owners import Owners
from app.ledger.reader import Reader
from app.ledger.records import Offer, Task
from app.ledger.rests import Rests, calls_for_rest
from app.ledger.time_limits import TimeLimits
from app.ledger.volumes.tracker import VolumeTracker
from app.ledger.windows import Windows
from app.model.group import Group
from app.model.membership import GroupKey
from app.model.node import Node


class Index(Protocol):
    """A view that is kept beside the ledger."""

    def task_changed(self, old: Task | None, new: Task | None) -> None: ...


class Ledger:
    def __init__(self, schedulers: Container[str], topology_labels: Sequence[str] = ()) -> None:
        self.catalog = Catalog()
        self.jobs = Jobs(self.catalog, schedulers)
        self.nodes: dict[str, NodeState] = {}
        self.tasks: dict[str, Task] = {}  # with the claims that we assumed in place of their pending pods
        self.pending: dict[str, Task] = {}  # of every scheduler
        self.holds: dict[str, Hold] = {}
        self.holds_by_plan: dict[Hashable, dict[str, Hold]] = {}
        self.quota_holds: dict[Hashable, QuotaHold] = {}  # by plan
        self.leftovers: dict[str, Task] = {}
        self.finished: dict[str, Task] = {}  # only pods that have a group, or whose owner may give them one
        # UIDs of claims, in order.
        self.evicting: dict[str, None] = {}  # chosen as victims, and not yet seen to be terminating
        self.leaving: dict[str, None] = {}  # those, and the terminating ones that are not stuck
        self.stuck: dict[str, None] = {}  # still there long after their deletion time
        self.doubted_nodes: dict[str, Node] = {}  # those with a field or a taint that Berth does not know
        self.levels = Levels(self.nodes, topology_labels)
        self.census = Census(self.tasks, self.catalog.namespaces)
        self.blind_spots = BlindSpots(self)
        self.dra = DraTracker(self)
        self.volumes = VolumeTracker(self)
        self.owners = Owners(self)
        self.native_groups = NativeGroups(self)
        self.time_limits = TimeLimits(self.jobs, self.catalog)
        self.windows = Windows(self.time_limits)
        self.far = FarTenants({}, {})
        self.reader = Reader()  # for the pod templates of owners
        self.job_indexes: list[Index] = [self.jobs, self.census]  # those that follow expected members too
        self.indexes: list[Index] = [*self.job_indexes, self.dra, self.volumes, self.blind_spots]
        self.indexes += [self.owners, self.native_groups, self.time_limits]
        self.changes = ChangeLog[str]()
        self.freed = ChangeLog[str]()  # only the changes that may have left more room
        self.offers = ChangeLog[str]()  # only those in what a node could take if it were empty
        self.openings = 0  # counts the changes that could let a waiting pod start
        self.placements = 0  # counts new claims
        self._unconfirmed: dict[str, Task] = {}  # the pending pod behind each assumed claim
        self._awaited_since: dict[str, float | None] = {}
        self._rests = Rests()
        self.on_vanish: Callable[[Task], None] = lambda _: None  # a pod went without having finished

    def managed(self) -> Iterator[NodeState]:
        return (state for state in self.nodes.values() if state.offer and state.offer.managed)

    def find(self, namespace: str, name: str) -> Task | None:
        everyone = chain(self.pending.values(), self.tasks.values())  # those that people ask about first
        return next((t for t in everyone if t.pod.name == name and t.pod.namespace == namespace), None)

    def grace_of(self, victim: Task) -> int:
        """The seconds that the pod gets if Berth evicts it. Never 0 in place of more: that would force it."""
        most = self.catalog.tree.inherited(self.jobs.queue_of(victim)).max_grace_period
        if most is None or not self.jobs.is_ours(victim):
            return victim.pod.grace
        return min(victim.pod.grace, max(int(most), 1))

    def resolve(self, task: Task) -> Task:
        """With what follows from its owner, its ResourceClaims, its volumes, and what is not known."""
        task = self.dra.resolve(self.owners.resolve(task))
        return self.blind_spots.resolve(self.volumes.resolve(task))

    # What the API server says.

    def put_node(self, offer: Offer) -> None:
        offer = self.dra.stocked_offer(offer)
        state = self._state(offer.node.name)
        if state.offer != offer:
            if state.offer is None or state.offer.node.labels != offer.node.labels:
                self.levels.forget()
            if state.offer is None or state.offer.node.allocatable != offer.node.allocatable:
                state.rests_after = ""  # its status has caught up
                self._rests.cancel(state.name)
            state.offer, state.unserved = offer, None
            self.windows.put(state.name, offer.node.maintenance)
            self.doubted_nodes.pop(state.name, None)
            if offer.node.unknown or not all(taint.is_known for taint in offer.node.taints):
                self.doubted_nodes[state.name] = offer.node
            state.forget_rooms()
            self.offers.note(state.name)
            self._touch(state, opens=True)
            self.dra.node_changed(state.name)

    def drop_node(self, name: str) -> None:
        if state := self.nodes.get(name):
            state.offer = None
            self.windows.put(name, None)
            self.doubted_nodes.pop(name, None)
            self.dra.stocked.pop(name, None)
            self.levels.forget()
            state.forget_rooms()
            for uid in list(state.holds):
                self.release(uid)
            self.offers.note(name)
            self._touch(state, opens=True)
            self.dra.node_changed(name)

    def retain_nodes(self, uids: Container[str]) -> None:
        for state in list(self.nodes.values()):
            if state.offer and state.offer.node.uid not in uids:
                self.drop_node(state.name)

    def put_pod(self, task: Task) -> None:
        uid, task = task.uid, self.resolve(self._as_when_bound(task))
        if task.leftover:
            self.leftovers[uid] = task
        else:
            self.leftovers.pop(uid, None)
        if uid in self._unconfirmed and not task.node:
            self._unconfirmed[uid] = task  # its Binding may be on the way, so the claim stays
            return
        if self._unconfirmed.pop(uid, None):
            self.changes.note(self.tasks[uid].node)
        if task.pod.finished:
            if task.pod.end and task.pod.end.allocate_failed and uid in self.tasks:
                self._rest_after(task)
            self._replace(uid, None)
            self._replace_finished(uid, task if task.pod.member.group or task.pod.member.kin else None)
        else:
            self._replace_finished(uid, None)
            self._replace(uid, task)
        self._settle()

    def drop_pod(self, uid: str) -> None:
        if task := self.tasks.get(uid):
            self.on_vanish(task)
        self.leftovers.pop(uid, None)
        self._unconfirmed.pop(uid, None)
        self._replace(uid, None)
        self._replace_finished(uid, None)
        self._settle()

    def retain_pods(self, uids: Container[str], version: float = inf) -> None:
        """Drops what a list of that version lacks. A bind may have read a pod that is newer."""
        known = (self.tasks, self.leftovers, self.finished)
        for task in [task for tasks in known for uid, task in tasks.items() if uid not in uids]:
            if task.is_pod and self._unconfirmed.get(task.uid, task).pod.version <= version:
                self.drop_pod(task.uid)

    def put_group(self, key: GroupKey, group: Group | None) -> None:
        job = self.jobs.by_key.get(key)
        if (job.group if job else None) != group:
            self.openings += bool(job and job.group)  # it may have held others back
            self.catalog.revision += job is not None
            self.jobs.set_group(key, group)

    # What follows from owners, from DRA's objects, and from volumes.

    def revise(self, uid: str, revised: Callable[[Task], Task]) -> Task:
        """Every record of that pod, whether it waits, is being bound, runs or has finished."""
        if old := self.finished.get(uid):
            if (new := revised(old)) is not old:
                self._replace_finished(uid, new)
            return new
        if uid in self._unconfirmed:
            self._unconfirmed[uid] = revised(self._unconfirmed[uid])
        self._replace(uid, new := self.blind_spots.resolve(revised(self.tasks[uid])))
        return new

    def restate(self, task: Task) -> None:
        self._replace(task.uid, task)

    def unstate(self, uid: str) -> None:
        self._replace(uid, None)

    def reassume(self, waiting: Task, claim: Task) -> None:
        self._unconfirmed[waiting.uid] = waiting
        self._replace(claim.uid, claim)

    def sort_far_tenants(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if hold := self.holds.get(uid):
                self._note_far(self.far.holds, uid, hold.task)
            elif (task := self.tasks.get(uid)) and task.node:
                self._note_far(self.far.claims, uid, task)

    # What we are about to make true.

    def assume(self, claim: Task) -> None:
        """Claim for a pod that we are binding. Its own event, or `forget`, ends the assumption."""
        claim = self.owners.resolve(claim)
        if claim.pod.has_resource_claims and claim.taken.dra is None:  # as it was read from the API server
            claim = self.dra.resolve(claim)
        self._unconfirmed.setdefault(claim.uid, self.tasks[claim.uid])
        self._replace(claim.uid, claim)
        self.dra.settle()

    def unconfirmed(self, uid: str) -> Task | None:
        """The pod behind an assumed claim, as the API server last showed it."""
        return self._unconfirmed.get(uid)

    def is_binding(self, task: Task) -> bool:
        return task.uid in self._unconfirmed

    def forget(self, uid: str) -> None:
        if task := self._unconfirmed.pop(uid, None):
            self.put_pod(task)

    def expect(self, old: Task | None, new: Task | None) -> None:
        """A member that does not exist yet. Its hold outlasts it, so that the real pod finds that room."""
        for index in self.job_indexes:
            index.task_changed(old, new)

    def hold(self, hold: Hold) -> None:
        if old := self.holds.get(hold.task.uid):
            self.release(hold.task.uid, opens=not old.task.takes_the_same_as(hold.task))
        state = self.nodes[hold.task.node]
        self.holds[hold.task.uid] = hold
        self.holds_by_plan.setdefault(hold.plan, {})[hold.task.uid] = hold
        state.put_hold(hold)
        self._note_far(self.far.holds, hold.task.uid, hold.task)
        self.jobs.hold_changed(hold.task, hold)
        self.census.count_hold(hold, 1)
        self._touch(state, opens=False)

    def release(self, uid: str, *, opens: bool = True) -> None:
        if hold := self.holds.pop(uid, None):
            state = self.nodes[hold.task.node]
            state.drop_hold(uid)
            self._note_far(self.far.holds, uid, None)
            del self.holds_by_plan[hold.plan][uid]
            if not self.holds_by_plan[hold.plan]:
                del self.holds_by_plan[hold.plan]
            self.jobs.hold_changed(hold.task, None)
            self.census.count_hold(hold, -1)
            if opens:
                self.jobs.touch(hold.task)
            self._touch(state, opens=opens)

    def mark_evicting(self, uid: str, evicting: bool) -> None:
        if (task := self.tasks.get(uid)) and task.node and not task.pod.terminating:
            for uids in (self.evicting, self.leaving):
                if evicting:
                    uids[uid] = None
                else:
                    uids.pop(uid, None)
            self.changes.note(task.node)

    # What time alone changes.

    def mark_stuck(self, now: float, after: float) -> float:
        """Returns when the next pod would be."""
        earliest = inf
        self.dra.keep_time(now)
        for task in [self.tasks[uid] for uid in self.leaving if uid not in self.evicting]:
            if task.pod.deleted_at + after <= now:
                self.stuck[task.uid] = self.leaving.pop(task.uid)
                self._touch(self.nodes[task.node], opens=True)  # it may stop counting against its queue
                self.dra.charge_anew(task)
            else:
                earliest = min(earliest, task.pod.deleted_at + after)
        self.dra.settle()
        return earliest

    def holds_in_room(self, state: NodeState) -> Mapping[str, Hold]:
        """The node's own, and those on other nodes that may take devices from it."""
        far = {task.uid: self.holds[task.uid] for task in state.elsewhere() if task.uid in self.far.holds}
        return state.holds | far if far else state.holds

    def is_written_off(self, task: Task) -> bool:
        """It is stuck on a node that cannot be reached, so no queue is charged for it."""
        if task.uid not in self.stuck:
            return False
        offer = self.nodes[task.node].offer
        return offer is None or offer.node.unreachable

    def mark_unserved(self, now: float, timeout: float) -> None:
        for uid, since in self._awaited_since.items():
            task = self.tasks[uid]
            if since is None:
                # The pod's own stamp survives a restart, but may be missing or from a clock that is ahead.
                stamp = task.allocation and task.allocation.awaiting_since
                since = self._awaited_since[uid] = min(stamp or now, now)
            state = self.nodes[task.node]
            if now - since >= timeout and state.unserved is None and task in state.awaiting():
                state.unserved = task
                self.offers.note(state.name)
                self._touch(state, opens=True)

    def end_rests(self, now: float) -> float:
        """Returns when the next would end."""
        for state in filter(None, map(self.nodes.get, self._rests.expire(now))):
            self._set_rest(state, "")
        return self._rests.next_end

    def end_windows(self, now: float) -> None:
        for name in self.windows.expire(now):
            self.offers.note(name)
            self._touch(self.nodes[name], opens=True)

    def _settle(self) -> None:
        self.owners.settle()
        self.native_groups.settle()
        self.dra.settle()
        self.volumes.settle()

    def _as_when_bound(self, task: Task) -> Task:
        """The first version that shows the pod bound fixes its standing, whatever its owner writes later."""
        then = self.tasks.get(task.uid) or self.finished.get(task.uid)
        if then and then.node and then.node == task.node and task.uid not in self._unconfirmed:
            return task.as_when_bound(then)
        return task

    def _rest_after(self, failed: Task) -> None:
        state = self.nodes.get(failed.node)
        if state and calls_for_rest(state, failed, is_ours=self.jobs.is_ours(failed)):
            self._rests.begin(state.name)
            self._set_rest(state, failed.pod.key)

    def _set_rest(self, state: NodeState, after: str) -> None:
        state.rests_after = after
        self.offers.note(state.name)
        self._touch(state, opens=True)

    def _replace_finished(self, uid: str, new: Task | None) -> None:
        if (old := self.finished.pop(uid, None)) or new:
            self.jobs.task_changed(old, new)
            self.owners.task_changed(old, new)
            self.native_groups.task_changed(old, new)
        if new:
            self.finished[uid] = new

    def _replace(self, uid: str, new: Task | None) -> None:
        old = self.tasks.get(uid)
        if old == new:
            return
        if (hold := self.holds.get(uid)) and not (old and new and new.pending and new.asks_as(old)):
            is_same = new and new.takes_the_same_as(hold.task) and not hold.guards_its_rules
            self.release(uid, opens=not is_same)
        if new is None or not new.node:
            for uids in (self.evicting, self.leaving, self.stuck):
                uids.pop(uid, None)
        elif new.pod.terminating and uid not in self.stuck:
            self.evicting.pop(uid, None)
            self.leaving[uid] = None
        if new is None:
            del self.tasks[uid]
        else:
            self.tasks[uid] = new
        if new and new.pending:
            self.pending[uid] = new
        else:
            self.pending.pop(uid, None)
        if new and new.node and new.awaits_plugin:
            self._awaited_since.setdefault(uid, None)
        else:
            self._awaited_since.pop(uid, None)

        if old and old.node:
            self._update_claim(self.nodes[old.node], old, new if new and new.node == old.node else None)
        arrives = new and new.node and not (old and old.node == new.node)
        if new and arrives:
            state = self._state(new.node)
            state.put_claim(new)
            self.placements += 1
            self._touch(state, opens=False)
        self._note_far(self.far.claims, uid, new if new and new.node else None)
        for index in self.indexes:
            index.task_changed(old, new)
        if new and arrives and self.census.awaiting:  # it may be the company that another pod waits for
            self.openings += any(self.census.awaiting.selecting(new.pod))

    def _update_claim(self, state: NodeState, old: Task, new: Task | None) -> None:
        if new:
            state.put_claim(new)
        else:
            state.drop_claim(old.uid)
        served = (
            state.unserved is not None
            and state.unserved.uid == old.uid
            and old.uid not in self._awaited_since
        )
        if served:
            state.unserved = None
            self.offers.note(state.name)
        if (
            new is None
            or served
            or not old.takes_the_same_as(new)
            or new.pod.terminating > old.pod.terminating
            or new.pod.labels != old.pod.labels
        ):
            self._touch(state, opens=True)
        elif old.awaits_plugin != new.awaits_plugin or old.pod.member != new.pod.member:
            self._touch(state, opens=False)

    def _note_far(self, far: dict[str, Task], uid: str, task: Task | None) -> None:
        if not (far or (task and task.devices)):
            return
        old, new = far.get(uid), task if task and task.devices and self.dra.travels(task) else None
        if new:
            far[uid] = new
        elif old:
            del far[uid]
        if (old and (old.node, old.devices)) != (new and (new.node, new.devices)):
            for state in [self.nodes[name] for name in self.dra.stocked]:
                state.forget_rooms()
                self._touch(state, opens=old is not None)

    def _state(self, name: str) -> NodeState:
        return self.nodes.get(name) or self.nodes.setdefault(name, NodeState(name, far=self.far))

    def _touch(self, state: NodeState, *, opens: bool) -> None:
        self.changes.note(state.name)
        if opens:
            self.openings += 1
            self.freed.note(state.name)
        if state.offer is None and not state.claims and not state.holds:
            self.nodes.pop(state.name, None)

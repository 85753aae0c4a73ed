"""Stand-ins for those who make and delete the ResourceClaim for a pod's limit."""

from collections import Counter
from functools import partial

from tests.checker import dra_manifests
from tests.checker.api_server import timestamp
from tests.checker.dra_objects import LIMIT_STATUS
from tests.checker.dra_room import devices_on, is_served, limit_of, ways_to_meet
from tests.checker.log import LeftOver
from tests.checker.readers import read_pod

_DELETED_AFTER = 1  # seconds


class LimitCluster:
    def __init__(self, api, timers, dra):
        self.api, self.state, self._timers, self._dra = api, api.state, timers, dra
        self._made = Counter()  # by pod
        self._left_over = set()

    def write(self, name, node, berth, crashes_after=None):
        """What a bind writes for the limit, in the server's order. A crash may cut it short."""
        key = self._new_name(name)
        made, allocation, status = berth.limit_claim(name, key) or (None, None, None)
        if made:
            self.api.put(made)
            if crashes_after == "claim":
                return
            self._dra.write(name, node, {key: allocation})
        if crashes_after != "allocation" and status != self.api.objects["Pod", name]["status"].get(
            LIMIT_STATUS
        ):
            self.api.patch_pod(name, status={LIMIT_STATUS: status or {}})

    def serve_for_another_scheduler(self, obj):
        """What that adds to the pod's status, or None if there are too few idle devices."""
        pod, container = read_pod(obj), obj["spec"]["containers"][0]["name"]
        if not is_served(self.state, pod):
            return {}
        taken = {grant for each in self.state.resource_claims.values() for grant in each.grants}
        ways = ways_to_meet(self.state, limit_of(pod), devices_on(self.state, pod.node), taken)
        if not ways:
            return None
        key = self._new_name(pod.name)
        made, allocation, status = dra_manifests.limit_claim(key, pod, container, ways[0])
        self.api.put(made)
        self._dra.write(pod.name, pod.node, {key: allocation})
        return {LIMIT_STATUS: status}

    def clean_up(self, left_over):
        """The server deletes what Berth takes to be left over, if it still does a moment later."""
        for key in left_over:
            if key not in self._left_over:
                self._timers.set(self.api.now + _DELETED_AFTER, partial(self._delete_left_over, key))
        self._left_over = set(left_over)

    def on_change(self, obj, old, new):
        """A watcher. The controller may be quicker than Berth once a pod has ended."""
        was_a_user = obj["kind"] == "Pod" and old and old.limit_claim and not old.succeeded
        if was_a_user and (new is None or new.succeeded):
            delay = self._dra.freed_after.get(old.job, 0)
            self._timers.set(self.api.now + delay, partial(self._delete, old.limit_claim))

    def _delete_left_over(self, key):
        if key in self._left_over and key in self.state.resource_claims:
            self.api.record(LeftOver(key, self.state.copy()))
            self._delete(key)

    def _delete(self, key):
        if obj := self.api.objects.get(("ResourceClaim", key)):
            obj["metadata"]["deletionTimestamp"] = timestamp(self.api.now)
            self.api.put(obj)
            self.api.remove("ResourceClaim", key)

    def _new_name(self, pod):
        self._made[pod] += 1
        return f"{pod}-limit-{self._made[pod]}"

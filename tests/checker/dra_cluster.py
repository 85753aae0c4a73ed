"""Stand-ins for DRA's drivers and controller, and for what Berth's server writes to ResourceClaims."""

from functools import partial

from app.lab.dra_objects import FINALIZER, HAMI, NVIDIA
from tests.checker import dra_manifests
from tests.checker.dra_objects import FABRIC, read_grants
from tests.checker.labels import name_of
from tests.checker.log import Allocated, Note

_UNDONE_AFTER = 3  # seconds, for what a Berth that has crashed left behind


class DraCluster:
    def __init__(self, api, timers):
        self.api, self.state, self._timers = api, api.state, timers
        self.freed_after, self._crashing = {}, {}  # both by job

    def publish(self, name, devices=(), shared=False, fabric=False, incomplete=False):
        self._install()
        driver = FABRIC if fabric else HAMI if shared else NVIDIA
        self.api.put(dra_manifests.resource_slice(name, driver, devices, incomplete))

    def serve_limits(self):
        self._install()
        self.api.put(dra_manifests.serving_class())

    def add_template(self, job, member):
        if "devices" in member and ("ResourceClaimTemplate", member["template"]) not in self.api.objects:
            self._install()
            namespace = job.get("namespace", "default")
            self.api.put(dra_manifests.template(member["template"], namespace, **member["devices"]))

    def add_resource_claims(self, pod, job, member, exists=True):
        """They exist before the pod, since kube-scheduler would not try it any sooner.

        Until the pod `exists`, only the checker knows of its own one.
        """
        name, namespace, entries = (
            name_of(pod),
            pod["metadata"]["namespace"],
            dra_manifests.entries(job, member),
        )
        if "devices" in member:
            self._create(
                own := f"{name}-own", namespace, member["devices"], [{"kind": "Pod", "uid": name}], exists
            )
            pod["status"]["resourceClaimStatuses"] = [{"name": "own", "resourceClaimName": own}]
        if "shares" in job:
            spec = {key: value for key, value in job["shares"].items() if key != "name"}
            self._create(entries[-1]["resourceClaimName"], namespace, spec, [])
        if entries:
            pod["spec"]["resourceClaims"] = entries
        if entries or self.state.serves_limits:
            self.freed_after[job["name"]] = job.get("freed_after", 0)
            self._crashing.setdefault(job["name"], job.get("crashes_berth", False))

    def write(self, name, node, allocations):
        """What a bind writes before its Binding. An allocation that is there already stands."""
        for key, allocation in allocations.items():
            obj, known = self.api.objects["ResourceClaim", key], self.state.resource_claims[key]
            if not known.grants:
                self.api.record(Allocated(key, node, read_grants(key, allocation), self.state.copy()))
                obj["metadata"]["finalizers"], obj["status"] = [FINALIZER], {"allocation": allocation}
            if name not in known.reserved_for:
                self._reserve(obj, [*known.reserved_for, name])

    def crashes_berth(self, name, open_binds):
        """Once for a job, and never between the Bindings of a gang, which would then start short.

        The answer may name the last of the writes for a limit that gets through.
        """
        job = self.state.pods[name].job
        if not (last_write := self._crashing.get(job)):
            return False
        self._crashing[job] = False
        if any(self.state.pods[other].job != job for other in open_binds):
            return False
        self._timers.set(self.api.now + _UNDONE_AFTER, partial(self.undo, name))
        return last_write

    def undo(self, name):
        if (pod := self.state.pods.get(name)) and pod.waits and pod.devices:
            self.api.record(Note("undone", f"the allocation for {name}"))
            self._release(pod)

    def on_change(self, obj, old, new):
        """A watcher. The controller takes a while to notice that a pod has ended."""
        was_a_user = obj["kind"] == "Pod" and old and old.resource_claims and not old.succeeded
        if was_a_user and (new is None or new.succeeded):
            self._timers.set(self.api.now + self.freed_after[old.job], partial(self._release, old))

    def _release(self, pod):
        for key in pod.resource_claims:
            obj, users = self.api.objects["ResourceClaim", key], self.state.resource_claims[key].reserved_for
            if users == (pod.name,):
                self.api.record(Note("freed", key))
                obj["metadata"]["finalizers"], obj["status"] = [], {}
                self.api.put(obj)
            elif pod.name in users:
                self._reserve(obj, [user for user in users if user != pod.name])

    def _reserve(self, obj, users):
        obj["status"]["reservedFor"] = [{"resource": "pods", "name": user, "uid": user} for user in users]
        self.api.put(obj)

    def _create(self, name, namespace, spec, owners, exists=True):
        self._install()
        if ("ResourceClaim", name) not in self.api.objects:
            built = dra_manifests.resource_claim(name, namespace, **spec)
            built["metadata"]["ownerReferences"] = owners
            if exists:
                self.api.put(built)
            else:
                self.state.resource_claims[name] = self.api.read(built)

    def _install(self):
        for device_class in () if self.state.device_classes else dra_manifests.device_classes():
            self.api.put(device_class)

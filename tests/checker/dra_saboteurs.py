"""Berth, each time with one fault about DRA put in on purpose."""

import copy

from tests.checker.driver import Driver


class MisreadsDevices(Driver):
    def put(self, obj):
        obj = copy.deepcopy(obj)
        for device in obj["spec"]["devices"] if obj["kind"] == "ResourceSlice" else ():
            self.distort(device)
        super().put(obj)


class IgnoresTaints(MisreadsDevices):
    def distort(self, device):
        device.pop("taints", None)


class SeesOneRoot(MisreadsDevices):
    def distort(self, device):
        device["attributes"]["resource.kubernetes.io/pcieRoot"] = {"string": "pci0"}


class SeesMoreMemory(MisreadsDevices):
    def distort(self, device):
        device["capacity"]["memory"]["value"] = "32000"


class SeesOneModel(MisreadsDevices):
    def distort(self, device):
        device["attributes"]["model"] = {"string": "a100"}


class SeesOnlyTheFirstOfAList(MisreadsDevices):
    def distort(self, device):
        for value in device["attributes"].values():
            value.get("strings", [])[1:] = []


class IgnoresGroups(MisreadsDevices):
    def distort(self, device):
        del device["consumesCounters"][0]["compatibilityGroups"]


class IgnoresNovelFields(MisreadsDevices):
    def distort(self, device):
        del device["novel"]


class ObeysEveryTaint(MisreadsDevices):
    def distort(self, device):
        device["taints"][0]["effect"] = "NoSchedule"


class SeesWholePools(Driver):
    def put(self, obj):
        if obj["kind"] == "ResourceSlice":
            obj = copy.deepcopy(obj)
            obj["spec"]["pool"]["resourceSliceCount"] = 1
        super().put(obj)


class WritesNothing(Driver):
    def allocations(self, pod):
        return {}


class FreesWithThePod(Driver):
    """It does not wait for the controller."""

    def drop(self, obj):
        super().drop(obj)
        for made in obj["status"].get("resourceClaimStatuses", ()) if obj["kind"] == "Pod" else ():
            self._ledger.dra.put_resource_claim(f"default/{made['resourceClaimName']}", None)

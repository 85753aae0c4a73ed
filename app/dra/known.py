"""Every field and value of DRA's objects that Berth knows, up to Kubernetes 1.37.

A field belongs here once it is honoured, refused in words of its own, or known to decide nothing.
For any other, no device is given.
"""

from app.model.known_fields import NODE_SELECTOR, AnyKey, Known, one_of, plain

SINGLE_KINDS = ("string", "int", "bool", "version")
LIST_KINDS = ("strings", "ints", "bools", "versions")
NODE_RESOURCES = ("nodeAllocatableResourceMappings", "nodeAllocatableResources")  # of 1.36, and of 1.37

_EFFECT = one_of("None", "NoSchedule", "NoExecute")
_TAINT = plain("key", "value", "timeAdded") | {"effect": _EFFECT}
_TOLERATION = plain("key", "value", "tolerationSeconds") | {
    "operator": one_of("Equal", "Exists"),
    "effect": _EFFECT,
}
_SELECTOR: Known = {"cel": plain("expression")}
_REACH = plain("nodeName", "allNodes") | {"nodeSelector": NODE_SELECTOR}
_COUNTERS = AnyKey(plain("value"))
_REQUEST_POLICY = plain("default", "validValues") | {"validRange": plain("min", "max", "step")}

CONSUMPTION: Known = plain("counterSet", "compatibilityGroups") | {"counters": _COUNTERS}
DEVICE: Known = {
    **plain("name", "allowMultipleAllocations"),
    **plain("bindsToNode", "bindingConditions", "bindingFailureConditions"),
    **_REACH,
    "attributes": AnyKey(plain(*SINGLE_KINDS, *LIST_KINDS)),
    "capacity": AnyKey(plain("value") | {"requestPolicy": _REQUEST_POLICY}),
    "consumesCounters": CONSUMPTION,
    "taints": _TAINT,
    **plain(*NODE_RESOURCES),
}
# Its devices are checked one by one, so that each spoils only itself.
SLICE: Known = {
    **plain("driver", "devices", "perDeviceNodeSelection", "partitionTypeAttribute", "skipNodeOperations"),
    **_REACH,
    "pool": plain("name", "generation", "resourceSliceCount"),
    "sharedCounters": plain("name") | {"counters": _COUNTERS},
}
TAINT_RULE: Known = {
    "deviceSelector": plain("driver", "pool", "device", "deviceClassName") | {"selectors": _SELECTOR},
    "taint": _TAINT,
}

# Configuration is for the driver, and is passed on whole.
DEVICE_CLASS: Known = plain("config", "extendedResourceName") | {"selectors": _SELECTOR}
_OPTION: dict[str, Known] = plain("deviceClassName", "count") | {
    "allocationMode": one_of("ExactCount", "All"),
    "selectors": _SELECTOR,
    "tolerations": _TOLERATION,
    "capacity": plain("requests"),
}
CLAIM_SPEC: Known = {
    "devices": {
        "requests": {
            "name": None,
            "exactly": _OPTION | plain("adminAccess"),
            "firstAvailable": _OPTION | plain("name"),
        },
        "constraints": plain("requests", "matchAttribute", "distinctAttribute"),
        "config": None,
    }
}
_RESULT = {
    **plain("request", "driver", "pool", "device", "adminAccess", "shareID", "consumedCapacity"),
    **plain("tolerations", "bindingConditions", "bindingFailureConditions", "skipNodeOperations"),
}
ALLOCATION: Known = {
    "devices": {"results": _RESULT, "config": None},
    "nodeSelector": NODE_SELECTOR,
    "allocationTimestamp": None,
}

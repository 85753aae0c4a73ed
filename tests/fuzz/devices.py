"""Odd objects of Dynamic Resource Allocation."""

from app.lab import dra_objects as dra
from tests.fuzz.values import INT64, NAMES
from tests.odd_json import with_parameters

_CLASSES = [*[dra.NVIDIA] * 4, dra.HAMI, *NAMES]
_DEVICES = ["gpu-0", "gpu-1", "gpu-2"]
_SELECTORS = [
    "true",
    "false",
    f"{dra.attribute('a')} == 1",
    f"has({dra.attribute('b')}) && {dra.attribute('b')}.isGreaterThan(semver('1.0.0'))",
    f"device.capacity['{dra.NVIDIA}'].a.compareTo(quantity('1e30')) < 0",
    "1 / 0 == 1",
    f"{dra.attribute('a')}.includes(1)",
    "device.driver.matches(device.driver + '(')",
]


def device_class(dice):
    built = dra.a_device_class(dice.name(), *dice.few(_SELECTORS))
    return with_parameters(built) if dice.chance(0.2) else built


def resource_slice(dice):
    node, counts = dice.node(), dice.chance()
    reach = dice.one({}, {}, {}, {"allNodes": True}, {"nodeSelector": dice.node_selector(1)})
    shared = {"sharedCounters": [{"name": "set", "counters": _counters(dice)}]} if counts else {}
    devices = [_device(dice, name, counts) for name in dice.few(_DEVICES, 3)]
    parts = {
        "part": dice.one(0, 0, 1),
        "parts": dice.one(1, 1, 1, 2, INT64),
        "generation": dice.one(0, 1, INT64),
    }
    more = reach | shared | dice.fields(0.1, skipNodeOperations=lambda: ["*"], novel=dice.text)
    return dra.a_slice(node, devices, driver=dice.one(dra.NVIDIA, dra.HAMI), **parts, **more)


def taint_rule(dice):
    selector = dice.fields(
        driver=lambda: dra.NVIDIA,
        pool=dice.node,
        device=lambda: dice.choice(_DEVICES),
        deviceClassName=lambda: dice.choice(_CLASSES),
        selectors=lambda: [{"cel": {"expression": dice.choice(_SELECTORS)}}],
    )
    spec = {"taint": dice.taint()} | dice.fields(0.8, deviceSelector=lambda: selector)
    kind = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule"}
    return kind | {"metadata": {"name": dice.name()}, "spec": spec}


def template(dice):
    return _asking(dice, dra.a_template)


def resource_claim(dice):
    built = _asking(dice, dra.a_resource_claim)
    if dice.chance(0.4):
        results = [_result(dice, request) for request in built["spec"]["devices"]["requests"]]
        allocation = {"devices": {"results": results}} | dice.fields(nodeSelector=dice.node_selector)
        user = {"resource": dice.one("pods", dice.text()), "name": dice.text(), "uid": dice.text()}
        built["status"] = {"allocation": allocation} | dice.fields(reservedFor=lambda: [user])
        built["metadata"]["finalizers"] = dice.few([dra.FINALIZER])
    return built


def _asking(dice, build):
    def request(name):
        if dice.chance(0.2):
            return dra.first_available(name, *(_request(dice, each) for each in dice.few(NAMES, 3, 1)))
        return _request(dice, name)

    constraint = {dice.one("matchAttribute", "distinctAttribute"): f"{dra.NVIDIA}/{dice.name()}"}
    requests = map(request, dice.few(NAMES, 2, 1))
    built = build(dice.name(), *requests, **dice.fields(0.2, constraints=lambda: [constraint]))
    return with_parameters(built) if dice.chance(0.2) else built


def _request(dice, name):
    number = dice.one({}, {}, {}, {"allocationMode": "All"}, {"count": dice.one(1, 2, 33, INT64)})
    more = dice.fields(
        0.2,
        tolerations=lambda: dice.some(dice.toleration),
        capacity=lambda: {"requests": {dice.name(): dice.signed_quantity()}},
    )
    return dra.a_request(
        name, *dice.few(_SELECTORS, dice.chance(1)), of=dice.choice(_CLASSES), **number, **more
    )


def _result(dice, request):
    name = "/".join(each["name"] for each in (request, *request.get("firstAvailable", ())[:1]))
    device = {"driver": dice.one(dra.NVIDIA, dra.HAMI), "pool": dice.node(), "device": dice.choice(_DEVICES)}
    share = {
        "shareID": f"00000000-0000-4000-8000-{dice.randrange(10**12):012}",
        "consumedCapacity": {dice.name(): dice.signed_quantity()},
    }
    return {"request": name} | device | dice.one({}, share, dra.NEEDS_ATTACHING, {"novel": dice.text()})


def _device(dice, name, counts):
    def attribute():
        return dice.one(1, -INT64, True, "", dice.text()[:12], {"version": dice.one("1.2.3", "0.0.0-a.0+b")})

    def newer_attribute():
        return dice.one({"ints": [1, -INT64]}, {"strings": []}, {"versions": ["1.2.3"]}, {"novel": [{}]})

    def consumption():
        groups = dice.fields(compatibilityGroups=lambda: dice.few(NAMES))
        return [{"counterSet": "set", "counters": _counters(dice)} | groups]

    def capacity():
        bounds = {"min": "0"} | dice.fields(step=lambda: dice.one("1", "1m", "1n"), max=lambda: "1")
        policy = {"default": "1"} | dice.one({"validRange": bounds}, {"validValues": ["0", "1"]})
        policies = dice.fields(0.5 * is_shared, requestPolicy=lambda: policy)
        return {"value": dice.one("1", dice.signed_quantity())} | policies

    is_shared = dice.chance()
    attributes = {key: attribute() for key in dice.few([*NAMES, "productName", "uuid"], 3)}
    attributes |= dice.fields(0.1, a=newer_attribute)
    more = dice.fields(0.2, taints=lambda: [dice.taint()])
    more |= dice.fields(0.7 * counts, consumesCounters=consumption)
    more |= dice.fields(0.05, novel=dice.text, nodeAllocatableResources=lambda: {dice.text(): {}})
    more |= dra.NEEDS_ATTACHING if dice.chance(0.1) else {}
    capacities = {key: capacity() for key in dice.few(NAMES)}
    return dra.a_device(
        name, {"type": "gpu"} | attributes, capacities, allowMultipleAllocations=is_shared, **more
    )


def _counters(dice):
    return {"memory": {"value": dice.signed_quantity()}}

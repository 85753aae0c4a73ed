"""Fields of Kubernetes 1.35 to 1.37, and two that stand for a later release: their objects and meaning.

The stand-in scheduler knows the made-up `spec.onlyInZone` and the effect `NoAdmit`, and Berth does not.
"""

GRADES = ("9", "80", "700", "080")  # as text they sort the other way, and the last is no integer
NEW_FIELD, NEW_EFFECT = "onlyInZone", "NoAdmit"

_GRADE, _FAULT = "example.com/grade", "example.com/fault"
_RESTART_ALL = "RestartAllContainersOnContainerExits"


def add_to_node(node, grade=None, declares=False, new_effect=False):
    taints = [{"key": _GRADE, "value": grade, "effect": "NoSchedule"}] if grade else []
    taints += [{"key": _FAULT, "effect": NEW_EFFECT}] if new_effect else []
    if taints:
        node["spec"]["taints"] = [*node["spec"].get("taints", ()), *taints]
    if declares:
        node["status"]["declaredFeatures"] = [_RESTART_ALL]
    return node


def add_to_pod(pod, grades=None, restarts_all=False, tolerates_new_effect=False, only_in=None):
    spec = pod["spec"]
    if grades:
        spec["tolerations"].append({"key": _GRADE, "operator": grades[0], "value": grades[1]})
    if tolerates_new_effect:
        spec["tolerations"].append({"key": _FAULT, "operator": "Exists"})
    if restarts_all:
        rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}
        spec["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
    if only_in:
        spec[NEW_FIELD] = only_in


def ask_at_pod_level(pod):
    if cpu := pod["spec"]["containers"][0]["resources"]["limits"].pop("cpu", None):
        pod["spec"]["resources"] = {"requests": {"cpu": cpu}}


def resized(pod, is_infeasible):
    """The changes to its spec and status. The kubelet never gives more, and never gets round to less."""
    has = pod["status"].get("resources", pod["spec"]["resources"])
    waits = (
        {"type": "PodResizePending", "reason": "Infeasible"}
        if is_infeasible
        else {"type": "PodResizeInProgress"}
    )
    scheduled = next(each for each in pod["status"]["conditions"] if each["type"] == "PodScheduled")
    return {
        "spec": {"resources": {"requests": {"cpu": "100" if is_infeasible else "1m"}}},
        "status": {"resources": has, "conditions": [scheduled, scheduled | waits]},
    }


def pod_level_request(pod):
    """What it has, once it has been resized."""
    return pod["status"].get("resources", pod["spec"].get("resources", {})).get("requests", {})


def name_of_taint(taint):
    return f"{taint['key']}={taint['value']}" if "value" in taint else taint["key"]


def tolerated(toleration):
    """The names of the taints that it covers."""
    if toleration["operator"] == "Exists":
        return [toleration["key"]]
    bound, numbers = int(toleration["value"]), [int(each) for each in GRADES if not each.startswith("0")]
    within = [n for n in numbers if (n > bound if toleration["operator"] == "Gt" else n < bound)]
    return [f"{toleration['key']}={number}" for number in within]


def needed_features(spec):
    return frozenset([_RESTART_ALL] if "restartPolicyRules" in spec["containers"][0] else [])


def broken_new_rule(pod, node):
    if not pod.needs <= node.features:
        return "node(s) didn't match Pod's required features"
    return "node(s) were in another zone" if pod.only_in not in ("", node.labels.get("zone")) else None

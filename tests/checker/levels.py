"""Required levels: which pods must stay together, and in which sets of nodes."""

import re

from tests.checker.gangs import in_subgroup_of, subgroup_of
from tests.checker.labels import matches
from tests.checker.state import SUBGROUP


def ties(state, pod):
    """For each level that binds the pod: its name, the names of the pods that it binds, and its domains."""
    fellows = [other for other in state.pods.values() if _are_fellows(pod, other) and not other.succeeded]
    if pod.group:
        found = [(label, fellows) for label in dict.fromkeys(f.level for f in fellows) if label]
    else:
        found = [(pod.level, [f for f in fellows if f.level == pod.level])] if pod.level else []
    if pod.subgroup_level and (name := pod.labels.get(SUBGROUP)):
        found.append((pod.subgroup_level, [f for f in fellows if f.labels.get(SUBGROUP) == name]))
    if pod.template_level:
        alike = [f for f in fellows if f.template_level and (f.owner, f.role) == (pod.owner, pod.role)]
        found.append((pod.template_level, alike))
    if pod.replica_level:
        found.append((pod.replica_level, [f for f in fellows if f.replica == pod.replica]))
    if tier := state.group_of(pod).tier:
        found.append((tier, fellows))
    if (subgroup := subgroup_of(state, pod)) and subgroup[0].tier:
        found.append((subgroup[0].tier, in_subgroup_of(state, pod, fellows)))
    return [(str(level), {p.name for p in pods}, _domains(state, level)) for level, pods in found]


def lacks_domain(state, pod):
    """Whether any level of its gang has no domain at all, be it for members that could be left out."""
    members = [member for member in state.members(pod.group) or [pod] if member.waits]
    tiers = (policy.tier for policy in state.group_of(pod).policies if policy.tier)
    if not all(_domains(state, tier) for tier in tiers):
        return True
    return not all(domains for member in members for *_, domains in ties(state, member))


def broken_level(pod_ties, node, others):
    """`others` are the pods that count as present, each with its node."""
    for level, names, domains in pod_ties:
        anchors = {other.node for other in others if other.name in names and other.runs}
        if not any(node in domain for domain in [d for d in domains if d & anchors] or domains):
            return level
    return None


def _are_fellows(pod, other):
    if pod.group or other.group:
        return pod.group == other.group
    return pod.owner == other.owner if pod.owner else pod.name == other.name


def _domains(state, level):
    if isinstance(level, str):
        return _by_label(state, level)
    if not state.hyper_nodes:
        labels = () if level.name else state.topology_labels[-level.number :]
        return [domain for label in labels for domain in _by_label(state, label)]
    hyper_nodes = state.hyper_nodes.values()
    named = (each.tier for each in hyper_nodes if each.tier_name == level.name)
    highest = max(named, default=0) if level.name else level.number
    return list(filter(None, (_nodes_under(state, each) for each in hyper_nodes if each.tier <= highest)))


def _by_label(state, label):
    domains = {}
    for node in state.nodes.values():
        if label in node.labels:
            domains.setdefault(node.labels[label], set()).add(node.name)
    return list(domains.values())


def _nodes_under(state, hyper_node, path=()):
    """None if the way down leads into a cycle."""
    if hyper_node.name in path:
        return None
    nodes = set()
    for member in hyper_node.members:
        if member["type"] == "Node":
            nodes |= {n.name for n in state.nodes.values() if _picks(member["selector"], n.name, n.labels)}
            continue
        for lower in (h for h in state.hyper_nodes.values() if _picks(member["selector"], h.name, {})):
            if (below := _nodes_under(state, lower, (*path, hyper_node.name))) is None:
                return None
            nodes |= below
    return nodes


def _picks(selector, name, labels):
    if "exactMatch" in selector:
        return name == selector["exactMatch"]["name"]
    if "regexMatch" in selector:
        return bool(re.search(selector["regexMatch"]["pattern"], name))
    return matches(selector["labelMatch"], labels)

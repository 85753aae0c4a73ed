"""The rules between pods, as kube-scheduler's plugins judge them and in their words.

`others` are the pods that count as present, each with its node. Terminating ones are among them.
"""

from tests.checker.labels import matches

PORTS = "node(s) didn't have free ports for the requested pod ports"
SPREAD = "node(s) didn't match pod topology spread constraints"
SPREAD_LABEL = f"{SPREAD} (missing required label)"
AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
THEIR_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"
REFUSALS = (PORTS, SPREAD, SPREAD_LABEL, AFFINITY, ANTI_AFFINITY, THEIR_ANTI_AFFINITY)

_ANY_ADDRESS = "0.0.0.0"


def broken_pod_rule(state, pod, node, others):
    """The first that fails, in the order of the plugins."""
    if pod.ports and any(_share_a_port(pod, other) for other in others if other.node == node.name):
        return PORTS
    if pod.spread and (refusal := _broken_spread(state, pod, node, others)):
        return refusal
    if pod.affinity and not _has_company(state, pod, node, others):
        return AFFINITY
    if pod.anti_affinity and any(_repels(state, pod, other, node, other.node) for other in others):
        return ANTI_AFFINITY
    if any(_repels(state, other, pod, node, other.node) for other in others if other.anti_affinity):
        return THEIR_ANTI_AFFINITY
    return None


def is_drawn_to(state, pod, other):
    """Only a pod that matches all of the terms counts for any of them."""
    return bool(pod.affinity) and all(_selects(state, pod, term, other) for term in pod.affinity)


def _selects(state, owner, term, pod):
    names, selector = term.get("namespaces", ()), term.get("namespaceSelector")
    if not names and selector is None:
        names = [owner.namespace]
    in_scope = pod.namespace in names or matches(selector, state.namespaces.get(pod.namespace, {}))
    return in_scope and matches(term.get("labelSelector"), pod.labels)


def _are_together(state, key, node, other_node):
    return key in node.labels and node.labels[key] == state.nodes[other_node].labels.get(key)


def _repels(state, owner, pod, node, other_node):
    return any(
        _are_together(state, term["topologyKey"], node, other_node) and _selects(state, owner, term, pod)
        for term in owner.anti_affinity
    )


def _has_company(state, pod, node, others):
    keys = [term["topologyKey"] for term in pod.affinity]
    if not all(key in node.labels for key in keys):
        return False
    hosts = [other.node for other in others if is_drawn_to(state, pod, other)]
    if not any(key in state.nodes[host].labels for host in hosts for key in keys):
        return is_drawn_to(state, pod, pod)  # or the first of its kind could never start
    return all(any(_are_together(state, key, node, host) for host in hosts) for key in keys)


def _share_a_port(pod, other):
    return any(
        (port, protocol) == theirs[:2] and (address == theirs[2] or _ANY_ADDRESS in (address, theirs[2]))
        for port, protocol, address in pod.ports
        for theirs in other.ports
    )


def _broken_spread(state, pod, node, others):
    for rule in pod.spread:
        if rule["topologyKey"] not in node.labels:
            return SPREAD_LABEL
        counts = _counts_by_domain(state, pod, rule, others)
        fewest = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
        here = counts.get(node.labels[rule["topologyKey"]], 0) + matches(rule["labelSelector"], pod.labels)
        if here - fewest > rule["maxSkew"]:
            return SPREAD
    return None


def _counts_by_domain(state, pod, rule, others):
    domains = {
        name: node.labels[rule["topologyKey"]]
        for name, node in state.nodes.items()
        if all(each["topologyKey"] in node.labels for each in pod.spread)
        if rule.get("nodeAffinityPolicy") == "Ignore" or pod.selector.items() <= node.labels.items()
        if rule.get("nodeTaintsPolicy") != "Honor" or node.taints <= pod.tolerations
    }
    counts, own = dict.fromkeys(domains.values(), 0), pod.labels
    alike = {key: own[key] for key in rule.get("matchLabelKeys", ()) if key in own}
    for other in others:
        if other.node in domains and other.namespace == pod.namespace and other.deleted_at is None:
            is_alike = alike.items() <= other.labels.items()
            counts[domains[other.node]] += is_alike and matches(rule["labelSelector"], other.labels)
    return counts

"""An Indexed Job that is meant to run whole, and whose first pod ties the rest to its required domain."""

from dataclasses import replace

from tests.checker.dra_charges import charged_beside
from tests.checker.limits import broken_limit, broken_pool_limit
from tests.checker.room import arrange
from tests.checker.state import CORDONED, UNREACHABLE


def chooses_domain(state, pod):
    if pod.group or not (pod.runs_whole and pod.at_once > 1 and (pod.level or pod.template_level)):
        return False
    return not any(other.runs and other.owner == pod.owner for other in state.pods.values())


def could_follow(state, pod, staying, *, keeps_limits=False):
    """Whether the rest of the Job would fit in the domain of this placed pod, beside only those that stay."""
    state, rest = _with_its_job(state, pod, staying)

    def accepts(placed):
        return not keeps_limits or _keeps_limits(state.without([pod.name]), [pod, *placed])

    return bool(arrange(state, rest, accepts=accepts, in_any_order=False))


def could_ever_be_whole(state, pod, *, keeps_limits=True):
    """In some domain, if all were empty and no node were cordoned or unreachable. Else it is a sweep."""
    passing = {CORDONED, UNREACHABLE}
    nodes = {name: n._replace(cordoned=False, taints=n.taints - passing) for name, n in state.nodes.items()}
    first = without_pod_rules(state.pods[pod.name])
    state, rest = _with_its_job(replace(state, nodes=nodes), first, ())
    return bool(
        arrange(state, [first, *rest], accepts=lambda ps: not keeps_limits or _keeps_limits(state, ps))
    )


def without_pod_rules(pod):
    return pod._replace(affinity=[], anti_affinity=[], spread=[], ports=[])


def _keeps_limits(state, placed):
    placed = charged_beside(state, placed)
    return not (broken_limit(state, placed) or broken_pool_limit(state, placed))


def _with_its_job(state, pod, staying):
    rest, claims = [], dict(state.resource_claims)
    for at in range(1, pod.at_once):
        own = {f"{name}/{at}": claims[name] for name in pod.resource_claims}
        claims |= {name: claim._replace(name=name) for name, claim in own.items()}
        fellow = pod._replace(name=f"{pod.name}/{at}", resource_claims=tuple(own))
        rest.append(fellow._replace(node="", cards=(), devices=()))
    return replace(state, pods={}, resource_claims=claims).with_pods([*staying, pod, *rest]), rest

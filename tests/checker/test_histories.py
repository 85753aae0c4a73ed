"""Berth on generated histories. `make explore` runs more, and shrinks those that fail."""

import pytest

from tests.checker.check import check_seeds
from tests.checker.generator import FIRST_WITH_ALL, FIRST_WITH_GATE, FIRST_WITH_TENANTS

FEATURES = {
    "a backfill",
    "a card is shared",
    "a gang gets MIG instances",
    "a model is selected",
    "an eviction from a MIG card",
    "a denied Binding",
    "a drain",
    "a further subgroup starts",
    "a gang of unlike members starts",
    "a gang starts",
    "a gang with anti-affinity starts",
    "a gang with minSubGroups starts",
    "a gang with pod affinity starts",
    "a gang with roles starts",
    "a gang with spread starts",
    "a group with minResources starts",
    "a late group",
    "a leader starts before its workers",
    "a level has no domain",
    "a move",
    "a new run of a job",
    "a node changes its pool or group",
    "a node is relabelled",
    "a nomination by Berth",
    "a non-preemptable pod starts",
    "a plan in phase evicting",
    "a plan in phase quota",
    "a plan in phase ready",
    "a plan in phase reserved",
    "a pod has waited for a group",
    "a pod joins its domain",
    "a pod lingers",
    "a queue is deleted",
    "a reclaim",
    "a reclaim among pools",
    "a reclaim by a queue with deserved",
    "a reclaim under one parent",
    "a refusal for a guarantee",
    "a refusal for a host port",
    "a refusal for a pool's limit",
    "a refusal for another pod's anti-affinity",
    "a refusal for anti-affinity",
    "a refusal for capability",
    "a refusal for minResources",
    "a refusal for pod affinity",
    "a refusal for podGroupNumber",
    "a refusal for spread",
    "a replacement",
    "a reservation for a short gang",
    "a reservation in a domain",
    "a restart",
    "a selector is met",
    "a short gang is made whole",
    "a start in a cycle of queues",
    "a start in a namespace's queue",
    "a start in a pool with settings",
    "a start in a required level",
    "a start in a subgroup's level",
    "a start in a subgroup's tier",
    "a start in a template's level",
    "a start in a tier of labels",
    "a start in a Volcano Queue",
    "a start under a HyperNode",
    "a start under a missing parent",
    "a start under a parent",
    "a start under a queue's affinity",
    "a stuck pod",
    "a stuck pod on a lost node",
    "a taint is tolerated",
    "a term with a namespaceSelector",
    "a yield",
    "an elastic member starts",
    "an eviction after minRuntime",
    "an eviction by Berth",
    "an eviction by kube-scheduler",
    "an eviction for a gang",
    "an eviction from a shared card",
    "an eviction in a domain",
    "an eviction of a backfill",
    "an eviction of a gang",
    "an eviction under a budget",
    "DRA: All is met",
    "DRA: a constraint is met",
    "DRA: a device goes",
    "DRA: a device is shared",
    "DRA: a device that all nodes reach",
    "DRA: a gang shares a ResourceClaim",
    "DRA: a gang starts",
    "DRA: a later subrequest is met",
    "DRA: a plan beside devices that are yet to be freed",
    "DRA: a reclaim",
    "DRA: a refusal for capability",
    "DRA: a reservation",
    "DRA: a selector is met",
    "DRA: a start after a crash",
    "DRA: a start in a domain",
    "DRA: a taint is tolerated",
    "DRA: an allocation is undone",
    "DRA: an eviction",
    "DRA: lone pods share a ResourceClaim",
    "DRA: several requests are met",
    "gate: a crash at the gate",
    "gate: a gang passes",
    "gate: a patch fails",
    "gate: a pod with devices passes",
    "gate: an eviction for a pod that passed",
    "gate: another gate stays",
    "gate: kept, collects for",
    "gate: kept, in pool",
    "gate: kept, minResources",
    "gate: kept, over capability",
    "gate: kept, podGroupNumber",
    "gate: subgroups pass",
    "promise 1: a borrower is protected",
    "promise 1: an entitled workload had to reclaim",
    "promise 1: protected by PodDisruptionBudget",
    "promise 1: protected by deserved",
    "promise 1: protected by guarantee",
    "promise 1: protected by minRuntime",
    "promise 1: protected by preemptable",
    "promise 1: protected by preemptionPolicy",
    "promise 1: protected by priority",
    "promise 1: protected by reclaimable",
    "promise 2: a reclaim from a queue with a deserved",
    "promise 3: a set of another harm would do",
    "promise 3: an eviction is compared",
    "promise 4: a workload waits behind a service",
    "promise 5: a rest while pods wait",
    "promise 5: three rivals for a reserved node",
    "real: a filler is evicted",
    "real: a grace period is capped",
    "real: a pod is nominated while its victims leave",
    "real: a refusal for a volume",
    "real: a service starts",
    "real: a start with a volume",
    "real: a verb in a pause",
    "real: a victim strands its node",
    "real: an event in a pause",
    "real: an eviction after an interrupted search",
    "tenant: a PodGroup is edited",
    "tenant: a refusal for confinement",
    "tenant: a refusal for maxPriority",
    "tenant: a start beside its queue's outsider",
    "tenant: an odd object",
    "tenant: running pods are edited",
}
WITH_DRA = (
    324,
    345,
    348,
    390,
    441,
    609,
    627,
    840,
    915,
    1062,
    1419,
    1770,
    3414,
)  # few that cover it, and some that found faults
WITH_GATE = [
    FIRST_WITH_GATE + n for n in (7, 8, 9, 31, 76, 104, 112, 136, 225, 253, 338, 410, 446, 468, 1373, 1405)
]
WITH_ALL = [FIRST_WITH_ALL + n for n in (*range(2000, 2040), 2051, 2052)]
WITH_TENANTS = [FIRST_WITH_TENANTS + n for n in (*range(24), 238, 243, 254)]

RARE = (
    299,  # a leader starts alone
    20136,  # a pool with no nodes promises devices to pods that are not preemptable
    20187,  # a HyperNode goes from under a ready plan
    22127,  # a short gang preempts as it is being evicted
    700757,  # every member of a reserved gang is replaced
    700830,  # a plan waits for the ResourceClaim of a victim that has gone
    701284,  # one member of a subgroup succeeds and goes, and the other is replaced
    701858,  # a gang is planned after a pod that its spread selects
    702264,  # victims' replacements join the ResourceClaim whose quota is awaited
    702266,  # a pool has quota for one member of a preempting gang, but not for two
    702513,  # a pod takes the room of a gang whose spread selects it
    703582,  # only some of a controller's pods ask for a level
    800825,  # a victim of a yield could reclaim its room at once
    900833,  # moving one member of a reserved gang would break another's spread
    900882,  # a pod passes a reservation on another node, for a device that both nodes reach
    910008,  # a reservation is repelled by the one that it has passed, on another node
    1700083,  # an elastic member with no controller waits until all its fellows have succeeded
    1700273,  # a pod that asks for no level is held for beside one that does
    1900720,  # gated pods ask for shares of several cards, and no node has such cards
    2002260,  # a preemptor is a borrower only by the GPUs that it strands
    2002312,  # a service starts in the room that a workload collects quota for
    2002364,  # services keep a group from its minResources
    2002445,  # a service and an idle guarantee leave a gang too little
)


@pytest.mark.timeout(900)
def test_every_property_holds_and_every_feature_occurs():
    """As two tests, on two workers, they would play every history twice."""
    faults, seen = check_seeds([*range(70), *WITH_DRA, *WITH_GATE, *WITH_ALL, *WITH_TENANTS, *RARE])
    failing = {
        fault.property: f"--seed {seed}: {fault.text}" for seed, found in faults.items() for fault in found
    }
    assert not failing
    assert not FEATURES - seen.keys()

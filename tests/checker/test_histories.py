"""Berth on a few hundred generated histories. `make explore` runs more, and shrinks those that fail."""

import pytest

from tests.checker.check import check_seeds

FEATURES = {
    "a backfill",
    "a card is shared",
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
}


@pytest.fixture(scope="module")
def checked():
    return check_seeds([*range(200), 299])  # the last is the first in which a leader starts alone


def test_every_property_holds(checked):
    faults, _ = checked
    failing = {
        fault.property: f"--seed {seed}: {fault.text}" for seed, found in faults.items() for fault in found
    }
    assert not failing


def test_every_feature_occurs(checked):
    _, seen = checked
    assert not FEATURES - seen.keys()

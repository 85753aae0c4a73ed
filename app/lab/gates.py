"""Feature gates that make Kubernetes 1.34 behave as much like a later release as it can."""

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from app.lab.errors import LabError
from app.lab.programs import minor_version

# Every gate that is off by default in 1.34 and on by default in 1.36.
GATES_OF_1_36 = (
    "ClearingNominatedNodeNameAfterBinding",
    "ComponentFlagz",
    "ComponentStatusz",
    "ContainerRestartRules",
    "CustomCPUCFSQuotaPeriod",
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
    "DeploymentReplicaSetTerminatingReplicas",
    "EnvFiles",
    "HPAConfigurableTolerance",
    "HostnameOverride",
    "ImageVolume",
    "InformerResourceVersion",
    "KubeletCrashLoopBackOffMax",
    "KubeletEnsureSecretPulledImages",
    "MutableCSINodeAllocatableCount",
    "MutatingAdmissionPolicy",
    "NodeLogQuery",
    "NominatedNodeNameForExpectation",
    "PodTopologyLabelsAdmission",
    "RelaxedServiceNameValidation",
    "ResourceHealthStatus",
    "StrictIPCIDRValidation",
    "UnknownVersionInteroperabilityProxy",
    "WatchCacheInitializationPostStartHook",
    "WatchListClient",
)

# The versions that a gate needs and that are off by default, by minor release. Without its version, a program
# waits for ever for a list of the gate's kind.
_NEEDED_VERSIONS = {
    "DRADeviceTaints": {
        33: "resource.k8s.io/v1alpha3",
        34: "resource.k8s.io/v1alpha3",
    },
    "DRADeviceTaintRules": {
        35: "resource.k8s.io/v1alpha3",
        36: "resource.k8s.io/v1beta2",
    },
    "MutatingAdmissionPolicy": {
        34: "admissionregistration.k8s.io/v1beta1",
        35: "admissionregistration.k8s.io/v1beta1",
    },
}


def gates_asked_for(programs: Path) -> Sequence[str]:
    """By BERTH_DEFAULT_GATES, for every lab that names none of its own."""
    release = os.environ.get("BERTH_DEFAULT_GATES")
    if not release:
        return ()
    if release != "1.36":
        raise LabError(f"BERTH_DEFAULT_GATES can only be 1.36, not {release!r}")
    if (minor := minor_version(programs)) < 34:
        raise LabError(f"BERTH_DEFAULT_GATES needs Kubernetes 1.34 or later, not 1.{minor}")
    return GATES_OF_1_36


def gates_to_set(programs: Path, wanted: Sequence[str]) -> list[str]:
    """Those that are off in this release. The programs refuse a gate that they do not know, or no longer."""
    if not wanted:
        return []
    if "DRADeviceTaints" in wanted:
        wanted = [*wanted, "DRADeviceTaintRules"]  # the rules have had a gate of their own since 1.35
    return [gate for gate in dict.fromkeys(wanted) if gate in _off_by_default(programs)]


def versions_to_serve(programs: Path, gates: Sequence[str]) -> list[str]:
    needed = (
        _NEEDED_VERSIONS[gate].get(minor_version(programs)) for gate in gates if gate in _NEEDED_VERSIONS
    )
    return [version for version in needed if version]


@cache
def _off_by_default(programs: Path) -> frozenset[str]:
    """The help has lines such as `kube:DRADeviceTaints=true|false (ALPHA - default=false)`."""
    printed = subprocess.run(
        [programs / "kube-apiserver", "--help"], capture_output=True, text=True, check=True
    )
    return frozenset(re.findall(r"(\w+)=true\|false \(\w+ - default=false\)", printed.stdout))

"""Vendors of whole devices beside NVIDIA: their resource names, and the node label that tells the model."""

from collections.abc import Collection
from typing import NamedTuple

NVIDIA_PRODUCT = "nvidia.com/gpu.product"
NVIDIA_DOMAINS = ("nvidia.com/", "volcano.sh/", "aliyun.com/")  # of the plugins that serve its cards


class _Vendor(NamedTuple):
    label: str
    resources: tuple[str, ...]
    # The same chips under other names. They are counted like any extended resource, but are no more devices.
    aliases: tuple[str, ...] = ()


_AMD_PARTITIONS = tuple(
    f"amd.com/{compute}_nps{memory}"
    for compute in ("spx", "dpx", "tpx", "qpx", "cpx")
    for memory in (1, 2, 4, 8)
)
_VENDORS = (
    _Vendor("amd.com/gpu.product-name", ("amd.com/gpu", *_AMD_PARTITIONS)),
    _Vendor("cloud.google.com/gke-tpu-accelerator", ("google.com/tpu",)),
    _Vendor("habana.ai/device.type", ("habana.ai/gaudi",)),
    _Vendor(
        "node.kubernetes.io/instance-type",
        ("aws.amazon.com/neuron",),
        aliases=("aws.amazon.com/neuroncore", "aws.amazon.com/neurondevice"),
    ),
)

OTHER_VENDORS_DEVICES = tuple(name for vendor in _VENDORS for name in vendor.resources)
LABEL_OF = {name: vendor.label for vendor in _VENDORS for name in (*vendor.resources, *vendor.aliases)}


def model_labels(resources: Collection[str]) -> tuple[str, ...]:
    """The labels that could tell the model of devices with these names.

    Amounts do not matter, since a name stays at 0 while its plugin restarts. NVIDIA's label also counts
    where no vendor's name is, since its DRA driver advertises none.
    """
    named = {LABEL_OF.get(name) for name in resources}
    others = tuple(vendor.label for vendor in _VENDORS if vendor.label in named)
    if others and not any(name.startswith(NVIDIA_DOMAINS) for name in resources):
        return others
    return (NVIDIA_PRODUCT, *others)

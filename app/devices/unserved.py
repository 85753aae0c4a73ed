"""Sharing plugins that Berth does not speak. They would fail a pod that is bound with no card written.

Most have resources that no other plugin has, so the pod alone tells. The rest are known by a register on
the node, since the vendor's plugin for whole devices may use the same name.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

_ILUVATAR_CHIPS = ("MR-V100", "MR-V50", "BI-V100", "BI-V150")

_BY_VENDOR = {
    "Cambricon": ("cambricon.com/", ("vmlu", "mlu.smlu.vmemory", "mlu.smlu.vcore")),
    "Enflame": ("enflame.com/", ("drs-gcu", "gcu-memory", "gcu-core", "vgcu", "vgcu-percentage")),
    "Huawei": ("huawei.com/", ("npu-core",)),
    "Iluvatar": (
        "iluvatar.ai/",
        (
            *(chip + part for chip in _ILUVATAR_CHIPS for part in ("-vgpu", ".vMem", ".vCore")),
            *("vgpu", "vcuda-memory", "vcuda-core"),  # in earlier releases of HAMi
        ),
    ),
    "Kunlun": ("kunlunxin.com/", ("vxpu", "vxpu-memory")),
    "MetaX": ("metax-tech.com/", ("sgpu", "vmemory", "vcore")),
    "Moore Threads": ("mthreads.com/", ("vgpu", "sgpu-memory", "sgpu-core")),
}

VENDOR_OF = {domain + name: vendor for vendor, (domain, names) in _BY_VENDOR.items() for name in names}

_SLOTS_OF = {
    "hami.io/node-biren-register": "birentech.com/gpu",
    "hami.io/node-va-register": "vastaitech.com/va",
    "hami.io/node-register-xpu": "kunlunxin.com/vxpu",
    **{f"hami.io/node-{chip}-register": f"iluvatar.ai/{chip}-vgpu" for chip in _ILUVATAR_CHIPS},
}
# Only a node's register tells whether HAMi gives these out, so the scheduler must ask Berth about them.
AMBIGUOUS = frozenset(_SLOTS_OF.values() - VENDOR_OF.keys())

_REGISTER_PREFIX = "hami.io/node-"


class Withheld(NamedTuple):
    """A node's resource that no pod can have, because of a register that Berth does not know."""

    resource: str
    register: str


def unserved_flaw(resource: str) -> str:
    return (
        f"{resource} belongs to a plugin that shares {VENDOR_OF[resource]}'s cards, "
        "which Berth cannot serve; give the pod to that plugin's own scheduler"
    )


def registers_in(annotations: Iterable[str]) -> list[str]:
    return [key for key in annotations if "register" in key and key.startswith(_REGISTER_PREFIX)]


def counted_by(register: str, advertised: Collection[str], known: Collection[str]) -> set[str]:
    """The resources that could be the slots of the cards in a register that no dialect reads.

    A new plugin's key will have a word of its vendor's, as `hami.io/node-biren-register` has. If no resource
    has that word, it could be any that Berth does not know.
    """
    if (usual := _SLOTS_OF.get(register, "")) in advertised:
        return {usual}
    word = register.removeprefix(_REGISTER_PREFIX).replace("register", "").strip("-").lower()
    extended = [name for name in advertised if "/" in name]
    domains = {name.partition("/")[0] for name in extended if word and word in name.lower()}
    if domains:
        return {name for name in extended if name.partition("/")[0] in domains}
    return {name for name in extended if name not in known}

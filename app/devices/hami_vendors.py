"""The table of HAMi's plugins for other vendors than NVIDIA, with the defaults of HAMi 2.10's chart."""

from collections.abc import Callable, Collection, Mapping

from app.devices.hami_ascend import Ascend, Chip
from app.devices.hami_family import Filters, HamiFamily, Row
from app.devices.options import Options

AMD = Row(
    number="amd.com/gpu",
    memory="amd.com/gpumem",
    cores="amd.com/gpucores",
    register="hami.io/node-amd-register",
    key="amd",
    kind="",
    filters=Filters(
        "amd.com/use-gpu-uuid", "amd.com/nouse-gpu-uuid", "amd.com/use-gputype", "amd.com/nouse-gputype"
    ),
    default_cores=100,
    cores_in_units=True,
    frees_init=False,
    # It calls the pod done after the first container, and then finds no pod for the second.
    serves_one_container=True,
    notes_of_plugin=("hami.io/amd-cu-allocated",),
)

HYGON = Row(
    number="hygon.com/dcunum",
    memory="hygon.com/dcumem",
    cores="hygon.com/dcucores",
    register="hami.io/node-dcu-register",
    key="dcu",
    kind="DCU",
    filters=Filters(
        "hygon.com/use-gpuuuid", "hygon.com/nouse-gpuuuid", "hygon.com/use-dcutype", "hygon.com/nouse-dcutype"
    ),
    default_cores=100,
    frees_init=False,
    slices_one_card=True,
)

_OF_64_GIB = {16384: "vir05_1c_16g", 32768: "vir10_3c_32g"}

ASCEND = (
    Chip("Ascend310P", 24576, {3072: "vir01", 6144: "vir02", 12288: "vir04"}),
    Chip("Ascend910A", 32768, {2184: "vir02", 4369: "vir04", 8738: "vir08", 17476: "vir16"}),
    Chip("Ascend910B2", 65536, {8192: "vir03_1c_8g", 16384: "vir06_1c_16g", 32768: "vir12_3c_32g"}),
    Chip("Ascend910B3", 65536, _OF_64_GIB),
    Chip("Ascend910B4", 32768, {8192: "vir05_1c_8g", 16384: "vir10_3c_16g"}),
    Chip("Ascend910B4-1", 65536, _OF_64_GIB),
    Chip("Ascend910C", 65536, _OF_64_GIB, in_pairs=True),
)

# On a node with no register, these count whole cards of the vendor's own plugin.
NUMBERS = (AMD.number, HYGON.number, *(chip.row.number for chip in ASCEND))

_AMD, _HYGON = "hami-amd", "hami-hygon"
DOMAIN_OF = {Ascend.name: "huawei.com/", _AMD: "amd.com/", _HYGON: "hygon.com/"}  # by dialect


def vendor_dialects(
    rename: Callable[[str], str], options: Mapping[str, str], ignored: Collection[str]
) -> list[HamiFamily]:
    """A row is left out if one of its resources is to be ignored."""

    def rows(*usual: Row) -> list[Row]:
        renamed = (row.renamed(rename) for row in usual)
        return [row for row in renamed if not any(name in ignored for name in (row.number, *row.parts))]

    return [
        Ascend(ASCEND, rows(*(chip.row for chip in ASCEND)), Options(Ascend.name, options)),
        HamiFamily(_AMD, rows(AMD)),
        HamiFamily(_HYGON, rows(HYGON)),
    ]

"""What each plugin counts a card's memory in."""

from app.devices.aliyun import Aliyun
from app.devices.cards import Card
from app.devices.hami import Hami
from app.devices.hami_vendors import DOMAIN_OF

PLUGIN_UNITS = "units"  # MiB times a factor that the plugin does not publish on the node


def memory_unit(dialect: str | None, card: Card) -> str:
    if dialect == Aliyun.name:  # its plugin counts in one of the two, and no card is near 1 GiB or 1 TiB
        return "GiB" if card.memory < 1024 else "MiB"
    return "MiB" if dialect == Hami.name or dialect in DOMAIN_OF else PLUGIN_UNITS

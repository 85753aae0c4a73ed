from enum import StrEnum

NODE_POLICY = "kube-berth.io/node-policy"
CARD_POLICY = "kube-berth.io/card-policy"


class Strategy(StrEnum):
    """How to choose among the nodes, or the cards, that fit."""

    FILL = "fill"
    BINPACK = "binpack"
    SPREAD = "spread"

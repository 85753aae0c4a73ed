"""What a pod itself shows of the object that it was made for, such as a JobSet."""

from typing import NamedTuple

GANG = "kube-berth.io/gang"


class Seat(NamedTuple):
    """The pods of one seat are alike, and their controller makes them at the same moment."""

    role: str = ""
    replica: str = ""  # such as one Job of a JobSet's role, or one group of a LeaderWorkerSet
    is_leader: bool = False  # the rest of its replica may be made only after it
    part: str = ""  # the slice or subgroup of its replica, where each is kept in a domain of its own


class Kin(NamedTuple):
    kind: str  # of the owner, as kubectl takes it, such as `jobsets.jobset.x-k8s.io`
    owner: str  # its name
    run: str = ""  # differs after a restart or an update, and for a later owner of the same name
    seat: Seat = Seat()
    size: int = 0  # of its gang, where the pod states that
    uid: str = ""  # the owner's, where the pod shows it
    must_be_gang: bool = False  # the pod says so, and waits if its owner cannot be read

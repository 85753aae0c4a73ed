"""Why a bind has failed."""

from app.kube.errors import KubeError
from app.kube.pods import is_denial


class BindError(Exception):
    """Its text goes into the pod's status, so it must not change from one attempt to the next."""


class BoundElsewhere(BindError):
    pass


class BindingFailed(BindError):
    def __init__(self, error: KubeError, what: str = "the Binding failed") -> None:
        super().__init__(f"{what}: {error}")
        self.denied = is_denial(error)

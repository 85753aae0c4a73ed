import re

_DENIED = re.compile("admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request")


class KubeError(Exception):
    """A request to the API server did not succeed."""


class NoCredentials(KubeError):
    pass


class NoAnswer(KubeError):
    """The request timed out or its connection broke. A write may still take effect."""


class Rejected(KubeError):
    def __init__(self, status: int, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(f"the API server answered {status}: {message}")
        self.causes = causes
        # A disruption budget, a webhook or an admission policy said no.
        self.is_veto = "DisruptionBudget" in causes or _DENIED.search(message) is not None
        # A webhook may choose any status. Its 404 does not mean that the object has gone, nor its 429 that
        # the server is busy, so callers see every veto as what it is: forbidden.
        self.status = 403 if self.is_veto else status


class Withdrawn(Rejected):
    """Berth did not send the request, so it is as sure to have no effect as one that was forbidden."""

    def __init__(self, reason: str) -> None:
        super().__init__(403, reason)
        self.args = (reason,)


class Unauthenticated(Rejected):
    """No credentials that the API server accepts could be had, so the request has had no effect."""

    def __init__(self, reason: str) -> None:
        super().__init__(401, reason)
        self.args = (reason,)

"""What the failure of an eviction means. Its status does not tell: a 429 or a 500 may be a refusal or not."""

from app.kube.errors import KubeError, NoAnswer, Rejected, Unauthenticated, Withdrawn

_PASSING = (401, 408, 409, 429)


def is_refusal(error: KubeError) -> bool:
    """Whether it is this pod that may not go, so that another victim would fare better."""
    if not isinstance(error, Rejected) or isinstance(error, Withdrawn | Unauthenticated):
        return False
    if error.is_veto or is_webhook_down(error) or "more than one PodDisruptionBudget" in str(error):
        return True
    return error.status < 500 and error.status not in _PASSING


def is_webhook_down(error: KubeError) -> bool:
    """A webhook that fails closed refuses all that it guards, but only until it is back."""
    return "failed calling webhook" in str(error)


def may_have_landed(error: KubeError) -> bool:
    is_server_error = isinstance(error, Rejected) and error.status >= 500
    return isinstance(error, NoAnswer) or (is_server_error and not is_refusal(error))

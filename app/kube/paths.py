from urllib.parse import quote

from app.model.membership import COSCHEDULING, VOLCANO
from app.model.queue import OURS

API_ROOTS = {
    VOLCANO: f"/apis/{VOLCANO}/v1beta1",
    COSCHEDULING: f"/apis/{COSCHEDULING}/v1alpha1",
    OURS: f"/apis/{OURS}/v1alpha1",
}


def segment(name: str) -> str:
    """A name as one piece of a path, whatever it holds."""
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")

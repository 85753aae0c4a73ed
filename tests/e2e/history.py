"""Steps that the tests of the history share."""

from app.lab.errors import ApiError
from app.lab.waiting import wait_until


def modest(pod):
    pod["spec"]["containers"][0]["resources"]["limits"] |= {"cpu": "100m", "memory": "64Mi"}
    return pod


def runs_of(berth, name):
    """The latest first."""
    return [run for run in berth.get("/api/history")["runs"] if run["name"] == name]


def wait_outcomes(berth, **outcomes):
    """Waits until there is just one run of each of these names, and no other. Returns them by name."""
    seen = []

    def are_so():
        try:
            seen[:] = berth.get("/api/history")["runs"]
        except ApiError:  # its store is not back yet
            return False
        return sorted((run["name"], run["outcome"]) for run in seen) == sorted(outcomes.items())

    wait_until(are_so, lambda: f"{outcomes}, not {seen}")
    return {run["name"]: run for run in seen}

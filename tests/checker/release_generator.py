"""Adds to a history what Kubernetes has gained since 1.34, what it may gain next, and other vendors."""

from tests.checker.dice import Dice, given
from tests.checker.releases import GRADES
from tests.checker.whole_devices import MODEL_LABELS


class ReleaseGenerator(Dice):
    def __init__(self, seed):
        super().__init__(f"releases {seed}")
        self.grades, self.features, self.resizes = (self.chance(0.25) for _ in range(3))
        self.new_effects, self.new_fields = self.chance(0.15), self.chance(0.1)

    def convert(self, history):
        events = []
        for event in history["events"]:
            events.append(event)
            if event["do"] == "node":
                event |= given(release=self.node() or None)
            elif event["do"] == "job":
                event |= given(release=self.job(event) or None)
                if self.resizes and self.chance(0.5):
                    event["pod_level"] = True
                    resize = {"do": "resize", "name": event["name"], "is_infeasible": self.chance(0.5)}
                    events += [{"do": "wait", "seconds": 0.25}, resize]
        vendor = self.maybe(0.4, *MODEL_LABELS) if _has_only_whole_gpus(events) else None
        return history | {"events": events, "settings": history["settings"] | given(vendor=vendor)}

    def node(self):
        return given(
            grade=self.maybe(0.5 * self.grades, *GRADES),
            declares=self.maybe(0.6 * self.features),
            new_effect=self.maybe(0.3 * self.new_effects),
        )

    def job(self, job):
        return given(
            grades=self.maybe(0.8 * self.grades, ["Gt", "9"], ["Gt", "80"], ["Lt", "80"], ["Lt", "701"]),
            restarts_all=self.maybe(0.4 * self.features),
            tolerates_new_effect=self.maybe(0.3 * self.new_effects),
            # Berth cannot know where such a field lets members go that do not exist yet.
            only_in=self.maybe(0.4 * self.new_fields * ("owner" not in job), "x", "y"),
        )


def _has_only_whole_gpus(events):
    """Nor does any pod select a model, which takes NVIDIA's annotations."""
    nodes = (event for event in events if event["do"] == "node")
    pods = (pod for event in events if event["do"] == "job" for pod in event.get("pods", ()))
    return (
        all(node.keys().isdisjoint(("cards", "mig", "vendor")) for node in nodes)
        and all(pod.keys().isdisjoint(("share", "mig", "model", "not_model", "devices")) for pod in pods)
        and not any(event["do"] == "publish" for event in events)
    )

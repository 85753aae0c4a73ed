"""Gives a history's slices and ResourceClaims the fields of Kubernetes 1.35 to 1.37, and some of none."""

from tests.checker.dice import Dice, given


class DraFieldGenerator(Dice):
    def __init__(self, seed):
        super().__init__(f"dra fields {seed}")
        self.spice = self.pick(0.3, 1, 1, 2)
        self.has_groups = self.chance(0.4)
        self.lasting = {}  # by slice and place; a change to these could break what is allocated already

    def convert(self, history):
        events = []
        for event in history["events"]:
            change = {"publish": self.publish, "job": self.job}.get(event["do"])
            events += change(event) if change else [event]
        return history | {"events": events}

    def publish(self, event):
        devices = [
            device | self.lasting.setdefault((event["name"], at), self.wiring(event)) | self.condition()
            for at, device in enumerate(event["devices"])
        ]
        whole = event | {"devices": devices}
        return [whole | {"incomplete": True}] if self.maybe(0.08) else [whole]

    def wiring(self, event):
        has_groups = self.has_groups and not event.get("shared")
        groups = self.pick([], ["a"], ["a"], ["b"], ["a", "b"]) if has_groups else None
        return given(groups=groups, second_root=self.maybe(0.3, 0, 1, 2))

    def condition(self):
        return given(
            informs=self.maybe(0.1),
            must_attach=self.maybe(0.15),
            novel=self.maybe(0.06, "field", "effect", "attribute"),
            takes_cpu=self.maybe(0.02),
        )

    def job(self, job):
        if not self.maybe(0.05):
            return [job]
        novel = [
            p | {"devices": p["devices"] | {"novel": True}} if "devices" in p else p for p in job["pods"]
        ]
        return [job | {"pods": novel}]

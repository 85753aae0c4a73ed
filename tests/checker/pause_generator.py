"""Lets events and verbs come while Berth's searches pause."""

from tests.checker.dice import Dice


def with_pauses(history, seed):
    dice = Dice(f"pauses {seed}")
    if not dice.chance(0.35):
        return history
    settings = history["settings"] | ({"verbs_every": dice.pick(2, 5, 13)} if dice.chance(0.5) else {})
    events, has_begun = [], False
    for event in history["events"]:
        # Only the next Berth would go on after a restart, and it has no search.
        if has_begun and event["do"] not in ("wait", "rest", "restart") and dice.chance(0.7):
            if events[-1]["do"] == "job":  # the search for a new job is the likeliest to evict
                events.append({"do": "wait", "seconds": 0.25})
            if events[-1]["do"] == "wait" and "then" not in events[-1]:
                event = events.pop() | {
                    "then": event,
                    "at_pause": dice.random.randint(1, dice.pick(10, 25, 60)),
                }
        has_begun = has_begun or event["do"] == "wait"
        events.append(event)
    return {"settings": settings, "events": events}

"""Lets events and verbs come while Berth's searches pause."""

from tests.checker.dice import Dice


def with_pauses(history, seed):
    dice = Dice(f"pauses {seed}")
    if not dice.chance(0.35):
        return history
    settings = history["settings"] | ({"verbs_every": dice.pick(2, 5, 13)} if dice.chance(0.5) else {})
    events, has_jobs = [], False
    for event in history["events"]:
        # Only the next Berth would go on after a restart, and it has no search.
        if has_jobs and event["do"] not in ("wait", "rest", "restart") and dice.chance(0.7):
            is_plain_wait = events[-1]["do"] == "wait" and "then" not in events[-1]
            if is_plain_wait:
                event = events.pop() | {"then": event, "at_pause": dice.pick(1, 2, 3, 5, 8, 13, 21)}
        has_jobs = has_jobs or event["do"] == "job"
        events.append(event)
    return {"settings": settings, "events": events}

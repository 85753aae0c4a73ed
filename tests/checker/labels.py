"""Label selectors, as the API has them, and what the checker calls an object."""


def name_of(obj):
    """A pod goes by its UID, since a controller may give its replacement the same name."""
    metadata = obj["metadata"]
    return metadata.get("uid", metadata["name"]) if obj["kind"] == "Pod" else metadata["name"]


def matches(selector, labels):
    """An absent selector matches nothing, and an empty one everything."""
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(_holds(labels, **expression) for expression in selector.get("matchExpressions", ()))
    )


def _holds(labels, key, operator, values=()):
    is_met = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
    return is_met == (operator in ("In", "Exists"))

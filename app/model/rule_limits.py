"""How large a pod's rules between pods may be. Each one costs a count of pods over the whole cluster."""

from app.model.pod_rules import PodRules

MOST_TERMS = 32
MOST_WORDS = 2000  # keys, values and namespaces, over all its terms


def why_too_large(rules: PodRules) -> str:
    """Empty if they are not."""
    if len(rules.affinity) + len(rules.anti_affinity) + len(rules.spread) > MOST_TERMS:
        return (
            f"the pod has more than {MOST_TERMS} required terms of pod affinity, anti-affinity and topology "
            "spread; merge those that have the same topologyKey"
        )
    words = 0
    for term in (*rules.affinity, *rules.anti_affinity, *(spread.term for spread in rules.spread)):
        words += len(term.namespaces)
        for selector in filter(None, (term.selector, term.namespace_selector)):
            words += sum([1 + len(requirement.values) for requirement in selector.requirements])
    if words > MOST_WORDS:
        return (
            f"the pod's affinity, anti-affinity and topology spread name more than {MOST_WORDS:,} keys, "
            "values and namespaces; give the pods that they are about one label"
        )
    return ""

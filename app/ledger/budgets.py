"""One namespace's disruption budgets, filed under a label that any pod must have to be covered."""

from collections import Counter
from collections.abc import Mapping

from app.ledger.filing import Filing
from app.model.disruption import Budget


class Budgets:
    def __init__(self) -> None:
        self._by_name: dict[str, Budget] = {}
        self._by_label = Filing[tuple[str, str] | None]()  # None is for those that need no one label
        self.keys_read = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def put(self, name: str, budget: Budget | None) -> None:
        self.keys_read -= _keys_of(self._by_name.pop(name, None))
        self.keys_read += _keys_of(budget)
        if budget:
            self._by_name[name] = budget
        self._by_label.file(name, _headings(budget))

    def covering(self, labels: Mapping[str, str]) -> tuple[Budget, ...]:
        names = sorted(name for label in (None, *labels.items()) for name in self._by_label.get(label))
        budgets = map(self._by_name.__getitem__, names)
        return tuple(budget for budget in budgets if budget.selector and budget.selector.matches(labels))


def _keys_of(budget: Budget | None) -> Counter[str]:
    if not (budget and budget.selector):
        return Counter()
    return Counter(each.key for each in budget.selector.requirements)


def _headings(budget: Budget | None) -> set[tuple[str, str] | None]:
    if not (budget and budget.selector):
        return set()
    needed = next((each for each in budget.selector.requirements if each.operator == "In"), None)
    return {(needed.key, value) for value in needed.values} if needed else {None}

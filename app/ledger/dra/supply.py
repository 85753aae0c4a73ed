"""Slices, classes and taint rules, and the stock that they give each node."""

from dataclasses import replace

from app.dra.selectors import accepts
from app.dra.slices import Device, Slice, TaintRule
from app.dra.specs import DeviceClass
from app.dra.stock import Pool, Stock, pool_of, stock_of
from app.model.node import Node

PoolKey = tuple[str, str]


class Supply:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.pools: dict[PoolKey, Pool] = {}
        self.size = 0  # in devices
        self._rules: dict[str, TaintRule] = {}
        self._slices: dict[PoolKey, dict[str, Slice]] = {}
        self._pool_of: dict[str, PoolKey] = {}  # by slice
        self._by_node: dict[str, set[PoolKey]] = {}  # "" for those that name no node

    def stock_of(self, node: Node) -> Stock | None:
        keys = {*self._by_node.get(node.name, ()), *self._by_node.get("", ())}
        return stock_of(node, (self.pools[key] for key in keys), self.classes) if keys else None

    def put_slice(self, name: str, new: Slice | None) -> tuple[list[str], list[PoolKey]]:
        """Returns the nodes, with "" for all, and the pools that may have changed."""
        keys = set()
        if old := self._pool_of.pop(name, None):
            del self._slices[old][name]
            keys.add(old)
        if new:
            self._pool_of[name], self._slices.setdefault(new.pool, {})[name] = new.pool, new
            keys.add(new.pool)
        changed = {key: nodes for key in sorted(keys) if (nodes := self._gather(key))}
        return sorted({node for nodes in changed.values() for node in nodes}), list(changed)

    def put_class(self, name: str, new: DeviceClass | None) -> bool:
        """Returns whether anything has changed, as `put_rule` does."""
        old = self.classes.pop(name, None)
        self.classes |= {name: new} if new is not None else {}
        if old != new and any(rule.device_class == name for rule in self._rules.values()):
            self._gather_all()
        return old != new

    def put_rule(self, name: str, new: TaintRule | None) -> bool:
        old = self._rules.pop(name, None)
        self._rules |= {name: new} if new else {}
        if old != new:
            self._gather_all()
        return old != new

    def _gather_all(self) -> None:
        for key in list(self._slices):
            self._gather(key)

    def _gather(self, key: PoolKey) -> frozenset[str]:
        new = (
            pool_of([self._tainted(each) for each in self._slices[key].values()])
            if self._slices[key]
            else None
        )
        if new == (old := self.pools.get(key)):
            return frozenset()
        if old:
            del self.pools[key]
            self.size -= len(old.devices)
            for node in old.nodes:
                self._by_node[node].discard(key)
                if not self._by_node[node]:
                    del self._by_node[node]
        if new:
            self.pools[key] = new
            self.size += len(new.devices)
            for node in new.nodes:
                self._by_node.setdefault(node, set()).add(key)
        else:
            del self._slices[key]
        return frozenset[str]().union(*(pool.nodes for pool in (old, new) if pool))

    def _tainted(self, published: Slice) -> Slice:
        def tainted(device: Device) -> Device:
            more = [rule.taint for _, rule in sorted(self._rules.items()) if self._selects(rule, device)]
            return replace(device, taints=(*device.taints, *more)) if more else device

        return (
            published._replace(devices=tuple(map(tainted, published.devices))) if self._rules else published
        )

    def _selects(self, rule: TaintRule, device: Device) -> bool:
        if any(part not in ("", own) for part, own in zip(rule.selects, device.id, strict=True)):
            return False
        named = self.classes.get(rule.device_class) if rule.device_class else DeviceClass()
        return named is not None and accepts((*named.selectors, *rule.selectors), device) is True

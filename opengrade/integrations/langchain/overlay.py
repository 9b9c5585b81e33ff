"""A graph's long-term store as one item sees it. Imported only for a graph that has one."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from opengrade.integrations.conversation import kept
from opengrade.tracing.record import RunRecord, current_step


class _Changes:
    def __init__(self) -> None:
        self.store = InMemoryStore()
        self.keys: set[tuple[tuple[str, ...], str]] = set()

    def apply(self, op: Op, stored: Any) -> Any:
        """The result of an operation, given what the user's store said to it."""
        if isinstance(op, PutOp):
            self.keys.add((op.namespace, op.key))
            return self.store.batch([op._replace(ttl=None) if hasattr(op, "ttl") else op])[0]
        own: Any = self.store.batch([op])[0]
        if isinstance(op, GetOp):
            return own if (op.namespace, op.key) in self.keys else stored
        if isinstance(op, SearchOp):
            others = [item for item in stored if (item.namespace, item.key) not in self.keys]
            return [*others, *own][: op.limit]
        return sorted({*stored, *own})[: op.limit]


class OverlayStore(BaseStore):
    """Reads reach the user's store. Writes stay with the item or conversation, and end with it."""

    def __init__(self, store: BaseStore) -> None:
        self._store = store
        self._changes: WeakKeyDictionary[RunRecord, _Changes] = WeakKeyDictionary()
        self.supports_ttl = getattr(store, "supports_ttl", False)

    def batch(self, ops: Iterable[Op]) -> list[Any]:
        ops = list(ops)
        return self._merge(ops, self._store.batch(_reads(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Any]:
        ops = list(ops)
        return self._merge(ops, await self._store.abatch(_reads(ops)))

    def _merge(self, ops: list[Op], results: list[Any]) -> list[Any]:
        step, stored = current_step.get(), iter(results)
        changes = _Changes() if step is None else self._changes.setdefault(step.record, _Changes())
        changes = kept(f"store {id(self)}", lambda: changes)
        return [changes.apply(op, None if isinstance(op, PutOp) else next(stored)) for op in ops]


def _reads(ops: list[Op]) -> list[Op]:
    return [op for op in ops if not isinstance(op, PutOp)]

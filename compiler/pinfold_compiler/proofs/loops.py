"""`exists` over a list of unknown length. `all` is its mirror image."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from pinfold_compiler.proofs.logic import Logic, Truth
from pinfold_compiler.proofs.values import Slot, Value

_MAX_INSTANCES = 150


class _Loop(NamedTuple):
    items: Slot
    test: Callable[[Value], Truth]
    outcome: Truth
    seen: set[Slot]


class Loops:
    """Each loop gets one item as its witness, and is then held to all the other loops' witnesses.

    Every real list has such witnesses, so no call is left out, however early this stops.
    """

    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._loops: dict[Hashable, _Loop] = {}

    def exists(self, key: Hashable, items: Slot, test: Callable[[Value], Truth]) -> Truth:
        """The outcome if the value is a list. Over a map's keys, it is any outcome."""
        logic = self._logic
        if key not in self._loops:
            outcome, witness = logic.unknown(("loop", key)), items.element(logic.flag())
            on_witness = test(witness.value)
            self._loops[key] = _Loop(items, test, outcome, set())
            is_list = items.value.is_("list")
            not_false = logic.all(witness.exists, logic.negate(on_witness.false))
            logic.facts += [
                logic.implies(logic.all(is_list, outcome.true), on_witness.true),
                logic.implies(logic.all(is_list, logic.negate(outcome.false)), not_false),
            ]
        return self._loops[key].outcome

    def settle(self) -> None:
        logic = self._logic
        for _ in range(_MAX_INSTANCES):
            pending = (
                (loop, item)
                for loop in self._loops.values()
                for item in loop.items.elements
                if item not in loop.seen
            )
            if (found := next(pending, None)) is None:
                return
            loop, item = found
            loop.seen.add(item)
            on_item = loop.test(item.value)
            logic.facts += [
                logic.implies(logic.all(item.exists, on_item.true), loop.outcome.true),
                logic.implies(logic.all(item.exists, loop.outcome.false), on_item.false),
            ]

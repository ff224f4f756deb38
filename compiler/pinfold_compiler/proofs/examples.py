"""From Z3's model to a small call that people can read, and that the real evaluator confirms."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import z3
from msgspec.structs import replace

from pinfold_compiler.proofs.calls import Call
from pinfold_compiler.proofs.candidates import Choices
from pinfold_compiler.proofs.logic import Term, holds_in, number_of
from pinfold_compiler.proofs.samples import completed, sample, spoilt
from pinfold_compiler.proofs.texts import Text
from pinfold_compiler.proofs.values import EXACT_BELOW, Slot
from pinfold_runtime.core.values import Json

_MAX_SIZE = 2_000_000
_MAX_TRIES = 100
STRETCH_POINTS = (1.0, 0.5, 0.0)  # where in a text it is made longer, as a share of its length


def needs(args: Slot) -> Iterator[Term]:
    """What makes a model a call that can be written down."""
    for slot in args.walk():
        if (number := slot.terms.get("number")) is not None:
            yield z3.Abs(number) < EXACT_BELOW
        yield from (size <= _MAX_SIZE for size in slot.sizes.values())


def preferences(args: Slot) -> Iterator[Term]:
    """What makes it an everyday call, most wanted first."""
    logic = args.logic
    for slot in args.walk():
        yield slot.fits_pattern
        if slot.is_measured and slot.elements:
            yield z3.Sum([z3.If(item.exists, 1, 0) for item in slot.elements]) <= slot.size("list")
    for slot in args.walk():
        yield logic.negate(slot.exists)
        yield logic.negate(slot.value.is_("null"))
        if (number := slot.terms.get("number")) is not None:
            yield from (z3.IsInt(number), z3.IsInt(number * 100), number >= 0)
        for size in slot.sizes.values():
            yield from (size > 0, size <= 1)


class Example:
    def __init__(self, model: Any, choices: Mapping[Text, Choices], stretch_at: float) -> None:
        self._model = model
        self._choices = choices
        self._stretch_at = stretch_at

    def arguments(self, args: Slot, unreadable: Mapping[str | None, Term]) -> Json:
        found: Json = self._value(args)
        for name, is_unreadable in unreadable.items():
            if name is not None and name in found and self._holds(is_unreadable):
                found[name] = spoilt(found[name], args.field(name).shape)
        return found

    def _holds(self, term: Term) -> bool:
        return holds_in(self._model, term)

    def _value(self, slot: Slot) -> Any:
        kind = next((kind for kind, holds in slot.kinds.items() if self._holds(holds)), "null")
        size = int(number_of(self._model, slot.sizes[kind])) if kind in slot.sizes else None
        if kind == "map":
            given = {n: self._value(s) for n, s in slot.fields.items() if self._holds(s.exists)}
            return completed(given, slot.shape)
        if kind == "list" and size is not None:
            return self._list(slot, size)
        if kind not in slot.terms:
            return sample(slot.shape, kind)
        if kind == "string":
            return self._text(slot.text, size or 0)
        return (number_of if kind == "number" else holds_in)(self._model, slot.terms[kind])

    def _text(self, unknown: Text, size: int) -> str:
        text = next(text for text, flag in self._choices[unknown].items() if self._holds(flag))
        at = int(len(text) * self._stretch_at)
        filler = text[at - 1] if at and text[at - 1].isalnum() else "x"
        return text[:at] + filler * (size - len(text)) + text[at:]

    def _list(self, slot: Slot, size: int) -> list[Any]:
        placed = {n: self._value(item) for n, item in slot.indexed.items() if n < size}
        others = [
            self._value(item)
            for item in slot.elements
            if self._holds(item.exists) and item not in slot.indexed.values()
        ]
        if size and not slot.is_measured:
            size = max(len(others), size)
        filler = [*others, *placed.values(), sample(slot.shape.items)][0]
        return [
            placed[n] if n in placed else others.pop(0) if others else filler for n in range(size)
        ]


def simplified(call: Call, confirms: Callable[[Call], bool]) -> Call:
    """Without the fields and items that make no difference."""
    for _ in range(_MAX_TRIES):
        smaller = (replace(call, args=args) for args in islice(_smaller(call.args), _MAX_TRIES))
        if (found := next(filter(confirms, smaller), None)) is None:
            break
        call = found
    return call


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from ({k: v for k, v in value.items() if k != name} for name in value)
        for name, item in value.items():
            yield from ({**value, name: smaller} for smaller in _smaller(item))
    elif isinstance(value, list) and 1 < len(value) < 20:
        yield from (value[:at] + value[at + 1 :] for at in range(len(value)))

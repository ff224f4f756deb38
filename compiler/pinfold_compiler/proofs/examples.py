"""From Z3's model to a small call that people can read, and that the real evaluator confirms."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, product
from typing import Any

import z3
from msgspec.structs import replace

from pinfold_compiler.proofs.calls import Call
from pinfold_compiler.proofs.logic import Term, Unsupported, holds_in, number_of, text_of
from pinfold_compiler.proofs.regex import search_language
from pinfold_compiler.proofs.samples import completed, sample, spoilt
from pinfold_compiler.proofs.values import EXACT_BELOW, LONGEST_BUILT, Slot
from pinfold_runtime.core.values import Json

_MAX_SIZE = 2_000_000
_MAX_TRIES = 400
_HOURS_IN_WEEK = 168


def wishes(args: Slot, oddness: int) -> Iterator[Term]:
    """What makes a model a call that can be written down; at oddness 0, an everyday one."""
    logic = args.logic
    for name in sorted(args.shape.names):
        if args.shape.requires(name) and args.shape.field(name).note("pattern"):
            args.field(name).term("string")
    known = sorted({ord(char) for text in logic.texts for char in text if not " " <= char <= "~"})
    alphabet = [(32, 126), *((code, code) for code in known)] if oddness < 2 else [(1, 0xD7FF)]
    for slot in args.walk():
        if (text := slot.terms.get("string")) is not None:
            yield z3.InRe(text, z3.Star(logic.chars(alphabet)))
            with suppress(Unsupported):
                if isinstance(pattern := slot.shape.note("pattern"), str):
                    yield z3.InRe(text, search_language(logic, pattern))
        if (number := slot.terms.get("number")) is not None:
            yield z3.Abs(number) < EXACT_BELOW
            if not oddness:
                yield logic.all(z3.IsInt(number), number >= 0)
        most = _MAX_SIZE if slot.is_measured or oddness else LONGEST_BUILT
        yield from (size <= most for size in slot.sizes.values())
        if slot.is_measured and slot.elements and oddness < 2:
            yield z3.Sum([z3.If(item.exists, 1, 0) for item in slot.elements]) <= slot.size("list")
        if not oddness and len(slot.kinds) > 1:
            yield logic.negate(slot.value.is_("null"))


def arguments_in(model: Any, args: Slot, unreadable: Mapping[str | None, Term]) -> Json:
    found: Json = _value_in(model, args)
    for name, is_unreadable in unreadable.items():
        if name is not None and name in found and holds_in(model, is_unreadable):
            found[name] = spoilt(found[name], args.field(name).shape)
    return found


def _value_in(model: Any, slot: Slot) -> Any:
    kind = next((kind for kind, holds in slot.kinds.items() if holds_in(model, holds)), "null")
    size = int(number_of(model, slot.sizes[kind])) if kind in slot.sizes else None
    if kind == "map":
        given = {
            n: _value_in(model, s) for n, s in slot.fields.items() if holds_in(model, s.exists)
        }
        return completed(given, slot.shape)
    if kind == "list" and size is not None:
        return _list_in(model, slot, size)
    if kind not in slot.terms:
        return sample(slot.shape, kind) if size is None else "x" * size
    if kind == "string":
        return text_of(model, slot.terms[kind])
    return (number_of if kind == "number" else holds_in)(model, slot.terms[kind])


def _list_in(model: Any, slot: Slot, size: int) -> list[Any]:
    placed = {n: _value_in(model, item) for n, item in slot.indexed.items() if n < size}
    others = [
        _value_in(model, item)
        for item in slot.elements
        if holds_in(model, item.exists) and item not in slot.indexed.values()
    ]
    if not slot.is_measured and size:
        size = max(len(others), 1, slot.shape.note("minItems") or 0)
    filler = [*others, *placed.values(), sample(slot.shape.items)][0]
    return [placed[n] if n in placed else others.pop(0) if others else filler for n in range(size)]


def confirmed(call: Call, model: Any, args: Slot, confirms: Callable[[Call], bool]) -> Call | None:
    """The model leaves two things open: how a long text goes on, and the time of the week."""
    lengths = {
        text_of(model, slot.terms["string"]): int(number_of(model, slot.sizes["string"]))
        for slot in args.walk()
        if "string" in slot.terms and "string" in slot.sizes and holds_in(model, slot.exists)
    }
    stretched = [_stretched(call.args, lengths, cut) for cut in (1.0, 0.5, 0.0, 0.8, 0.2)]
    attempts = [attempt for n, attempt in enumerate(stretched) if attempt not in stretched[:n]]
    for hours, attempt in product(range(_HOURS_IN_WEEK), attempts):
        if confirms(found := replace(call, args=attempt, now=call.now + 3600 * hours)):
            return _simplified(found, confirms)
    return None


def _stretched(value: Any, lengths: Mapping[str, int], cut: float) -> Any:
    if isinstance(value, dict):
        return {name: _stretched(item, lengths, cut) for name, item in value.items()}
    if isinstance(value, list):
        return [_stretched(item, lengths, cut) for item in value] if lengths else value
    if isinstance(value, str) and value and value in lengths:
        at = int(len(value) * cut)
        return value[:at] + value[max(0, at - 1)] * (lengths[value] - len(value)) + value[at:]
    return value


def _simplified(call: Call, confirms: Callable[[Call], bool]) -> Call:
    tries = _MAX_TRIES
    while tries:
        for args in islice(_simpler(call.args), tries):
            tries -= 1
            if confirms(simpler := replace(call, args=args)):
                call = simpler
                break
        else:
            break
    return call


def _simpler(value: Any) -> Iterator[Any]:
    """Values that are one step nearer to plain. No chain of steps leads back."""
    if isinstance(value, dict):
        yield from ({k: v for k, v in value.items() if k != name} for name in value)
        for name, item in value.items():
            yield from ({**value, name: simpler} for simpler in _simpler(item))
    elif isinstance(value, list) and len(value) < 20:
        for at, item in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield from ([*value[:at], simpler, *value[at + 1 :]] for simpler in _simpler(item))
    elif isinstance(value, str):
        yield from _simpler_texts(value)


def _simpler_texts(text: str) -> Iterator[str]:
    if set(text) != {"x"}:
        yield "x" * (len(text) or 1)
    if len(text) > 1 and text != "x" * len(text):
        yield "x"
    for at, char in enumerate(text[:80]):
        if not (char.islower() or char.isdigit() or char in "/.:@-_\0"):
            yield f"{text[:at]}x{text[at + 1 :]}"

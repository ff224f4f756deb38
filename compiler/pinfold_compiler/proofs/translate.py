"""Conditions as formulas. What has no exact translation may come out any way it likes."""

import operator
from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from typing import Any

import z3

from pinfold_compiler.conditions.tree import Expr, evaluation_fault, quoted
from pinfold_compiler.proofs.automata import literal
from pinfold_compiler.proofs.logic import Logic, Term, Truth, Unsupported
from pinfold_compiler.proofs.loops import Loops
from pinfold_compiler.proofs.places import Folder, Places
from pinfold_compiler.proofs.regex import parse_regex
from pinfold_compiler.proofs.texts import constant_of, found_in, same_text, single
from pinfold_compiler.proofs.values import EXACT_BELOW, Value

Scope = Mapping[str, Value]

_ORDER = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_CALENDAR = {"getHours": 23, "getMinutes": 59, "getDayOfWeek": 6}
_RESERVED = ("args", "agent", "tool", "host", "now")


class Translator:
    def __init__(self, logic: Logic, places: Places, now: Term) -> None:
        self.logic = logic
        self.places = places
        self.loops = Loops(logic)
        self.untranslated: dict[str, None] = {}  # the functions that had no translation
        self._now = now
        self.calendar: dict[Hashable, Term] = {}

    def truth(self, expr: Expr, scope: Scope) -> Truth:
        try:
            return self._truth(expr, scope)
        except Unsupported:
            self.untranslated[str(expr.value).strip("_@")] = None
            return self.logic.unknown(_key(expr, scope))

    def _truth(self, expr: Expr, scope: Scope) -> Truth:
        logic = self.logic
        if expr.is_call("!_", "_&&_", "_||_", "_?_:_"):
            return self._connect(expr.value, [self.truth(part, scope) for part in expr.operands])
        if expr.form == "loop":
            return self._loop(expr, scope)
        if expr.form == "has":
            return self._has(self._value(expr.operands[0], scope), expr.value)
        if expr.is_call(*_ORDER) and ("now",) in (part.path for part in expr.operands):
            left, right = (self._moment(part) for part in expr.operands)
            return logic.decided(logic.yes, _ORDER[expr.value](left, right))
        if expr.form == "method" and expr.value == "within" and len(expr.operands) == 2:
            return self._within(expr, scope)
        if (test := self._test(expr)) is not None:
            return test(*(self._value(part, scope) for part in expr.operands))
        value = self._plain_value(expr, scope)
        if "bool" not in value.kinds:
            return Truth(logic.no, logic.no)
        return logic.decided(value.is_("bool"), value.term("bool"))

    def _test(self, expr: Expr) -> Callable[[Value, Value], Truth] | None:
        if len(expr.operands) != 2:
            return None
        if expr.is_call(*_ORDER):
            return lambda left, right: self._order(expr.value, left, right)
        if expr.is_call("startsWith", "endsWith", "contains", "matches") and expr.form == "method":
            return lambda text, part: self._text_test(expr.value, text, part)
        if expr.is_call("_!=_"):
            return lambda left, right: Truth(*reversed(self._equal(left, right)))
        return self._equal if expr.is_call("_==_") else self._in if expr.is_call("@in") else None

    def _connect(self, function: str, parts: list[Truth]) -> Truth:
        every, some = self.logic.all, self.logic.any
        trues, falses = [part.true for part in parts], [part.false for part in parts]
        if function == "!_":
            return Truth(falses[0], trues[0])
        if function == "_&&_":
            return Truth(every(*trues), some(*falses))
        if function == "_||_":
            return Truth(some(*trues), every(*falses))
        return Truth(
            *(some(every(trues[0], o[1]), every(falses[0], o[2])) for o in (trues, falses))
        )

    def _value(self, expr: Expr, scope: Scope) -> Value:
        is_test = expr.form == "has" or expr.is_call("!_", "_&&_", "_||_", "within")
        if is_test or self._test(expr) or (expr.form == "loop" and expr.value in ("all", "exists")):
            truth = self.truth(expr, scope)
            return Value(self.logic, {"bool": self.logic.any(*truth)}, term=truth.true)
        return self._plain_value(expr, scope)

    def _plain_value(self, expr: Expr, scope: Scope) -> Value:
        logic = self.logic
        if expr.form == "constant":
            return Value.of(logic, expr.value)
        if expr.form == "name" and expr.value in scope:
            return scope[expr.value]
        if expr.is_call(*_CALENDAR) and expr.operands[0].path == ("now",):
            return self._calendar_field(expr)
        operands = [self._value(part, scope) for part in expr.operands if expr.form != "loop"]
        if expr.form == "select":
            return self._select(operands[0], expr.value)
        if expr.form == "list":
            return Value(
                logic, {"list": logic.all(*(v.is_defined for v in operands))}, items=operands
            )
        if expr.is_call("size") and len(operands) == 1:
            return self._size(operands[0])
        if expr.is_call("_[_]") and type(operands[1].constant) is int:
            return self._index(*operands)
        if expr.is_call("_+_") and all(value.kinds.keys() == {"string"} for value in operands):
            is_defined = logic.all(*(value.is_defined for value in operands))
            joined = operands[0].term("string") + operands[1].term("string")
            return Value(logic, {"string": is_defined}, term=joined)
        if (
            expr.form == "method"
            and expr.value == "host"
            and len(operands) == 1
            and operands[0].slot
        ):
            is_valid, name = self.places.host(operands[0].slot)
            return Value(
                logic, {"string": logic.all(operands[0].is_("string"), is_valid)}, term=(name,)
            )
        raise Unsupported

    def _select(self, holder: Value, name: str) -> Value:
        if holder.slot:
            return holder.slot.field(name).value
        if isinstance(holder.constant, dict) and name in holder.constant:
            return Value.of(self.logic, holder.constant[name])
        raise Unsupported

    def _has(self, holder: Value, name: str) -> Truth:
        return self.logic.decided(holder.is_("map"), self._select(holder, name).is_defined)

    def _index(self, items: Value, index: Value) -> Value:
        if not items.slot or not 0 <= index.constant < 8:
            raise Unsupported
        return items.slot.at(index.constant).value  # JSON maps have no integer keys

    def _size(self, value: Value) -> Value:
        if value.items is not None or isinstance(value.constant, str):
            length = len(value.constant if value.items is None else value.items)
            return Value(self.logic, {"number": value.is_defined}, term=self.logic.number(length))
        if not value.slot:
            if "string" not in value.kinds:
                raise Unsupported
            length = z3.ToReal(single(value.term("string")).size)
            return Value(self.logic, {"number": value.is_defined}, term=length)
        value.slot.is_measured = True
        kinds = [kind for kind in ("string", "list", "map") if kind in value.kinds]
        size = self.logic.number(0)
        for kind in kinds:
            size = z3.If(value.is_(kind), z3.ToReal(value.slot.size(kind)), size)
        return Value(self.logic, {"number": self.logic.any(*map(value.is_, kinds))}, term=size)

    def _equal(self, left: Value, right: Value) -> Truth:
        logic, ways = self.logic, []
        for kind in sorted(left.kinds.keys() & right.kinds.keys()):
            if kind == "null":
                same = logic.yes
            elif kind == "number":
                same = self._compare_numbers(operator.eq, left, right)
            elif kind == "string":
                same = same_text(logic, left.term(kind), right.term(kind))
            elif kind == "bool":
                same = left.term(kind) == right.term(kind)
            elif kind == "list" and left.slot and right.items == []:
                same = left.slot.size("list") == 0
            else:
                raise Unsupported
            ways.append(logic.all(left.is_(kind), right.is_(kind), same))
        return logic.decided(logic.all(left.is_defined, right.is_defined), logic.any(*ways))

    def _order(self, function: str, left: Value, right: Value) -> Truth:
        shared = left.kinds.keys() & right.kinds.keys()
        if shared & {"string", "bool"}:
            raise Unsupported
        if "number" not in shared:
            return Truth(self.logic.no, self.logic.no)
        holds = self._compare_numbers(_ORDER[function], left, right)
        return self.logic.decided(self.logic.all(left.is_("number"), right.is_("number")), holds)

    def _compare_numbers(self, compare: Any, left: Value, right: Value) -> Term:
        one, other = left.term("number"), right.term("number")
        if not (left.slot and right.slot):
            return compare(one, other)
        is_exact = self.logic.any(z3.Abs(one) < EXACT_BELOW, z3.Abs(other) < EXACT_BELOW)
        rounded = self.logic.unknown((compare, left.slot, right.slot)).true
        return z3.If(is_exact, compare(one, other), rounded)

    def _text_test(self, function: str, text: Value, part: Value) -> Truth:
        logic = self.logic
        if (is_defined := logic.all(text.is_("string"), part.is_("string"))) is logic.no:
            return Truth(logic.no, logic.no)
        if (piece := constant_of(part.term("string"))) is None:
            raise Unsupported
        if function == "matches":
            pattern = parse_regex(piece)
        else:
            pattern = literal(piece, function == "startsWith", function == "endsWith")
        return logic.decided(is_defined, found_in(logic, text.term("string"), pattern))

    def _in(self, item: Value, items: Value) -> Truth:
        logic = self.logic
        if items.items is not None:
            found = logic.any(*(self._equal(item, other).true for other in items.items))
            return logic.decided(logic.all(item.is_defined, items.is_defined), found)
        if not items.slot or item.kinds.keys() & {"list", "map"}:
            raise Unsupported
        if "map" in items.kinds and not isinstance(item.constant, str):
            raise Unsupported
        key = ("in", items.slot, _identity(item))
        listed = self.loops.exists(key, items.slot, lambda other: self._equal(item, other))
        keyed = self._has(items, item.constant) if "map" in items.kinds else (logic.no, logic.no)
        is_list = logic.all(item.is_defined, items.is_("list"))
        pairs = zip(listed, keyed, strict=True)
        return Truth(*(logic.any(logic.all(is_list, one), other) for one, other in pairs))

    def _loop(self, expr: Expr, scope: Scope) -> Truth:
        if expr.value not in ("all", "exists") or expr.variable in _RESERVED:
            raise Unsupported
        items, is_all = self._value(expr.operands[0], scope), expr.value == "all"

        def test(item: Value) -> Truth:
            truth = self.truth(expr.operands[1], {**scope, expr.variable: item})
            return Truth(truth.false, truth.true) if is_all else truth

        if items.items is not None:
            found = self._connect("_||_", list(map(test, items.items)))
        elif items.slot:
            found = self.loops.exists(_key(expr, scope), items.slot, test)
        else:
            raise Unsupported
        has_items = self.logic.any(items.is_("list"), items.is_("map"))
        true, false = (self.logic.all(has_items, outcome) for outcome in found)
        return Truth(false, true) if is_all else Truth(true, false)

    def _within(self, expr: Expr, scope: Scope) -> Truth:
        path, top = self._value(expr.operands[0], scope), expr.operands[1]
        first, second = top.operands if top.is_call("_+_") else (top, None)
        if top.text is not None:
            folder, has_base = Folder.of("", top.text), self.logic.yes
        elif first.form == "select" and first.path in (("host", "home"), ("host", "workspace")):
            if second and second.text is None:
                raise Unsupported
            folder = Folder.of(first.value, second.value if second else "")
            has_base = self._value(first, scope).is_defined
        else:
            raise Unsupported
        if not path.slot:
            raise Unsupported
        is_defined = self.logic.all(path.is_("string"), has_base)
        return Truth(
            *(self.logic.all(is_defined, o) for o in self.places.within(path.slot, folder))
        )

    def _moment(self, expr: Expr) -> Term:
        if expr.path == ("now",):
            return self._now
        text = expr.operands[0].text if expr.is_call("timestamp") and expr.operands else None
        if expr.form != "call" or not text or len(expr.operands) > 1 or "." in text:
            raise Unsupported
        try:
            seconds = int(datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp())
        except ValueError:
            raise Unsupported from None
        if evaluation_fault(f"timestamp({quoted(text)}) > timestamp(0)"):
            raise Unsupported
        return seconds

    def _calendar_field(self, expr: Expr) -> Value:
        zones = [part.text for part in expr.operands[1:]]
        call = f"timestamp(0).{expr.value}({', '.join(quoted(zone or '') for zone in zones)})"
        if expr.form != "method" or None in zones or evaluation_fault(f"{call} >= 0"):
            raise Unsupported
        if call not in self.calendar:
            self.calendar[call] = field = self.logic.integer()
            self.logic.facts += [field >= 0, field <= _CALENDAR[expr.value]]
        return Value(self.logic, {"number": self.logic.yes}, term=z3.ToReal(self.calendar[call]))


def _key(expr: Expr, scope: Mapping[str, Value | int]) -> Hashable:
    """Equal only for expressions that compute the same from the same values.

    The variable of a loop inside the expression goes by its depth, not its name.
    """
    if expr.form == "name":
        bound = scope.get(expr.value.lstrip("."))
        known = _identity(bound) if isinstance(bound, Value) else bound
        return (expr.value, known) if bound is None or expr.value[0] == "." else ("", known)
    depth = max((level for level in scope.values() if isinstance(level, int)), default=0)
    inner = {**scope, expr.variable: depth + 1} if expr.variable else scope
    operands = tuple(_key(part, inner if n else scope) for n, part in enumerate(expr.operands))
    return expr.form, type(expr.value).__name__, repr(expr.value), operands


def _identity(value: Value) -> Hashable:
    return value.slot or (value if value.constant is None else repr(value.constant))

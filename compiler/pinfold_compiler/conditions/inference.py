"""One condition, typed against one tool's input schema."""

from collections.abc import Mapping

from msgspec import Struct

from pinfold_compiler.conditions.guards import Guards, Path, Present, both
from pinfold_compiler.conditions.shapes import Shape, kind_of
from pinfold_compiler.conditions.signatures import (
    ANY,
    FUNCTIONS,
    METHODS,
    NUMBERS,
    RECORDS,
    TYPE_NAMES,
    Kinds,
    describe,
    result_kinds,
    signatures,
)
from pinfold_compiler.conditions.tree import Expr, Unsigned
from pinfold_compiler.findings import some, suggest


class Type(Struct, frozen=True):
    kinds: Kinds = ANY
    shape: Shape | None = None
    origin: Path = ()  # such as ("args", "paths") for that list and for each of its items
    item: "Type | None" = None  # of a list that the condition spells out


class Problem(Struct, frozen=True):
    id: str
    expr: Expr
    message: str  # `{tool}` stands for the tools that it is found on
    help: str = ""
    everywhere: bool = False  # counts only if the expression is sound on no selected tool


BOOL = Type(frozenset({"bool"}))
_VARIABLES = {
    **{name: Type(shape.kinds, shape, (name,)) for name, shape in RECORDS.items()},
    **dict.fromkeys(TYPE_NAMES, Type(frozenset({"type"}))),
    "now": Type(frozenset({"timestamp"})),
}


class Typing:
    """`types` holds every expression that can matter for this tool; the rest is guarded off."""

    def __init__(self, root: Expr, arguments: Shape, tool: Mapping[str, str], role: str) -> None:
        self.problems: list[Problem] = []
        self.types: dict[Expr, Type] = {}
        self._tool = tool
        self._role = role
        self._scope = _VARIABLES | {"args": Type(frozenset({"map"}), arguments, ("args",))}
        self._guards = Guards(tool, {"args": arguments})
        self._boolean(root, frozenset())

    def _boolean(self, expr: Expr, present: Present) -> Type:
        if "bool" not in (kinds := self._type(expr, present).kinds):
            message = f"this is {describe(kinds)}, where true or false is needed"
            self._report("condition-type", expr, message, "compare it with something")
        return BOOL

    def _type(self, expr: Expr, present: Present) -> Type:
        if present is None:
            return Type()
        self.types[expr] = found = self._infer(expr, present)
        return found

    def _infer(self, expr: Expr, present: frozenset[Path]) -> Type:
        if expr.form == "constant":
            return Type(
                frozenset({"uint" if type(expr.value) is Unsigned else kind_of(expr.value)})
            )
        if expr.form == "name":
            return self._variable(expr)
        if expr.form == "loop":
            return self._loop(expr, present)
        if expr.is_call("_&&_", "_||_", "!_", "_?_:_"):
            return self._logic(expr, present)
        operands = [self._type(operand, present) for operand in expr.operands]
        if expr.form == "select":
            return self._select(expr, operands[0], present)
        if expr.form == "has":
            return self._has(expr, operands[0], expr.value)
        if expr.form in ("list", "map"):
            kinds = frozenset().union(*(operand.kinds for operand in operands)) or ANY
            return Type(frozenset({expr.form}), item=Type(kinds) if expr.form == "list" else None)
        return self._call(expr, operands)

    def _variable(self, expr: Expr) -> Type:
        if (found := self._scope.get(expr.value.lstrip("."))) is not None:
            return found
        arguments = self._scope["args"].shape
        if arguments and expr.value in arguments.names:
            help = f'did you mean "args.{expr.value}"?'
        else:
            help = suggest(expr.value, [*self._scope.keys() - TYPE_NAMES, "true", "false", "null"])
        return self._report("unknown-name", expr, f'there is no variable "{expr.value}"', help)

    def _logic(self, expr: Expr, present: Present) -> Type:
        first, *rest = expr.operands
        if expr.value == "!_":
            return self._boolean(first, present)
        given = self._guards.given
        if expr.value == "_?_:_":
            self._boolean(first, present)
            taken = self._type(rest[0], both(present, given(first, True)))
            other = self._type(rest[1], both(present, given(first, False)))
            return Type(taken.kinds | other.kinds)
        # Either side can settle the result, whatever the other does, so each guards the other.
        goes_on = expr.value == "_&&_"
        self._boolean(rest[0], both(present, given(first, goes_on)))
        settled = given(first, goes_on) is None
        return self._boolean(first, present if settled else both(present, given(rest[0], goes_on)))

    def _loop(self, expr: Expr, present: Present) -> Type:
        items = self._type(expr.operands[0], present)
        if not items.kinds & {"list", "map"}:
            message = f"{expr.value}() needs a list, not {describe(items.kinds)}"
            self._report("condition-type", expr, message, "test the value itself")
        outer = self._scope, self._guards
        self._scope = self._scope | {expr.variable: _item_of(items)}
        self._guards = Guards(self._tool, {name: t.shape for name, t in self._scope.items()})
        present = frozenset(path for path in present or () if path[0] != expr.variable)
        bodies = list(expr.operands[1:])
        change = bodies.pop() if expr.value == "map" else None
        for test in bodies:
            self._boolean(test, present)
            present = both(present, self._guards.given(test, True))
        result = items if expr.value == "filter" and "map" not in items.kinds else BOOL
        if change or (expr.value == "filter" and result is BOOL):
            result = Type(frozenset({"list"}), item=self._type(change, present) if change else None)
        self._scope, self._guards = outer
        return result

    def _select(self, expr: Expr, holder: Type, present: frozenset[Path]) -> Type:
        name, shape = expr.value, holder.shape
        if not self._is_map(expr, holder) or shape is None:
            return Type()
        origin = (*holder.origin, name)
        if not shape.may_have(name):
            if expr.path not in present:
                self._unknown_field(expr, holder, name, everywhere=False)
            return Type(origin=origin)
        if expr.path not in present and name in shape.names and not shape.requires(name):
            self._unguarded(expr, origin)
        return _type_of(shape.field(name, True), origin)

    def _has(self, expr: Expr, holder: Type, name: str) -> Type:
        if self._is_map(expr, holder) and holder.shape and not holder.shape.may_have(name):
            self._unknown_field(expr, holder, name, everywhere=True)
        return BOOL

    def _is_map(self, expr: Expr, holder: Type) -> bool:
        if "map" not in holder.kinds:
            name = str(expr.value)
            help = "reach a list's items with all() or exists()" if "list" in holder.kinds else ""
            help = f"did you mean {name}()?" if name in METHODS else help or "remove the field"
            message = f'{_label(holder)} is {describe(holder.kinds)}, and has no field "{name}"'
            self._report("condition-type", expr, message, help)
        return "map" in holder.kinds

    def _unknown_field(self, expr: Expr, holder: Type, name: str, everywhere: bool) -> None:
        known = holder.shape.names if holder.shape else frozenset()
        help = suggest(name, known)
        if holder.origin[0] != "args":
            self._report("unknown-name", expr, f'{holder.origin[0]} has no field "{name}"', help)
            return
        dotted = ".".join((*holder.origin[1:], name))
        if not help.startswith("did you mean"):
            help = f"it takes {some(known) or 'none'}"
            if not everywhere:
                help += f"; select fewer tools, or write {self._guarded(expr)}"
        message = f'{{tool}} has no argument "{dotted}"'
        self.problems.append(Problem("unknown-argument", expr, message, help, everywhere))

    def _unguarded(self, expr: Expr, origin: Path) -> None:
        effect = "the guardrail applies" if self._role == "guardrails" else "the grant is no match"
        message = f'"{".".join(origin[1:])}" is optional for {{tool}}; without it {effect}'
        self._report("optional-argument", expr, message, f"write {self._guarded(expr)}")

    def _guarded(self, expr: Expr) -> str:
        test = f"has({'.'.join(expr.path or ('…', expr.value))})"
        return (
            f"'!{test} || …'" if self._role == "guardrails" else f"{test} && …, or '!{test} || …'"
        )

    def _call(self, expr: Expr, operands: list[Type]) -> Type:
        if expr.value in ("_==_", "_!=_"):
            return self._compare(expr, *operands)
        if expr.value == "@in":
            return self._membership(expr, *operands)
        if expr.value == "_[_]" and operands[0].kinds & {"list", "map"}:
            return _item_of(operands[0])
        is_method, kinds = expr.form == "method", tuple(operand.kinds for operand in operands)
        if result := result_kinds(expr.value, is_method, kinds):
            return Type(result)
        name, known = expr.value.strip("_"), signatures(expr.value, is_method)
        if not known and name.isidentifier():
            help = suggest(name, filter(str.isalpha, METHODS if is_method else FUNCTIONS))
            help = f"write value.{name}(…)" if name in METHODS else help
            return self._report("unknown-name", expr, f'there is no function "{name}" here', help)
        given = " and ".join(map(_described, operands)) or "nothing"
        takes = (signature.partition(" ->")[0].replace(" ", " and ") for signature in known)
        help = f"it takes {'; '.join(takes).replace('|', ' or ') or 'a list or a map'}"
        if is_method and kinds[0] - {"null"} == {"list"}:
            help = f"test each item: .all(item, item.{name}(…))"
        return self._report("condition-type", expr, f"{name} cannot take {given}", help)

    def _compare(self, expr: Expr, left: Type, right: Type) -> Type:
        is_null_check = frozenset({"null"}) in (left.kinds, right.kinds)
        if is_null_check and not left.kinds & right.kinds:
            message = f"{_label(left if left.origin else right)} is never null"
            help = "ask whether it was given with has(…)"
            self.problems.append(Problem("condition-type", expr, message, help, everywhere=True))
        elif not _comparable(left.kinds, right.kinds):
            message = f"{_described(left)} never equals {_described(right)}"
            self._report("condition-type", expr, message, "compare values of the same type")
        return BOOL

    def _membership(self, expr: Expr, item: Type, items: Type) -> Type:
        if not items.kinds & {"list", "map"}:
            message = f'"in" needs a list, not {_described(items)}'
            self._report("condition-type", expr, message, "for part of a text, use contains()")
        elif items.kinds == {"map"} and expr.operands[0].text is not None:
            self._has(expr.operands[0], items, expr.operands[0].value)
        elif "map" not in items.kinds:
            self._compare(expr, item, _item_of(items))
        return BOOL

    def _report(self, id: str, expr: Expr, message: str, help: str) -> Type:
        self.problems.append(Problem(id, expr, message, help))
        return Type()


def _type_of(shape: Shape, origin: Path) -> Type:
    return Type(shape.kinds, shape, origin) if shape.kinds else Type(origin=origin)


def _item_of(items: Type) -> Type:
    if items.item:
        return items.item
    if items.shape and "map" not in items.kinds:
        return _type_of(items.shape.items, items.origin)
    return Type(origin=items.origin)


def _comparable(left: Kinds, right: Kinds) -> bool:
    return bool(left & right or (left & NUMBERS and right & NUMBERS))


def _label(type: Type) -> str:
    if type.origin[:1] == ("args",) and type.origin[1:]:
        return f'"{".".join(type.origin[1:])}" of {{tool}}'
    return ".".join(type.origin) or "this"


def _described(type: Type) -> str:
    return f"{_label(type)} ({describe(type.kinds)})" if type.origin else describe(type.kinds)

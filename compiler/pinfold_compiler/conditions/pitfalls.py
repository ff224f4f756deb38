"""Conditions that are well typed and still unlikely to mean what their author thinks."""

import re
from collections.abc import Iterator
from typing import Any

from pinfold_compiler.argument_roles import is_path_name
from pinfold_compiler.conditions.inference import Problem, Type, Typing
from pinfold_compiler.conditions.shapes import Shape
from pinfold_compiler.conditions.tree import Expr, Tree, evaluation_fault, quoted, text_conditions
from pinfold_compiler.findings import suggest
from pinfold_runtime.core.conditions import ConditionError
from pinfold_runtime.core.paths import within
from pinfold_runtime.core.values import Json, encode_sorted

_ABSOLUTE = re.compile(r"/|[A-Za-z]:[\\/]")
_URL_WITH_HOST = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://[^/]")
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}")
_HOST = re.compile(r"[a-z0-9_.:-]*")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$[A-Z_]+(?=/|$)")
_URL_NAME = re.compile(r"(?i)(?:url|uri|endpoint|link)s?$")


def constant_problems(tree: Tree) -> Iterator[Problem]:
    """Constants that make a call fail, or miss, whatever the arguments are."""
    for expr in tree.nodes:
        last = expr.operands[-1] if expr.operands else expr
        if expr.is_call("matches") and last.text is not None:
            if fault := evaluation_fault(f'"".matches({quoted(last.text)})'):
                help = 'RE2 has no lookaround or back-references; write r"…" to keep backslashes'
                yield Problem("bad-regex", last, fault, help)
        elif expr.is_call("timestamp", "duration") and last.text is not None:
            if evaluation_fault(f"type({expr.value}({quoted(last.text)})) != bool"):
                example = "2027-06-30T00:00:00Z" if expr.value == "timestamp" else "1h30m"
                message, help = f"this is no {expr.value}", f'write it like "{example}"'
                yield Problem("condition-type", last, message, help)
        elif expr.form == "method" and expr.value.startswith("get") and last.text is not None:
            if evaluation_fault(f"timestamp(0).getHours({quoted(last.text)}) >= 0"):
                help = 'write it like "Europe/Paris", "UTC" or "+02:00"'
                yield Problem("condition-type", last, "this is no time zone", help)
        elif expr.is_call("within") and last.text is not None:
            yield from _folder_problems(last)
        for subject, constant in equalities(expr):
            if subject.is_call("host") and not _HOST.fullmatch(constant.text or ""):
                help = "host() is in lower case, with no scheme, port, path or wildcard"
                yield Problem("impossible-value", constant, "no URL has this host", help)


def _folder_problems(folder: Expr) -> Iterator[Problem]:
    try:
        within("/", folder.value)
    except ValueError as error:
        help = 'start it with /; for the home folder, write host.home + "/…"'
        yield Problem("condition-type", folder, f"within() cannot use this: {error}", help)
    if "*" in folder.value:
        help = "name the folder; within() covers all below it"
        yield Problem("impossible-value", folder, "within() takes no globs", help)
    elif variable := _VARIABLE.search(folder.value):
        message = f"nothing fills in {variable[0]} in a condition"
        yield Problem("impossible-value", folder, message, "use host.home or host.workspace")


def equalities(expr: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each expression that this one compares with a constant, and that constant."""
    if expr.is_call("_==_", "_!=_", "@in"):
        left, right = expr.operands
        if expr.value == "@in" and right.form == "list":
            yield from ((left, item) for item in right.operands if item.form == "constant")
        elif left.form == "constant":
            yield right, left
        elif right.form == "constant":
            yield left, right


def typed_problems(tree: Tree, typing: Typing) -> Iterator[Problem]:
    resolved = {
        typing.types[expr.operands[0]].origin
        for expr in typing.types
        if expr.is_call("host", "within") and expr.operands
    }
    for expr in typing.types:
        if expr.is_call("startsWith", "endsWith", "contains", "matches") and expr.operands[1:]:
            subject = typing.types[expr.operands[0]]
            yield from _text_match(expr, subject, subject.origin in resolved)
        for compared, constant in equalities(expr):
            yield from _unlisted(constant, typing.types[compared])


def _text_match(expr: Expr, subject: Type, is_also_resolved: bool) -> Iterator[Problem]:
    receiver, pattern = expr.operands[:2]
    text = pattern.text or ""
    if receiver.is_call("host") and expr.value != "matches" and _DOMAIN.fullmatch(text):
        other = f"x{text}" if expr.value == "endsWith" else f"{text}.example"
        help = f'compare with == "{text}", and endsWith(".{text}") for its subdomains'
        yield Problem("text-match-on-url", expr, f"this also matches the host {other}", help)
    if subject.origin[:1] != ("args",):
        return
    is_prefix = expr.value == "startsWith"
    from_host = any(node.path[:1] == ("host",) for node in pattern.walk())
    if expr.value == "matches":
        is_rooted = text.startswith("^/") and not is_also_resolved
    else:
        is_rooted = is_prefix and bool(_ABSOLUTE.match(text))
    if (is_prefix and from_host) or (is_rooted and is_path_name(subject.origin[-1])):
        message = f"{expr.value}() compares text, so `..` and links lead past it"
        yield Problem("text-match-on-path", expr, message, "use within() in its place")
    names_host = expr.value == "contains" and _DOMAIN.fullmatch(text.lstrip("."))
    if not is_also_resolved and (
        (is_prefix and _URL_WITH_HOST.match(text))
        or (names_host and _URL_NAME.search(subject.origin[-1]))
    ):
        message = f"{expr.value}() compares text, which does not settle the URL's host"
        yield Problem("text-match-on-url", expr, message, 'test .host() == "…" too, or instead')


def _unlisted(constant: Expr, subject: Type) -> Iterator[Problem]:
    values = subject.shape and subject.shape.values
    if values and constant.value is not None and constant.value not in values:
        help = suggest(str(constant.value), map(str, values))
        message = f"{'.'.join(subject.origin)} is never {encode_sorted(constant.value).decode()}"
        yield Problem("impossible-value", constant, message, help, everywhere=True)


def lenient_loops(tree: Tree, role: str) -> Iterator[Problem]:
    """Where one harmless path in a list excuses all the others."""
    loops = [
        node
        for node in tree.nodes
        if node.form == "loop"
        and node.operands[0].path[:1] == ("args",)
        and any(inner.is_call("within") for inner in node.operands[1].walk())
    ]
    if len(loops) != 1:  # another loop may look at the rest
        return
    for expr, helps_caller in _terms(tree.root, role == "grants"):
        wrong, right = ("exists", "all") if helps_caller else ("all", "exists")
        if expr is loops[0] and expr.value == wrong:
            message = f"with {wrong}(), one harmless path lets all the others in the list through"
            yield Problem("unchecked-path", expr, message, f"use {right}()")


def _terms(expr: Expr, sense: bool) -> Iterator[tuple[Expr, bool]]:
    """What the logic joins. Each `!` above a term turns its sense."""
    if expr.is_call("!_"):
        yield from _terms(expr.operands[0], not sense)
    elif expr.is_call("_&&_", "_||_", "_?_:_"):
        for operand in expr.operands[-2:]:
            yield from _terms(operand, sense)
    else:
        yield expr, sense


def slipping_defaults(tree: Tree, arguments: Shape, tool: Json, role: str) -> Iterator[Problem]:
    """Where leaving an argument out is judged more kindly than the default that it stands for."""
    for expr in tree.nodes:
        path = expr.tested_path
        if len(path) < 2 or path[0] != "args":
            continue
        shape = arguments
        for name in path[1:]:
            shape = shape.field(name, True)
        if (default := shape.note("default")) is None:
            continue
        omitted = _outcome(tree, _nested(path[1:-1], {}), tool)
        given = _outcome(tree, _nested(path[1:], default), tool)
        lenient, strict = (omitted, given) if role == "guardrails" else (given, omitted)
        if lenient is False and strict is not False:
            test, shown = f"has({'.'.join(path)})", encode_sorted(default).decode()[:60]
            message = f'without "{path[-1]}" {{tool}} uses {shown}, which slips past this rule'
            help = f"write '!{test} || …'" if role == "guardrails" else f"write {test} && …"
            yield Problem("default-slips-past", expr, message, help)


def _nested(path: tuple[str, ...], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _outcome(tree: Tree, args: Json, tool: Json) -> bool | None:
    try:
        return text_conditions().compile(tree.source).holds(args, {"tool": tool})
    except ConditionError:
        return None

"""The one adapter to the CEL evaluator, which must not be handed what it would misread."""

import re
from collections.abc import Mapping
from typing import Any

import cel_expr_python.cel as cel

from pinfold_runtime.core.paths import Volume, within
from pinfold_runtime.core.urls import url_host
from pinfold_runtime.core.values import Json

MAX_CONDITION_CHARS = 10_000

_ARGS = re.compile(r"\bargs\b(?:\.([A-Za-z_]\w*+)(?!\s*[(/]))?")
_NOW = re.compile(r"\bnow\b")
_OTHER_VARIABLES = re.compile(r"\b(?:agent|tool|host|now)\b(?!\s*\()")
_STATUS_PREFIX = re.compile(r"^[A-Z_]+: ")


class ConditionError(Exception):
    """The condition is neither true nor false for this call."""


class Condition:
    def __init__(self, environment: cel.Env, source: str) -> None:
        if len(source) > MAX_CONDITION_CHARS or "\0" in source:
            raise ConditionError(f"it holds NUL or more than {MAX_CONDITION_CHARS} characters")
        try:
            # The library's checker rejects `1 < 1.5`. Lint checks types, against the schemas.
            self._program = self._timed = environment.compile(source, disable_check=True)
            self.reads_now = bool(_NOW.search(source))
            if self.reads_now:  # the library takes no datetime without protobuf, so CEL makes one
                timed = f"[timestamp(now)].all(now, ({source}\n))"
                self._timed = environment.compile(timed, disable_check=True)
        except RuntimeError as error:
            raise ConditionError(_STATUS_PREFIX.sub("", str(error))) from None
        self.reads_more_than_args = bool(_OTHER_VARIABLES.search(source))
        names = set(_ARGS.findall(source))
        # An argument that the condition never names cannot make it fail, or slow it.
        self.argument_names = None if "" in names else names

    def serialized(self) -> bytes:
        """The evaluator's own parse tree, so that lint and proofs read what it will run."""
        return self._program.serialize()

    def holds(self, args: Json, variables: Mapping[str, Any]) -> bool:
        """`now`, if it is among the variables, is in whole Unix seconds."""
        if (names := self.argument_names) is not None and not names.issuperset(args):
            args = {name: args[name] for name in names if name in args}
        _refuse_misread(args)
        try:
            program = self._timed if "now" in variables else self._program
            result = program.eval(data={**variables, "args": args})
        except RuntimeError as error:
            raise ConditionError(_STATUS_PREFIX.sub("", str(error))) from None
        value = result.value()
        if value is True or value is False:
            return value
        if result.type() == cel.Type.ERROR:
            raise ConditionError(_STATUS_PREFIX.sub("", value))
        raise ConditionError("its value is not true or false")


class Conditions:
    """Compiles each condition once, for one file system (None: paths are only text)."""

    def __init__(self, volume: Volume | None = None) -> None:
        text, boolean = cel.Type.STRING, cel.Type.BOOL
        inside = cel.Overload(
            "within", boolean, [text, text], True, lambda path, top: within(path, top, volume)
        )
        host = cel.Overload("host", text, [text], True, url_host)
        self._environment = cel.NewEnv(
            variables=dict.fromkeys(("args", "agent", "tool", "host", "now"), cel.Type.DYN),
            functions=[cel.FunctionDecl("within", [inside]), cel.FunctionDecl("host", [host])],
        )
        self._compiled: dict[str, Condition] = {}

    def compile(self, source: str) -> Condition:
        if (condition := self._compiled.get(source)) is None:
            condition = self._compiled[source] = Condition(self._environment, source)
        return condition


def _refuse_misread(value: object) -> None:
    """The library cuts text at NUL, and has no use for NaN or integers past 64 bits."""
    if isinstance(value, str):
        if "\0" in value:
            raise ConditionError("an argument holds a NUL character")
    elif isinstance(value, dict):
        _refuse_misread("".join(value))
        for item in value.values():
            _refuse_misread(item)
    elif isinstance(value, list):
        for item in value:
            _refuse_misread(item)
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ConditionError("an argument holds an integer past 64 bits")
    elif value != value:
        raise ConditionError("an argument is not a number")

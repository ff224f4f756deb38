"""A tool that the gate answers itself."""

from functools import cached_property
from typing import Any

from msgspec.structs import replace

from pinfold_runtime.core.arguments import ArgumentCheck
from pinfold_runtime.core.decision import Decision
from pinfold_runtime.core.policy import ToolClass
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.refusals import Refusal, explain_denial
from pinfold_runtime.gate.request import Request


class OwnTool:
    def __init__(
        self, name: str, kind: ToolClass, description: str, required: Json, optional: Json
    ) -> None:
        self.name = name
        schema = {"type": "object", "properties": required | optional, "required": list(required)}
        self.definition: Json = {
            "name": name,
            "description": description,
            "inputSchema": schema,
            "annotations": {
                "readOnlyHint": kind == "read",
                "destructiveHint": kind == "destructive",
            },
        }

    def added_to(self, listed: list[Json]) -> list[Json]:
        return [*(tool for tool in listed if tool["name"] != self.name), self.definition]

    def check(self, arguments: Json) -> None:
        """Raises Refusal."""
        if problem := self._arguments.problem(arguments):
            raise explain_denial(Decision("deny", "arguments", detail=problem), self.name)

    async def admit(self, request: Request, arguments: Json) -> None:
        """As `check`, with a refusal journalled like that of any call."""
        try:
            self.check(arguments)
        except Refusal as refusal:
            raise await refuse(request, self.name, arguments, refusal.sentence) from None

    @cached_property
    def _arguments(self) -> ArgumentCheck:
        return ArgumentCheck(self.definition["inputSchema"])


async def refuse(request: Request, name: str, arguments: Json, sentence: str) -> Refusal:
    """Journal a call that goes no further, and return the refusal to be raised."""
    return await Call(request, "tools/call", name, arguments, lambda _: None).refuse(sentence)


def note(request: Request, kind: str, decision: str, **fields: Any) -> None:
    """Journal what the gate did by itself."""
    session = request.session
    session.enforcer.recorder.note(replace(session.entry(kind, decision), **fields))

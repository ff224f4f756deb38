"""The pinned tools and prompts that conditions are evaluated for."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property

from pinfold_compiler.conditions.shapes import Shape
from pinfold_compiler.servers import Offer
from pinfold_runtime.core.arguments import prompt_schema
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.pin import Listing, Pin
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.core.values import Json, encode_sorted


class Subject:
    """One tool or prompt in one snapshot of a pin."""

    def __init__(self, target: Target, tool_class: str, listing: Listing) -> None:
        is_tool = target.kind == "tool"
        definition = (listing.tools if is_tool else listing.prompts)[target.name]
        schema = definition.get("inputSchema") if is_tool else prompt_schema(definition)
        self.target = target
        self.listing = listing
        self.label = f"{'' if is_tool else 'the prompt '}{target.server}/{target.name}"
        self.tool = {"server": target.server, "name": target.name, "class": tool_class}
        self.description = str(definition.get("description"))
        self.schema: Json = schema if isinstance(schema, dict) else {"not": {}}
        self._looks: dict[frozenset[str], Hashable] = {}

    @cached_property
    def arguments(self) -> Shape:
        return Shape.of(self.schema)

    def look(self, names: frozenset[str]) -> Hashable:
        """Equal for two subjects only if they are alike in all that concerns these arguments."""
        if names not in self._looks:
            rest, declared = dict(self.schema), self.schema.get("properties")
            if declared and isinstance(declared, dict) and type(rest.get("required", [])) is list:
                rest["properties"] = {name: _bare(declared.get(name)) for name in names}
                rest["required"] = sorted(n for n in names if n in rest.get("required", ()))
            look = encode_sorted(_bare(rest))
            self._looks[names] = encode_sorted(self.schema) if b'"$ref"' in look else look
        return self._looks[names]


def _bare(schema: object) -> object:
    return schema | {"title": "", "description": ""} if isinstance(schema, dict) else schema


def subjects_in(pin: Pin, target: Target, tool_class: str) -> list[Subject]:
    return [
        Subject(target, tool_class, listing)
        for listing in pin.listings(None)
        if target.name in (listing.tools if target.kind == "tool" else listing.prompts)
    ]


class Subjects:
    def __init__(self, offers: Mapping[str, Offer]) -> None:
        self._offers = offers
        self._tools: dict[tuple[str, str], list[Subject]] = {}

    @cached_property
    def names(self) -> list[str]:
        return [name for offer in self._offers.values() for name in offer.tools | offer.prompts]

    def tools_of(self, rule: Rule) -> Iterator[Subject]:
        for server, names in rule.tools.items():
            offer = self._offers[server]
            for name in names:
                if (server, name) not in self._tools:
                    found = subjects_in(offer.pin, Target(server, name), offer.classes[name])
                    self._tools[server, name] = found
                yield from self._tools[server, name]

    def of(self, rule: Rule) -> Iterator[Subject]:
        yield from self.tools_of(rule)
        for server, names in rule.prompts.items():
            for name in names:
                yield from subjects_in(
                    self._offers[server].pin, Target(server, name, "prompt"), "read"
                )

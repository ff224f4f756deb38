"""What a person names on one server, checked against its pin."""

import glob
from collections.abc import Iterable

from msgspec import Struct

from pinfold_compiler.compile import Compilation
from pinfold_compiler.findings import suggest
from pinfold_compiler.globs import is_glob, matching
from pinfold_compiler.model import GrantEntry
from pinfold_compiler.rules import resolve_rule
from pinfold_compiler.servers import Offer
from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import Rule, ToolClass


class Selection(Struct, frozen=True):
    """As a rule's selectors. With none of them, it is the whole server."""

    server: str
    tools: tuple[str, ...] = ()
    classes: tuple[ToolClass, ...] = ()
    prompts: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    excepted: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        return not (self.tools or self.classes or self.prompts or self.resources)

    def resolved(self, offer: Offer) -> Rule:
        everything = ("*",) if self.is_whole else None
        entry = GrantEntry(
            to=(),
            server=(self.server,),
            mode="allow",
            tools=self.tools or everything,
            classes=self.classes or None,
            prompts=self.prompts or everything,
            resources=self.resources or everything,
            excepted=self.excepted,
        )
        return resolve_rule(entry, {self.server.lower(): offer})


def known_server(compilation: Compilation, name: str) -> str:
    """In lower case. The built-in server has no entry to edit."""
    if (server := compilation.draft.servers.get(name.lower())) and server.launch.builtin:
        help = "add or remove the path under `folders`"
        raise UsageError(f"{name.lower()} is built in, and access to it is given by folder", help)
    if name.lower() not in compilation.source.servers:
        help = suggest(name, compilation.source.servers, "add it with `pinfold server add`")
        raise UsageError(f'the policy has no server "{name}"', help)
    return name.lower()


def known_caller(compilation: Compilation, name: str) -> Caller:
    callers = [*compilation.draft.audiences, *compilation.draft.agents]
    if name not in callers:
        help = suggest(name, callers, "define it under `audiences`")
        raise UsageError(f'the policy has no audience or agent "{name}"', help)
    return caller_named(compilation.draft, name)


def offer_for(compilation: Compilation, selection: Selection) -> Offer:
    """Raises unless every name and glob of the selection matches something in the pin."""
    server = selection.server.lower()
    if (offer := compilation.offers.get(server)) is None:
        known_server(compilation, selection.server)
        raise PinfoldError(f'"{server}" has no pin', f"run `pinfold pin {server}`")
    for kind, patterns, known in (
        ("tool", selection.tools, offer.tools),
        ("prompt", selection.prompts, offer.prompts),
    ):
        for pattern in patterns:
            if not matching([pattern], known):
                how = "that matches " if is_glob(pattern) else ""
                help = suggest(pattern, known, f"if it is new, run `pinfold pin {server}`")
                raise PinfoldError(f'{server} has no {kind} {how}"{pattern}"', help)
    return offer


def literally(names: Iterable[str]) -> tuple[str, ...]:
    """Servers name their tools, and a name such as `*` must select only itself."""
    return tuple(map(glob.escape, names))

"""What one caller may see and call under one bundle, by the names that its client uses."""

import time
from functools import cached_property

from msgspec import Struct

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import Evaluator, Kind, Permit, Target, has_expired
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.gate.addons import Addon, addons_for


class Scope(Struct, frozen=True):
    """How a connection narrows its caller's grants."""

    server: str | None = None  # one server, under its tools' own names
    workflow: str | None = None
    dry_run: bool = False


class Catalog:
    def __init__(self, evaluator: Evaluator, caller: Caller, scope: Scope) -> None:
        self.evaluator = evaluator
        self.policy = evaluator.policy
        self.caller = caller
        self.scope = scope
        self._grants = {
            server: grants
            for server in self._servers_in_scope()
            if (grants := evaluator.grants_on(caller, server))
        }
        now = time.time()
        self.servers = [
            server
            for server, grants in self._grants.items()
            if any(not has_expired(rule, now) for _, rule in grants)
        ]

    @cached_property
    def tools(self) -> dict[str, Permit]:
        return self._permits("tool")

    @cached_property
    def prompts(self) -> dict[str, Permit]:
        return self._permits("prompt")

    @cached_property
    def resource_globs(self) -> dict[str, list[str]]:
        globs = {
            server: [glob for _, rule in grants for glob in rule.resources.get(server, ())]
            for server, grants in self._grants.items()
        }
        return {server: found for server, found in globs.items() if found}

    @cached_property
    def addons(self) -> list[Addon]:
        return addons_for(self)

    def resource(self, server: str, uri: str) -> Permit:
        return self.evaluator.permit(self.caller, Target(server, uri, "resource"))

    def offers(self, capability: str) -> bool:
        return any(capability in self.evaluator.pin(s).capabilities for s in self.servers)

    def _servers_in_scope(self) -> list[str]:
        servers = sorted(self.policy.servers)
        if self.scope.workflow is not None:
            workflow = self.policy.workflows.get(self.scope.workflow)
            if workflow is None or workflow.agent != self.caller.name:
                raise PinfoldError(
                    f'"{self.caller.name}" has no workflow "{self.scope.workflow}"',
                    "name it under `workflows` in the policy, with that `agent`",
                )
            servers = [server for server in servers if server in workflow.servers]
        if self.scope.server is None:
            return servers
        return [server for server in servers if server == self.scope.server.lower()]

    def _permits(self, kind: Kind) -> dict[str, Permit]:
        permits = {}
        for server, grants in self._grants.items():
            selections = (rule.tools if kind == "tool" else rule.prompts for _, rule in grants)
            for name in sorted({name for chosen in selections for name in chosen.get(server, ())}):
                shown = name if self.scope.server else self.policy.pooled_name(server, name)
                permits[shown] = self.evaluator.permit(self.caller, Target(server, name, kind))
        return permits

"""What one call may touch. The gate judged the paths that it names, this those it reaches."""

import os
import threading
import time
from collections.abc import Iterable

from msgspec import Struct

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import Evaluator, Permit, Situation, Target
from pinfold_runtime.core.folders import FILES, Rights
from pinfold_runtime.core.policy import Policy, Rule
from pinfold_runtime.core.values import Json
from pinfold_runtime.files.named_links import has_link_on, named_paths, steps_along
from pinfold_runtime.host.home import Host, account_home, host_facts
from pinfold_runtime.host.sealing import key_path
from pinfold_runtime.host.volume import LocalVolume


class Refused(Exception):
    """A sentence for the model."""


class Judged(Struct, frozen=True):
    """What the gate says of the call."""

    call: str
    rules: frozenset[str]  # any consent that these guardrails ask for has been given


class Warden:
    def __init__(self, policy: Policy, caller: Caller, host: Host, judged: Judged) -> None:
        self.caller = caller
        self.judged = judged
        self._evaluator, self._volume = _ON_THIS_THREAD.evaluator_for(policy)
        self._situation = Situation(time.time(), host_facts())
        self._permits: dict[str, Permit] = {}
        self._state = [str(host.home), os.path.abspath(key_path(host))]
        # /proc shows this process's memory and environment, and so the host's secrets.
        closed = (*self._state, *map(os.path.realpath, self._state), "/proc")
        self.rights = Rights(policy.folders, caller, account_home(), LocalVolume(), closed)
        self._guardrails = {
            name: rule
            for name, rule in policy.guardrails.items()
            if FILES in rule.tools and name not in judged.rules and caller.is_among(rule.to)
        }

    def locate(self, tool: str, args: Json) -> Json:
        """The arguments with their real paths, which may have changed since the gate looked."""
        try:
            real = args | self.rights.check(tool, args)[1]
        except ValueError as error:
            raise Refused(f"The call is not allowed: {error}.") from None
        # Else a file would get the name that was meant for its folder.
        new = args["path"] if tool == "write" else args.get("destination", "")
        if new.endswith("/") and not (tool == "move" and os.path.isdir(real["source"])):
            raise Refused("The new path ends with /. Give it with the file's name.")
        self.refuse_if_guarded([(tool, real)], "this call")
        return real

    def refuse_to_change_named_links(self, path: str, destination: str | None = None) -> None:
        """For a delete of the path, or its move to the destination."""
        named = named_paths(self._evaluator.policy, self._situation.host)
        steps = steps_along([*named, *self._state])
        if any(has_link_on(steps, each, each) for each in (path, destination) if each):
            raise Refused("That is, or holds, a link through which the policy names a folder.")
        if destination and has_link_on(steps, path, placed_at=destination):
            raise Refused("That would put a link where the policy names a folder.")

    def may_write(self, path: str) -> bool:
        return "write" in self.rights.at(path)

    def guards(self, *tools: str) -> bool:
        """Whether a guardrail that this call has not passed covers any of the tools."""
        return any(tool in r.tools[FILES] for r in self._guardrails.values() for tool in tools)

    def objection(self, tool: str, args: Json, if_any: bool = False) -> tuple[str, Rule] | None:
        """The guardrail that a direct call with these real paths would have to pass first.

        One with no condition is about its tools, not about paths, and counts only `if_any`.
        """
        if not self._guardrails:
            return None
        if (permit := self._permits.get(tool)) is None:
            permit = self._permits[tool] = self._evaluator.permit(self.caller, Target(FILES, tool))
        self._volume.settled = {args[k] for k in ("path", "source", "destination") if k in args}
        for name, rule in permit.guardrails:
            if name in self._guardrails and (if_any or rule.when is not None):
                outcome, _ = self._evaluator.outcome(rule, permit, args, self._situation)
                if outcome != "false":
                    return name, rule
        return None

    def refuse_if_guarded(self, calls: Iterable[tuple[str, Json]], what: str) -> None:
        for tool, args in calls:
            if found := self.objection(tool, args):
                name, rule = found
                why = f" ({rule.reason.rstrip('.')})" if rule.reason else ""
                raise Refused(
                    f'Guardrail "{name}"{why} covers `{tool}` on a path that {what} reaches, so '
                    f"nothing was done. Only `{tool}`, on that real path, could pass it."
                )


class _SettledVolume(LocalVolume):
    """Takes the paths that will be opened as they are, and looks each of the policy's up once."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.settled: set[str] = set()
        self._known: dict[str, str] = {}

    def real(self, path: str) -> str:
        if path in self.settled:
            return path
        if path not in self._known:
            self._known[path] = super().real(path)
        return self._known[path]


class _Kept(threading.local):
    """Compiling conditions takes longer than most calls, so each thread keeps its evaluator."""

    def __init__(self) -> None:
        self._volume = _SettledVolume()
        self._evaluator: Evaluator | None = None

    def evaluator_for(self, policy: Policy) -> tuple[Evaluator, _SettledVolume]:
        if self._evaluator is None or self._evaluator.policy is not policy:
            self._evaluator = Evaluator(policy, self._volume)
        self._volume.forget()
        return self._evaluator, self._volume


_ON_THIS_THREAD = _Kept()

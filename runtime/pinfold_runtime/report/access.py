"""The matrix of what each caller can do with each tool, prompt and resource."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct, to_builtins

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.policy import Audience, Policy
from pinfold_runtime.core.settings import settings_of
from pinfold_runtime.core.values import Json
from pinfold_runtime.report.reach import Reach, Survey, all_callers, blocks

_KINDS = ("tool", "prompt", "resource")
_SETTINGS = ("tool_search", "results", "may_request")


class Row(Struct, frozen=True):
    target: Target
    tool_class: str  # for a prompt or resource, that word
    access: dict[str, Reach]  # by caller, for those who can get anything but `deny`


def distinct_callers(policy: Policy) -> list[Caller]:
    """The audiences, and each agent that a rule names. The other agents have their audiences'."""
    rules = (*policy.grants.values(), *policy.guardrails.values())
    named = {name for rule in rules for name in rule.to or ()} | policy.audiences.keys()
    return [caller for caller in all_callers(policy) if caller.name in named]


def access_rows(
    policy: Policy,
    callers: Sequence[Caller],
    servers: Sequence[str],
    globs: Sequence[str],
    now: float | None,
) -> Iterator[Row]:
    """Every tool, and each prompt and resource glob that one of the callers is granted."""
    survey = Survey(policy, callers, now)
    for server in servers:
        classes = policy.servers[server].classes
        access: dict[Target, dict[str, Reach]] = {Target(server, tool): {} for tool in classes}
        for names, targets in blocks([survey], server):
            reach = survey.reach(names[0], targets[0])
            if reach.loosest != "deny":
                for target in targets:
                    access.setdefault(target, {}).update(dict.fromkeys(names, reach))
        for target in sorted(access, key=lambda t: (_KINDS.index(t.kind), t.name)):
            if not globs or any(fnmatchcase(target.name, glob) for glob in globs):
                tool_class = classes[target.name] if target.kind == "tool" else target.kind
                yield Row(target, tool_class, access[target])


def beside_the_matrix(policy: Policy, callers: Sequence[Caller]) -> dict[str, list[Json]]:
    """The callers' folders, workflows and settings, each as the rows of a table."""
    names = {caller.name for caller in callers}
    settings = {caller.name: settings_of(policy, caller) for caller in callers}
    return {
        "folders": [
            {"folder": name, "path": path, "rights": rights, "to": folder.to}
            for name, folder in sorted(policy.folders.items())
            if any(caller.is_among(folder.to) for caller in callers)
            for path, rights in sorted(folder.paths.items())
        ],
        "workflows": [
            {"workflow": name, "agent": workflow.agent, "servers": workflow.servers}
            for name, workflow in sorted(policy.workflows.items())
            if workflow.agent in names
        ],
        "settings": [
            {"caller": name} | {key: to_builtins(getattr(its, key)) for key in _SETTINGS}
            for name, its in settings.items()
            if its != Audience()
        ],
    }

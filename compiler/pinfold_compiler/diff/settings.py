"""Every key of the policy but its rules and pins. A change is wider unless known not to be."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from pinfold_compiler.diff.changes import Direction, SettingChange
from pinfold_compiler.diff.removals import with_lost_limit
from pinfold_runtime.core.policy import Agent, Audience, Policy, Server
from pinfold_runtime.report.words import some_of

Steps = tuple[str, ...]
Judge = Callable[[Any, Any], Direction]


def _harmless(before: Any, after: Any) -> Direction:
    return "neutral"


def _more_is_wider(before: Any, after: Any) -> Direction:
    return "wider" if after > before else "narrower"


def _ranked(*values: object) -> Judge:
    """The values from narrowest to widest."""
    return lambda before, after: _more_is_wider(values.index(before), values.index(after))


# `*` stands for one name.
_JUDGES: dict[str, Judge] = {
    "*.*.description": _harmless,
    "*.*.tool_search": _harmless,
    "*.*.results": _harmless,
    "*.*.may_request": _ranked(False, None, True),
    "*.*.interactive": _more_is_wider,
    "agents.*.unattended": _ranked(True, False),
    "admins.*.role": _ranked("viewer", "operator", "owner"),
    "servers.*.enabled": _more_is_wider,
    "servers.*.on_drift": _ranked("server", "tool"),
    "servers.*.recheck": _more_is_wider,
    "servers.*.timeout": _harmless,
}
# Lists where order means nothing, and each member gives more.
_SETS = (
    "*.*.keys",
    "admins.*.accounts",
    "agents.*.audiences",
    "folders.*.to",
    "issuers.*.audiences.*",
    "servers.*.ignore_drift",
    "servers.*.optional_tools",
    "workflows.*.servers",
)
# Shown elsewhere in the diff, or made from what is.
_SKIPPED = (
    "grants",
    "guardrails",
    "folders.*.paths",
    "servers.*.pin",
    "servers.*.classes",
    "servers.*.pooled_names",
)
# The YAML has these parts' keys directly under the server.
_INLINE = ("launch", "drift")
_DERIVED = ("classes", "pooled_names")


def setting_changes(before: Policy, after: Policy) -> list[SettingChange]:
    found = (with_lost_limit(change, at, before, after) for at, change in _walk((), before, after))
    return [*found, *_class_changes(before, after)]


def member_changes(path: str, old: Iterable[str], new: Iterable[str]) -> Iterator[SettingChange]:
    if added := sorted(set(new) - set(old)):
        yield SettingChange("wider", path, after=added)
    if removed := sorted(set(old) - set(new)):
        yield SettingChange("narrower", path, before=removed)


def _class_changes(before: Policy, after: Policy) -> Iterator[SettingChange]:
    """What a class does to access is shown as access."""
    for name in sorted(before.servers.keys() & after.servers.keys()):
        old, moved = before.servers[name].classes, defaultdict(list)
        for tool, now in after.servers[name].classes.items():
            if old.get(tool, now) != now:
                moved[old[tool], now].append(tool)
        for (was, now), tools in sorted(moved.items()):
            yield SettingChange("neutral", f"servers.{name}.classes", was, now, some_of(tools))


def _walk(steps: Steps, old: Any, new: Any) -> Iterator[tuple[Steps, SettingChange]]:
    if old == new or any(_fits(steps, pattern) for pattern in _SKIPPED):
        return
    if isinstance(old, (Struct, dict)) and type(old) is type(new) and not _judge_of(steps):
        was, now = _fields(old), _fields(new)
        for key in sorted(was | now):
            inner = steps if isinstance(old, Server) and key in _INLINE else (*steps, key)
            yield from _walk(inner, was.get(key, UNSET), now.get(key, UNSET))
    else:
        yield from ((steps, change) for change in _judged(steps, old, new))


def _judged(steps: Steps, old: Any, new: Any) -> Iterator[SettingChange]:
    path = ".".join(steps)
    if old is UNSET or new is UNSET:
        yield from _came_or_went(steps, old, new)
    elif any(_fits(steps, pattern) for pattern in _SETS):
        yield from member_changes(path, old, new)
    else:
        judge = _judge_of(steps)
        yield SettingChange(judge(old, new) if judge else "wider", path, _shown(old), _shown(new))


def _judge_of(steps: Steps) -> Judge | None:
    return next((judge for pattern, judge in _JUDGES.items() if _fits(steps, pattern)), None)


def _came_or_went(steps: Steps, old: Any, new: Any) -> Iterator[SettingChange]:
    path = ".".join(steps)
    if any(isinstance(side, Server) and side.launch.builtin for side in (old, new)):
        return  # it comes and goes with `folders`
    if isinstance(new, Audience):  # a name alone gives nothing
        inner = _walk(steps, Agent() if isinstance(new, Agent) else Audience(), new)
        yield from [c for _, c in inner if c.direction == "wider"] or [
            SettingChange("neutral", path, note="new")
        ]
    elif new is UNSET and len(steps) == 2:
        yield SettingChange("narrower", path, note="removed")
    elif new is UNSET and _fits(steps, "issuers.*.audiences.*"):
        yield SettingChange("narrower", path, before=list(old))
    else:
        yield SettingChange("wider", path, _shown(old), _shown(new))


def _fields(value: Struct | dict[str, Any]) -> dict[str, Any]:
    return value if isinstance(value, dict) else msgspec.structs.asdict(value)


def _shown(value: Any) -> Any:
    if isinstance(value, Server):
        was, now = _fields(Server(launch=value.launch, pin=value.pin)), _fields(value)
        chosen = {key: now[key] for key in now if now[key] != was[key] and key not in _DERIVED}
        fields = msgspec.to_builtins(chosen)
        return msgspec.to_builtins(value.launch) | fields.pop("drift", {}) | fields
    return UNSET if value is UNSET or value is None else msgspec.to_builtins(value)


def _fits(steps: Steps, pattern: str) -> bool:
    wanted = pattern.split(".")
    return len(wanted) == len(steps) and all(
        part in ("*", step) for part, step in zip(wanted, steps, strict=True)
    )

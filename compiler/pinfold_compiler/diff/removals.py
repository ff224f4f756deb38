"""Removals that look narrower, and take a limit away with them."""

from msgspec.structs import replace

from pinfold_compiler.diff.changes import SettingChange
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.policy import Admin, Policy
from pinfold_runtime.core.settings import settings_of
from pinfold_runtime.report.reach import reads_agent


def with_lost_limit(
    change: SettingChange, steps: tuple[str, ...], before: Policy, after: Policy
) -> SettingChange:
    if change.direction != "narrower":
        return change
    match steps:
        case ("agents", name, "audiences"):
            note = _left_by_agent(name, change.before, before, after)
        case ("issuers", _, "audiences", _):
            note = _left_by_tokens(change.before, after)
        case ("admins", _, "accounts"):
            note = (
                "this role no longer limits these accounts, and the admin may approve their calls"
            )
        case ("admins", name):
            note = _lost_admin(before.admins[name])
        case _:
            note = ""
    return replace(change, direction="wider", note=note) if note else change


def _left_by_agent(name: str, audiences: list[str], before: Policy, after: Policy) -> str:
    """What conditions on `agent` make of it is shown as access."""
    if guarded := sorted(_guarded(after).intersection(audiences)):
        return f"it escapes the guardrails on {', '.join(guarded)}"
    could, can = (settings_of(p, caller_named(p, name)).may_request for p in (before, after))
    return "it may now request access" if can and not could else ""


def _left_by_tokens(audiences: list[str], after: Policy) -> str:
    """Token holders cannot be listed, so their access is not."""
    rules = (*after.grants.values(), *after.guardrails.values())
    limited = set(after.audiences) if any(reads_agent(r.when) for r in rules) else _guarded(after)
    limited |= {name for name, entry in after.audiences.items() if entry.may_request is False}
    if lost := sorted(limited.intersection(audiences)):
        return f"these tokens may keep other grants and escape the rules on {', '.join(lost)}"
    return ""


def _lost_admin(admin: Admin) -> str:
    """An account that is no admin's has the owner's role at the command line."""
    if admin.accounts and admin.role != "owner":
        return f"removed, so no role limits {', '.join(admin.accounts)} on a host's command line"
    return ""


def _guarded(policy: Policy) -> set[str]:
    return {name for rule in policy.guardrails.values() for name in rule.to or ()}

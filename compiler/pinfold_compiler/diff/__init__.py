"""How effective access differs between two compiled policies, and that as text."""

import time

from pinfold_compiler.diff.access import access_changes, surveys
from pinfold_compiler.diff.changes import PinChange, PolicyDiff, SettingChange
from pinfold_compiler.diff.folders import folder_changes
from pinfold_compiler.diff.guardrails import lost_guardrails
from pinfold_compiler.diff.pins import pin_changes
from pinfold_compiler.diff.render import diff_lines, diff_markdown
from pinfold_compiler.diff.settings import setting_changes
from pinfold_runtime.core.policy import Policy

__all__ = ["PolicyDiff", "diff_lines", "diff_markdown", "diff_policies"]


def diff_policies(before: Policy | None, after: Policy, now: float | None = None) -> PolicyDiff:
    """`before` is None where there was no policy. A grant expired by `now` gives nothing."""
    before = before or Policy(version=after.version, name=after.name)
    old, new = surveys(before, after, time.time() if now is None else now)
    access = access_changes(old, new)
    settings = [*lost_guardrails(old, new, access), *setting_changes(before, after)]
    settings += folder_changes(before, after)
    pins = list(pin_changes(old, new))
    settings += [change for change in pins if isinstance(change, SettingChange)]
    return PolicyDiff(access, settings, [c for c in pins if isinstance(c, PinChange)])

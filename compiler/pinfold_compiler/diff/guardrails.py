"""Guardrails that are lost while nobody's access depends on them, which would go unseen."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from pinfold_compiler.diff.changes import AccessChange, SettingChange
from pinfold_compiler.diff.widening import asks_no_more
from pinfold_runtime.core.decision import Target, selects
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.core.urls import uri_matches
from pinfold_runtime.report.reach import (
    Survey,
    overlapping,
    rule_servers,
    rule_targets,
    target_label,
)
from pinfold_runtime.report.words import some_of


def lost_guardrails(old: Survey, new: Survey, shown: list[AccessChange]) -> Iterator[SettingChange]:
    judged = _judged_as_access(shown)
    for name, rule in sorted(old.policy.guardrails.items()):
        successor = new.policy.guardrails.get(name)
        if successor == rule:
            continue
        servers = sorted(rule_servers(rule) & new.policy.servers.keys())
        targets = [t for server in servers for t in rule_targets(rule, server)]
        targets = [target for target in targets if target not in judged[name]]
        if successor:  # a tool that is gone is no loss, unless the rule matches no other there
            matched = {server for server in servers if any(rule_targets(successor, server))}
            targets = [t for t in targets if t.server not in matched or _exists(t, new)]
        if successor and judged[name]:  # its new condition has been judged too
            rule = replace(rule, when=successor.when)
        if lost := [target_label(t) for t in targets if not _is_covered(rule, t, new)]:
            note = f'no longer sets "{rule.mode}" as it did on {some_of(lost)}'
            yield SettingChange("wider", f"guardrails.{name}", note=note)


def _judged_as_access(shown: list[AccessChange]) -> defaultdict[str, set[Target]]:
    """By guardrail: the targets on which its change is already in the diff."""
    judged: defaultdict[str, set[Target]] = defaultdict(set)
    for change in shown:
        if change.rules_after:
            for clause in set(change.rules_before) - set(change.rules_after):
                if clause.role == "guardrail":
                    judged[clause.name].update(change.targets)
    return judged


def _exists(target: Target, survey: Survey) -> bool:
    if target.kind == "tool":
        return target.name in survey.policy.servers[target.server].classes
    prompts = survey.evaluator.pin(target.server).listing.prompts
    return target.kind == "resource" or target.name in prompts


def _is_covered(rule: Rule, target: Target, new: Survey) -> bool:
    remaining = new.members(rule)
    for _, other in new.rules("guardrail", target.server):
        if (
            asks_no_more(rule, other)
            and (other.when is None or other.when.strip() == (rule.when or "").strip())
            and selects(other, target)
            and _spares_no_more(other, rule, target)
        ):
            if other.to is None:
                return True
            remaining -= new.members(other)
    return not remaining and rule.to is not None


def _spares_no_more(other: Rule, rule: Rule, target: Target) -> bool:
    return target.kind != "resource" or all(
        any(uri_matches(glob, earlier) for earlier in rule.except_resources)
        for glob in overlapping(target.name, other.except_resources)
    )

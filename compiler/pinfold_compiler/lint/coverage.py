"""Which rules bear on the same callers and targets as another."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from pinfold_runtime.core.decision import Target, selects
from pinfold_runtime.core.policy import Policy, Rule
from pinfold_runtime.report.reach import rule_servers, rule_targets

Named = tuple[str, Rule]


def targets_of(rule: Rule) -> Iterator[Target]:
    return (
        target for server in sorted(rule_servers(rule)) for target in rule_targets(rule, server)
    )


class Coverage:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._index: defaultdict[tuple[str, str, str, str], list[Named]] = defaultdict(list)
        for section in ("grants", "guardrails"):
            for name, rule in getattr(policy, section).items():
                for kind, selection in (("tool", rule.tools), ("prompt", rule.prompts)):
                    for server, items in selection.items():
                        for item in items:
                            self._index[section, kind, server, item].append((name, rule))
                for server in rule.resources:
                    self._index[section, "resource", server, ""].append((name, rule))

    def on(self, section: str, target: Target, caller: str | None) -> Iterator[Named]:
        """The rules that select all of the target for all of the caller; None is everyone."""
        agent = self._policy.agents.get(caller or "")
        names = {caller, *(agent.audiences if agent else ())}
        is_resource = target.kind == "resource"
        key = (section, target.kind, target.server, "" if is_resource else target.name)
        for name, rule in self._index.get(key, ()):
            if rule.to is not None and names.isdisjoint(rule.to):
                continue
            if not is_resource or (selects(rule, target) and not rule.except_resources):
                yield name, rule

    def covering(self, rule: Rule, section: str, counts: Callable[[str, Rule], bool]) -> set[str]:
        """Rules that count and together select all that this one does; empty if there are none."""
        found = set()
        for target in targets_of(rule):
            for caller in rule.to or (None,):
                others = (name for name, it in self.on(section, target, caller) if counts(name, it))
                if (other := next(others, None)) is None:
                    return set()
                found.add(other)
        return found

    def is_guarded(self, grant: Rule, target: Target, counts: Callable[[Rule], bool]) -> bool:
        """Whether a guardrail that counts selects the target for each of the grant's callers."""
        return all(
            any(counts(guardrail) for _, guardrail in self.on("guardrails", target, caller))
            for caller in grant.to or (None,)
        )

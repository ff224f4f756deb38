"""Whether a workflow's agent can use one of its servers. Lint and preflight both ask here."""

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.decision import Evaluator, Kind, Target, has_expired


def lack_of_access(evaluator: Evaluator, caller: Caller, server: str, now: float | None) -> str:
    """Why no call to the server can pass, or nothing. `now` None ignores `expires`."""
    if not evaluator.policy.servers[server].enabled:
        return "it is disabled"
    grants = [rule for _, rule in evaluator.grants_on(caller, server)]
    if not grants:
        return f'nothing on it is granted to "{caller.name}"'
    grants = [rule for rule in grants if not has_expired(rule, now)]
    if not grants:
        return f'every grant on it to "{caller.name}" has expired'
    kinds: tuple[Kind, ...] = ("tool", "prompt", "resource")
    targets = (
        Target(server, name, kind)
        for rule in grants
        for kind, chosen in zip(kinds, (rule.tools, rule.prompts, rule.resources), strict=True)
        for name in chosen.get(server, ())
    )
    if not any(evaluator.permit(caller, target).is_listed(now) for target in targets):
        return f'guardrails deny all that "{caller.name}" is granted on it'
    return ""

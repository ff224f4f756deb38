"""Why a call got its decision: each rule that was considered, and what came of it."""

from collections.abc import Iterator

from msgspec import Struct

from pinfold_compiler.compile import Compilation
from pinfold_compiler.findings import some, suggest
from pinfold_compiler.globs import matching
from pinfold_compiler.trials import Trial
from pinfold_runtime.core.decision import Kind, Target, selects
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Mode, Rule
from pinfold_runtime.report.reach import rule_servers, target_label


class Step(Struct, frozen=True):
    kind: str  # "grant" or "guardrail"
    rule: str
    mode: Mode
    selects: bool  # both the caller and the target
    matched: bool
    why: str
    place: str


class Explanation(Struct, frozen=True):
    caller: str
    audiences: tuple[str, ...]
    server: str
    name: str
    kind: Kind
    decision: Mode
    cause: str
    rule: str | None
    summary: str
    steps: list[Step]

    def lines(self) -> list[str]:
        lines = [f"{self.decision}: {self.summary}"]
        for step in self.steps:
            mark = "matches" if step.matched else "no"
            lines.append(
                f"  {mark:<8} {step.kind} {step.rule} ({step.mode})  {step.place}".rstrip()
            )
            lines.append(f"           {step.why}")
        return lines


def known_target(compilation: Compilation, server: str, name: str, kind: Kind = "tool") -> Target:
    """Raises PinfoldError, with a suggestion, for a name that the policy does not know."""
    if server.lower() not in compilation.draft.servers:
        help = suggest(server, compilation.draft.servers, "add one with `pinfold server add`")
        raise PinfoldError(f'there is no server "{server}"', help)
    offer = compilation.offers.get(server.lower())
    if offer and kind != "resource":
        known = offer.tools if kind == "tool" else offer.prompts
        if name not in known:
            raise PinfoldError(f'{server} has no {kind} "{name}"', suggest(name, known))
    return Target(server.lower(), name, kind)


def explain(compilation: Compilation, trial: Trial) -> Explanation:
    caller, target, decision = trial.caller, trial.target, trial.decision
    steps = sorted(_steps(compilation, trial), key=lambda s: (not s.selects, not s.matched))
    return Explanation(
        caller.name,
        caller.audiences,
        target.server,
        target.name,
        target.kind,
        decision.mode,
        decision.cause,
        decision.rule if decision.matched else None,
        _summary(compilation, trial),
        steps,
    )


def _summary(compilation: Compilation, trial: Trial) -> str:
    target, decision = trial.target, trial.decision
    call, server = (
        f"{trial.caller.name} calling {target_label(target)}",
        compilation.draft.servers[target.server],
    )
    if decision.cause in ("grant", "guardrail"):
        reason = f" ({decision.detail})" if decision.detail else ""
        return f'{call}, by {decision.cause} "{decision.rule}"{reason}'
    if decision.cause == "arguments":
        return f"{call}, as the arguments do not fit the pinned schema: {decision.detail}"
    if decision.cause == "unmatched":
        return f"{call}, as {decision.detail if server.launch.builtin else 'no grant matches'}"
    if not server.enabled:
        return f"{call}, as the server is switched off"
    if target.kind == "tool" and target.name not in server.classes:
        return f"{call}, as the tool is in the server's disabled_tools"
    return f"{call}, as {decision.detail or 'no grant selects it for this caller'}"


def _steps(compilation: Compilation, trial: Trial) -> Iterator[Step]:
    """The rules on this server that select the caller or the target. No other could matter."""
    source = compilation.source
    for section in ("grants", "guardrails"):
        for name, rule in getattr(compilation.draft, section).items():
            fits = trial.caller.is_among(rule.to), selects(rule, trial.target)
            if any(fits) and trial.target.server in rule_servers(rule):
                outcome, _ = trial.outcomes.get((section, name), ("", ""))
                matched = outcome == "matched" or (outcome == "error" and section == "guardrails")
                place = str(source.rule_place(section, name))
                why = _why(compilation, trial, section, name, rule)
                yield Step(
                    section.removesuffix("s"), name, rule.mode, all(fits), matched, why, place
                )


def _why(compilation: Compilation, trial: Trial, section: str, name: str, rule: Rule) -> str:
    if not trial.caller.is_among(rule.to):
        return f"it is for {some(rule.to or ())}"
    if not selects(rule, trial.target):
        return _why_unselected(compilation, trial.target, section, name)
    if (section, name) not in trial.outcomes:
        if trial.decision.cause != "arguments" and not compilation.source.defines(section, name):
            return "its paths do not decide this call"
        return "it selects the call, which was refused before its turn"
    outcome, error = trial.outcomes[section, name]
    when = " ".join((rule.when or "").split())
    if outcome == "expired":
        return "it has expired"
    if outcome == "error":
        return f"{when} cannot be evaluated, which counts against the caller: {error}"
    return f"{when} is {str(outcome == 'matched').lower()}" if when else "it has no condition"


def _why_unselected(compilation: Compilation, target: Target, section: str, name: str) -> str:
    entry, own = getattr(compilation.source, section).get(name), frozenset({target.name})
    if entry and matching(entry.excepted, own):
        return f"{target.name} is in its `except`"
    found = compilation.draft.servers[target.server].classes.get(target.name)
    if entry and entry.classes and target.kind == "tool" and found not in (None, *entry.classes):
        return f"it is for the class {some(entry.classes)}, and {target.name} is {found}"
    return f"it does not select {target.name}"

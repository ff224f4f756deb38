"""A waiting call in words, the same in a terminal, a client's prompt and the console."""

import re
from collections.abc import Sequence

import msgspec

from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import Json, visible
from pinfold_runtime.host.approvals.model import Approval, EarlierRun, Need, unmet
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.redaction import Redactor
from pinfold_runtime.host.secrets import known_values

_PLAIN_NAME = re.compile(r"[\w.$-]+", re.ASCII)
_OUTCOMES = {"ok": "succeeded", "error": "failed"}
_LONGEST_CLEAR_TEXT = 2000
_LARGE_BYTES = 64 << 10


def fit_to_store(host: Host, text: str) -> str:
    """Text that may quote an argument, as it may stand in the clear: redacted and short."""
    data = text.encode(errors="replace")
    start, _ = Redactor(known_values(host)).start(data, _LONGEST_CLEAR_TEXT)
    return start + "…" * (len(data) > _LONGEST_CLEAR_TEXT)


def name_to_store(host: Host, target: Target) -> str:
    """A resource's URI is its argument. Other names come from the pin."""
    return fit_to_store(host, target.name) if target.kind == "resource" else target.name


def is_large(value: object) -> bool:
    """Too large for a prompt or a screen. It is never cut, as the cut could hide what matters."""
    return len(msgspec.json.encode(value)) > _LARGE_BYTES


def argument_rows(arguments: Json) -> list[tuple[str, str]]:
    """Each name and its whole value, as JSON. A line break follows each `\\n` in a text."""
    return [
        (name if _PLAIN_NAME.fullmatch(name) else _as_json(name), _broken(_as_json(value)))
        for name, value in arguments.items()
    ]


def argument_lines(arguments: Json, indent: str = "    ") -> list[str]:
    """A value's further lines are marked, so that none can pass for another argument."""
    rows = argument_rows(arguments)
    text = [f"{name}: {value}".replace("\n", f"\n{indent}  | ") for name, value in rows]
    return [indent + line for line in text or ["(no arguments)"]]


def headline(approval: Approval) -> str:
    kind = approval.tool_class if approval.kind == "tool" else approval.kind
    return visible(f"{approval.caller} → {approval.server}/{approval.tool} ({kind})")


def describe_origin(approval: Approval) -> str:
    workflow = f" in workflow {approval.workflow}" if approval.workflow else ""
    return visible(f"From {approval.account}@{approval.host}{workflow}")


def describe_rule(approval: Approval) -> str:
    reason = " ".join(approval.reason.split())
    return visible(f"Rule {approval.rule}" + (reason and f": {reason}"))


def describe_verdict(approval: Approval) -> str:
    if approval.state == "waiting":
        lacking = describe_needs(unmet(approval.needs, approval.votes))
        return visible(f"Your approval is recorded. The call still needs {lacking}.")
    return f"{approval.state.capitalize()}: {headline(approval)}"


def remarks(approval: Approval) -> list[str]:
    """What an approver should know beyond the call itself."""
    found = []
    if approval.already_ran:
        found.append(describe_run(approval.already_ran))
    if approval.remember:
        span = describe_span(approval.remember)
        found.append(f"A yes also covers this caller's calls to this tool for {span}.")
    if approval.votes:
        found.append(f"Approved so far by {', '.join(vote.by for vote in approval.votes)}.")
    if lacking := unmet(approval.needs, approval.votes):
        found.append(f"Needs {describe_needs(lacking)}.")
    return [visible(remark) for remark in found]


def describe_run(run: EarlierRun) -> str:
    outcome = _OUTCOMES.get(run.outcome, "has given no answer")
    return f"The same call already ran at {moment(run.sent)}, and {outcome}."


def describe_needs(needs: Sequence[Need]) -> str:
    return " and ".join(f"{' or '.join(need.approvers)} ({need.rule})" for need in needs)


def describe_span(seconds: float) -> str:
    """Its two largest units, such as `1h 30m`."""
    left = max(0, int(seconds))
    parts: list[str] = []
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def _as_json(value: object) -> str:
    indent = 0 if is_large(value) else 2  # indenting a deep value can multiply its size
    return visible(
        msgspec.json.format(msgspec.json.encode(value), indent=indent).decode(), keep="\n"
    )


def _broken(text: str) -> str:
    """An escaped backslash before an `n` is no line break."""
    return r"\\".join(part.replace(r"\n", "\\n\n") for part in text.split(r"\\"))

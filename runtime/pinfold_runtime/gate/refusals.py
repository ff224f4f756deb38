"""What a model is told when its call does not go through."""

from pinfold_runtime.core.decision import Decision
from pinfold_runtime.upstream.transport import NeedsSignIn, UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, text_result

UNRECORDED = "The call was not sent, as the host's journal cannot be written."

_WHAT_IS_NAMED = {"tools/call": "tool", "prompts/get": "prompt"}


class Refusal(Exception):
    def __init__(self, sentence: str, rule: str = "", hidden: str | None = None) -> None:
        """`hidden` is the name of something that must look as if it did not exist."""
        super().__init__(sentence)
        self.sentence = sentence
        self.rule = rule
        self.hidden = hidden
        self.cause = ""  # set where the policy itself denied, for replay

    def answer(self, method: str, is_modern: bool) -> Result | RpcError:
        if self.hidden is None:
            if method == "tools/call":
                return text_result(f"Pinfold: {self.sentence}", is_error=True)
            return RpcError(protocol.INVALID_PARAMS, f"Pinfold: {self.sentence}")
        name = self.hidden[:500]
        if not method.startswith("resources/"):
            what = _WHAT_IS_NAMED.get(method, "name")
            return RpcError(protocol.INVALID_PARAMS, f"Unknown {what}: {name}")
        code = protocol.INVALID_PARAMS if is_modern else protocol.LEGACY_RESOURCE_NOT_FOUND
        return RpcError(code, "Resource not found", {"uri": name})


def explain_denial(decision: Decision, name: str) -> Refusal:
    refusal = _explain(decision, name)
    refusal.cause = decision.cause
    return refusal


def _explain(decision: Decision, name: str) -> Refusal:
    if decision.cause == "not-granted":
        return Refusal("No grant selects it.", hidden=name)
    if decision.cause == "arguments":
        return Refusal(
            f"The arguments do not fit {name}: {decision.detail}. Correct them and retry."
        )
    if decision.cause == "unmatched":
        return Refusal(f"No grant allows this call to {name}: {decision.detail}.", decision.rule)
    why = f": {decision.detail.rstrip('.')}" if decision.detail else ""
    return Refusal(f'Guardrail "{decision.rule}" denies this call to {name}{why}.', decision.rule)


def unanswered(server: str, error: UpstreamError) -> str:
    return (
        f'Server "{server}" gave no answer: {error.message}. '
        "The call may have run, and was not repeated."
    )


def unreachable(server: str, error: UpstreamError) -> str:
    if isinstance(error, NeedsSignIn):
        return f'Server "{server}" needs sign-in, so nothing was sent. For the user: {error.help}.'
    return f'Server "{server}" is unreachable, so the call was not sent: {error.message}.'

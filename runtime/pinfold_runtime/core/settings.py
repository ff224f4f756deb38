"""The settings that hold for one caller."""

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.policy import Audience, Policy


def settings_of(policy: Policy, caller: Caller) -> Audience:
    """Each from the first place that gives it: the agent, then its audiences by name."""
    places = caller.settings(policy)
    return Audience(
        tool_search=next((p.tool_search for p in places if p.tool_search), None),
        results=next((p.results for p in places if p.results), None),
        may_request=next((p.may_request for p in places if p.may_request is not None), None),
    )

"""What the policy of one moment asks before one call may go, and what a yes to it covers."""

import hmac
import os
import time
from functools import cached_property

from pinfold_runtime.core.decision import Decision
from pinfold_runtime.core.values import digest, encode_sorted
from pinfold_runtime.gate.call import Call
from pinfold_runtime.host.approvals.actors import still_counts
from pinfold_runtime.host.approvals.model import Approval, Need, Vote, state_after
from pinfold_runtime.host.approvals.remembered import Yes, remember
from pinfold_runtime.host.approvals.showing import fit_to_store, name_to_store
from pinfold_runtime.host.home import account_name
from pinfold_runtime.host.identity import host_id, host_name
from pinfold_runtime.host.placeholders import PLACEHOLDER
from pinfold_runtime.host.sealing import export_key


class Terms:
    def __init__(self, call: Call, decision: Decision) -> None:
        self.call = call
        self.decision = decision
        self.rule = decision.rule
        self.policy = call.catalog.policy
        caller, workflow = call.catalog.caller, call.catalog.scope.workflow
        # A bot would confirm its own calls.
        is_bot = (call.enforcer.networked or workflow is not None) and not caller.interactive
        self.mode = "approve" if decision.mode == "confirm" and is_bot else decision.mode
        self.needs = tuple(Need(n, r.approvers) for n, r in decision.matched if r.approvers)
        asking = [(name, rule) for name, rule in decision.matched if rule.mode != "allow"]
        self.remember = min((rule.remember for _, rule in asking), default=0)
        self._rules = [(name, rule.mode, rule.when, rule.remember) for name, rule in asking]
        place = None if call.enforcer.networked else _place(call)
        target = call.permit.target
        self._route = (caller.name, place, workflow, target, call.backend.server.launch)
        self._definition = call.request.session.tenant.definition(call.catalog, target)

    @cached_property
    def fingerprint(self) -> str:
        """Of this caller's exact call. Keyed, so that no argument can be guessed from it."""
        exact = encode_sorted([self._route, self.call.arguments])
        return hmac.new(export_key(self.call.enforcer.host), exact, "sha256").hexdigest()

    @property
    def scope(self) -> str:
        """Of a remembered yes: this caller and tool as pinned, under these very rules."""
        return digest([self._route, self._definition, self.mode, self._rules, self.needs])

    def are_met_by(self, votes: tuple[Vote, ...]) -> bool:
        if self.mode == "confirm" and votes == (self.person_at_client(),):
            return True
        counting = [vote for vote in votes if still_counts(vote, self.policy)]
        return state_after(self.needs, counting) == "approved"

    def accept_confirmation(self, asked: "Terms") -> bool:
        return self.mode == "allow" or (self.mode == "confirm" and self._is_for_same_tool(asked))

    def accept_approval(self, asked: "Terms", votes: tuple[Vote, ...]) -> bool:
        """A `confirm` that fell back to the queue may have been approved by its own caller."""
        if self.mode == "allow":
            return True
        is_stricter = (asked.mode, self.mode) == ("confirm", "approve")
        return not is_stricter and self._is_for_same_tool(asked) and self.are_met_by(votes)

    def person_at_client(self) -> Vote:
        return Vote(f"the person at {self.call.catalog.caller.name}'s client", is_admin=False)

    def remember_yes(self, votes: tuple[Vote, ...]) -> None:
        if self.remember:
            call, target = self.call, self.call.permit.target
            until = time.time() + self.remember
            name = name_to_store(call.enforcer.host, target)
            yes = Yes(call.catalog.caller.name, target.server, name, call.id, votes, until)
            remember(call.enforcer.host, self.scope, yes)

    def question(self) -> Approval:
        call, target = self.call, self.call.permit.target
        name = call.catalog.caller.name
        # Someone who came by an OIDC token, as ISSUER:SUBJECT.
        is_person = name not in self.policy.agents and name not in self.policy.audiences
        return Approval(
            id=os.urandom(6).hex(),
            call=call.id,
            since=time.time(),
            host=host_name(),
            account=account_name(),
            caller=name,
            workflow=call.catalog.scope.workflow,
            server=target.server,
            kind=target.kind,
            tool=name_to_store(call.enforcer.host, target),
            tool_class=call.permit.variables["tool"]["class"],
            arguments=call.enforcer.mask.value(call.arguments),
            mode="confirm" if self.mode == "confirm" else "approve",
            rule=self.rule,
            reason=fit_to_store(call.enforcer.host, self.decision.detail),
            needs=self.needs,
            remember=self.remember,
            people=(name, name.partition(":")[2]) if is_person else (),
        )

    def _is_for_same_tool(self, asked: "Terms") -> bool:
        return (self._route, self._definition) == (asked._route, asked._definition)


def _place(call: Call) -> object:
    """On stdio, one name on two hosts is two people, and one entry can start different servers."""
    enforcer, launch = call.enforcer, call.backend.server.launch
    placeholders = PLACEHOLDER.findall(encode_sorted(launch).decode())
    variables = [os.environ.get(name) for kind, name in placeholders if kind == "env"]
    starts_here = launch.is_local and not os.path.isabs(launch.cwd or "")
    return host_id(enforcer.host), variables, starts_here and enforcer.host_facts["workspace"]

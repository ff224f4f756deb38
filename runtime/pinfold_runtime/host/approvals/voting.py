"""Approving and denying."""

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.approvals.actors import KEY_VARIABLE, Actor, NotPermitted
from pinfold_runtime.host.approvals.model import Approval, Vote, unmet
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.approvals.showing import describe_needs
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import record

_LONGEST_NOTE = 500
_CENTRAL = "central console"


def central_console(host: Host) -> str | None:
    """Where this host's calls are approved, if not here."""
    return Deployment(host).get(_CENTRAL, str) or None


def set_central_console(host: Host, url: str | None) -> None:
    if url != central_console(host):
        Deployment(host).put(_CENTRAL, url or "")


def vote(queue: Queue, id: str, actor: Actor, approves: bool, note: str = "") -> Approval:
    """Any one no denies the call. It is approved once every rule's approvers are satisfied."""
    actor.require("operator")
    central = central_console(queue.host)
    with queue.store.transaction():
        approval = _waiting(queue, id)
        if approves and (obstacle := why_not(approval, actor, central)):
            raise obstacle
        cast = Vote(actor.name, actor.is_admin, approves, visible(note.strip()[:_LONGEST_NOTE]))
        return count_votes(queue, approval, (*approval.votes, cast))


def count_votes(queue: Queue, approval: Approval, votes: tuple[Vote, ...]) -> Approval:
    """Call it in a transaction, so that a vote which the journal lacks does not count."""
    counted = queue.set_votes(approval, votes)
    for cast in votes:
        if cast not in approval.votes:
            event = "approved" if cast.approves else "denied"
            record(queue.host, approval.entry(event, {"by": cast.by}, cast.note))
    return counted


def why_not(approval: Approval, actor: Actor, central: str | None) -> NotPermitted | None:
    """What keeps this person from approving this call."""
    if approval.mode == "approve":
        if central:
            return NotPermitted(
                f"this host's calls are approved at {central}", "ask an approver there"
            )
        if actor.is_among(approval.people):
            return NotPermitted("nobody approves their own call", "ask another approver")
    lacking = unmet(approval.needs, approval.votes)
    if lacking and not (actor.is_admin and any(actor.name in n.approvers for n in lacking)):
        return NotPermitted(
            f"this call needs {describe_needs(lacking)}, not {actor.name}",
            f"an approver signs in to the console, or sets {KEY_VARIABLE} to their key",
        )
    return None


def _waiting(queue: Queue, id: str) -> Approval:
    help = "`pinfold approvals list` shows the calls that wait"
    approval = queue.get(id) if id.isascii() and id.isalnum() else None
    if approval is None:
        raise PinfoldError(f'there is no approval "{id[:40]}"', help)
    if approval.state == "waiting":
        return approval
    if approval.votes and not approval.votes[-1].approves:
        raise PinfoldError(f"{id} was already denied by {approval.votes[-1].by}", help)
    if approval.votes and not unmet(approval.needs, approval.votes):
        raise PinfoldError(f"{id} was already approved by {approval.votes[-1].by}", help)
    raise PinfoldError(f"{id} is closed: its agent no longer waits, and nothing was sent", help)

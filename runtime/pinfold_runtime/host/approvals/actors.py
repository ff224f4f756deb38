"""Who acts on a host's calls and servers, and what their role lets them do."""

import os
from typing import Literal

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.approvals.model import Vote
from pinfold_runtime.host.home import account_name

KEY_VARIABLE = "PINFOLD_ADMIN_KEY"

Role = Literal["viewer", "operator", "owner"]
_RANK: dict[Role, int] = {"viewer": 0, "operator": 1, "owner": 2}


class NotPermitted(PinfoldError):
    """This person may not do that."""


class Actor(Struct, frozen=True):
    name: str
    role: Role
    is_admin: bool = True  # False for the host's own account
    accounts: tuple[str, ...] = ()

    def may(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]

    def require(self, role: Role) -> None:
        if not self.may(role):
            raise NotPermitted(
                f"this takes the role {role}, and {self.name} has {self.role}",
                "roles are set under `admins` in the policy",
            )

    def is_among(self, people: tuple[str, ...]) -> bool:
        names = {name.casefold() for name in (self.name, *self.accounts)}
        return any(person.casefold() in names for person in people)


def key_digest(key: str) -> str:
    return sha256(key.strip().encode(errors="replace"))


def admin_with(policy: Policy, digest: str) -> Actor | None:
    """An agent's key opens nothing, even if it is also listed as an admin's."""
    if any(digest in agent.keys for agent in policy.agents.values()):
        return None
    found = (name for name, admin in policy.admins.items() if digest in admin.keys)
    return next((_admin(policy, name) for name in found), None)


def host_account() -> Actor:
    """It owns the state, so it can do all but stand in for a named approver."""
    return Actor(account_name(), "owner", is_admin=False)


def local_actor(policy: Policy) -> Actor:
    """Whoever runs this command: by their key if they give one, else by their account."""
    if key := os.environ.get(KEY_VARIABLE):
        if (actor := admin_with(policy, key_digest(key))) is None:
            raise NotPermitted(
                f"{KEY_VARIABLE} holds no admin's key", "see `admins` in the active policy"
            )
        return actor
    account = account_name()
    found = (name for name, admin in policy.admins.items() if account in admin.accounts)
    return next((_admin(policy, name) for name in found), host_account())


def still_counts(vote: Vote, policy: Policy) -> bool:
    """A yes lapses with its admin's role."""
    if not vote.is_admin:
        return True
    return vote.by in policy.admins and _admin(policy, vote.by).may("operator")


def _admin(policy: Policy, name: str) -> Actor:
    admin = policy.admins[name]
    return Actor(name, admin.role, accounts=admin.accounts)

"""Who a bearer key or token stands for, under the bundle of the moment."""

import time
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.policy import Issuer, Policy
from pinfold_runtime.core.values import sha256

if TYPE_CHECKING:
    from pinfold_runtime.front.http.oidc import Verifier

_MAX_REMEMBERED_TOKENS = 20_000
_REMEMBER_SECONDS = 60


class Identity(Struct, frozen=True):
    who: str | Caller  # an agent's name, or the holder of an OIDC token
    key: str = ""  # the digest of an agent's key
    issuer: tuple[str, Issuer] | None = None
    claimed: tuple[str, ...] = ()  # the values of the claim that decides its audiences
    expires: float = float("inf")


def audiences_for(issuer: Issuer, claimed: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({name for value in claimed for name in issuer.audiences.get(value, ())}))


class Identities:
    def __init__(self) -> None:
        self.policy: Policy | None = None
        self._by_key: dict[str, Identity] = {}
        self._by_token: dict[str, tuple[Identity, float]] = {}
        self._verifier: Verifier | None = None

    def follow(self, policy: Policy) -> None:
        self.policy = policy
        self._by_key = {
            key: Identity(name, key) for name, agent in policy.agents.items() for key in agent.keys
        }
        self._by_token = {}

    def known(self, bearer: str) -> Identity | None:
        """Looked up by digest, so the time that it takes says nothing of any key."""
        digest = sha256(bearer.encode())
        if identity := self._by_key.get(digest):
            return identity
        identity, until = self._by_token.get(digest, (None, 0.0))
        return identity if time.time() < until else None

    async def verified(self, bearer: str) -> Identity | None:
        """Check an OIDC token. Raises HttpError when its issuer's keys cannot be had."""
        if not (self.policy and self.policy.issuers) or bearer.count(".") != 2:
            return None
        if self._verifier is None:
            from pinfold_runtime.front.http.oidc import Verifier

            self._verifier = Verifier()
        identity = await self._verifier.verify(bearer, self.policy.issuers)
        if identity is None or not self.stands(identity):  # a new bundle may have come meanwhile
            return None
        if len(self._by_token) >= _MAX_REMEMBERED_TOKENS:
            self._by_token = {}
        until = min(identity.expires, time.time() + _REMEMBER_SECONDS)
        self._by_token[sha256(bearer.encode())] = identity, until
        return identity

    def stands(self, identity: Identity, may_gain: bool = False) -> bool:
        """Whether the bundle still accepts it as the same caller, or one with more audiences."""
        if identity.issuer is None or isinstance(identity.who, str):
            return self._by_key.get(identity.key) == identity
        name, old = identity.issuer
        new = self.policy.issuers.get(name) if self.policy else None
        if new is None or replace(new, audiences=old.audiences) != old:
            return False
        had, has = set(identity.who.audiences), set(audiences_for(new, identity.claimed))
        return had <= has if may_gain else had == has

"""Stored OAuth tokens, readable without the OAuth library, which takes a second to import."""

import time
from dataclasses import dataclass
from typing import Literal

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.core.values import digest
from pinfold_runtime.host import credentials
from pinfold_runtime.host.credentials import Credential, Kind
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import secret_names
from pinfold_runtime.host.sealing import CannotUnseal

State = Literal["signed in", "needs sign-in"]


class SignIn(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1]
    basis: str  # a digest of what the tokens were issued for
    record: str  # the OAuth library's own, which the other fields summarise
    issuer: str | None = None
    access_token: str | None = None
    renew_at: float | None = None
    renewable: bool = False
    secret_values: tuple[str, ...] = ()

    @property
    def is_fresh(self) -> bool:
        return bool(self.access_token) and (self.renew_at is None or time.time() < self.renew_at)


class Summary(msgspec.Struct, frozen=True):
    server: str
    agent: str | None
    state: State
    issuer: str | None
    since: float


def decode_sign_in(data: bytes) -> SignIn:
    try:
        return msgspec.json.decode(data, type=SignIn)
    except msgspec.DecodeError:
        raise PinfoldError("a newer Pinfold stored this sign-in", "upgrade Pinfold") from None


def uses_client_credentials(launch: Launch) -> bool:
    return launch.oauth is not None and launch.oauth.grant == "client_credentials"


def list_sign_ins(host: Host) -> list[Summary]:
    return [
        _summary(host, row) for row in credentials.all_credentials(host) if row.kind == "sign-in"
    ]


def _summary(host: Host, row: Credential) -> Summary:
    try:
        sign_in = decode_sign_in(row.open(host))
    except CannotUnseal:
        return Summary(row.name, row.agent or None, "needs sign-in", None, row.set_at)
    state: State = "signed in" if sign_in.is_fresh or sign_in.renewable else "needs sign-in"
    return Summary(row.name, row.agent or None, state, sign_in.issuer, row.set_at)


@dataclass(frozen=True)
class Slot:
    """Where one server's tokens are kept for one agent, or for all."""

    host: Host
    kind: Kind
    server: str
    agent: str | None
    basis: str

    @classmethod
    def of(
        cls, host: Host, server: str, launch: Launch, filled: Launch, agent: str | None
    ) -> "Slot":
        if not uses_client_credentials(launch):
            return cls(host, "sign-in", server, agent, digest(filled.url))
        # Agents that share the client's secret share its token.
        used = (credentials.find(host, "secret", name, agent) for name in secret_names(launch))
        owner = agent if any(secret and secret.agent for secret in used) else None
        return cls(host, "token", server, owner, digest([filled.url, filled.oauth]))

    def row(self) -> Credential | None:
        row = credentials.find(self.host, self.kind, self.server, self.agent)
        is_anothers = self.kind == "token" and row and row.agent != (self.agent or "")
        return None if is_anothers else row

    def read(self) -> SignIn | None:
        """None too if the tokens were issued for another URL or client."""
        row = self.row()
        sign_in = decode_sign_in(row.open(self.host)) if row else None
        return sign_in if sign_in and sign_in.basis == self.basis else None

    def swap(self, expected: str | None, new: SignIn) -> bool:
        """Store `new` if the record is still `expected`. Atomic across processes."""
        with self.host.state.transaction():
            current = self.read()
            if (current and current.record) != expected:
                return False
            if current and (row := self.row()):
                credentials.rewrite(self.host, row, msgspec.json.encode(new))
            else:
                self.store(new)
            return True

    def store(self, new: SignIn) -> None:
        """As a new revision, so that the server's connections start afresh."""
        data = msgspec.json.encode(new)
        credentials.store(self.host, self.kind, self.server, self.agent, data)

"""The OAuth token for one connection. The OAuth library loads only when a token must be renewed."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host.placeholders import secret_names
from pinfold_runtime.host.sign_ins import SignIn, Slot, uses_client_credentials
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn

if TYPE_CHECKING:
    from pinfold_runtime.upstream.oauth import OAuthClient


class Bearer:
    def __init__(self, endpoint: Endpoint, filled: Launch) -> None:
        self._endpoint, self._filled = endpoint, filled
        self._slot = Slot.of(endpoint.host, endpoint.name, endpoint.launch, filled, endpoint.agent)
        self._has_header = any(name.lower() == "authorization" for name in filled.headers)
        self._sign_in: SignIn | None = None if self._has_header else self._slot.read()
        self._in_use = self._sign_in is not None or uses_client_credentials(filled)
        self._client: OAuthClient | None = None

    async def token(self) -> str | None:
        if not self._in_use:
            return None
        if not (self._sign_in and self._sign_in.is_fresh):
            self._sign_in = self._slot.read()  # another process may have renewed it
        if self._sign_in and self._sign_in.is_fresh:
            return self._sign_in.access_token
        return await (await self._oauth()).access_token()

    async def replace(self, rejected: str | None, status: int, challenge: str) -> str:
        if not self._in_use:
            raise self.refusal()
        self._sign_in = None
        return await (await self._oauth()).access_token(rejected, status, challenge)

    def refusal(self) -> NeedsSignIn:
        names = secret_names(self._endpoint.launch)
        if self._has_header or (names and not self._in_use and not self._filled.oauth):
            renew = f"run `pinfold secret set {names[0]}`" if names else "check its `headers`"
            return NeedsSignIn("the server needs sign-in: it rejects its credential", renew)
        return needs_sign_in(self._slot, "it rejects the token" if self._in_use else "")

    async def _oauth(self) -> "OAuthClient":
        # In a thread, so that other calls go on meanwhile.
        oauth = await asyncio.to_thread(importlib.import_module, "pinfold_runtime.upstream.oauth")
        self._client = self._client or oauth.OAuthClient(self._endpoint, self._filled, self._slot)
        assert self._client
        return self._client


def needs_sign_in(slot: Slot, cause: str = "") -> NeedsSignIn:
    row = slot.row()
    whose = f" --agent {row.agent}" if row and row.agent else ""
    if row and slot.kind == "sign-in" and not slot.read():
        cause = "its URL has changed since the last one"
    return NeedsSignIn(
        "the server needs sign-in" + (f": {cause}" if cause else ""),
        f"run `pinfold auth {slot.server}{whose}`",
    )

"""The `mcp` library's OAuth, over the host's store. Its lock there makes a refresh happen once."""

import asyncio
import contextlib
from collections.abc import Iterator

import httpx2
from mcp.client import oauth
from mcp.client.oauth import Challenge, OAuthStore, StoredTokens, StoreKey, UserAuth

from pinfold_runtime.core.policy import Launch, OAuth
from pinfold_runtime.host import credentials
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.host.placeholders import secret_names
from pinfold_runtime.host.secrets import known_values
from pinfold_runtime.host.sign_ins import SignIn, Slot, uses_client_credentials
from pinfold_runtime.upstream.bearer import needs_sign_in
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, UpstreamError

CALLBACK_PORT = 17365

_TOKEN_KINDS = ("tokens", "grant_tokens")
_RENEW_EARLY_SECONDS = 30


class OAuthClient:
    def __init__(self, endpoint: Endpoint, filled: Launch, slot: Slot) -> None:
        self._endpoint, self._slot = endpoint, slot
        self._url = filled.url or ""
        self._settings = filled.oauth or OAuth()
        self._auth: UserAuth | None = None
        self.callback_port = self._settings.callback_port or CALLBACK_PORT

    async def access_token(
        self, rejected: str | None = None, status: int = 0, challenge: str = ""
    ) -> str:
        refusal = httpx2.Response(
            status, headers={b"www-authenticate": challenge.encode(errors="replace")}
        )
        with self.plain_errors():
            if self._auth is None:
                stored = self._slot.read()
                issuer = (stored and stored.issuer) or await self.discover_issuer()
                self._auth = self._auth or self.user_auth(issuer, SlotStore(self._slot))
            return await self._auth.get_access_token(
                rejected_token=rejected, challenge=Challenge.from_response(refusal, self._url)
            )

    async def discover_issuer(self) -> str:
        found = await oauth.OAuthSteps().discover(oauth.StepContext(server_url=self._url))
        return found.authorization_server.issuer

    def user_auth(self, issuer: str, store: OAuthStore) -> UserAuth:
        wanted, is_machine = self._settings, uses_client_credentials(self._endpoint.launch)
        client = None
        if wanted.client_id:
            self._bind_client_secret(issuer)
            client = oauth.RegisteredClient(
                issuer=issuer, client_id=wanted.client_id, client_secret=wanted.client_secret
            )
        settings = oauth.ServerSettings(
            client=client,
            issuer=issuer,
            grant=oauth.client_credentials if is_machine else None,
            scopes=wanted.scopes if wanted.scopes or is_machine else None,
            # A path for each issuer, so that one cannot pass for another (RFC 9700, 4.4.2.2).
            redirect_uri=f"http://127.0.0.1:{self.callback_port}/{{issuer_hash}}/callback",
        )
        app = oauth.OAuthApp("Pinfold", store=store, server_settings={self._url: settings})
        return app.auth(self._url, user_id="pinfold")

    @contextlib.contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (oauth.OAuthError, ValueError) as error:
            mask = Mask(known_values(self._endpoint.host))
            # After its first sentence, the library's message advises programmers.
            cause = mask.text(str(error)).partition(". ")[0][:300]
            raise self._plain(error, cause) from None

    def _plain(self, error: Exception, cause: str) -> UpstreamError:
        if isinstance(error, oauth.PreRegistrationRequiredError):
            return UpstreamError(
                f"{error.issuer} does not register clients by itself",
                f"register one there with the redirect URI {error.redirect_uri},"
                " and give its `client_id` and `client_secret` under the server's `oauth`",
            )
        if isinstance(error, oauth.AuthorizationRequiredError):
            if error.challenge and error.challenge.insufficient_scope:
                scopes = " ".join(error.challenge.scopes)[:200]
                return needs_sign_in(self._slot, f"add to its `oauth.scopes`: {scopes}")
            return needs_sign_in(self._slot, "the last one has expired or was revoked")
        if isinstance(error, oauth.OAuthUnavailableError):
            return UpstreamError(f"sign-in is unavailable: {cause}", "try again later")
        if isinstance(error, oauth.AuthorizationFailedError):
            return NeedsSignIn(f"the sign-in failed: {cause}", "run `pinfold auth` again")
        return NeedsSignIn(
            f"the server needs sign-in, which failed: {cause}",
            "check the server's `url`, and the client and scopes under its `oauth`",
        )

    def _bind_client_secret(self, issuer: str) -> None:
        """The server names its issuer, and must not be able to send the secret elsewhere."""
        host, agent = self._endpoint.host, self._endpoint.agent
        for name in secret_names(Launch(oauth=self._endpoint.launch.oauth)):
            if secret := credentials.find(host, "secret", name, agent):
                credentials.bind(host, secret, issuer.rstrip("/"), "issuer")


class SlotStore(oauth.InMemoryOAuthStore):
    """Keeps tokens in the host's store, and an unfinished sign-in only in memory."""

    def __init__(self, slot: Slot) -> None:
        super().__init__()
        self._slot = slot

    async def get(self, key: StoreKey) -> str | None:
        if key.kind not in _TOKEN_KINDS:
            return await super().get(key)
        stored = await asyncio.to_thread(self._slot.read)
        return stored.record if stored else None

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        if key.kind not in _TOKEN_KINDS:
            return await super().compare_and_set(key, expected, value, ttl)
        assert value is not None, "tokens are deleted through the host's store"
        return await asyncio.to_thread(self._slot.swap, expected, summarise(self._slot, value))


def summarise(slot: Slot, record: str) -> SignIn:
    stored = StoredTokens.model_validate_json(record)
    if (tokens := stored.tokens) is None:
        return SignIn(version=1, basis=slot.basis, record=record)
    renew_at = tokens.expires_at
    if renew_at is not None:
        renew_at -= min(_RENEW_EARLY_SECONDS, max(renew_at - tokens.issued_at, 0) / 2)
    works = stored.status.state == "authorized"
    values = (
        tokens.access_token,
        tokens.refresh_token,
        tokens.client and tokens.client.client_secret,
    )
    return SignIn(
        version=1,
        basis=slot.basis,
        record=record,
        issuer=tokens.authorization_server.issuer,
        access_token=tokens.access_token if works else None,
        renew_at=renew_at,
        renewable=works and tokens.refresh_token is not None,
        secret_values=tuple(value for value in values if isinstance(value, str) and value),
    )

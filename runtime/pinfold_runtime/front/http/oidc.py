"""OIDC tokens from the issuers that the policy names."""

import asyncio
import logging
import time
from collections import defaultdict
from typing import Any

import jwt
import msgspec
from yarl import URL

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Issuer
from pinfold_runtime.core.values import Json
from pinfold_runtime.front.http.asgi import HttpError
from pinfold_runtime.front.http.identity import Identity, audiences_for
from pinfold_runtime.upstream.network import NETWORK_ERRORS, explain, new_session, read_body
from pinfold_runtime.wire.addresses import is_private_in_transit

log = logging.getLogger("pinfold")

# No HS*: a published key would then be enough to sign.
_ALGORITHMS = (*(f"{f}{bits}" for f in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")
_CLOCK_SKEW_SECONDS = 30
_REFETCH_SECONDS = 5  # at most this often, however many unknown keys are shown
_FRESH_SECONDS = 300
_OUTAGE_SECONDS = 3600  # how long keys serve while their issuer is down
_FETCH_SECONDS = 10
_MAX_DOCUMENT_BYTES = 1 << 20


class _Configuration(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class Verifier:
    def __init__(self) -> None:
        self._keys: defaultdict[str, _PublishedKeys] = defaultdict(_PublishedKeys)

    async def verify(self, token: str, issuers: dict[str, Issuer]) -> Identity | None:
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            return None
        header, claimed = unverified["header"], str(unverified["payload"].get("iss"))
        if header.get("alg") not in _ALGORITHMS:
            return None
        for name, issuer in sorted(issuers.items()):
            if issuer.url.rstrip("/") == claimed.rstrip("/"):
                for key in await self._keys[issuer.url].named(header.get("kid"), issuer.url):
                    if claims := _claims(token, key, header["alg"], issuer):
                        return _identity(name, issuer, claims)
        return None


def _claims(token: str, key: Json, algorithm: str, issuer: Issuer) -> Json | None:
    if key.get("alg", algorithm) != algorithm or key.get("use", "sig") != "sig":
        return None
    try:
        return jwt.decode(
            token,
            jwt.PyJWK(key, algorithm),
            [algorithm],
            {"require": ["exp", "sub"]},
            audience=issuer.client_id,
            leeway=_CLOCK_SKEW_SECONDS,
        )
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError):
        return None


def _identity(name: str, issuer: Issuer, claims: Json) -> Identity:
    held = _claim(claims, issuer.claim)
    if isinstance(held, str):
        held = held.split() if issuer.claim in ("scope", "scp") else [held]
    claimed = tuple(v for v in held if isinstance(v, str)) if isinstance(held, list) else ()
    audiences = audiences_for(issuer, claimed)
    if not audiences:
        raise HttpError(403, f'No audience is mapped to this token\'s "{issuer.claim}" claim.')
    # No name in a policy holds a colon, so a token cannot pass for an agent.
    caller = Caller(f"{name}:{claims['sub']}", audiences, issuer.interactive)
    expires = int(claims["exp"]) + _CLOCK_SKEW_SECONDS
    return Identity(caller, issuer=(name, issuer), claimed=claimed, expires=expires)


def _claim(claims: Json, name: str) -> object:
    """By its whole name, which may be a URL, else as a path like `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


class _PublishedKeys:
    def __init__(self) -> None:
        self._keys: list[Json] = []
        self._fetched = self._tried = float("-inf")
        self._lock = asyncio.Lock()

    async def named(self, key_id: str | None, issuer: str) -> list[Json]:
        if not self._matching(key_id) or time.monotonic() - self._fetched > _FRESH_SECONDS:
            async with self._lock:
                if time.monotonic() - self._tried > _REFETCH_SECONDS:
                    await self._fetch(issuer)
        if time.monotonic() - self._fetched > _OUTAGE_SECONDS:
            raise HttpError(503, "The keys of the token's issuer cannot be fetched.")
        return self._matching(key_id)

    def _matching(self, key_id: str | None) -> list[Json]:
        return [key for key in self._keys if key_id in (None, key.get("kid"))]

    async def _fetch(self, issuer: str) -> None:
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                document = await _get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
                found = msgspec.json.decode(document, type=_Configuration)
                if found.issuer.rstrip("/") != issuer.rstrip("/"):
                    raise ValueError(f"it calls itself {found.issuer[:200]}")
                self._keys = msgspec.json.decode(await _get(found.jwks_uri), type=_KeySet).keys
            self._fetched = time.monotonic()
        except NETWORK_ERRORS as error:
            log.error("cannot fetch the keys of %s: %s", issuer, explain(error).message)
        except (PinfoldError, ValueError, RecursionError) as error:
            log.error("cannot fetch the keys of %s: %s", issuer, error)
        finally:
            self._tried = time.monotonic()


async def _get(url: str) -> bytes:
    if not is_private_in_transit(url):
        raise ValueError(f"{url[:200]} is not https")
    async with new_session(URL(url)) as session, session.get(url, allow_redirects=False) as reply:
        if reply.status != 200:
            raise ValueError(f"{url[:200]} answered HTTP {reply.status}")
        return await read_body(reply, _MAX_DOCUMENT_BYTES)

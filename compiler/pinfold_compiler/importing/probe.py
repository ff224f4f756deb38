"""Trying a candidate out. Nothing is written, and no stored secret is replaced."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pinfold_compiler.importing.candidate import Candidate
from pinfold_compiler.in_turns import in_turns
from pinfold_compiler.pinning import Pinner, PinResult
from pinfold_compiler.probing import check_steadiness, pinning_endpoint
from pinfold_compiler.servers import ServerSetup
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Pin, Snapshot
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host import credentials
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import PLACEHOLDER, map_texts, secret_names
from pinfold_runtime.host.secrets import list_secrets, missing_secrets, set_secret
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, UpstreamError

_PASSING_NAME = re.compile(r"\.trial-[0-9a-f]{8}$")

Status = Literal["ready", "needs a secret", "needs a key", "needs a sign-in", "failed"]


class Outcome(Struct, frozen=True):
    status: Status
    pinned: PinResult | None = None
    error: PinfoldError | None = None
    missing: tuple[str, ...] = ()  # secrets

    @property
    def pin(self) -> Pin | None:
        return self.pinned.pin if self.pinned else None


def probe_all(pinner: Pinner, candidates: Sequence[tuple[Candidate, ServerSetup]]) -> list[Outcome]:
    return in_turns(lambda pair: _probe(pinner, *pair), candidates)


@contextmanager
def trial_endpoint(host: Host, candidate: Candidate, setup: ServerSetup) -> Iterator[Endpoint]:
    """New secrets go by passing names, so that a wrong one cannot replace one that works."""
    for secret in list_secrets(host):  # left by a probe that was killed
        if _PASSING_NAME.search(secret.name) and secret.set_at < time.time() - 86_400:
            credentials.remove(host, "secret", secret.name, None)
    passing = {name: f"{name}.trial-{os.urandom(4).hex()}" for name in candidate.secrets}

    def for_trial(kind: str, name: str) -> str | None:
        if kind == "secret" and name in passing:
            return f"${{secret:{passing[name]}}}"
        return candidate.stand_ins.get(name) if kind == "env" else None

    launch = map_texts(
        setup.launch, lambda text: PLACEHOLDER.sub(lambda m: for_trial(m[1], m[2]) or m[0], text)
    )
    try:
        for name, value in candidate.secrets.items():
            set_secret(host, passing[name], value)
        yield pinning_endpoint(candidate.name, replace(setup, launch=launch), host, None)
    finally:
        for name in passing.values():
            credentials.remove(host, "secret", name, None)


async def _probe(pinner: Pinner, candidate: Candidate, setup: ServerSetup) -> Outcome:
    missing = [n for n in missing_secrets(pinner.host, setup.launch) if n not in candidate.secrets]
    if missing:
        return Outcome("needs a secret", missing=tuple(missing))
    try:
        with trial_endpoint(pinner.host, candidate, setup) as endpoint:
            try:
                live = await snapshot(endpoint, timeout=pinner.timeout)
            except NeedsSignIn as refusal:
                return await _what_it_needs(endpoint, refusal)
            return Outcome("ready", await _pinned(pinner, endpoint, setup, live))
    except PinfoldError as error:
        if candidate.guesses_transport and "`transport:" in error.help:
            return await _by_other_transport(pinner, candidate, setup, error)
        return Outcome("failed", error=error)


async def _pinned(
    pinner: Pinner, endpoint: Endpoint, setup: ServerSetup, live: Snapshot
) -> PinResult:
    result = pinner.pin_snapshot(endpoint.name, setup, live)
    varies = await check_steadiness(endpoint, live, setup.drift, pinner.timeout)
    return replace(result, advice=result.advice + varies)


async def _by_other_transport(
    pinner: Pinner, candidate: Candidate, setup: ServerSetup, first: PinfoldError
) -> Outcome:
    candidate.guesses_transport = False
    other: Literal["http", "sse"] = "sse" if setup.launch.transport == "http" else "http"
    moved = replace(setup, launch=replace(setup.launch, transport=other))
    outcome = await _probe(pinner, candidate, moved)
    if outcome.status == "failed":
        return Outcome("failed", error=PinfoldError(first.message, "check the server's URL"))
    candidate.entry["transport"] = other
    return outcome


async def _what_it_needs(endpoint: Endpoint, refusal: NeedsSignIn) -> Outcome:
    launch = endpoint.launch
    if _sends_credential(launch):
        message = "the server rejects its credential"
        return Outcome("failed", error=UpstreamError(message, "add it again with one that works"))
    if launch.oauth and launch.oauth.grant == "client_credentials":
        return Outcome("failed", error=refusal)
    from pinfold_runtime.upstream.sign_in import offers_sign_in

    signs_in = launch.oauth is not None or await offers_sign_in(endpoint)
    return Outcome("needs a sign-in" if signs_in else "needs a key")


def _sends_credential(launch: Launch) -> bool:
    in_header = "authorization" in map(str.lower, launch.headers)
    return in_header or (launch.oauth is None and bool(secret_names(launch)))

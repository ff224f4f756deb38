"""Changing whom a host trusts, and the trust file that carries this between hosts."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.core.trust import Identity, Signer, Trust, verify
from pinfold_runtime.host.activation import RememberedKeyless
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.identity import host_id
from pinfold_runtime.host.journal import Entry, record
from pinfold_runtime.host.reading import read_small_text

Change = Callable[[Trust | None], Trust]


def change_trust(host: Host, change: Change) -> Trust:
    deployment = Deployment(host)
    with host.state.transaction():
        old = deployment.trust()
        new = change(old)
        if new == old:
            return new
        if old and (old.own, old.policy) != (new.own, new.policy):
            deployment.delete("seal", "policy")
        deployment.put("trust", new)
        _reseal(deployment, new)
        record(host, Entry(kind="trust", name=new.policy, detail=summary(new)))
    return new


def change_trust_file(path: Path, change: Change) -> Trust:
    trust = change(read_trust_file(path) if os.path.exists(path) else None)
    write_atomically(path, render_trust_file(trust))
    return trust


def adopt_trust(host: Host, trust: Trust) -> None:
    """For a host that trusts nobody yet. Replacing a host's trust is never a side effect."""

    def adopt(old: Trust | None) -> Trust:
        if old and old.signers and old != trust:
            raise PinfoldError(
                "this host's trust differs from the trust file",
                "replace it with `pinfold trust import FILE`, or set PINFOLD_HOME to a new folder",
            )
        return trust

    change_trust(host, adopt)


def follow_trust_file(host: Host, path: Path) -> None:
    """Import it if it has changed since this host last did, so a `trust remove` is not undone."""
    trust, deployment = read_trust_file(path), Deployment(host)
    name = f"trust file {host_id(host)}"
    if deployment.get(name, Trust) != trust:
        with host.state.transaction():
            change_trust(host, lambda _: trust)
            deployment.put(name, trust)


def with_signer(trust: Trust | None, policy: str, signer: Signer) -> Trust:
    """Adding an identity again replaces its trust root."""
    if trust is None or trust.own or (not trust.signers and trust.policy != policy):
        callers = trust.callers if trust else None
        return Trust(version=1, policy=policy, signers=(signer,), callers=callers)
    if trust.policy != policy:
        raise PinfoldError(
            f'signers are already trusted for policy "{trust.policy}", and a host follows only one',
            "remove them with `pinfold trust remove`, or set PINFOLD_HOME to another folder",
        )
    signers = {each.name: each for each in (*trust.signers, signer)}
    return replace(trust, signers=tuple(signers.values()))


def without_signer(trust: Trust | None, name: str) -> Trust:
    """`name` is as listed, or only a key's id, or only an identity."""
    trust = require_trust(trust)
    kept = tuple(signer for signer in trust.signers if name not in (signer.name, _short(signer)))
    if kept == trust.signers:
        raise PinfoldError(f'"{name}" is not a trusted signer', "see `pinfold trust list`")
    return replace(trust, signers=kept)


def require_trust(trust: Trust | None) -> Trust:
    if trust is None:
        raise PinfoldError(
            "no signer is trusted", "run `pinfold trust add --policy NAME --key PREFIX.pub`"
        )
    return trust


def summary(trust: Trust) -> dict[str, object]:
    return {
        "policy": trust.policy,
        "signers": [signer.name for signer in trust.signers],
        "threshold": trust.threshold,
        "callers": trust.callers,
        "own": trust.own,
    }


def read_trust_file(path: Path) -> Trust:
    make = "make one with `pinfold trust export`, or `pinfold trust add --file`"
    try:
        trust = msgspec.json.decode(read_small_text(path, "the trust file"), type=Trust)
    except (msgspec.DecodeError, RecursionError) as error:
        raise PinfoldError(f"{path} is not a trust file: {error}", make) from None
    if trust.own:
        raise PinfoldError(f"{path} holds the `apply` key of one host", make)
    return trust


def render_trust_file(trust: Trust) -> bytes:
    if trust.own:
        raise PinfoldError(
            "this host trusts only its own `apply` key, which is of no use elsewhere",
            "write a trust file with `pinfold trust add --file FILE`",
        )
    return msgspec.json.format(msgspec.json.encode(trust)) + b"\n"


def _short(signer: Signer) -> str:
    return signer.identity if isinstance(signer, Identity) else signer.name.removeprefix("key ")


def _reseal(deployment: Deployment, trust: Trust) -> None:
    """Note who vouches now. Else every enforcer would do the slow checks for a new identity."""
    if (seal := deployment.seal()) is None:
        return
    keyless, policy = RememberedKeyless(seal.keyless), deployment.read("policy").get("policy", b"")
    with suppress(BundleRefused):
        seal = replace(seal, verified=verify(policy, seal.signatures, trust, keyless))
    deployment.put("seal", replace(seal, keyless=keyless.used))

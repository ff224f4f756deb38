"""Putting a bundle where hosts fetch it, without ever going back."""

import time

from pinfold_compiler.signing import stated_release, statement_in
from pinfold_runtime.core.bundle import unpack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.core.trust import (
    CLOCK_SKEW,
    Floor,
    Verified,
    check_advances,
    check_current,
    check_not_older,
)
from pinfold_runtime.host.channels.base import Channel, NothingPublished


def publish(data: bytes, channel: Channel) -> bool:
    """False if these very bytes are published already."""
    offered = _as_stated(data)
    check_advances(offered, Floor(), time.time())
    check_current(offered, time.time())
    try:
        published = channel.fetch()
    except NothingPublished:
        published = None
    if published == data:
        return False
    if published is not None:
        _check_replaces(offered, published, channel.name)
    channel.store(data)
    return True


def _check_replaces(offered: Verified, published: bytes, name: str) -> None:
    try:
        current = _as_stated(published)
    except BundleRefused as fault:
        raise PinfoldError(
            f"cannot tell whether what is at {name} is newer: {fault.message}",
            "check the address; if it is right, delete what is there and publish again",
        ) from None
    if current.release.policy != offered.release.policy:
        raise PinfoldError(
            f'{name} holds another policy, "{current.release.policy}"',
            "give each policy an address of its own",
        )
    # Hosts have refused one from the future, so it need not hold up the next release.
    if max(current.release.serial, current.signed) <= time.time() + CLOCK_SKEW:
        check_not_older(offered.floor, current.floor, f"the one at {name}")


def _as_stated(data: bytes) -> Verified:
    """What a host that trusted every signer would find. A publisher holds no trust to check it."""
    bundle = unpack(data)
    release = stated_release(bundle)
    times = [statement_in(signature).predicate for signature in bundle.signatures]
    if not (signed := [each.signed.timestamp() for each in times if each.signed]):
        raise BundleRefused("the bundle is unsigned", "sign it with `pinfold sign`")
    expires = max((each.expires.timestamp() for each in times if each.expires), default=None)
    return Verified(release, (), max(signed), expires)

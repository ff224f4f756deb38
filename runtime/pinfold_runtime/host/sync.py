"""Deploying from a channel: once, or again and again."""

import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pinfold_runtime.core.bundle import unpack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.core.trust import Floor
from pinfold_runtime.host.activation import RememberedKeyless, active_stamp
from pinfold_runtime.host.attempts import note_failure, note_success, note_sync
from pinfold_runtime.host.channels.address import open_channel
from pinfold_runtime.host.channels.base import Channel
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.deploying import Checked, Deployed, check, check_for_host, deploy
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.trusting import adopt_trust, follow_trust_file, read_trust_file

_LONGEST_BACK_OFF = 300
_JITTER = 0.2


def deploy_from(
    host: Host,
    address: str,
    trust_file: Path | None = None,
    min_serial: int = 0,
    credential: str | None = None,
) -> Deployed:
    """All that a fresh host needs before it can enforce. Call it outside an event loop."""
    channel = open_channel(host, address, credential)
    if trust_file:
        adopt_trust(host, read_trust_file(trust_file))
    return deploy(host, _fetch(host, channel), channel.name, min_serial)


def check_offer(host: Host, data: bytes, trust_file: Path | None, min_serial: int) -> Checked:
    """Against the trust file if there is one, else against the host. Changes nothing."""
    if trust_file is None:
        return check_for_host(host, unpack(data), min_serial)
    return check(unpack(data), read_trust_file(trust_file), Floor(min_serial), RememberedKeyless())


class Follower:
    def __init__(
        self,
        host: Host,
        channel: Channel,
        every: float | None,
        min_serial: int = 0,
        trust_file: Path | None = None,
    ) -> None:
        self._host = host
        self._channel = channel
        self._every = every
        self._min_serial = min_serial
        self._trust_file = trust_file
        self._settled: tuple[bytes, object] | None = None
        self._settled_until = 0.0

    def poll(self) -> Deployed | None:
        """None if nothing has changed, neither in the channel nor on this host."""
        succeeded = False
        try:
            fault = self._follow_trust_file()
            deployed = self._deploy_if_new(_fetch(self._host, self._channel))
            if fault:  # only now, so that a bad trust file holds up no bundle
                note_failure(self._host, str(self._trust_file), fault)
                raise fault
            succeeded = True
        finally:
            with suppress(StoreError):  # it would hide the first error
                note_sync(self._host, self._channel.name, self._every, succeeded)
        return deployed

    def _follow_trust_file(self) -> PinfoldError | None:
        try:
            if self._trust_file:
                follow_trust_file(self._host, self._trust_file)
        except PinfoldError as error:
            return error
        return None

    def _deploy_if_new(self, data: bytes) -> Deployed | None:
        if self._settled == (data, active_stamp(self._host)) and time.time() < self._settled_until:
            note_success(self._host)
            return None
        deployed = deploy(self._host, data, self._channel.name, self._min_serial)
        self._settled = data, active_stamp(self._host)
        self._settled_until = deployed.verified.expires or math.inf
        return deployed


def follow(
    poll: Callable[[], Deployed | None], every: float, sleep: Callable[[float], None] = time.sleep
) -> Iterator[Deployed | PinfoldError | None]:
    """Poll without end, and yield what came of each poll."""
    pause = every
    while True:
        outcome: Deployed | PinfoldError | None
        try:
            outcome = poll()
        except PinfoldError as error:
            outcome = error
        yield outcome
        # A refused bundle is no outage: its mended successor should arrive as fast as any.
        is_outage = isinstance(outcome, PinfoldError) and not isinstance(outcome, BundleRefused)
        pause = min(2 * pause, max(every, _LONGEST_BACK_OFF)) if is_outage else every
        sleep(pause * random.uniform(1 - _JITTER, 1))


def _fetch(host: Host, channel: Channel) -> bytes:
    try:
        return channel.fetch()
    except PinfoldError as error:
        note_failure(host, channel.name, error)
        raise

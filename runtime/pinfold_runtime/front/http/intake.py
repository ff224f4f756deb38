"""Hands the gate all that arrived in one turn of the loop, to share one journal transaction."""

import logging

from msgspec import Raw

from pinfold_runtime.front.http.asgi import HttpError
from pinfold_runtime.front.http.reply import Reply
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.session import Session
from pinfold_runtime.wire.messages import Message

log = logging.getLogger("pinfold")


class Intake:
    def __init__(self, enforcer: Enforcer) -> None:
        self._enforcer = enforcer
        self._arrived: list[tuple[Session, Message | list[Raw], Reply]] = []

    def add(self, session: Session, message: Message | list[Raw], reply: Reply) -> None:
        if not self._arrived:
            self._enforcer.loop.call_soon(self._enforcer.in_one_turn, self._hand_over, b"")
        self._arrived.append((session, message, reply))

    def _hand_over(self, _: bytes) -> None:
        """The turn began with a look at the host, which has cut the replies of revoked keys."""
        arrived, self._arrived = self._arrived, []
        for session, message, reply in arrived:
            try:
                reply.start(session, message)
            except Exception:  # the others in this turn must not wait for ever
                log.exception("a request failed")
                reply.cut(HttpError(500, "Internal error in Pinfold"))

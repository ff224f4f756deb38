"""Who gets in: an admin with their key or, while the policy names none, whoever has the link."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals.actors import Actor, admin_with, host_account, key_digest
from pinfold_runtime.host.journal import Entry

SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 1000


class NotSignedIn(PinfoldError):
    """The request has no key or session that opens anything."""


@dataclass
class Session:
    key: str | None  # the digest of the admin's key; None if it came by the link
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    ends: float = field(default_factory=lambda: time.time() + SESSION_SECONDS)
    notice: tuple[str, str] | None = None  # its tone and text, for the next page


class Door:
    def __init__(self, desk: Desk, show_link: Callable[[str], None] | None) -> None:
        """Without `show_link`, as beyond loopback, there never is a link."""
        self._desk = desk
        self._show_link = show_link
        self._link: str | None = None
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def takes_links(self) -> bool:
        policy = self._desk.policy_if_any()
        return self._show_link is not None and not (policy and policy.admins)

    def offer_link(self) -> None:
        """Naming an admin ends all that a link opened, even should the bundle lapse later."""
        if not self.takes_links():
            self._link = None
            for session in [each for each in list(self._sessions.values()) if each.key is None]:
                self.leave(session)
        elif self._show_link and self._link is None:
            token = secrets.token_urlsafe(32)
            self._link = key_digest(token)
            self._show_link(token)

    def enter_by_link(self, token: str, peer: str) -> Session:
        with self._lock:
            if not self.takes_links() or key_digest(token) != self._link:
                raise NotSignedIn(
                    "this link is used up", "open the newest one that the console has printed"
                )
            self._link = None
            self.offer_link()
        return self._open(Session(None), peer)

    def enter_by_key(self, key: str, peer: str) -> Session:
        try:
            return self._open(Session(key_digest(key)), peer)
        except NotSignedIn:
            self._record("refused", None, peer)
            raise

    def leave(self, session: Session) -> None:
        self._sessions.pop(key_digest(session.token), None)

    def session(self, token: str) -> Session:
        session = self._sessions.get(key_digest(token))
        if session is None or session.ends <= time.time():
            raise NotSignedIn("")
        return session

    def actor(self, session: Session) -> Actor:
        """Under the policy of this moment, so that a removed key or role ends at once."""
        if session.key is not None:
            return self.admin(session.key)
        if not self.takes_links():
            raise NotSignedIn("the policy now names admins", "sign in with your key")
        return host_account()

    def admin(self, digest: str) -> Actor:
        if (policy := self._desk.policy_if_any()) is None:
            raise NotSignedIn(
                "this host has no valid bundle to name its admins", "run `pinfold status` on it"
            )
        if (actor := admin_with(policy, digest)) is None:
            raise NotSignedIn("that is no admin's key", "`pinfold admin key NAME` makes one")
        return actor

    def _open(self, session: Session, peer: str) -> Session:
        self._record("signed in", self.actor(session).name, peer)
        with self._lock:
            if len(self._sessions) >= _MAX_SESSIONS:
                self._sessions.pop(next(iter(self._sessions)))
            self._sessions[key_digest(session.token)] = session
        return session

    def _record(self, event: str, name: str | None, peer: str) -> None:
        entry = Entry(kind="console", caller=name, decision=event, detail={"from": peer})
        self._desk.record(entry)

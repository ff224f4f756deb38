"""Announcing waiting calls, quarantines and a bundle's end. No call waits for the webhook."""

import html
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from pinfold_runtime.core.drift import Drift
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json, digest, visible
from pinfold_runtime.host import credentials
from pinfold_runtime.host.activation import expiry_warning
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.approvals.store import live_store
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.identity import host_name
from pinfold_runtime.host.placeholders import origin_of

log = logging.getLogger("pinfold")

URL_SECRET = "pinfold-webhook"
URL_VARIABLE = "PINFOLD_WEBHOOK_URL"
EVENT_VERSION = 1

_DAY = 86_400
_ATTEMPT_SECONDS = 4
_PAUSES = (0, 1, 3)
_PATIENCE_SECONDS = 10  # a process that is ending waits this long for its last messages

_sender = ThreadPoolExecutor(4, "webhook")


def announce_waiting(host: Host, approval: Approval) -> None:
    """The arguments stay out: a chat channel has more readers than the queue."""
    text = (
        f"{approval.caller} on {approval.host} waits for approval {approval.id} to call "
        f"{approval.server}/{approval.tool if approval.kind != 'resource' else 'a resource'} "
        f'(rule "{approval.rule}").'
    )
    facts = {name: getattr(approval, name) for name in ("id", "host", "caller", "server", "rule")}
    tool = approval.tool if approval.kind != "resource" else None
    announce(host, "approval.waiting", text, {**facts, "tool": tool, "needs": approval.needs})


def drift_key(server: str, pin_identity: str, drift: Drift) -> str:
    """The same on every host that sees the same change."""
    changed = [sorted(drift.tools), sorted(drift.prompts), drift.instructions]
    return digest([server, pin_identity, changed]).removeprefix("sha256:")[:24]


def announce_drift(host: Host, server: str, key: str, summary: str, seen_on: str = "") -> None:
    seen_on = seen_on or host_name()
    text = f"Server {server} is quarantined ({summary}). First seen on {seen_on}."
    facts = {"server": server, "host": seen_on, "reason": summary}
    announce(host, "server.quarantined", text, facts, once=(f"drift {server} {key}", 30 * _DAY))


def announce_hold(host: Host, server: str, reason: str, by: str) -> None:
    text = f"{by} put server {server} on hold" + (f": {reason}" if reason else ".")
    announce(host, "server.held", text, {"server": server, "by": by, "reason": reason})


def forget_drift(host: Host, server: str, key: str = "") -> None:
    """It has ended, so its return would be news."""
    start = f"drift {server} {key}"
    sql = "DELETE FROM announced WHERE substr(event, 1, ?) = ?"
    live_store(host).execute(sql, (len(start), start))


def announce_expiry(host: Host) -> None:
    """Call it as often as is handy: it speaks once a day, from a week before the end."""
    seal = Deployment(host).seal()
    if seal is None or (expires := seal.verified.expires) is None:
        return
    facts = {"policy": seal.verified.release.policy, "expires": expires}
    if warning := expiry_warning(expires, time.time()):
        text = f'Policy "{facts["policy"]}" on {host_name()}: {warning}.'
        announce(host, "bundle.expiring", text, facts, once=(f"expiring {expires}", _DAY))
    elif expires <= time.time():
        text = f'Policy "{facts["policy"]}" has expired on {host_name()}: nothing is allowed.'
        announce(host, "bundle.expired", text, facts, once=(f"expired {expires}", _DAY))


def announce(
    host: Host, event: str, text: str, facts: Json, once: tuple[str, float] | None = None
) -> None:
    """`once` is a key, and the seconds for which no host of this store repeats it."""
    try:
        if (url := webhook_url(host)) and (once is None or _claim(host, *once)):
            deadline = time.monotonic() + _PATIENCE_SECONDS
            body = encode_event(event, text, facts)
            _sender.submit(_deliver, host, url, body, deadline, once[0] if once else "")
    except PinfoldError as error:
        log.error("the webhook was not told of %s: %s", event, error.message)


def webhook_url(host: Host) -> str | None:
    if url := os.environ.get(URL_VARIABLE, "").strip():
        return url
    stored = credentials.find(host, "secret", URL_SECRET, None)
    return stored.open(host).decode() if stored else None


def encode_event(event: str, text: str, facts: Json) -> bytes:
    """Chat services show `text`. In a code span, a server's words make no link or mention."""
    shown = html.escape(visible(text), quote=False).replace("`", "'")
    common = {"version": EVENT_VERSION, "event": event, "time": time.time(), "host": host_name()}
    return msgspec.json.encode({**common, **facts, "text": f"Pinfold: `{shown}`"})


def post(url: str, body: bytes) -> None:
    """Raises PinfoldError, whose words never hold the URL's secret path.

    It runs without asyncio, which cannot look up a name once the process has begun to exit.
    """
    import ssl

    import httpx
    import truststore

    from pinfold_runtime.host.channels.web import check_private, is_local

    check_private(url)
    try:
        with httpx.stream(
            "POST",
            url,
            content=body,
            headers={"Content-Type": "application/json"},
            timeout=_ATTEMPT_SECONDS,
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=not is_local(url),
        ) as response:
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
        raise PinfoldError(
            f"cannot reach the webhook at {origin_of(url)} ({type(error).__name__})",
            "check its URL, the network and any proxy",
        ) from None
    if status // 100 != 2:
        raise PinfoldError(f"the webhook answered HTTP {status}", "check its URL")


def _claim(host: Host, key: str, seconds: float) -> bool:
    store, now = live_store(host), time.time()
    store.execute("DELETE FROM announced WHERE expires <= ?", (now,))
    sql = "INSERT INTO announced VALUES (?, ?) ON CONFLICT (event) DO NOTHING RETURNING event"
    return bool(store.execute(sql, (key, now + seconds)))


def _deliver(host: Host, url: str, body: bytes, deadline: float, key: str) -> None:
    problem = "earlier messages took too long"
    for pause in _PAUSES:
        if time.monotonic() + pause > deadline:
            break
        time.sleep(pause)
        try:
            return post(url, body)
        except PinfoldError as error:
            problem = error.message
    log.error("a webhook message was lost: %s", problem)
    live_store(host).execute("DELETE FROM announced WHERE event = ?", (key,))
    return None
